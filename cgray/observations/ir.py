"""Observations of the module itself: its text, its hash and its bitcode."""

import hashlib
import os
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from typing import Any

from cgray.observations.probes import ObservedModule
from cgray.observations.spec import Instance, ObservationSpec, Text

IR = ObservationSpec("Ir", Instance(str), "", (ObservedModule.ir,))


class BitcodeFiles:
    """The caller's folder for `BitcodeFile`, shared by an environment and its forks."""

    def __init__(self) -> None:
        self.users: weakref.WeakSet[object] = weakref.WeakSet()
        self._remove: weakref.finalize[..., Any] | None = None

    def save(self, bitcode: bytes) -> str:
        if not (self._remove and self._remove.alive):
            self._folder = tempfile.mkdtemp(prefix="cgray-")
            self._remove = weakref.finalize(self, shutil.rmtree, self._folder, ignore_errors=True)
        descriptor, path = tempfile.mkstemp(".bc", dir=self._folder)
        with os.fdopen(descriptor, "wb") as file:
            file.write(bitcode)
        return path

    def release(self, user: object) -> None:
        """Drop one user, and remove the folder if that was the last."""
        self.users.discard(user)
        if self._remove and not self.users:
            self._remove()


def observations(files: BitcodeFiles) -> Iterator[ObservationSpec]:
    yield IR
    yield IR.derive(
        "IrSha1",
        lambda text: hashlib.sha1(text.encode()).hexdigest(),
        Text(40, min_length=40, charset="0123456789abcdef"),
    )
    yield (bitcode := ObservationSpec("Bitcode", Instance(bytes), b"", (ObservedModule.bitcode,)))
    yield bitcode.derive("BitcodeFile", files.save, Instance(str), "", deterministic=False)
