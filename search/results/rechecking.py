"""A user's `check=` during validation. A command in a run folder never runs unless asked for."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

from cgray.base.errors import UsageError
from cgray.checks.command import DEFAULT_SECONDS, PLACEHOLDER, Check, Checker, judged
from cgray.evaluation.outcomes import Build
from cgray.programs.benchmark import Benchmark

Manifest = Mapping[str, Any]


class Rechecker:
    def __init__(self, wanted: str | bool) -> None:
        """`wanted` is a command, True for each run's own, or False for none."""
        self._given = Check(wanted) if isinstance(wanted, str) else None
        if self._given and PLACEHOLDER not in self._given.command:
            raise UsageError('The check needs {} where the built file goes, as in "qemu-arm {}".')
        self._stored = wanted is True
        self._checker = Checker()
        self._fitted: dict[tuple[str, Check], Check] = {}

    def judge(
        self, manifest: Manifest, benchmark: Benchmark, best: Build, baseline: Build
    ) -> Build:
        if (check := self._check(manifest)) is None:
            return best
        if (key := (benchmark.key, check)) not in self._fitted:
            self._fitted[key] = self._checker.fit(benchmark, check, baseline.code)
        return judged(best, self._checker.failure(benchmark, self._fitted[key], best.code))

    def notes(self, manifests: Mapping[str, Manifest]) -> Iterator[str]:
        for name, manifest in manifests.items():
            if (command := _command(manifest)) and self._check(manifest) is None:
                advice = " Add --stored-check if you trust it." * (PLACEHOLDER in command)
                yield f"{name} was checked with {command!r}, which was not run again.{advice}"

    def close(self) -> None:
        self._checker.close()

    def _check(self, manifest: Manifest) -> Check | None:
        check, command = self._given, _command(manifest)
        if self._stored and PLACEHOLDER in command:
            check = Check(command)
        seconds = manifest.get("config", {}).get("check_seconds") or DEFAULT_SECONDS
        return check and dataclasses.replace(check, seconds=seconds)


def _command(manifest: Manifest) -> str:
    return manifest.get("config", {}).get("check") or ""
