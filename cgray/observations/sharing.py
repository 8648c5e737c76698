"""Observations of no fixed size in Gymnasium's `AsyncVectorEnv`, which wants shared memory."""

import pickle
import shutil
import tempfile
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from gymnasium.vector import utils


class _Slots(Sequence[Any]):
    """A private file for each environment's latest observation."""

    def __init__(self, count: int) -> None:
        self._count, self._folder = count, Path(tempfile.mkdtemp(prefix="cgray-"))
        weakref.finalize(self, shutil.rmtree, self._folder, ignore_errors=True)

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: Any) -> Any:
        return pickle.loads((self._folder / str(range(self._count)[index])).read_bytes())

    def __deepcopy__(self, _: Any) -> tuple[Any, ...]:
        """The vector gives its caller a deep copy, and that is when the files are read."""
        return tuple(self)

    def put(self, index: int, value: Any) -> None:
        (self._folder / str(index)).write_bytes(pickle.dumps(value, pickle.HIGHEST_PROTOCOL))


def share_by_files(space: type) -> None:
    create: Any = utils.create_shared_memory  # Its declared results are only Gymnasium's own.
    create.register(space, lambda _, n=1, ctx=None: _Slots(n))
    utils.read_from_shared_memory.register(space, lambda _, slots, n=1: slots)
    utils.write_to_shared_memory.register(space, lambda _, at, value, slots: slots.put(at, value))
