"""Which engine is in use: the bundled LLVM, or an installed one with its own clang.

A benchmark names the engine that compiled it, and whatever works on one does so `using` that.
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
"""How a child process learns its parent's choice."""

# Taken out of the environment, so that a cgray that a user's check starts chooses for itself.
_AT_START = os.environ.pop(INHERITED, BUNDLED)
_chosen = ContextVar("engine", default=_AT_START)


def chosen() -> str:
    """`llvmlite`, or `system-` and a major version."""
    return _chosen.get()


@contextlib.contextmanager
def using(name: str) -> Iterator[None]:
    """For this thread or task, and the children that it starts. See `installations.pin`."""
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
