"""Private. What is installed here, for a run's record and for telling nodes apart."""

import functools
import importlib.metadata
import platform
from pathlib import Path

from cgray.files import digest
from cgray.isolation import isolated
from cgray.llvm.engine import engine
from cgray.toolchain import clang


def _llvm_version() -> str:
    return engine().version


@functools.cache
def versions() -> dict[str, str]:
    return {
        "cgray": importlib.metadata.version("cgray"),
        "llvm": isolated(_llvm_version, timeout=120),
        "clang": clang.version(),
        "python": platform.python_version(),
    }


def identity() -> dict[str, str]:
    """All that must be the same on two machines for them to give the same results."""
    found = versions()
    passes = (Path(__file__).parent / "llvm/passes.toml").read_bytes()
    return {
        "cgray": found["cgray"],
        "LLVM": found["llvm"],
        "clang": found["clang"],
        "pass catalogue": digest(passes)[:8],
        "architecture": platform.machine(),
    }
