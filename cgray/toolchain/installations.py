"""Finding an installed clang and the libLLVM that goes with it."""

import functools
import os
import platform
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from cgray.base.choice import BUNDLED, chosen
from cgray.base.errors import CgrayError, unknown

MAJORS = (22, 21, 20, 19)
NAMES = (BUNDLED, "system", *(f"system-{major}" for major in MAJORS))
PREFIX_VARIABLE = "CGRAY_LLVM"
_USUAL_PREFIXES = ("/usr/lib/llvm-{}", "/opt/homebrew/opt/llvm@{}", "/usr/local/opt/llvm@{}")
_ANSWER_SECONDS = 60.0


@dataclass(frozen=True)
class Installation:
    clang: Path
    major: int = 0
    resources: Path = Path()
    """Where clang keeps its own headers."""
    library: Path | None = None
    problem: str = ""
    """Why this clang can't be an engine. Empty if it can."""

    @property
    def name(self) -> str:
        return f"system-{self.major}"


def pin(name: str) -> str:
    """Resolve a user's `engine=` to a name that means the same LLVM on every node."""
    if name != BUNDLED:
        return find(name).name
    require_bundled_platform()
    return name


def require_bundled_platform() -> None:
    if sys.platform != "linux" or platform.machine() not in ("x86_64", "aarch64"):
        raise CgrayError(
            f"cgray's bundled LLVM needs Linux on x86-64 or AArch64, and this is "
            f"{platform.system()} on {platform.machine()}. Only llvmlite's Linux wheels hold "
            "LLVM's pass pipeline parser. Use engine=system (`cgray doctor` says what that "
            "needs), or a Linux container, virtual machine or WSL."
        )


def current() -> Installation | None:
    """The installation behind the chosen engine, or None for the bundled engine."""
    return None if chosen() == BUNDLED else find(chosen())


def find(name: str) -> Installation:
    """Look up an engine. `system` is the clang on PATH if that is usable, or else the newest."""
    if name not in NAMES[1:]:
        raise unknown("engine", str(name), NAMES, f"Choose from {', '.join(NAMES)}.")
    return _find(name, os.environ.get(PREFIX_VARIABLE, ""))


def installed(majors: Sequence[int] = MAJORS) -> Iterator[Installation]:
    """Every clang that was found, usable or not, in order of preference."""
    if prefix := os.environ.get(PREFIX_VARIABLE):
        yield _inspect(Path(prefix).expanduser().absolute() / "bin/clang")
        return
    places = ["clang"]
    for major in majors:
        places += [f"clang-{major}", *(f"{x.format(major)}/bin/clang" for x in _USUAL_PREFIXES)]
    seen = set()
    for path in filter(None, map(shutil.which, places)):
        if (real := Path(path).resolve()) not in seen:
            seen.add(real)
            yield _inspect(Path(path).absolute())


def how_to_install(major: int = MAJORS[0]) -> str:
    if sys.platform == "darwin":
        return f"brew install llvm@{major}"
    return f"apt install clang-{major}"


@functools.cache
def _find(name: str, prefix: str) -> Installation:
    majors = [major for major in MAJORS if name in ("system", f"system-{major}")]
    rejected = []
    for found in installed(majors):
        if not found.problem and found.major in majors:
            return found
        rejected.append(f"{found.clang} {found.problem or f'is version {found.major}'}.")
    wanted = majors[0] if len(majors) == 1 else f"{MAJORS[-1]} to {MAJORS[0]}"
    advice = (
        f"Correct or unset {PREFIX_VARIABLE}."
        if prefix
        else f"Try `{how_to_install(majors[0])}`, or set {PREFIX_VARIABLE} to the folder that "
        "holds bin/clang."
    )
    need = f"engine={name} needs clang {wanted} and its libLLVM on {platform.node()}."
    raise CgrayError(" ".join([need, *rejected, advice]))


def _inspect(clang: Path) -> Installation:
    try:
        ask = [str(clang), "-print-resource-dir"]  # PREFIX/lib/clang/VERSION
        resources = Path(subprocess.check_output(ask, text=True, timeout=_ANSWER_SECONDS).strip())
        major, prefix = int(resources.name.partition(".")[0]), resources.parents[2]
    except (OSError, subprocess.SubprocessError, ValueError, IndexError):
        return Installation(clang, problem="does not run" if clang.exists() else "does not exist")
    library = next(_libraries(prefix, major), None)
    problem = "" if library else "has no shared libLLVM"
    if major not in MAJORS:
        problem = f"is version {major}, not {MAJORS[-1]} to {MAJORS[0]}"
    return Installation(clang, major, resources, library, problem)


def _libraries(prefix: Path, major: int) -> Iterator[Path]:
    folders = [prefix / "lib", prefix / "lib64"]
    if prefix.is_relative_to("/usr/lib"):  # Debian keeps it with the system's other libraries.
        folders.append(Path(f"/usr/lib/{platform.machine()}-linux-gnu"))
    for folder in folders:
        for pattern in (f"libLLVM.so.{major}*", f"libLLVM-{major}.so", "libLLVM.dylib"):
            yield from sorted(path for path in folder.glob(pattern) if path.exists())
