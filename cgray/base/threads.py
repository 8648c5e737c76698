"""Running the same work on many items at once, where each mostly waits for a tool."""

import contextvars
import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

CORES = os.cpu_count() or 1


def each(function: Callable[[T], R], items: Iterable[T], jobs: int = CORES) -> list[R]:
    """In order. Each call sees the caller's choice of engine and limits."""
    with ThreadPoolExecutor(jobs) as pool:
        started = [pool.submit(contextvars.copy_context().run, function, x) for x in items]
        try:
            return [future.result() for future in started]
        finally:
            pool.shutdown(cancel_futures=True)
