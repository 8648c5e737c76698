"""A benchmark from a compiler's whole command line."""

import os
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from cgray.base.errors import UsageError
from cgray.base.files import write_whole
from cgray.datasets.user_files import make_benchmark
from cgray.programs.benchmark import Benchmark
from cgray.programs.invocation import ClangInvocation
from cgray.programs.source import LANGUAGES, require_file
from cgray.toolchain import command_line

_NO_PROGRAM = ("-E", "-S", "-M", "-MM", "-fsyntax-only", "-emit-llvm", "-shared", "-r")


@dataclass(frozen=True, eq=False)
class CommandBenchmark(Benchmark):
    _command: command_line.Command = field(kw_only=True, repr=False)

    def compile(self, env: Any) -> Path:
        """Write the command's object or program, from the environment's module as it is now."""
        command = self._command
        if env.benchmark.key != self.key:
            raise UsageError(f"The environment is on {env.benchmark}, not on {self}.")
        if unfit := [x for x in command.words("stage", "link") if x in _NO_PROGRAM]:
            raise UsageError(f"compile() writes an object or a program, which {unfit[0]} does not.")
        code, is_object = self.to_object(env.observation["Bitcode"]), "-c" in command.words("stage")
        if is_object and len(list(command.inputs())) > 1:
            raise UsageError("With -c each file has its own object, so give one file at a time.")
        usual = f"{Path(next(command.inputs()).path).stem}.o" if is_object else "a.out"
        path = command.directory / [usual, *command.values("-o")][-1]
        write_whole(path, code if is_object else self.link(code))
        if not is_object:
            path.chmod(0o755)
        return path


def from_command_line(
    line: str | Sequence[str | os.PathLike[str]], system_includes: bool, timeout: float
) -> CommandBenchmark:
    words = shlex.split(line) if isinstance(line, str) else [os.fspath(x) for x in line]
    driver, arguments = command_line.split_launchers(words)
    command = command_line.parse(arguments, Path.cwd())
    flags = command.words("search", "system", "code")
    sources, objects = [], []
    for source in command.inputs():
        if language := command.language(source, driver):
            sources.append(["-x", language, source.path])
        elif Path(source.path).suffix in LANGUAGES:
            sources.append([source.path])
        else:  # An object or a library.
            objects.append(str(require_file(Path(source.path)).absolute()))
    if not sources:
        raise UsageError(f"The command names no C or C++ file: {shlex.join(words)!r:.200}.")
    invocations = [ClangInvocation([*flags, *x], system_includes, timeout) for x in sources]
    libraries = command_line.split_link_flags(command.words("link"))[1]
    made = make_benchmark(invocations, link_flags=[*objects, *libraries])
    return CommandBenchmark(
        **{x.name: getattr(made, x.name) for x in fields(made)}, _command=command
    )
