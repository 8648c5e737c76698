"""Limits on the time, memory and input of clang's front end, as it turns one source into IR."""

import contextlib
import math
from collections.abc import Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import NamedTuple

from cgray.base.errors import BenchmarkInitError

PREPROCESSED = {"c": "cpp-output", "c++": "c++-cpp-output"}
"""What `-x` calls each language once it is preprocessed, in both compilers."""
MAX_SOURCE_BYTES = 64 << 20
"""The limit for a C or C++ file, both as written and once its macros and includes are expanded."""
MAX_IR_BYTES = 128 << 20
PREPROCESS_SECONDS = 60.0

# A limit that suits one quick candidate may leave clang no room to read the headers.
_LEAST_SECONDS, _LEAST_MEMORY_MB = 10.0, 512


class FrontEndLimits(NamedTuple):
    seconds: float = math.inf
    memory: int = 4096 << 20
    """The limit on resident bytes."""


_DEFAULT = FrontEndLimits()
_current = ContextVar("limits", default=_DEFAULT)


def require_size(path: Path, limit: int) -> None:
    if path.is_file() and path.stat().st_size > limit:
        raise BenchmarkInitError(f"{path} is over the limit of {limit >> 20} MiB.")


def limits(timeout: float = math.inf) -> FrontEndLimits:
    """The current limits, with the time cut to a call's own `timeout`."""
    seconds, memory = _current.get()
    return FrontEndLimits(min(seconds, timeout), memory)


@contextlib.contextmanager
def using_limits(given: FrontEndLimits) -> Iterator[None]:
    """Set the limits for this thread or task. A `Program` read in the block keeps them."""
    token = _current.set(given)
    try:
        yield
    finally:
        _current.reset(token)


def limited(seconds: float, memory_mb: int) -> contextlib.AbstractContextManager[None]:
    """Hold the front end to a run's `limits.seconds` and `limits.memory_mb`."""
    return using_limits(
        FrontEndLimits(max(seconds, _LEAST_SECONDS), max(memory_mb, _LEAST_MEMORY_MB) << 20)
    )
