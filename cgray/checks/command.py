"""A user's shell command on a built candidate, and `check=`, which is one."""

import dataclasses
import os
import shlex
import socket
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from cachetools import LRUCache

from cgray.base import scratch
from cgray.base.errors import CompileError
from cgray.base.files import digest
from cgray.base.shell import CommandResult, ShellCommand
from cgray.checks.check import Check, CheckError, Verdict
from cgray.compilers.artifact import Artifact
from cgray.toolchain import emulator, triples

PLACEHOLDER = "{}"
# A miscompiled candidate may never end. It gets this long, plus a multiple of the baseline's time.
_SLACK_SECONDS, _SLOWDOWN = 20.0, 10
_REMEMBERED = 4096
_REPORT_SECONDS = 60.0


class Count(NamedTuple):
    """The instructions that a command ran under QEMU."""

    instructions: int | None
    """None if the command failed, or started no QEMU that loads plugins."""
    finished: CommandResult


def executed(command: ShellCommand, image: Artifact) -> int | None:
    """What `command` runs under QEMU. None if it starts none, fails, or takes over a minute."""
    limited = dataclasses.replace(command, seconds=min(command.seconds, _REPORT_SECONDS))
    return CandidateCommand(limited).count(image).instructions


class CandidateCommand:
    """Its `{}` is the program, or the object if the baseline does not link alone."""

    def __init__(self, command: ShellCommand) -> None:
        self.command = command
        self.is_linked = True
        # A worker has more variables than the user's shell, and a guest's start-up reads them all.
        self._variable_names = frozenset(os.environ)

    def start(self, baseline: Artifact) -> CommandResult:
        """Try it on clang's own build, and learn how to run it. Raises `CheckError`."""
        advice = _advice(baseline)
        try:
            finished = self._run(baseline)
        except CompileError as error:
            advice = f"{{}} was the object, as it does not link alone: {error.reason}"
            self.is_linked = False
            finished = self._run(baseline)
        if finished.failure:
            problem = f"The {self.command.key} fails on the untuned build of {baseline.benchmark}"
            raise CheckError(f"{problem}: {finished.failure}\n{advice}".strip())
        limit = min(self.command.seconds, _SLACK_SECONDS + _SLOWDOWN * round(finished.seconds))
        self.command = dataclasses.replace(self.command, seconds=limit)
        return finished

    def run(self, candidate: Artifact) -> CommandResult:
        try:
            return self._run(candidate)
        except CompileError as error:
            return _unlinked(error)

    def count(self, candidate: Artifact) -> Count:
        """Run it, and count the instructions of every QEMU that it starts."""
        with scratch.folder() as folder:
            counter = emulator.Counter(folder)
            variables = counter.variables(self._variable_names)
            try:
                finished = self._run_in(counter.folder, candidate, variables)
            except CompileError as error:
                finished = _unlinked(error)
            return Count(None if finished.failure else counter.instructions(), finished)

    def _run(self, candidate: Artifact) -> CommandResult:
        with scratch.folder() as folder:
            return self._run_in(folder, candidate, {})

    def _run_in(
        self, folder: Path, candidate: Artifact, variables: Mapping[str, str]
    ) -> CommandResult:
        path = folder / ("candidate" if self.is_linked else "candidate.o")
        link = candidate.benchmark.link_for_target
        path.write_bytes(link(candidate.code) if self.is_linked else candidate.code)
        path.chmod(0o700)
        path.with_name(f"{path.name}.o").write_bytes(candidate.code)
        text = self.command.text.replace(PLACEHOLDER, shlex.quote(str(path)))
        return self.command.run(text, variables)


class CommandCheck(Check):
    """A candidate passes if the command exits with 0."""

    def __init__(self, command: ShellCommand) -> None:
        self._command = CandidateCommand(command)
        self._failures: LRUCache[str, str] = LRUCache(_REMEMBERED)
        self._counts: LRUCache[str, Count] = LRUCache(_REMEMBERED)

    def start(self, baseline: Artifact) -> None:
        self._command.start(baseline)
        self._baseline = baseline

    def check(self, candidate: Artifact) -> Verdict:
        if candidate.code == self._baseline.code:
            return Verdict("passed")
        if (key := digest(candidate.code)) not in self._failures:
            self._failures[key] = self._failure(candidate)
        return (
            Verdict("miscompile", self._failures[key]) if self._failures[key] else Verdict("passed")
        )

    def count(self, candidate: Artifact) -> Count:
        """The instructions that the command runs under QEMU. The same code is counted once."""
        if known := self._counts.get(key := digest(candidate.code)):
            return known
        count = self._command.count(candidate)
        if count.instructions is not None:
            self._counts[key] = Count(count.instructions, count.finished._replace(output=""))
        return count

    def _failure(self, candidate: Artifact) -> str:
        failure = self._command.run(candidate).failure
        # An unplugged board, or a node without the emulator, is not the candidate's fault.
        if failure and (broken := self._command.run(self._baseline).failure):
            raise CheckError(
                f"The check now fails on the untuned build of {candidate.benchmark}, on "
                f"{socket.gethostname()}: {broken}\nPut that right, then continue with resume=true."
            )
        return failure


def _unlinked(error: CompileError) -> CommandResult:
    return CommandResult(f"it no longer links: {error.reason}", "", 0.0, False)


def _advice(baseline: Artifact) -> str:
    triple = triples.chosen(baseline.benchmark.flags)
    if triple.is_host or not triple.environment.startswith("gnu"):
        return ""
    return "A program for glibc needs its libraries: give QEMU -L, or use a musl target."
