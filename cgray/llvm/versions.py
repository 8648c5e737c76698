"""The versions of cgray and its tools, for a run's record and for checking that nodes match."""

import importlib.metadata
import platform
from collections.abc import Sequence
from pathlib import Path

from cgray.base.choice import cached_per_engine, chosen
from cgray.base.files import digest
from cgray.base.isolation import contained
from cgray.llvm.loading import engine
from cgray.toolchain import clang, gcc


def _llvm_version() -> str:
    return engine().version


@cached_per_engine
def versions() -> dict[str, str]:
    return {
        "cgray": importlib.metadata.version("cgray"),
        "llvm": contained(_llvm_version),
        "clang": clang.version(),
        "python": platform.python_version(),
    }


def identity(compilers: Sequence[str] = ()) -> dict[str, str]:
    """All that must be the same on two machines for them to give the same results.

    `compilers` names the GCCs that the run uses.
    """
    found = versions()
    passes = (Path(__file__).with_name("passes.toml")).read_bytes()
    return {
        "cgray": found["cgray"],
        "engine": chosen(),
        "LLVM": found["llvm"],
        "clang": found["clang"],
        "pass catalogue": digest(passes)[:8],
        "architecture": platform.machine(),
        **{name: gcc.describe(name) for name in compilers},
    }
