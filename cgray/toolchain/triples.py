"""What a target triple says: which family of processors, and which C library."""

import platform
import re
import sys
from collections.abc import Sequence
from typing import NamedTuple, Self

# Processor families, under the names that zig gives to their headers and runtimes.
_FAMILIES = {
    "aarch64": "aarch64|arm64",
    "arm": r"(arm|thumb)(v[\w.]+)?",
    "riscv32": "riscv32",
    "riscv64": "riscv64",
    "wasm32": "wasm32",
    "x86": "i[3-6]86",
    "x86_64": "x86_64|amd64",
}
_SYSTEMS = {"linux": "linux", "wasi": "wasi", "darwin": "darwin", "macos": "darwin"}
# Zig names the oldest kernel and C library that will do: x86_64-unknown-linux6.1.0-gnu2.36.0.
_VERSION = re.compile(r"(?:(?<=linux)|(?<=gnu)|(?<=musl)|(?<=eabi)|(?<=eabihf))\.?\d[\d.]*(?=-|$)")


class Triple(NamedTuple):
    family: str
    """Empty for a processor that cgray has no headers for."""
    system: str
    """linux, wasi, darwin, or empty for bare metal."""
    environment: str
    """Such as gnu or musleabihf. Empty except on Linux."""

    @classmethod
    def parse(cls, text: str) -> Self:
        architecture, *rest = without_versions(text).split("-")
        families = (name for name, names in _FAMILIES.items() if re.fullmatch(names, architecture))
        systems = (name for key, name in _SYSTEMS.items() for part in rest if part.startswith(key))
        family, system = next(families, ""), next(systems, "")
        if system != "linux":
            return cls(family, system, "")
        usual = "gnueabi" if family == "arm" else "gnu"
        return cls(family, system, usual if rest[-1] == "linux" else rest[-1])

    @property
    def is_host(self) -> bool:
        return self == self.parse(host())


def without_versions(triple: str) -> str:
    return _VERSION.sub("", triple)


def host() -> str:
    if sys.platform == "darwin":
        return f"{platform.machine()}-apple-darwin{platform.release()}"
    return f"{platform.machine()}-unknown-linux-gnu"


def chosen(flags: Sequence[str]) -> Triple:
    """The target that clang's flags ask for."""
    return Triple.parse(_last(flags, "--target=", "-target") or host())


def sysroot(flags: Sequence[str]) -> str:
    return _last(flags, "--sysroot=", "--sysroot")


def _last(flags: Sequence[str], joined: str, separate: str) -> str:
    found = ""
    for before, flag in zip(("", *flags), flags, strict=False):
        if before == separate or flag.startswith(joined):
            found = flag.removeprefix(joined)
    return found
