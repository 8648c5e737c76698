"""The real C and C++ library sources that the ziglang wheel ships, one benchmark a file."""

import functools
import platform
from pathlib import Path

from cgray.datasets.dataset import Dataset
from cgray.programs.source import Source, SourceFile
from cgray.toolchain import zig


@functools.cache
def _stems(folder: str, pattern: str, left_out: tuple[str, ...]) -> list[str]:
    root = zig.home() / "lib" / folder
    # An empty file stands in for assembly.
    paths = (path for path in root.glob(pattern) if path.stat().st_size > 1)
    stems = (str(path.relative_to(root).with_suffix("")) for path in paths)
    return sorted(stem for stem in stems if not stem.startswith(left_out))


class Musl(Dataset):
    name = "benchmark://musl"
    description = "The musl C library; compile-only"
    license = "MIT"

    def _members(self) -> list[str]:
        # Deeper folders hold variants for single architectures.
        return _stems("libc/musl/src", "*/*.c", ())

    def _source(self, member: str) -> Source:
        machine = platform.machine()
        own = (f"arch/{machine}", "arch/generic", "src/include", "src/internal", "include")
        installed = (f"../include/{machine}-linux-musl", "../include/generic-musl")
        flags = ("-std=c99", "-ffreestanding", "-fno-strict-aliasing", "-D_XOPEN_SOURCE=700")
        file = SourceFile(
            Path(f"src/{member}.c"),
            (*flags, *(f"-I{folder}" for folder in (*own, *installed))),
            system_includes=False,
            directory=zig.home() / "lib/libc/musl",
        )
        return Source(self._uri(member), (file,))


class Libcxx(Dataset):
    name = "benchmark://libcxx"
    description = "LLVM's C++ standard library; compile-only"
    license = "Apache-2.0 WITH LLVM-exception"

    def _members(self) -> list[str]:
        return _stems("libcxx/src", "**/*.cpp", ("support/", "pstl/"))  # For other systems.

    def _source(self, member: str) -> Source:
        defines = ("NDEBUG", "_LIBCPP_BUILDING_LIBRARY", "LIBCXX_BUILDING_LIBCXXABI")
        flags = ("-std=c++23", "-Isrc", "-Ilibc", "-DLIBC_NAMESPACE=__llvm_libc_common_utils")
        file = SourceFile(
            Path(f"src/{member}.cpp"),
            (*flags, *(f"-D{name}" for name in defines)),
            directory=zig.home() / "lib/libcxx",
        )
        return Source(self._uri(member), (file,))
