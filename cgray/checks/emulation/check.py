"""The check for code that nothing runs."""

from cachetools import LRUCache

from cgray.base.files import digest
from cgray.checks.check import Check, Verdict
from cgray.checks.emulation import process
from cgray.checks.emulation.material import material_of
from cgray.checks.emulation.report import (
    QUICK,
    THOROUGH,
    CannotCompare,
    Material,
    Report,
    UnfitReference,
)
from cgray.compilers.artifact import Artifact

_SECONDS = 80.0
"""To find inputs, and again to compare. Both fit in the time that a worker has for its checks."""
_THOROUGH_SECONDS = 280.0
_MOST_NAMES = 20
_REMEMBERED_VERDICTS = 4096


class EmulationCheck(Check):
    """Runs each function beside the reference's in an emulator, on generated inputs.

    Its verdict is `compared`, with the coverage, or `miscompile`, or `unchecked` with the reason.
    It tries as long as `cgray compare` does. `quick` is for a tenth of that, as in a search.
    """

    def __init__(self, *, quick: bool = False) -> None:
        self._depth, self._seconds = (QUICK, _SECONDS) if quick else (THOROUGH, _THOROUGH_SECONDS)

    def start(self, baseline: Artifact) -> None:
        self._verdicts: LRUCache[str, Verdict] = LRUCache(_REMEMBERED_VERDICTS)
        self._material: Material | Verdict
        try:
            self._material = material_of(baseline)
        except UnfitReference as reason:
            self._material = _not_compared(reason)

    def check(self, candidate: Artifact) -> Verdict:
        if (key := digest(candidate.code)) not in self._verdicts:
            self._verdicts[key] = self._compare(candidate.code)
        return self._verdicts[key]

    def _compare(self, code: bytes) -> Verdict:
        if isinstance(self._material, Verdict):
            return self._material
        try:
            return _verdict(
                process.compare(self._material, code, self._depth, seconds=self._seconds)
            )
        except UnfitReference as reason:
            self._material = _not_compared(reason)
            return self._material
        except CannotCompare as reason:
            return _not_compared(reason)


def _not_compared(reason: object) -> Verdict:
    return Verdict("unchecked", f"it was not compared in the emulator: {reason}")


def _verdict(report: Report) -> Verdict:
    if report.mismatches:
        return Verdict("miscompile", str(report.mismatches[0]))
    if report.shortfall:
        return _not_compared(report.shortfall)
    names = list(report.unreached)
    more = f" and {len(names) - _MOST_NAMES:,} more" * (len(names) > _MOST_NAMES)
    note = f"not reached: {', '.join(names[:_MOST_NAMES])}{more}" * bool(names)
    return Verdict("compared", note, report.coverage)
