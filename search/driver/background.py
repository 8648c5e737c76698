"""Starting a cluster and an event loop around some work, and ending both however it ends."""

import asyncio
import contextlib
import functools
import threading
from collections.abc import Callable, Coroutine, Iterable, Iterator, Sequence
from concurrent.futures import Future
from typing import Any, TypeVar

from cgray.base.choice import chosen
from cgray.base.errors import CgrayError
from cgray.cluster.handles import Handle
from cgray.cluster.launch import connect
from cgray.cluster.workers import RayWorkerPool, WorkerPool
from cgray.llvm.versions import identity
from search.driver.algorithms import sent_by_value
from search.driver.settings import Cluster
from search.loop.worker import Worker

T = TypeVar("T")
W = TypeVar("W", bound=Worker)

# After the loss of the head node, a call into Ray may never return.
_UNWINDING_SECONDS = 10.0


@contextlib.contextmanager
def open_pool(
    kind: type[W], cluster: Cluster, plugins: Iterable[object] = (), compilers: Sequence[str] = ()
) -> Iterator[WorkerPool[W]]:
    """`plugins` are the algorithms, objective and check, whose code the nodes may lack.

    `compilers` names the GCCs that each node must have.
    """
    if cluster.workers == 0:
        yield WorkerPool(kind)
    else:
        with connect(cluster.address, cluster.workers), sent_by_value(plugins):
            vet = functools.partial(_require_same, chosen(), compilers, identity(compilers))
            yield RayWorkerPool(kind, cluster.workers, vet, cluster.max_workers)


async def _require_same(
    engine: str, compilers: Sequence[str], ours: dict[str, str], worker: Handle[W]
) -> None:
    theirs = await worker.call(Worker.identity, engine, compilers)
    if different := [name for name in ours if theirs.get(name) != ours[name]]:
        details = "; ".join(f"{x} {theirs.get(x)} there, {ours[x]} here" for x in different)
        raise CgrayError(
            f"A node differs from this machine: {details}. Install the same on every node."
        )


@contextlib.contextmanager
def in_background(work: Callable[[], Coroutine[Any, Any, T]]) -> Iterator[Future[T]]:
    """Run on a thread of its own, as a notebook already has a loop. Leaving cancels the work."""
    outcome: Future[T] = Future()
    cancel: Future[Callable[[], object]] = Future()

    async def guarded() -> None:
        task, loop = asyncio.current_task(), asyncio.get_running_loop()
        assert task
        cancel.set_result(lambda: loop.call_soon_threadsafe(task.cancel))
        try:
            outcome.set_result(await work())
        except BaseException as error:
            while isinstance(error, BaseExceptionGroup):
                error = error.exceptions[0]
            outcome.set_exception(error)

    thread = threading.Thread(target=asyncio.run, args=(guarded(),), daemon=True)
    thread.start()
    try:
        yield outcome
    finally:
        if not outcome.done():
            with contextlib.suppress(RuntimeError):  # Its loop may have just closed.
                cancel.result()()
        thread.join(_UNWINDING_SECONDS)
