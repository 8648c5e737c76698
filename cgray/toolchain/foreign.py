"""Linking an object for any target, so that the user's check has a program to run."""

import shlex
import tempfile
from collections.abc import Sequence
from pathlib import Path

from cgray.base.errors import CompileError
from cgray.toolchain import clang, elf, linker, triples, zig
from cgray.toolchain.triples import Triple

START_UP = Path(__file__).with_name("bare.c")

_MAINS = (b"__main_argc_argv", b"__main_void", b"\0_main\0")  # In WebAssembly and Mach-O.


def link(code: bytes, flags: Sequence[str], link_flags: Sequence[str], *, libcxx: bool) -> bytes:
    """An executable for the target in `flags`. Raises `CompileError` if the object won't link."""
    triple, start = triples.chosen(flags), entry(code)
    if triple.is_host and start == "main":
        return linker.link(code, link_flags, libcxx=libcxx)
    with tempfile.TemporaryDirectory(prefix="cgray-") as name:
        scratch = Path(name)
        (scratch / "program.o").write_bytes(code)
        files = [str(scratch / "program.o"), "-o", str(scratch / "program")]
        direct = [*files, *_unwrapped(link_flags)]
        if triple.family == "wasm32" and not (triple.system and start):
            args = ["wasm-ld", "--no-entry", "--export-all", "--allow-undefined", *direct]
        elif not start:
            raise CompileError.could_not("link", "it has neither main nor _start")
        elif start == "_start" or not triple.system:
            args = ["ld.lld", *direct, _start_up(flags, scratch)]
        elif triples.sysroot(flags) and triple.system == "linux":
            driver = [clang.program(), *["--driver-mode=g++"] * (b"_Z" in code)]
            args = [*driver, *flags, "-Qunused-arguments", f"--ld-path={_lld(scratch)}"]
            args += [*files, *link_flags, "-lm"]
        else:
            args = ["c++" if libcxx else "cc", "-target", _zig_target(triple), "-O2", "-s"]
            args += [*files, *link_flags]
        zig.run(args, doing="link", timeout=linker.TIMEOUT_SECONDS)
        return (scratch / "program").read_bytes()


def entry(code: bytes, names: Sequence[str] = ("_start", "main")) -> str:
    """The first of these entry points that the object defines, or nothing."""
    if not elf.is_elf(code):
        return "main" if any(name in code for name in _MAINS) else ""
    defined = {symbol.name for symbol in elf.Elf(code).symbols if symbol.section}
    return next((name for name in names if name in defined), "")


def _unwrapped(link_flags: Sequence[str]) -> list[str]:
    """A compiler driver's flags, as the linker itself takes them."""
    return [
        word
        for flag in link_flags
        for word in (flag.split(",")[1:] if flag.startswith("-Wl,") else [flag])
        if word not in ("-lm", "-pthread")  # Datasets ask for these, which bare metal lacks.
    ]


def _start_up(flags: Sequence[str], scratch: Path) -> str:
    text = START_UP.read_bytes()
    own = [*flags, "-std=c11", "-ffreestanding", "-fno-stack-protector", "-fno-unwind-tables"]
    path = scratch / "bare.o"
    path.write_bytes(clang.compile_c(text, own))
    return str(path)


def _lld(scratch: Path) -> Path:
    """A script that runs zig's lld, since clang's `--ld-path` takes a program with no arguments."""
    path = scratch / "ld.lld"
    path.write_text(f'#!/bin/sh\nexec {shlex.quote(str(zig.home() / "zig"))} ld.lld "$@"\n')
    path.chmod(0o700)
    return path


def _zig_target(triple: Triple) -> str:
    system = "macos" if triple.system == "darwin" else triple.system
    version = ".2.36" if triple.environment.startswith("gnu") else ""
    return "-".join(filter(None, [triple.family, system, triple.environment + version]))
