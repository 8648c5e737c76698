"""`target=`, `cpu=` and `sysroot=`, checked and turned into clang's flags."""

import re
from pathlib import Path

from cgray.base.errors import CompileError, UsageError, unknown
from cgray.toolchain import clang, triples
from cgray.toolchain.triples import Triple

EXAMPLES = (
    *("thumbv6m-none-eabi", "thumbv7m-none-eabi", "thumbv7em-none-eabi", "thumbv7em-none-eabihf"),
    *("thumbv8m.main-none-eabi", "arm-none-eabi", "arm-linux-gnueabihf", "arm-linux-musleabihf"),
    *("aarch64-none-elf", "aarch64-linux-gnu", "aarch64-linux-musl"),
    *("riscv32-none-elf", "riscv32-linux-musl"),
    *("riscv64-none-elf", "riscv64-linux-gnu", "riscv64-linux-musl"),
    *("wasm32-unknown-unknown", "wasm32-wasi", "x86_64-linux-gnu", "x86_64-linux-musl"),
)
# Clang takes any word for a vendor, so `aarch64-linx-gnu` would quietly mean bare metal.
_PART = re.compile(
    r"unknown|none|pc|apple|linux|wasi(p[12])?|elf|(darwin|macosx?)[\d.]*"
    r"|gnu|musl|(gnu|musl)?eabi(hf)?"
)
_INSTRUCTION_SETS = ("rv32", "rv64", "armv")
_LONGEST_NAME = 1000
# Those of musl's headers that define more than the C standard does. Another C library may differ.
_STAND_IN = re.compile(
    rb'^# 1 ".*/libc/include/generic-musl/(?!stdint|limits|features|string|bits/)(.+?)"', re.M
)


def flags(target: str = "", cpu: str = "", sysroot: str = "") -> tuple[str, ...]:
    """Clang's flags for the keys that are not empty. Raises `UsageError` if clang can't use one."""
    if max(len(target), len(cpu)) > _LONGEST_NAME:
        raise UsageError(f"target and cpu may have at most {_LONGEST_NAME} characters.")
    found = (_target_flag(target),) if target else ()
    found_cpu = (_cpu_flag(cpu, found),) if cpu else ()
    return (*found, *found_cpu, *([_sysroot_flag(sysroot)] if sysroot else []))


def stand_in_headers(preprocessed: bytes, compile_flags: tuple[str, ...]) -> list[str]:
    """The headers that a bare-metal source took from musl, for want of its own C library's."""
    if triples.chosen(compile_flags).system:
        return []
    return sorted({name.decode(errors="replace") for name in _STAND_IN.findall(preprocessed)})


def _target_flag(target: str) -> str:
    flag = f"--target={target}"
    architecture, *rest = triples.without_versions(target).split("-")
    supported = Triple.parse(architecture).family and all(map(_PART.fullmatch, rest))
    if not supported or _refusal((flag,)) or _is_misread(flag):
        advice = "Give a triple for Arm, AArch64, RISC-V, WebAssembly or x86, and a core as cpu=."
        raise unknown("target", target, EXAMPLES, advice)
    return flag


def _is_misread(flag: str) -> bool:
    """Whether clang fell back to Armv4T, as it does for an Arm version that it does not know."""
    versioned = re.match(r"--target=(arm|thumb)v(?!4)", flag)
    return bool(versioned) and "v4t-" in clang.target((flag,), "Oz").triple


def _cpu_flag(cpu: str, target: tuple[str, ...]) -> str:
    triple = triples.chosen(target)
    by_march = triple.family.startswith("x86") or cpu.startswith(_INSTRUCTION_SETS)
    option = "-march=" if by_march else "-mcpu="
    if cpu == "native":
        if not triple.is_host:
            raise UsageError("cpu=native means this machine, and target= names another.")
        # Name the processor, or each node of a cluster would take `native` to mean its own.
        return option + clang.target((f"{option}native",), "Oz").cpu
    if refusal := _refusal((*target, option + cpu)):
        known = clang.processors(target)
        if cpu in known or cpu.startswith(_INSTRUCTION_SETS):
            raise UsageError(f"cpu={cpu} does not suit this target: {refusal}")
        raise unknown("cpu", cpu, known, "" if target else "Another architecture needs target=.")
    # Given a 64-bit RISC-V core, clang would change the target silently.
    if Triple.parse(actual := clang.target((*target, option + cpu), "Oz").triple) != triple:
        raise UsageError(f"cpu={cpu} does not suit this target, as it is for {actual}.")
    return option + cpu


def _sysroot_flag(sysroot: str) -> str:
    folder = Path(sysroot).expanduser().absolute()
    try:
        usable = any((folder / name).is_dir() for name in ("include", "usr/include"))
    except OSError as error:
        raise UsageError(f"Could not read sysroot={sysroot}: {error.strerror}.") from None
    if not usable:
        problem = "has no include or usr/include folder" if folder.is_dir() else "is not a folder"
        raise UsageError(f"sysroot={sysroot} {problem}.")
    return f"--sysroot={folder}"


def _refusal(tried: tuple[str, ...]) -> str:
    """Why clang rejects these flags, or nothing if it takes them."""
    try:
        clang.to_bitcode("an empty file", b"", "c", tried, "Oz")
    except CompileError as error:
        return error.reason
    return ""
