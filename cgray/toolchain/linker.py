"""Objects into programs, with no system compiler."""

import functools
import platform
import tempfile
from collections.abc import Sequence
from pathlib import Path

from cgray.files import cached, digest
from cgray.toolchain import headers, zig

# The first C++ link on a machine builds libc++.
TIMEOUT_SECONDS = 1200.0

_PART_OF_GLIBC = {"-lc", "-lm", "-ldl", "-lrt", "-lutil", "-lpthread", "-pthread"}
_SHARED_LIBRARIES = ("libc.so.6", "libm.so.6", "libgcc_s.so.1", "libstdc++.so.6")
_LOADER = "/lib64/ld-linux-x86-64.so.2"


def is_link_flag(flag: str) -> bool:
    return flag.startswith(("-l", "-L", "-Wl,"))


def link(code: bytes, flags: Sequence[str] = (), *, libcxx: bool = False) -> bytes:
    """An executable for this machine."""
    flags = [flag for flag in flags if flag not in _PART_OF_GLIBC]
    multiarch = f"/usr/lib/{platform.machine()}-linux-gnu"
    installed = map(Path, ("/usr/local/lib", multiarch, "/usr/lib64", "/usr/lib"))
    search = [f"-L{folder}" for folder in installed if folder.is_dir() and flags]
    with tempfile.TemporaryDirectory(prefix="cgray-") as scratch:
        source, program = Path(scratch, "program.o"), Path(scratch, "program")
        source.write_bytes(code)
        rest: list[str | Path] = [source, *flags, *search, "-s", "-o", program]
        plain = all(flag.startswith(("-l", "-L")) or not flag.startswith("-") for flag in flags)
        if plain and not libcxx and (runtime := _direct_runtime()):
            args = ["ld.lld", *rest, *runtime]
        else:
            target = f"{platform.machine()}-linux-gnu.2.{headers.glibc_minor()}"
            driver = "c++" if libcxx else "cc"
            args = [driver, "-target", target, "-O2", "-fno-sanitize=undefined", *rest]
        zig.run(args, doing="link", timeout=TIMEOUT_SECONDS)
        return program.read_bytes()


@functools.cache
def _direct_runtime() -> tuple[str, ...]:
    """Arguments for linking straight against this machine's libc, where start.c supports it.

    That takes 10 ms. `zig cc` takes 50 ms, after half a minute to build its runtime.
    """
    if platform.machine() != "x86_64" or headers.glibc_minor() < 34:
        return ()
    text = Path(__file__).with_name("start.c").read_bytes()
    args = ["clang", f"--target={headers.host_triple()}", "-Oz", "-ffunction-sections", "-c"]
    start = cached(
        "runtime",
        f"{digest(text)}.o",
        lambda: zig.run([*args, "-xc", "-", "-o", "-"], doing="compile start.c", stdin=text).stdout,
    )
    # The loader is a link into the folder that holds libc.
    folder = Path(_LOADER).resolve().parent
    libraries = [str(folder / name) for name in _SHARED_LIBRARIES if (folder / name).exists()]
    options = ["--dynamic-linker", _LOADER, "--eh-frame-hdr", "--gc-sections", "--threads=1"]
    return (str(start), *options, "--as-needed", *libraries, _LOADER)
