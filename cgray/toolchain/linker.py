"""Linking objects into programs for this machine, with no need for a system compiler."""

import functools
import platform
import sys
import threading
from collections.abc import Sequence
from pathlib import Path

from cgray.base import scratch
from cgray.base.files import cached, digest
from cgray.toolchain import headers, installations, zig
from cgray.toolchain.gaps import gap

# The first C++ link on a machine builds libc++.
TIMEOUT_SECONDS = 1200.0
_NOTICE_SECONDS = 5.0
_NOTICE = "cgray: building the C and C++ runtime libraries, once. This can take a few minutes."

_PART_OF_GLIBC = {"-lc", "-lm", "-ldl", "-lrt", "-lutil", "-lpthread", "-pthread"}
_SHARED_LIBRARIES = ("libc.so.6", "libm.so.6", "libgcc_s.so.1", "libstdc++.so.6")
_LOADER = "/lib64/ld-linux-x86-64.so.2"


def prepare(flags: Sequence[str] = (), *, libcxx: bool = False) -> None:
    """Build the runtime now if a link would, so that the user sees the notice of the wait."""
    if installations.current():
        return
    if not _is_direct([flag for flag in flags if flag not in _PART_OF_GLIBC], libcxx):
        code = zig.compile_c(b"int main(void) { return 0; }", (), "compile")
        link(code, ["-Wl,--gc-sections"], libcxx=libcxx)  # Any -Wl flag rules out a direct link.


def link(
    code: bytes,
    flags: Sequence[str] = (),
    *,
    libcxx: bool = False,
    harness: bytes = b"",
    padding: int = 0,
) -> bytes:
    """An executable for this machine. `harness` is a second object, and see `gap`."""
    flags = [flag for flag in flags if flag not in _PART_OF_GLIBC]
    multiarch = f"/usr/lib/{platform.machine()}-linux-gnu"
    installed = map(Path, ("/usr/local/lib", multiarch, "/usr/lib64", "/usr/lib"))
    search = [f"-L{folder}" for folder in installed if folder.is_dir() and flags]
    # The program runs elsewhere, and must still find the user's shared libraries.
    own = [Path(flag[2:]).absolute() for flag in flags if flag.startswith("-L")]
    rpaths = [f"-Wl,-rpath,{folder}" for folder in own]
    with scratch.folder() as outer:
        source, program = outer / "program.o", outer / "program"
        source.write_bytes(code)
        rest: list[str | Path] = [source, *flags, *search, "-s", "-o", program]
        if padding:
            rest.insert(0, outer / "gap.o")
            Path(rest[0]).write_bytes(gap(code, padding))
        if harness:
            # The harness goes first, so that its address is the same for every candidate.
            rest.insert(0, outer / "harness.o")
            Path(rest[0]).write_bytes(harness)
        if system := installations.current():
            # An installed clang used the system's headers, so the libraries must match them.
            driver = [str(system.clang), *["--driver-mode=g++"] * (b"_Z" in code)]
            zig.run([*driver, *rest, *rpaths, "-lm", "-pthread"], doing="link")
        elif _is_direct(flags, libcxx):
            zig.run(
                ["ld.lld", *rest, *(f"--rpath={x}" for x in own), *_direct_runtime()], doing="link"
            )
        else:
            _link_with_driver("c++" if libcxx else "cc", [*rest, *rpaths])
        return program.read_bytes()


def _is_direct(flags: Sequence[str], libcxx: bool) -> bool:
    plain = all(flag.startswith(("-l", "-L")) or not flag.startswith("-") for flag in flags)
    return plain and not libcxx and bool(_direct_runtime())


def _link_with_driver(driver: str, rest: Sequence[str | Path]) -> None:
    target = f"{platform.machine()}-linux-gnu.2.{headers.glibc_minor()}"
    args = [driver, "-target", target, "-O2", "-fno-sanitize=undefined", *rest]
    # Only zig knows whether its cache holds the runtime, so a slow link is taken to be building it.
    notice = threading.Timer(_NOTICE_SECONDS, lambda: print(_NOTICE, file=sys.stderr))
    notice.start()
    try:
        zig.run(args, doing="link", timeout=TIMEOUT_SECONDS)
    finally:
        notice.cancel()


@functools.cache
def _direct_runtime() -> tuple[str, ...]:
    """Arguments for linking straight against this machine's libc, where start.c supports it.

    That takes 10 ms. `zig cc` takes 50 ms, after half a minute to build its runtime.
    """
    if platform.machine() != "x86_64" or headers.glibc_minor() < 34:
        return ()
    text = Path(__file__).with_name("start.c").read_bytes()
    flags = ("-Oz", "-ffunction-sections")
    start = cached(
        "runtime", f"{digest(text)}.o", lambda: zig.compile_c(text, flags, "compile start.c")
    )
    # The loader is a link into the folder that holds libc.
    folder = Path(_LOADER).resolve().parent
    libraries = [str(folder / name) for name in _SHARED_LIBRARIES if (folder / name).exists()]
    options = ["--dynamic-linker", _LOADER, "--eh-frame-hdr", "--gc-sections", "--threads=1"]
    return (str(start), *options, "--as-needed", *libraries, _LOADER)
