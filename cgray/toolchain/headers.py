"""Where clang finds libc, libc++ and the libraries installed on this machine."""

import platform
from pathlib import Path

from cgray.toolchain import zig

# Headers for a newer glibc would name functions that other machines of a cluster may lack.
_NEWEST_GLIBC_MINOR = 36

# How the wheel configures the libc++ that it builds. Programs must be compiled to match.
_LIBCXX_SETTINGS = (
    "_LIBCPP_ABI_VERSION=1",
    "_LIBCPP_ABI_NAMESPACE=__1",
    "_LIBCPP_HAS_THREADS=1",
    "_LIBCPP_HAS_MONOTONIC_CLOCK",
    "_LIBCPP_HAS_TERMINAL",
    "_LIBCPP_HAS_MUSL_LIBC=0",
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


def host_triple() -> str:
    return f"{platform.machine()}-unknown-linux-gnu"


def glibc_minor() -> int:
    return min(int(platform.libc_ver()[1].split(".")[1]), _NEWEST_GLIBC_MINOR)


def include_flags(*, cxx: bool, system: bool = True) -> list[str]:
    """The search path. Without `system`, only clang's own headers, such as stddef.h."""
    lib = zig.home() / "lib"
    folders = [lib / "include"]
    flags = ["-nostdinc"]
    if system:
        # `zig libc -includes` knows these too, but its first call compiles for three minutes.
        family = platform.machine().removesuffix("_64")
        names = (f"{family}-linux-gnu", "generic-glibc", f"{family}-linux-any", "any-linux-any")
        folders += [lib / "libc/include" / name for name in names]
        flags.append(f"-D__GLIBC_MINOR__={glibc_minor()}")
        multiarch = f"/usr/include/{platform.machine()}-linux-gnu"
        installed = map(Path, ("/usr/local/include", multiarch, "/usr/include"))
        flags += [f"-idirafter{folder}" for folder in installed if folder.is_dir()]
        if cxx:
            folders = [lib / "libcxx/include", lib / "libcxxabi/include", *folders]
            flags += [f"-D{setting}" for setting in _LIBCXX_SETTINGS]
    return flags + [f"-isystem{folder}" for folder in folders]
