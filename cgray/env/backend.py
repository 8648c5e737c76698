"""The ways to reach a `Session`: in this process, in a child, or on a Ray actor."""

from collections.abc import Callable
from typing import Literal, Protocol, Self, TypeVar, TypeVarTuple, get_args

from cgray.base.errors import CgrayError, unknown
from cgray.base.isolation import Child
from cgray.env.session import Session

R = TypeVar("R")
Args = TypeVarTuple("Args")
Transport = Literal["subprocess", "inprocess", "ray"]


class EpisodeError(CgrayError, RuntimeError):
    """The compiler crashed or hung outside `step`. With LLVM, the episode is over until `reset`."""

    def __init__(self, message: str, cause: str = "crash") -> None:
        super().__init__(message)
        self.cause = cause


class Backend(Protocol):
    """Calls the methods of a `Session`. `ChildDied` means that the session is gone."""

    @property
    def alive(self) -> bool: ...

    def call(self, method: Callable[[Session, *Args], R], *args: *Args, timeout: float) -> R: ...

    def fork(self) -> Self: ...

    def close(self) -> None: ...


class InProcess:
    """A session in the caller's process, with no isolation and no limit of time or memory."""

    def __init__(self) -> None:
        self.alive = True
        self._session = Session()

    def call(self, method: Callable[[Session, *Args], R], *args: *Args, timeout: float) -> R:
        return method(self._session, *args)

    def fork(self) -> Self:
        """Replays the episode, as a clone of the module would not be exact."""
        other = type(self)()
        other._session.reset(self._session.benchmark, ())
        other._session.step(self._session.actions, ())
        return other

    def close(self) -> None:
        self.alive = False
        self._session.close()


def check_transport(transport: str) -> None:
    if transport not in get_args(Transport):
        choices = get_args(Transport)
        raise unknown("transport", str(transport), choices, f"Use one of {', '.join(choices)}.")


def open_backend(transport: Transport, memory: int | None) -> Backend:
    if transport == "ray":
        from cgray.env.remote import Remote

        return Remote(memory)
    return InProcess() if transport == "inprocess" else Child(Session, memory=memory)
