"""A user's `check=` during validation. A stored check never runs unless it is asked for."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

from cgray.base import plugins
from cgray.base.errors import UsageError
from cgray.base.shell import DEFAULT_SECONDS
from cgray.checks.command import PLACEHOLDER
from cgray.evaluation.builds import Build
from cgray.evaluation.goal import Goal
from cgray.evaluation.task import Task
from cgray.evaluation.tester import Tester

Manifest = Mapping[str, Any]


class UserCheck:
    def __init__(self, wanted: str | bool) -> None:
        """`wanted` is a value of `check=`, True for each run's own, or False for none."""
        if isinstance(wanted, str) and not _checks_a_candidate(wanted):
            raise UsageError('The check needs {} where the built file goes, as in "qemu-arm {}".')
        self._wanted, self._tester = wanted, Tester()
        self._started: dict[str, Task] = {}

    def applies(self, manifest: Manifest) -> bool:
        return bool(self._check(manifest))

    def judge(self, manifest: Manifest, task: Task, best: Build, baseline: Build) -> Build:
        """`best` with the check's verdict, or unchanged if no check was asked for."""
        if not (check := self._check(manifest)):
            return best
        seconds = manifest["config"].get("check_seconds") or DEFAULT_SECONDS
        goal = Goal.of(check=check, check_seconds=seconds)
        reference = baseline.artifact(task.benchmark)
        task = Task(task.benchmark, goal, baseline=reference, preparation=f"{check} {seconds}")
        if task.key not in self._started:
            started, _ = self._tester.start_check(task)
            self._started[task.key] = dataclasses.replace(task, goal=started)
        return self._tester.check(self._started[task.key], best)

    def notes(self, manifests: Mapping[str, Manifest]) -> Iterator[str]:
        for name, manifest in manifests.items():
            if (stored := _stored_check(manifest)) and not self._check(manifest):
                advice = " Add --stored-check if you trust it." * _checks_a_candidate(stored)
                yield f"{name} was checked with {stored!r}, which was not run again.{advice}"

    def close(self) -> None:
        self._tester.close()

    def _check(self, manifest: Manifest) -> str:
        if isinstance(self._wanted, str):
            return self._wanted
        stored = _stored_check(manifest)
        return stored if self._wanted and _checks_a_candidate(stored) else ""


def _checks_a_candidate(check: str) -> bool:
    """Any other check builds a whole project, which a run folder does not hold."""
    return PLACEHOLDER in check or plugins.is_class_name(check)


def _stored_check(manifest: Manifest) -> str:
    return manifest["config"].get("check") or ""
