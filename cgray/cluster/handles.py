"""One way to call an object, be it a Ray actor, on a thread, or right here."""

import asyncio
import uuid
from abc import ABC, abstractmethod
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from cgray.base.errors import CgrayError


class Lost(Exception):
    """The actor or its node has gone. That says nothing about the work that it was given."""


class Link(ABC):
    def __init__(self) -> None:
        self.name = uuid.uuid4().hex

    @abstractmethod
    async def call(self, method: str, *args: Any) -> Any: ...

    def kill(self) -> None:  # noqa: B027
        """End the object's process, if it has one."""


class DirectLink(Link):
    """To an object whose methods are coroutines."""

    def __init__(self, target: object) -> None:
        super().__init__()
        self._target = target

    async def call(self, method: str, *args: Any) -> Any:
        return await getattr(self._target, method)(*args)


class ThreadLink(Link):
    """To an object whose methods block."""

    def __init__(self, target: Any) -> None:
        super().__init__()
        self._target = target
        self._thread = ThreadPoolExecutor(1)

    async def call(self, method: str, *args: Any) -> Any:
        return await asyncio.wrap_future(self._thread.submit(getattr(self._target, method), *args))

    def kill(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)
        self._target.retire()


class ActorLink(Link):
    """It can be sent to another actor."""

    def __init__(self, kind: type, *args: Any, cpus: int) -> None:
        import ray

        super().__init__()
        # Ray must not retry by itself: it would run a crashing candidate again and again.
        options: dict[str, Any] = {"max_restarts": 0, "enable_task_events": False}
        self._actor: Any = (
            ray.remote(kind)
            .options(num_cpus=cpus, scheduling_strategy="SPREAD", **options)
            .remote(*args)
        )

    async def call(self, method: str, *args: Any) -> Any:
        from ray import exceptions

        try:
            return await getattr(self._actor, method).remote(*args)
        except exceptions.RayTaskError as error:
            if isinstance(error.cause, CgrayError | OSError):
                raise error.cause from None
            raise
        except exceptions.RayError as error:
            if getattr(error, "actor_init_failed", False):
                reason = str(error).strip().splitlines()[-1]
                raise CgrayError(
                    f"A node could not start cgray: {reason}\n"
                    "Install the same version of cgray on every node."
                ) from None
            raise Lost(str(error)) from None

    def kill(self) -> None:
        import ray

        ray.kill(self._actor)
