"""Where clang finds libc, libc++ and the libraries installed on this machine."""

import platform
from collections.abc import Sequence
from pathlib import Path

from cgray.toolchain import installations, triples, zig
from cgray.toolchain.triples import Triple

# Headers for a newer glibc would name functions that other machines of a cluster may lack.
_NEWEST_GLIBC_MINOR = 36

# How the wheel configures the libc++ that it builds. Programs must be compiled to match.
_LIBCXX_SETTINGS = (
    "_LIBCPP_ABI_VERSION=1",
    "_LIBCPP_ABI_NAMESPACE=__1",
    "_LIBCPP_HAS_MONOTONIC_CLOCK",
    "_LIBCPP_HAS_TERMINAL",
    "_LIBCXXABI_DISABLE_VISIBILITY_ANNOTATIONS",
    "_LIBCPP_DISABLE_VISIBILITY_ANNOTATIONS",
    "_LIBCPP_HAS_VENDOR_AVAILABILITY_ANNOTATIONS=0",
    "_LIBCPP_HAS_FILESYSTEM=1",
    "_LIBCPP_HAS_RANDOM_DEVICE",
    "_LIBCPP_HAS_LOCALIZATION",
    "_LIBCPP_HAS_UNICODE",
    "_LIBCPP_HAS_WIDE_CHARACTERS",
    "_LIBCPP_HAS_NO_STD_MODULES",
    "_LIBCPP_HAS_TIME_ZONE_DATABASE",
    "_LIBCPP_PSTL_BACKEND_SERIAL",
    "_LIBCPP_HARDENING_MODE=_LIBCPP_HARDENING_MODE_NONE",
    "_LIBCPP_ASSERTION_SEMANTIC_DEFAULT=_LIBCPP_ASSERTION_SEMANTIC_IGNORE",
)


def glibc_minor() -> int:
    return min(int(platform.libc_ver()[1].split(".")[1]), _NEWEST_GLIBC_MINOR)


def include_flags(*, cxx: bool, system: bool = True, flags: Sequence[str] = ()) -> list[str]:
    """The search path for the target in `flags`. Without `system`, only clang's own headers."""
    lib, triple = zig.home() / "lib", triples.chosen(flags)
    resources = own.resources if (own := installations.current()) else lib
    if system and (triples.sysroot(flags) or (own and triple.is_host)):
        # Clang knows how a sysroot is laid out, and an installed one knows its own system.
        return [f"-resource-dir={resources}"]
    folders = [resources / "include"]
    found = ["-nostdinc"]
    if system:
        folders += [lib / "libc/include" / name for name in _libc_folders(triple)]
        glibc = triple.environment.startswith("gnu")
        if glibc:
            minor = glibc_minor() if triple.is_host else _NEWEST_GLIBC_MINOR
            found.append(f"-D__GLIBC_MINOR__={minor}")
        if glibc and triple.is_host:
            multiarch = f"/usr/include/{platform.machine()}-linux-gnu"
            installed = map(Path, ("/usr/local/include", multiarch, "/usr/include"))
            found += [f"-idirafter{folder}" for folder in installed if folder.is_dir()]
        if cxx:
            folders = [lib / "libcxx/include", lib / "libcxxabi/include", *folders]
            found += [f"-D{setting}" for setting in _LIBCXX_SETTINGS]
            found += ["-D_GNU_SOURCE"] * (not triple.system)  # libc++ needs it, as on Linux.
            found.append(f"-D_LIBCPP_HAS_THREADS={int(triple.system in ('linux', 'darwin'))}")
            found.append(f"-D_LIBCPP_HAS_MUSL_LIBC={int(not glibc and triple.system != 'darwin')}")
    return found + [f"-isystem{folder}" for folder in folders]


def _libc_folders(triple: Triple) -> list[str]:
    # `zig libc -includes` knows these too, but its first call compiles for three minutes.
    if triple.system == "darwin":
        return ["any-darwin-any"]
    if triple.family == "wasm32":
        return ["wasm-wasi-musl", "generic-musl"]
    kin = {"riscv32": "riscv", "riscv64": "riscv", "x86_64": "x86"}.get(
        triple.family, triple.family
    )
    kernel = [f"{kin}-linux-any", "any-linux-any"] if triple.system else []
    if triple.environment.startswith("gnu"):
        return [f"{kin}-linux-gnu", "generic-glibc", *kernel]
    # The wheel has no C library for bare metal, so musl's headers stand in for one.
    return [f"{triple.family}-linux-musl", "generic-musl", *kernel]
