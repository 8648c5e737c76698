"""Running GCC for an object, assembly or RTL, and remembering what it gave."""

import math
import threading
from typing import Literal

from cachetools import LRUCache, cachedmethod

from cgray.base import scratch
from cgray.base.errors import CompileError
from cgray.env.backend import EpisodeError
from cgray.programs.gcc import GccBenchmark
from cgray.toolchain import front_end
from cgray.toolchain.gcc import OutOfMemory
from cgray.toolchain.zig import TookTooLong

Kind = Literal["obj", "asm", "rtl"]

_REMEMBERED_BYTES = 64 << 20


class Outputs:
    """An environment and its forks share one."""

    def __init__(self) -> None:
        self._cache: LRUCache[object, bytes] = LRUCache(_REMEMBERED_BYTES, getsizeof=len)
        self._lock = threading.Lock()

    @cachedmethod(
        lambda self: self._cache,
        key=lambda _, benchmark, arguments, kind, timeout: (benchmark.key, arguments, kind),
        lock=lambda self: self._lock,
    )
    def get(
        self, benchmark: GccBenchmark, arguments: tuple[str, ...], kind: Kind, timeout: float | None
    ) -> bytes:
        """Raises `EpisodeError` if GCC fails."""
        try:
            with front_end.using_limits(front_end.FrontEndLimits(timeout or math.inf)):
                return _compile(benchmark, arguments, kind)
        except TookTooLong as error:
            raise EpisodeError(str(error), "timeout") from None
        except CompileError as error:
            cause = "oom" if isinstance(error, OutOfMemory) else "crash"
            raise EpisodeError(str(error), cause) from None


def _compile(benchmark: GccBenchmark, arguments: tuple[str, ...], kind: Kind) -> bytes:
    with scratch.folder() as folder:
        made = str(folder / ("obj" if kind == "obj" else "asm"))
        stage = ["-pipe", "-c" if kind == "obj" else "-S", "-o", made]
        if kind == "rtl":
            (folder / "rtl").touch()  # GCC dumps nothing for a source with no function.
            # Addresses in GCC's own memory would make each dump differ.
            stage += [f"-fdump-rtl-dfinish={folder / 'rtl'}", "-fdump-noaddr"]
        benchmark.gcc.run(
            [*arguments, "-", *stage], doing=f"compile {benchmark}", stdin=benchmark.source
        )
        return (folder / kind).read_bytes()
