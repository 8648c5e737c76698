"""The programs that searches are tuned on (`train`) and judged on (`test`).

Third-party sources are downloaded into cgray's cache on first use. `corpus.toml` credits them.
"""

import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from cgray.base.errors import unknown
from cgray.base.files import cached, digest
from cgray.datasets import builtin, find_sources
from cgray.datasets.user_files import as_benchmark
from cgray.programs.benchmark import Benchmark
from cgray.programs.harness import trial_object
from cgray.programs.source import LANGUAGES, Source, SourceFile
from cgray.toolchain import clang
from cgray.toolchain.execution import Execution

from .download import sources

__all__ = ["names", "programs", "source_file"]

_HERE = Path(__file__).absolute().parent
DRIVERS = _HERE / "drivers"
_MANIFEST = tomllib.loads((_HERE / "corpus.toml").read_text(encoding="utf-8"))
CLANG_TARGETS = {
    "x86-64": (),
    "cortex-m4": ("--target=thumbv7em-none-eabihf", "-mcpu=cortex-m4"),
    "rv32": ("--target=riscv32-none-elf", "-march=rv32imac"),
}
SPLITS = tuple(_MANIFEST)
ENTRIES = {name: entry for split in _MANIFEST.values() for name, entry in split.items()}


def names(split: str) -> list[str]:
    if split not in _MANIFEST:
        raise unknown("set of programs", split, _MANIFEST)
    return [*(builtin.manifest() if split == "train" else ()), *_MANIFEST[split]]


def programs(
    split: str, only: Iterable[str] | None = None, target: str = "x86-64"
) -> list[Benchmark]:
    """The set's programs, or those of them that `only` names, compiled for -Oz.

    For another machine they have no drivers, so their winners are compared in the emulator.
    """
    known = names(split)
    chosen = known if only is None else list(only)
    for name in chosen:
        if name not in known:
            raise unknown(f"{split} program", name, known)
    if flags := CLANG_TARGETS[target]:
        own = (
            Source(x, (source_file(x),)) if x in ENTRIES else next(iter(find_sources(x)))
            for x in chosen
        )
        return [source.read(flags).compile() for source in own]
    return [_compile(name) if name in ENTRIES else as_benchmark(name) for name in chosen]


def source_file(name: str) -> SourceFile:
    """A third-party program's translation unit."""
    entry = ENTRIES[name]
    path = Path(entry["source"])
    return SourceFile(
        path,
        directory=sources(entry["archive"], entry["sha256"]),
        language=LANGUAGES.get(path.suffix, "c"),  # A library may be a single header.
        preprocessing=("-DNDEBUG", f"-I{DRIVERS}", *entry.get("flags", ())),
    )


def _compile(name: str) -> Benchmark:
    file = source_file(name)
    execution = Execution(harness=_harness(ENTRIES[name], file))
    return Source(name, (file,), execution).read().compile()


def _harness(entry: Mapping[str, Any], file: SourceFile) -> bytes:
    if "driver" not in entry:
        return b""
    language = file.language or "c"
    flags = ("-DNDEBUG", f"-I{file.path.parent}")
    text = clang.preprocess(DRIVERS / entry["driver"], language, flags, "O3", cwd=file.directory)
    kind = "cpp-output" if language == "c" else "c++-cpp-output"
    options = ("-O2", "-fPIC", "-fno-exceptions")
    key = digest(text, options, clang.version())
    return cached("harnesses", f"{key}.o", lambda: trial_object(text, kind, options)).read_bytes()
