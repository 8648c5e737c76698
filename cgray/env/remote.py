"""Environments on Ray actors. LLVM runs in a child of the actor, so a crash spares the actor."""

import contextlib
import copy
import itertools
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import Any, Self, TypeVar, TypeVarTuple

from cgray.base.isolation import Child, ChildDied
from cgray.cluster.handles import ActorHandle, Lost
from cgray.cluster.launch import connect
from cgray.env.session import Session

R = TypeVar("R")
Args = TypeVarTuple("Args")

# How much longer than a call's own limit an actor may take to start or to answer.
_PATIENCE_SECONDS = 300.0


class SessionHost:
    """The Ray actor, which holds an environment's session and its forks, by number."""

    def __init__(self) -> None:
        self._sessions: dict[int, Child[Session]] = {}
        self._numbers = itertools.count()

    def open(self, memory: int | None) -> int:
        return self._add(Child(Session, memory=memory))

    def call(self, number: int, method: Callable[..., R], args: tuple[Any, ...], limit: float) -> R:
        return self._sessions[number].call(method, *args, timeout=limit)

    def fork(self, number: int) -> int:
        return self._add(self._sessions[number].fork())

    def close(self, number: int) -> None:
        self._sessions.pop(number).close()

    def _add(self, child: Child[Session]) -> int:
        self._sessions[number := next(self._numbers)] = child
        return number


class RayConnection:
    """A share in this process's Ray connection, which ends with its last share."""

    _lock = threading.RLock()
    _shares = 0
    _stack = contextlib.ExitStack()

    def __init__(self, address: str | None = None) -> None:
        with RayConnection._lock:
            if not RayConnection._shares:
                RayConnection._stack.enter_context(connect(address))
            RayConnection._shares += 1
        self.close = weakref.finalize(self, RayConnection._release)

    @staticmethod
    def _release() -> None:
        with RayConnection._lock:
            RayConnection._shares -= 1
            if not RayConnection._shares:
                RayConnection._stack.close()


class Remote:
    """A session on a Ray actor. Forks share that actor, which ends with the last of them."""

    def __init__(self, memory: int | None) -> None:
        _require_ray()
        # Reserve no CPU: with more environments than CPUs, the last would wait for ever.
        self._actor = ActorHandle(SessionHost, cpus=0)
        self._hold(_ask(self._actor, SessionHost.open, memory))

    @property
    def alive(self) -> bool:
        return self._end.alive

    def call(self, method: Callable[[Session, *Args], R], *args: *Args, timeout: float) -> R:
        with self._closing_on_loss():
            request = self._number, method, args, timeout
            return _ask(self._actor, SessionHost.call, *request, timeout=timeout)

    def fork(self) -> Self:
        other = copy.copy(self)
        with self._closing_on_loss():
            other._hold(_ask(self._actor, SessionHost.fork, self._number))
        return other

    def close(self) -> None:
        self._end()
        vars(self).pop("_actor", None)

    def _hold(self, number: int) -> None:
        self._number = number
        self._end = weakref.finalize(self, _close, self._actor, number)

    @contextlib.contextmanager
    def _closing_on_loss(self) -> Iterator[None]:
        try:
            yield
        except (ChildDied, KeyboardInterrupt):
            self.close()
            raise


def _require_ray() -> None:
    import ray

    if not ray.is_initialized():  # Ray would start a cluster by itself, and not a private one.
        raise ChildDied("killed", "Ray has been shut down. Close the environment, then reset it")


def _ask(
    actor: ActorHandle[SessionHost],
    method: Callable[[SessionHost, *Args], R],
    *args: *Args,
    timeout: float = 0,
) -> R:
    _require_ray()
    try:
        return actor.call_blocking(method, *args, timeout=timeout + _PATIENCE_SECONDS)
    except Lost as lost:
        raise ChildDied("killed", f"The Ray actor was lost ({lost})") from None


def _close(actor: ActorHandle[SessionHost], number: int) -> None:
    import ray

    if ray.is_initialized():  # Or the call would start a new cluster.
        actor.send(SessionHost.close, number)
