"""Benchmarks from a user's own files."""

import dataclasses
import os
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from cgray.base import choice
from cgray.base.errors import UsageError
from cgray.datasets.registry import Datasets
from cgray.programs.benchmark import Benchmark
from cgray.programs.invocation import ClangInvocation, source_files
from cgray.programs.source import Source, SourceFile, read_file
from cgray.toolchain import clang, installations, zig
from cgray.toolchain.execution import Execution

_Path = str | os.PathLike[str]
_Words = str | Sequence[_Path]


def make_benchmark(
    inputs: _Path | ClangInvocation | Sequence[_Path | ClangInvocation],
    copt: _Words | None = None,
    system_includes: bool = True,
    timeout: float = zig.TIMEOUT_SECONDS,
    *,
    name: str | None = None,
    args: _Words = (),
    stdin: bytes | str | os.PathLike[str] = b"",
    input_files: Sequence[_Path] | Mapping[str, bytes | _Path] = (),
    output_files: Sequence[str] = (),
    link_flags: _Words = (),
    engine: str | None = None,
    level: clang.Level = "Oz",
) -> Benchmark:
    """Compile C, C++, `.ll` and `.bc` files, and link them into one module.

    `copt`, `args` and `link_flags` are lists, or strings that are split as a shell would.
    `timeout` limits each run of clang. The program runs in a scratch folder, which holds
    `input_files` under their base names, or under their keys if they are a mapping. `stdin` is
    the content itself, or a `Path`. `output_files` are compared along with what it prints.
    `engine` must be that of the environment or search that is given the benchmark.
    A search for `runtime` needs `level="O3"`.
    """
    if level not in ("Oz", "O3"):
        raise UsageError(f'level must be "Oz" or "O3", not {level!r}.')
    items = list(inputs) if isinstance(inputs, list | tuple) else [inputs]
    if not items:
        raise UsageError("make_benchmark needs at least one input.")
    files: list[SourceFile] = []
    for item in items:
        if isinstance(item, ClangInvocation):
            files += source_files(item)
        elif isinstance(item, str | os.PathLike):
            files.append(SourceFile(Path(item).expanduser(), system_includes=system_includes))
        else:
            raise TypeError(f"Expected a path or a ClangInvocation, not {type(item).__name__}.")
    if isinstance(output_files, str) or isinstance(input_files, str):
        raise TypeError("input_files and output_files are lists, not strings.")
    execution = Execution(
        args=_words(args),
        stdin=stdin.encode() if isinstance(stdin, str) else _content(stdin),
        inputs={key: _content(value) for key, value in _by_name(input_files).items()},
        outputs=tuple(map(os.fspath, output_files)),
        link_flags=_words(link_flags),
    )
    limits = [item.timeout for item in items if isinstance(item, ClangInvocation)]
    timeout = _limit(timeout, limits, len(items))
    path, flags = files[0].path, _words(copt or ())
    source = Source(str(path), tuple(files), execution)
    with choice.using(installations.pin(engine) if engine else choice.chosen()):
        benchmark = source.read(flags, level, timeout=timeout).compile(timeout)
    # A path is the name only where loading that path would give this benchmark again.
    plain = source == Source(str(path), (SourceFile(path),)) and level == "Oz" and not flags
    if name is None and not plain:
        name = f"benchmark://user/{path.stem}-{benchmark.key[:12]}"
    return dataclasses.replace(benchmark, name=name or source.name)


def as_benchmark(value: _Path | Benchmark, site: _Path | None = None) -> Benchmark:
    """The one benchmark that a name, URI or path stands for. `site` holds installed datasets."""
    if isinstance(value, Benchmark):
        return value
    if not isinstance(value, str | os.PathLike):
        raise TypeError(f"Expected a name, a path or a Benchmark, not {type(value).__name__}.")
    return Datasets(site).benchmark(value)


def _limit(timeout: float, own: list[float], inputs: int) -> float:
    """The tightest limit that was given. Invocations alone may also exceed the default."""
    if len(own) == inputs and timeout == zig.TIMEOUT_SECONDS:
        return min(own)
    return min([timeout, *own])


def _words(value: _Words) -> tuple[str, ...]:
    return tuple(shlex.split(value) if isinstance(value, str) else map(str, value))


def _content(value: bytes | _Path) -> bytes:
    return value if isinstance(value, bytes) else read_file(Path(value).expanduser())


def _by_name(files: Sequence[_Path] | Mapping[str, bytes | _Path]) -> Mapping[str, bytes | _Path]:
    if isinstance(files, Mapping):
        return files
    named = {Path(file).name: file for file in files}
    if len(named) < len(files):
        raise UsageError("Two input_files share a base name. Give a mapping of name to file.")
    return named
