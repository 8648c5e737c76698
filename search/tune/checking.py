"""A project's own check: a command that rebuilds it through `cgray-cc`, and tests it."""

import contextlib
import json
import os
import sys
import sysconfig
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from cgray.base.files import remove
from cgray.base.shell import ShellCommand
from cgray.cc import recipes
from cgray.cc.recipes import Recipes
from cgray.checks.check import CheckError
from search.store.schema import CHECKS
from search.tune.bisection import bisect

MAX_TRIALS = 200
FAILED = "its winner failed the check"
_REBUILD = "Make it rebuild from clean, as `make -B` and `cmake --build DIR --clean-first` do."


class Findings(NamedTuple):
    """What the project's check showed about the tuned units."""

    passed: set[str]
    """Tuned units that were in the build that passed."""
    dropped: dict[str, str]
    """Units that must fall back to the project's own build, and why."""
    unused: dict[str, str]
    """Units that the build compiled without their recipes, and why."""


class _Trial(NamedTuple):
    failure: str
    compiled: dict[str, bool]
    """Each unit that the check built, and whether a dependency file now lists the recipes."""
    refused: dict[str, str]
    """Each unit that was built only in a way that no recipe can apply to, and why."""


class ProjectCheck:
    def __init__(self, check: ShellCommand, run: Path, quiet: bool) -> None:
        self._check, self._quiet = check, quiet
        # One path for all trials, so that rewriting it makes an incremental build start again.
        self._file = run.absolute() / CHECKS / recipes.FILE_NAME
        self._applied: set[str] = set()
        """The units whose objects in the user's build folder are tuned."""
        self._last: set[str] = set()
        """The tuned units that the latest trial compiled."""
        self._refused: dict[str, str] = {}

    def require_passing(self, known: Recipes) -> dict[str, str]:
        """Try the check on the untuned build. Returns the units it does not match, and why."""
        with self._trials():
            first = self._run(known, ())
            if first.failure:
                raise CheckError(f"The check fails on the untuned build: {first.failure}")
            if not (first.compiled or first.refused):
                raise CheckError(
                    "The check compiled none of the units through cgray-cc. "
                    f"Give it CC=cgray-cc or a compiler launcher. {_REBUILD} "
                    "To test one built file instead, check needs {} where that goes."
                )
            if not all(first.compiled.values()):
                again = self._run(known, ())
                if again.failure:
                    raise CheckError(f"The check fails when it is run again: {again.failure}")
                if stale := first.compiled.keys() - again.compiled.keys():
                    raise CheckError(f"The check compiles {min(stale)} only once. {_REBUILD}")
        return first.refused

    def judge(self, known: Recipes) -> Findings:
        """Run the check on the tuned build, and bisect the units if it fails."""
        tuned = [unit.name for unit in known.units if unit.is_tuned]
        with self._trials():
            good, faulty = bisect(tuned, lambda on: not self._run(known, on).failure, MAX_TRIALS)
            # A last run confirms the good units, and leaves them in the user's build folder.
            if len(good) < len(tuned) and (failure := self._run(known, good).failure):
                raise CheckError(
                    f"The check is not repeatable, as it now fails on a build that passed: "
                    f"{failure}\nPut that right, then continue with resume=true."
                )
        dropped = dict.fromkeys(set(tuned) - set(good), f"the check failed {MAX_TRIALS} trials")
        dropped |= dict.fromkeys(faulty, FAILED)
        return Findings(
            self._last, dropped, {x: self._refused[x] for x in good if x in self._refused}
        )

    @contextlib.contextmanager
    def _trials(self) -> Iterator[None]:
        try:
            yield
        finally:
            # Objects that depend on the removed file are out of date, so none outlives a trial.
            remove(self._file)
            recipes.receipts(self._file).unlink(missing_ok=True)

    def _run(self, known: Recipes, tuned: Collection[str]) -> _Trial:
        on, receipts = set(tuned), recipes.receipts(self._file)
        units = [unit if unit.name in on else unit.untuned() for unit in known.units]
        known._replace(units=units, trial=True).write(self._file)
        receipts.write_bytes(b"")
        log = self._file.with_name(f"{len(list(self._file.parent.glob('*.txt'))) + 1}.txt")
        if not self._quiet:
            print(f"Running the check with {len(on)} of {len(units)} units tuned", file=sys.stderr)
        failure = self._execute(log)
        notes = list(map(json.loads, receipts.read_text().splitlines()))
        compiled = {name: listed for name, listed, reason in notes if not reason}
        self._refused = {name: reason for name, _, reason in notes if name not in compiled}
        self._last = on & compiled.keys()
        # A build that fails may stop early. One that passes must hold just what was asked for.
        if not failure and (stale := self._applied - on - {name for name, *_ in notes}):
            raise CheckError(f"The check did not compile {min(stale)} again. {_REBUILD}")
        self._applied = (self._applied - compiled.keys()) | self._last
        return _Trial(failure, compiled, self._refused)

    def _execute(self, log: Path) -> str:
        path = os.pathsep.join([*os.get_exec_path(), sysconfig.get_path("scripts")])
        return self._check.run(
            variables={"CGRAY_RUN": str(self._file), "PATH": path}, log=log
        ).failure
