"""Running a user's shell command, which may hang, print without end or leave processes behind."""

import contextlib
import os
import socket
import subprocess
import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, NamedTuple

from cgray.base import orphans, scratch
from cgray.base.errors import CgrayError, UsageError
from cgray.base.isolation import contained

DEFAULT_SECONDS = 600.0
MAX_CHARACTERS = 100_000
_KEPT_BYTES = 1 << 20
_LOG_BYTES = 8 << 20
_SHOWN_LINES = 8


class CommandResult(NamedTuple):
    failure: str
    """The command, how it ended and its last lines. Empty if it succeeded."""
    output: str
    """The end of its standard output."""
    seconds: float
    timed_out: bool


@dataclass(frozen=True)
class ShellCommand:
    key: str
    """The key that the user gave the command with, such as `check`, for messages."""
    text: str
    seconds: float = DEFAULT_SECONDS
    directory: str = field(default_factory=os.getcwd)

    def __post_init__(self) -> None:
        if len(self.text) > MAX_CHARACTERS or "\0" in self.text:
            limit = f"{MAX_CHARACTERS:,} characters"
            raise UsageError(f"{self.key} may have at most {limit}, and no NUL.")

    def run(
        self, text: str = "", variables: Mapping[str, str] | None = None, log: Path | None = None
    ) -> CommandResult:
        """Run the command, or `text` in its place. All of its output is appended to `log`."""
        return contained(_run, self, text or self.text, variables or {}, log)


def _run(
    command: ShellCommand, text: str, variables: Mapping[str, str], log: Path | None
) -> CommandResult:
    if not os.access(command.directory, os.X_OK):
        raise CgrayError(
            f"The {command.key} runs in {command.directory}, which {socket.gethostname()} can't "
            "enter. Use check_local=true to run it on the submitting machine."
        )
    output, everything = bytearray(), bytearray()
    with scratch.folder() as folder, log.open("ab", 0) if log else contextlib.nullcontext() as file:
        with orphans.leaving_none():
            start = time.monotonic()
            process = subprocess.Popen(
                text,
                shell=True,
                cwd=command.directory,
                env={**os.environ, "TMPDIR": str(folder), **variables},
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
            )
            pipes = {process.stdout: [output, everything], process.stderr: [everything]}
            readers = [
                threading.Thread(target=_read, args=(*pair, file), daemon=True)
                for pair in pipes.items()
            ]
            for reader in readers:
                reader.start()
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(command.seconds)
            status, seconds = process.returncode, time.monotonic() - start
            process.kill()
        for reader in readers:
            reader.join(1)  # A process of another user, as under sudo, may hold a pipe open.
    failure = ""
    if status != 0:
        lines = everything.decode(errors="replace").strip().splitlines()[-_SHOWN_LINES:]
        heading = f"`{command.text[:200]}` {_ending(status, command.seconds)}"
        failure = "\n".join([heading + (f". See {log}" if log else ""), *(x[:200] for x in lines)])
    return CommandResult(failure, output.decode(errors="replace"), seconds, status is None)


def _ending(status: int | None, limit: float) -> str:
    if status is None:
        return f"ran for more than {limit:g} s"
    return f"exited with status {status}" if status > 0 else f"was ended by signal {-status}"


def _read(pipe: IO[bytes], ends: list[bytearray], log: IO[bytes] | None) -> None:
    """Keep the end of a pipe's output in each of `ends`. A log that grows too long is emptied."""
    with pipe:
        while chunk := os.read(pipe.fileno(), 1 << 16):
            for end in ends:
                end += chunk
                del end[:-_KEPT_BYTES]
            if log and not log.closed:
                if log.tell() > _LOG_BYTES:
                    log.truncate(0)
                log.write(chunk)
