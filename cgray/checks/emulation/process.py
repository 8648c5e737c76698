"""The emulator's child process. Each thread has one, which remembers its latest references."""

import os
import threading

from cachetools import LRUCache

from cgray.base.files import digest
from cgray.base.isolation import Child, ChildDied
from cgray.checks.emulation.report import CannotCompare, Depth, Material, Report, UnfitReference

_MOST_BYTES = 4 << 30
_REMEMBERED_REFERENCES = 4
_local = threading.local()


def compare(
    material: Material, code: bytes, depth: Depth, *, seconds: float, most: int = 1, seed: int = 0
) -> Report:
    """It stops at `most` differences. Raises `CannotCompare`."""
    for _ in range(2):
        try:
            child = _child()
            try:
                key = child.call(_Emulator.learn, material, depth, seed, timeout=seconds)
            except ChildDied as death:
                if death.cause == "killed":
                    raise
                raise UnfitReference(_reason(death, seconds)) from None
            return child.call(_Emulator.compare, key, code, most, timeout=seconds)
        except ChildDied as death:
            if death.cause != "killed":
                raise CannotCompare(_reason(death, seconds)) from None
    raise CannotCompare("the emulator's process was killed twice")


def _child() -> "Child[_Emulator]":
    if getattr(_local, "owner", None) != os.getpid() or not _local.child.alive:
        _local.child, _local.owner = Child(_Emulator, memory=_MOST_BYTES), os.getpid()
    return _local.child


def _reason(death: ChildDied, seconds: float) -> str:
    if death.cause == "timeout":
        return f"the emulator needs more than {seconds:g} s for it"
    if death.cause == "oom":
        return f"the emulator needs more than {_MOST_BYTES >> 30} GiB for it"
    return death.message.replace("LLVM", "the emulator", 1).rstrip(".")


class _Emulator:
    def __init__(self) -> None:
        from cgray.checks.emulation.comparison import Comparer, comparer_for

        self._make = comparer_for
        self._comparers: LRUCache[str, Comparer] = LRUCache(_REMEMBERED_REFERENCES)

    def learn(self, material: Material, depth: Depth, seed: int) -> str:
        """Returns the reference's key."""
        code, typed, witness, *names = material
        key = digest(code, *typed, witness, *map(sorted, names), depth, seed)
        if self._comparers.get(key) is None:
            try:
                self._comparers[key] = self._make(material, depth, seed)
            except CannotCompare as reason:
                raise UnfitReference(str(reason)) from None
        return key

    def compare(self, key: str, code: bytes, most: int) -> Report:
        return self._comparers[key].compare(code, most)
