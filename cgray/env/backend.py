"""The ways to reach a `Session`: in this process, in a child, or on a Ray actor."""

from collections.abc import Sequence
from typing import Any, Literal, Protocol, Self, get_args

from cgray.base.errors import CgrayError, unknown
from cgray.base.isolation import Child
from cgray.env.session import Probe, Session
from cgray.programs.benchmark import Benchmark

Transport = Literal["subprocess", "inprocess", "ray"]


class EpisodeError(CgrayError, RuntimeError):
    """LLVM crashed or hung outside `step`. The episode is over, and `reset` works again."""

    def __init__(self, message: str, cause: str = "crash") -> None:
        super().__init__(message)
        self.cause = cause


class Backend(Protocol):
    """Calls the methods of a `Session`. `ChildDied` means that the session is gone."""

    @property
    def alive(self) -> bool: ...

    def call(self, method: str, *args: Any, timeout: float) -> Any: ...

    def fork(self) -> Self: ...

    def close(self) -> None: ...


class InProcess:
    """No isolation, and no limit of time or memory."""

    def __init__(self) -> None:
        self.alive = True
        self._session = Session()
        self._actions: list[str] = []

    def call(self, method: str, *args: Any, timeout: float) -> Any:
        return getattr(self, method)(*args)

    def reset(self, benchmark: Benchmark | None, probes: Sequence[Probe]) -> list[Any]:
        self._actions = []
        return self._session.reset(benchmark, probes)

    def step(self, actions: Sequence[str], probes: Sequence[Probe]) -> list[Any]:
        self._actions += actions
        return self._session.step(actions, probes)

    def fork(self) -> Self:
        """Replays the episode, as a clone of the module would not be exact."""
        other = type(self)()
        other.reset(self._session.benchmark, ())
        other.step(self._actions, ())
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
