"""One typed way to call an object, be it a Ray actor, on a thread, or right here."""

import asyncio
import contextlib
import functools
import inspect
import pickle
import traceback
import uuid
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Generic, TypeVar, TypeVarTuple, overload

from cgray.base.errors import CgrayError
from cgray.cluster.launch import restore_home

T = TypeVar("T")
R = TypeVar("R")
Args = TypeVarTuple("Args")

_Reply = tuple[Any, Exception | None]


class Lost(Exception):
    """The actor or its node has gone. That says nothing about the work that it was given."""


class Handle(ABC, Generic[T]):
    """`await handle.call(Worker.build, recipe)` stands for `worker.build(recipe)`."""

    def __init__(self) -> None:
        self.name = uuid.uuid4().hex
        self.node = ""
        """The id of its Ray node, once that is known."""

    @overload
    async def call(self, method: Callable[[T, *Args], Awaitable[R]], *args: *Args) -> R: ...
    @overload
    async def call(self, method: Callable[[T, *Args], R], *args: *Args) -> R: ...
    async def call(self, method: Callable[..., Any], *args: Any) -> Any:  # type: ignore[misc]
        return await self._call(method, args)

    async def locate(self) -> None:
        """Wait until the object is placed, and set `node`."""

    def kill(self) -> None:
        """End the object's process, if it has one."""

    @abstractmethod
    def _call(self, method: Callable[..., Any], args: tuple[Any, ...]) -> Awaitable[Any]: ...


class Packed(Generic[T]):
    """An argument of many calls, which is pickled only once."""

    def __init__(self, value: T) -> None:
        self.value, self._data = value, b""

    def __reduce__(self) -> tuple[Any, ...]:
        import ray.cloudpickle

        self._data = self._data or ray.cloudpickle.dumps(self.value)
        return _unpacked, (self._data,)


def _unpacked(data: bytes) -> Packed[Any]:
    return Packed(pickle.loads(data))


class DirectHandle(Handle[T]):
    """To an object whose methods are coroutines."""

    def __init__(self, target: T) -> None:
        super().__init__()
        self._target = target

    def _call(self, method: Callable[..., Any], args: tuple[Any, ...]) -> Awaitable[Any]:
        return method(self._target, *args)


class ThreadHandle(Handle[T]):
    """To an object whose methods block. `stop` must make a call that is under way return."""

    def __init__(self, target: T, stop: Callable[[T], None]) -> None:
        super().__init__()
        self._target, self._stop = target, stop
        self._thread = ThreadPoolExecutor(1)

    def kill(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)
        self._stop(self._target)

    def _call(self, method: Callable[..., Any], args: tuple[Any, ...]) -> Awaitable[Any]:
        return asyncio.wrap_future(self._thread.submit(method, self._target, *args))


class ActorHandle(Handle[T]):
    """To a new Ray actor. The handle can be sent to another actor."""

    def __init__(self, kind: type[T], *, cpus: int, node: str = "") -> None:
        """If its `node` has no CPU for it, it is lost, so that no autoscaler sees it waiting.

        One that needs no CPU goes elsewhere if that node has gone.
        """
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy as OnNode

        super().__init__()
        plain: type = kind
        self.node, is_firm = node, bool(cpus)
        where = node and OnNode(node, not is_firm, not is_firm, _fail_on_unavailable=is_firm)
        options = {"num_cpus": cpus, "scheduling_strategy": where or "SPREAD"}
        self._actor = _actor_class(plain).options(**options).remote(kind)

    async def locate(self) -> None:
        self.node = self.node or await self.call(this_node)

    def call_blocking(self, method: Callable[[T, *Args], R], *args: *Args, timeout: float) -> R:
        import ray

        with _translating_errors():
            reply = ray.get(self._actor.apply.remote(method, args), timeout=timeout)
        return _unwrapped(reply)

    def send(self, method: Callable[[T, *Args], object], *args: *Args) -> None:
        """Without waiting for an answer."""
        self._actor.apply.remote(method, args)

    def kill(self) -> None:
        import ray

        ray.kill(self._actor)

    async def _call(self, method: Callable[..., Any], args: tuple[Any, ...]) -> Any:
        with _translating_errors():
            reply = await self._actor.apply.remote(method, args)
        return _unwrapped(reply)


class _Actor:
    """The actor's side. Errors are returned, as Ray would wrap and log one that was raised."""

    def __init__(self, kind: type) -> None:
        restore_home()
        self._target = kind()

    def apply(self, method: Callable[..., Any], args: tuple[Any, ...]) -> Any:
        try:
            return method(self._target, *args), None
        except Exception as error:
            return None, _with_traceback(error)


class _AsyncActor(_Actor):
    async def apply(self, method: Callable[..., Any], args: tuple[Any, ...]) -> _Reply:
        try:
            return await method(self._target, *args), None
        except Exception as error:
            return None, _with_traceback(error)


@functools.cache
def _actor_class(kind: type) -> Any:
    import ray

    is_async = inspect.getmembers(kind, inspect.iscoroutinefunction)
    # The name shows in `ps` and in Ray's logs.
    named = type(kind.__name__, (_AsyncActor if is_async else _Actor,), {})
    # Ray must not retry by itself: it would run a crashing candidate again and again.
    options: dict[str, Any] = {"max_restarts": 0, "enable_task_events": False}
    return ray.remote(**options)(named)


def this_node(_: object = None) -> str:
    """The id of the Ray node that this process is on."""
    import ray

    return ray.get_runtime_context().get_node_id()


def _with_traceback(error: Exception) -> Exception:
    if not isinstance(error, CgrayError):
        error.add_note("".join(traceback.format_tb(error.__traceback__)))
    return error


def _unwrapped(reply: _Reply) -> Any:
    if reply[1]:
        raise reply[1]
    return reply[0]


@contextlib.contextmanager
def _translating_errors() -> Iterator[None]:
    from ray import exceptions

    try:
        yield
    except exceptions.RayTaskError:
        raise
    except exceptions.RayError as error:
        if getattr(error, "actor_init_failed", False):
            reason = str(error).strip().splitlines()[-1]
            raise CgrayError(
                f"A node could not start cgray: {reason}\n"
                "Install the same version of cgray on every node."
            ) from None
        raise Lost(type(error).__name__) from None
