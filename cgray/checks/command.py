"""`check=`: the user's own test of a built candidate, as a shell command."""

import collections
import contextlib
import dataclasses
import os
import shlex
import socket
import subprocess
import tempfile
import threading
import time
from dataclasses import dataclass, field
from pathlib import Path

from cachetools import LRUCache

from cgray.base.choice import using
from cgray.base.errors import CgrayError, CompileError, UsageError
from cgray.base.files import digest
from cgray.base.isolation import Child, ChildDied
from cgray.base.scratch import needing_room
from cgray.evaluation.outcomes import Build, Evaluation
from cgray.programs.benchmark import Benchmark
from cgray.toolchain import foreign, linker, triples

PLACEHOLDER = "{}"
DEFAULT_SECONDS = 600.0
MAX_CHARACTERS = 100_000
# A miscompiled candidate may never end. It gets this long, plus a multiple of the baseline's time.
_SLACK_SECONDS, _SLOWDOWN = 20.0, 10
_REMEMBERED = 4096
_SHOWN_LINES = 5


class CheckError(CgrayError):
    """The check fails on clang's own build, so it can say nothing about a candidate."""


@dataclass(frozen=True)
class Check:
    command: str
    local: bool = False
    """Whether it runs only on the submitting machine, one at a time."""
    seconds: float = DEFAULT_SECONDS
    directory: str = field(default_factory=os.getcwd)
    linked: bool = False
    """Whether `{}` is a program or an object. `Checker.fit` sets this and `baseline`."""
    baseline: bytes = field(default=b"", repr=False)

    def __post_init__(self) -> None:
        if len(self.command) > MAX_CHARACTERS or "\0" in self.command:
            raise UsageError(f"check may have at most {MAX_CHARACTERS:,} characters, and no NUL.")

    @property
    def is_for_project(self) -> bool:
        """Whether it builds for itself, through `cgray-cc`, once the searches are over."""
        return PLACEHOLDER not in self.command


def judged(build: Build, failure: str) -> Build:
    """A build, given what `Checker.failure` said of its object."""
    if failure:
        return Build(Evaluation(build.evaluation.recipe, "miscompile", error=failure))
    return dataclasses.replace(build, validation="passed", note="")


class Checker:
    """Runs checks on this machine, one at a time. `close` may be called from any thread."""

    def __init__(self) -> None:
        self._turn = threading.Lock()
        self._failures: LRUCache[str, str] = LRUCache(_REMEMBERED)
        self._child: Child | None = None
        self._closed = False

    def fit(self, benchmark: Benchmark, check: Check, baseline: bytes) -> Check:
        """Try a check on clang's own object, and learn how to run it. Raises `CheckError`."""
        with self._turn:
            check = dataclasses.replace(check, linked=True, baseline=baseline)
            advice = _advice(benchmark)
            try:
                failure, seconds = self._run(benchmark, check, baseline)
            except CompileError as error:
                advice = f"{{}} was the object, as it does not link alone: {_reason(error)}"
                check = dataclasses.replace(check, linked=False)
                failure, seconds = self._run(benchmark, check, baseline)
        if failure:
            problem = f"The check fails on the untuned build of {benchmark}: {failure}"
            raise CheckError(f"{problem}\n{advice}".strip())
        limit = min(check.seconds, _SLACK_SECONDS + _SLOWDOWN * round(seconds))
        return dataclasses.replace(check, seconds=limit)

    def failure(self, benchmark: Benchmark, check: Check, code: bytes) -> str:
        """Why an object fails a fitted check. Empty if it passes."""
        if code == check.baseline:
            return ""
        key = digest(code, benchmark.key, check.command)
        with self._turn:
            if key not in self._failures:
                self._failures[key] = self._blame(benchmark, check, code)
            return self._failures[key]

    def close(self) -> None:
        self._closed = True
        if child := self._child:
            child.close()

    def _blame(self, benchmark: Benchmark, check: Check, code: bytes) -> str:
        failure = self._try(benchmark, check, code)
        # An unplugged board, or a node without the emulator, is not the candidate's fault.
        if failure and (broken := self._try(benchmark, check, check.baseline)):
            raise CheckError(
                f"The check now fails on the untuned build of {benchmark}, on "
                f"{socket.gethostname()}: {broken}\nPut that right, then continue with resume=true."
            )
        return failure

    def _try(self, benchmark: Benchmark, check: Check, code: bytes) -> str:
        try:
            return self._run(benchmark, check, code)[0]
        except CompileError as error:
            return f"it no longer links: {_reason(error)}"

    def _run(self, benchmark: Benchmark, check: Check, code: bytes) -> tuple[str, float]:
        # Closing the child ends whatever the command started, and removes its files.
        with using(benchmark.engine), contextlib.closing(Child(_Shell)) as child:
            self._child = child
            if self._closed:
                raise CheckError("The check was stopped.")
            try:
                child.call("build", benchmark, check, code, timeout=linker.TIMEOUT_SECONDS)
                return child.call("run", check, timeout=check.seconds)
            except ChildDied as death:
                late = f"ran for more than {check.seconds:g} s"
                how = late if death.cause == "timeout" else "was killed"
                return f"`{check.command[:200]}` {how}", check.seconds


class _Shell:
    """The child's side."""

    @needing_room()
    def build(self, benchmark: Benchmark, check: Check, code: bytes) -> None:
        try:
            os.chdir(check.directory)
        except OSError as error:
            raise CheckError(
                f"The check runs in {check.directory}, which {socket.gethostname()} can't enter: "
                f"{error.strerror}. Use check_local=true to run it on the submitting machine."
            ) from None
        built = code
        if check.linked and benchmark.execution.harness:
            built = benchmark.link(code)
        elif check.linked:
            flags, link_flags = benchmark.flags, benchmark.execution.link_flags
            built = foreign.link(code, flags, link_flags, libcxx=benchmark.libcxx)
        self._path = Path(tempfile.mkdtemp(), "candidate" if check.linked else "candidate.o")
        self._path.write_bytes(built)
        self._path.chmod(0o700)
        Path(f"{self._path}.o").write_bytes(code)

    def run(self, check: Check) -> tuple[str, float]:
        command = check.command.replace(PLACEHOLDER, shlex.quote(str(self._path)))
        start = time.monotonic()
        process = subprocess.Popen(
            command, shell=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        )
        # Only the end is kept, as a miscompiled program may print without end.
        tail: collections.deque[bytes] = collections.deque(maxlen=64)
        assert process.stdout
        output = process.stdout.fileno()
        chunks = iter(lambda: os.read(output, 1 << 16), b"")
        reader = threading.Thread(target=tail.extend, args=(chunks,), daemon=True)
        reader.start()
        status = process.wait()
        seconds = time.monotonic() - start
        if not status:
            return "", seconds
        reader.join(1)  # Something that it left in the background may hold the pipe open.
        lines = b"".join(tail.copy()).decode(errors="replace").strip().splitlines()[-_SHOWN_LINES:]
        how = f"exited with status {status}" if status > 0 else f"was ended by signal {-status}"
        return "\n".join([f"`{check.command[:200]}` {how}", *(x[:200] for x in lines)]), seconds


def _reason(error: CompileError) -> str:
    return str(error).splitlines()[1].rpartition("error: ")[2]


def _advice(benchmark: Benchmark) -> str:
    triple = triples.chosen(benchmark.flags)
    if triple.is_host or not triple.environment.startswith("gnu"):
        return ""
    return "A program for glibc needs its libraries: give QEMU -L, or use a musl target."
