"""A finished search as files in `artifacts/` and a row of `results.parquet`."""

import dataclasses
import re
from pathlib import Path
from typing import Any, NamedTuple

from cgray.base.files import digest, write_whole
from cgray.compilers.registry import compiler_for
from cgray.evaluation.builds import Build, Survey
from cgray.evaluation.outcomes import Evaluation, ratio
from cgray.evaluation.task import Task
from search.store import schema
from search.store.log import SearchKey

_PLAIN = re.compile(r"[a-z0-9_][a-z0-9_.=-]{0,59}")


class SearchResult(NamedTuple):
    """What came of a search."""

    winner: Build | None
    """None if nothing beat the baseline."""
    baseline: Evaluation
    timing_note: str | None = None
    """For a noisy cost: the evidence in words, and the ends of the ratio's interval."""
    ratio_low: float | None = None
    ratio_high: float | None = None
    evaluations: int = 0
    seconds: float = 0.0
    has_restarted: bool = False


def _file_name(text: str) -> str:
    """Safe, short and unique, on file systems that ignore case too."""
    if _PLAIN.fullmatch(text):
        return text
    return f"{re.sub(r'[^A-Za-z0-9_.=]+', '-', text)[-50:].strip('.-')}-{digest(text)[:8]}"


class Artifacts:
    """One benchmark's folder."""

    def __init__(self, run: Path, task: Task, survey: Survey) -> None:
        self._run, self._task, self._survey = run, task, survey
        self._benchmark = benchmark = task.benchmark
        self._folder = Path(schema.ARTIFACTS, _file_name(benchmark.name))
        self._compiler, self._input = compiler_for(benchmark), self._write(*benchmark.input_file)
        self._write(schema.BENCHMARK_SETTINGS, benchmark.to_json().encode())
        self._baseline = self._store("baseline", self._survey.baseline)

    def row(self, key: SearchKey, finished: SearchResult, extended: bool) -> dict[str, Any]:
        """Store a winner. An `extended` search keeps the files that its old row names."""
        initial = self._survey.initial
        baseline = dataclasses.replace(self._survey.baseline, evaluation=finished.baseline)
        best, stored = baseline, self._baseline
        if finished.winner:
            words = [key.algorithm, key.variant, f"seed{key.seed}"]
            words += [str(finished.evaluations)] * extended
            best = finished.winner
            stored = self._store(_file_name("-".join(filter(None, words))), best)
        row: dict[str, Any] = {**key._asdict(), **stored}
        for name, build in (("initial", initial), ("baseline", baseline), ("best", best)):
            row[f"{name}_cost"] = build.evaluation.cost
            row[f"{name}_instructions"] = build.instructions
            row[f"{name}_bytes"] = build.size
        return row | {
            "objective": self._task.goal.name,
            "compiler": self._benchmark.compiler,
            "baseline": self._benchmark.baseline,
            "ratio": ratio(baseline.evaluation.cost, best.evaluation.cost),
            "actions": best.evaluation.recipe.actions,
            "recipe": best.evaluation.recipe.to_json(),
            "validation": best.validation,
            "validation_note": best.note or None,
            "coverage": best.coverage,
            "input_file": self._input,
            "baseline_object_file": self._baseline["object_file"],
            "metrics": list((best.evaluation.metrics or {}).items()),
            **dict(zip(finished._fields[2:-1], finished[2:-1], strict=True)),
        }

    def _store(self, stem: str, build: Build) -> dict[str, str | None]:
        commands = self._compiler.commands(build.evaluation.recipe, stem)
        files = {
            suffix: self._write(stem + suffix, data) for suffix, data in commands.files.items()
        }
        return {
            "best_file": self._write(f"{stem}.bc", build.bitcode) if build.bitcode else None,
            "object_file": self._write(stem + self._benchmark.code_suffix, build.code),
            "pipeline": commands.pipeline,
            "command_file": files.get(".sh"),
        }

    def _write(self, name: str, data: bytes) -> str:
        write_whole(self._run / self._folder / name, data)
        return str(self._folder / name)
