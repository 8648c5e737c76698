"""Environments on Ray actors. LLVM runs in a child of the actor, so a crash spares the actor."""

import contextlib
import functools
import itertools
import threading
import weakref
from typing import Any, Self

from cgray.base.isolation import Child, ChildDied
from cgray.cluster.launch import connect, restore_home

# How much longer than a call's own limit an actor may take to start or to answer.
_PATIENCE_SECONDS = 300.0


class EnvironmentHost:
    """The actor's side. It holds an environment's backend and its forks, by number."""

    def __init__(self) -> None:
        restore_home()
        self._sessions: dict[int, Child] = {}
        self._session_numbers = itertools.count()

    def serve_environment(self, request: str, *args: Any) -> tuple[Any, Exception | None]:
        """Errors are returned, as Ray would wrap and log one that was raised."""
        try:
            return getattr(self, f"_{request}_session")(*args), None
        except Exception as error:
            return None, error

    def _open_session(self, memory: int | None) -> int:
        from cgray.env.session import Session

        return self._add_session(Child(Session, memory=memory))

    def _call_session(self, number: int, method: str, args: tuple[Any, ...], limit: float) -> Any:
        return self._sessions[number].call(method, *args, timeout=limit)

    def _fork_session(self, number: int) -> int:
        return self._add_session(self._sessions[number].fork())

    def _close_session(self, number: int) -> None:
        self._sessions.pop(number).close()

    def _add_session(self, child: Child) -> int:
        number = next(self._session_numbers)
        self._sessions[number] = child
        return number


class Connection:
    """A share in this process's Ray connection, which ends with its last share."""

    _lock = threading.RLock()
    _shares = 0
    _stack = contextlib.ExitStack()

    def __init__(self, address: str | None = None) -> None:
        with Connection._lock:
            if not Connection._shares:
                Connection._stack.enter_context(connect(address))
            Connection._shares += 1
        self.close = weakref.finalize(self, Connection._release)

    @staticmethod
    def _release() -> None:
        with Connection._lock:
            Connection._shares -= 1
            if not Connection._shares:
                Connection._stack.close()


class Remote:
    """The caller's side. Forks share their parent's actor, which ends with the last of them."""

    def __init__(self, memory: int | None) -> None:
        _require_ray()
        self._actor = _actor_class().remote()
        self._hold(_ask(self._actor, "open", memory))

    @property
    def alive(self) -> bool:
        return self._end.alive

    def call(self, method: str, *args: Any, timeout: float) -> Any:
        return self._ask("call", method, args, timeout, timeout=timeout)

    def fork(self) -> Self:
        other = object.__new__(type(self))
        other._actor = self._actor
        other._hold(self._ask("fork"))
        return other

    def close(self) -> None:
        self._end()
        self._actor = None

    def _hold(self, number: int) -> None:
        self._number = number
        self._end = weakref.finalize(self, _close, self._actor, number)

    def _ask(self, request: str, *args: Any, timeout: float = 0) -> Any:
        try:
            return _ask(self._actor, request, self._number, *args, timeout=timeout)
        except (ChildDied, KeyboardInterrupt):
            self.close()
            raise


@functools.cache
def _actor_class() -> Any:
    import ray

    from search.loop.worker import Worker

    # It reserves no CPU: with more environments than CPUs, the last would wait for ever.
    return ray.remote(num_cpus=0, scheduling_strategy="SPREAD")(Worker)


def _require_ray() -> None:
    import ray

    if not ray.is_initialized():  # Ray would start a cluster by itself, and not a private one.
        raise ChildDied("killed", "Ray has been shut down. Close the environment, then reset it")


def _ask(actor: Any, *request: Any, timeout: float = 0) -> Any:
    import ray

    _require_ray()
    try:
        reply = actor.serve_environment.remote(*request)
        value, error = ray.get(reply, timeout=timeout + _PATIENCE_SECONDS)
    except ray.exceptions.RayError as lost:
        raise ChildDied("killed", f"The Ray actor was lost ({type(lost).__name__})") from None
    if error:
        raise error
    return value


def _close(actor: Any, number: int) -> None:
    import ray

    if ray.is_initialized():  # Or the call would start a new cluster.
        actor.serve_environment.remote("close", number)
