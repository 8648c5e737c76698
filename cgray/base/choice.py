"""Which engine is in use: the bundled LLVM, or an installed one with its own clang.

A benchmark records the engine that compiled it, and code that works on it calls `using(engine)`.
"""

import contextlib
import functools
import os
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

BUNDLED = "llvmlite"
INHERITED = "_CGRAY_ENGINE"
"""The environment variable that tells a child process its parent's engine."""

# The variable is removed, so that a cgray started by a user's check chooses its own engine.
_AT_START = os.environ.pop(INHERITED, BUNDLED)
_chosen = ContextVar("engine", default=_AT_START)


def chosen() -> str:
    """The current engine's name: `llvmlite`, or `system-` and a major version."""
    return _chosen.get()


@contextlib.contextmanager
def using(name: str) -> Iterator[None]:
    """Use an engine, named by `installations.pin`, in this thread or task and in its children."""
    token = _chosen.set(name)
    try:
        yield
    finally:
        _chosen.reset(token)


def cached_per_engine(function: Callable[P, T]) -> Callable[P, T]:
    @functools.lru_cache(maxsize=256)
    def remembered(_engine: str, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return function(*args, **kwargs)

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        return remembered(chosen(), *args, **kwargs)  # type: ignore[arg-type]

    return call
