"""A run's results as flags for the compiler that the user already builds with."""

import contextlib
import os
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from cgray.base.errors import UsageError
from cgray.cc import recipes
from cgray.evaluation.supervisor import Supervisor
from search.driver.programs import Compiling
from search.results import plain_flags
from search.results.plain_flags import PlainResult, PlainSearch
from search.results.user_check import UserCheck
from search.results.winners import Row, stored_task
from search.store import schema
from search.store.folder import RunFolder, read_table, reading
from search.tune.checking import FAILED
from search.tune.flag_files import Ending
from search.tune.measuring import GCC_SUFFIX
from search.tune.shipping import best_rows

# Flags go into a shell's command line unquoted, and a run folder may come from anyone.
_FLAG = re.compile(r"-[\w=.+-]+")
_UNKNOWN_LEVEL = (
    "These flags replace your -O level. Code that relies on a lower one, such as a delay loop, "
    "may break. With GCC, put your level in copt and cgray checks for that."
)


class Exported(NamedTuple):
    name: str
    source: Ending | None
    """None unless it is a file of the user's."""
    flags: tuple[str, ...]
    """Empty if the project's own are best."""
    result: PlainResult
    row: Row


class FlagExport:
    def __init__(self, folder: RunFolder) -> None:
        self._folder, self.notes = folder, list[str]()
        self._units: dict[str, Row] = {}
        if (path := folder.path / schema.UNITS).exists():
            with reading(path):
                self._units = {x["benchmark"]: x for x in read_table(path).to_pylist()}
        path = folder.path / recipes.FILE_NAME
        self._sources = (
            {x.name: x.source for x in recipes.read(path).units} if path.exists() else {}
        )
        best = best_rows(folder.results.to_pylist())
        if not best:
            is_idle = self._units and all(x["note"] for x in self._units.values())
            reason = "left every unit alone" if is_idle else "has no finished search"
            raise UsageError(f"{folder.name} {reason}, so it has no flags to export.")
        self.rows = dict(self._usable(best))
        """The leading result of each program that flags can be given for, by its name."""
        if not self.rows:
            advice = "Tune the project with compiler=own or compiler=any, and for its own GCC."
            raise UsageError(" ".join(self.notes) or f"No search used its own compiler. {advice}")

    def find(self, check: str | bool) -> list[Exported]:
        """`check` is as for `validate`."""
        if any(map(self._is_level_unknown, self.rows)):
            self.notes.append(_UNKNOWN_LEVEL)
        logged = plain_flags.logged(self._folder, {x["benchmark"] for x in self.rows.values()})

        def export(name: str) -> Exported:
            row, unit = self.rows[name], self._units.get(name, {})
            with Supervisor() as supervisor, contextlib.closing(UserCheck(check)) as user_check:
                search = PlainSearch(self._folder, row, supervisor, user_check)
                result = search.best(logged.get(row["benchmark"], ()))
            flags = (*result.flags, *(unit.get("level_flags") or ()))
            if not all(map(_FLAG.fullmatch, flags)):
                raise UsageError(f"The flags of {name} in {self._folder.name} are damaged.")
            own, size = unit.get("compiler_bytes"), result.build.size or 0
            is_worse = row["objective"] == "size" and own and size >= own
            return Exported(name, self._ending(name), () if is_worse else flags, result, row)

        # A user's check may need a board, which runs one program at a time.
        with ThreadPoolExecutor(1 if check else os.cpu_count()) as pool:
            return list(pool.map(export, self.rows))

    def _usable(self, best: dict[str, Row]) -> Iterator[tuple[str, Row]]:
        several = {name.rpartition("#")[0] for name in self._units if re.search(r"#\d+$", name)}
        for search, row in sorted(best.items()):
            name = search if search in self._units else search.removesuffix(GCC_SUFFIX)
            unit = self._units.get(name, {})
            if unit.get("compiler_bytes") and (row["compiler"] or "clang") == "clang":
                continue  # The project builds it with another compiler.
            self._require_level_kept(name, row)
            if unit and not (unit["best_bytes"] or unit.get("compiler_tuned_bytes")):
                self.notes.append(f"{name} gets no flags, as it is left alone.")
            elif row["validation_note"] == FAILED:
                self.notes.append(f"{name} gets no flags, as {FAILED}.")
            elif re.sub(r"#\d+$", "", name) in several:
                self.notes.append(f"{name} gets no flags, as its file is built in several ways.")
            else:
                yield name, row

    def _require_level_kept(self, name: str, row: Row) -> None:
        """Flags replace the build's level, and only `units.parquet` says what that level needs."""
        if self._units.get(name, {}).get("compiler_bytes"):
            return
        if stored_task(self._folder, row).benchmark.own_build:
            raise UsageError(f"{self._folder.name} has not finished, and needs resume=true.")
        level = Compiling(self._folder.manifest["config"].get("copt") or "").own_level
        if level not in ("", f"-{row['baseline']}"):
            raise UsageError(
                f"{name} was searched at -{row['baseline']}, and nothing has checked that it means "
                f"the same there as at the {level} of copt. If it does, search without {level}."
            )

    def _is_level_unknown(self, name: str) -> bool:
        """Whether it is a file of the user's that may be built at any level."""
        return name in self._sources and not self._units.get(name, {}).get("compiler_bytes")

    def _ending(self, name: str) -> Ending | None:
        """How a file of flags knows a unit, without the name of the checkout's own folder."""
        if not (source := self._sources.get(name)):
            return None
        if not source.endswith(f"/{name}"):
            return Ending(source)
        paths = {re.sub(r"#\d+$", "", x) for x in (*self._units, *self._sources)}
        return Ending(name, tuple(sorted(x.lstrip("/") for x in paths if x.endswith(f"/{name}"))))
