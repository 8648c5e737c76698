"""Loading the chosen engine's library into this process."""

import functools

from cgray.base.choice import BUNDLED, chosen
from cgray.llvm.bundled import BundledEngine
from cgray.llvm.engine import Engine
from cgray.llvm.system import SystemEngine
from cgray.toolchain import installations


def engine() -> Engine:
    """The chosen engine, loaded on first use."""
    return _load(chosen())


@functools.cache
def _load(name: str) -> Engine:
    return BundledEngine() if name == BUNDLED else SystemEngine(installations.find(name))
