"""The layout and columns of a run folder."""

from collections.abc import Mapping
from typing import Any

import pyarrow as pa

FORMAT_VERSION = 1

MANIFEST = "run.json"
RESULTS = "results.parquet"
BENCHMARKS = "benchmarks.parquet"
EVALUATIONS = "evaluations"
ERRORS = "errors.parquet"
UNITS = "units.parquet"
IMAGE = "image.json"
SUPERSEDED = "superseded.json"
STATUS = "status.json"
PENDING = ".pending"
"""Rows that are saved, and not yet merged into their table."""
WRITERS = ".writers"
DAMAGED = "damaged"
ARTIFACTS = "artifacts"
ALGORITHMS = "algorithms"
REJECTED = "rejected.parquet"
CHECKS = "check"
SHARES, SPLITS = ".shares.json", ".splits.json"
PAIRS = "pairs.parquet"
BENCHMARK_SETTINGS = "benchmark.json"
"""Beside each `input_file`: the rest of the benchmark, for `Benchmark.from_json`."""

SEARCH_KEY = ("benchmark", "algorithm", "variant", "seed")


def _schema(columns: dict[str, pa.DataType]) -> pa.Schema:
    return pa.schema(columns, metadata={"cgray.format": str(FORMAT_VERSION)})


_TEXT, _COUNT, _NUMBER = pa.string(), pa.int64(), pa.float64()
_SEARCH = {"benchmark": _TEXT, "algorithm": _TEXT, "variant": _TEXT, "seed": _COUNT}

EVALUATION_SCHEMA = _schema(
    {
        **_SEARCH,
        "index": _COUNT,
        "actions": pa.list_(_TEXT),
        "status": _TEXT,
        "cost": _NUMBER,
        "elapsed": _NUMBER,
        "error": _TEXT,
        # Whether the candidate was replayed and built because it seemed to take the lead.
        "checked": pa.bool_(),
        "state": _TEXT,
        # Null when `actions` is the whole recipe.
        "recipe": _TEXT,
        "function_costs": pa.map_(_TEXT, _COUNT),
        "metrics": pa.map_(_TEXT, _NUMBER),
    }
)

RESULT_SCHEMA = _schema(
    {
        **_SEARCH,
        "objective": _TEXT,
        "initial_cost": _NUMBER,
        "baseline": _TEXT,
        "baseline_cost": _NUMBER,
        "best_cost": _NUMBER,
        "ratio": _NUMBER,
        # For a noisy objective, a confidence interval for `ratio`. Otherwise null.
        "ratio_low": _NUMBER,
        "ratio_high": _NUMBER,
        # For a noisy objective, the evidence in words. It may start "no significant gain".
        "timing_note": _TEXT,
        "initial_instructions": _COUNT,
        "baseline_instructions": _COUNT,
        "best_instructions": _COUNT,
        "initial_bytes": _COUNT,
        "baseline_bytes": _COUNT,
        "best_bytes": _COUNT,
        "actions": pa.list_(_TEXT),
        "recipe": _TEXT,
        "pipeline": _TEXT,
        "validation": _TEXT,
        "validation_note": _TEXT,
        "evaluations": _COUNT,
        "seconds": _NUMBER,
        "budget_evaluations": _COUNT,
        "budget_seconds": _NUMBER,
        "input_file": _TEXT,
        "best_file": _TEXT,
        "object_file": _TEXT,
        "baseline_object_file": _TEXT,
        # A script that makes the winner with stock tools. For clang, null when `pipeline` is.
        "command_file": _TEXT,
        "metrics": pa.map_(_TEXT, _NUMBER),
        # clang, or a GCC's name. Null stands for clang.
        "compiler": _TEXT,
        # For `compared`, the share of the reference's basic blocks that were reached.
        "coverage": _NUMBER,
        # The key of that name, or "given". Null stands for baseline.
        "start": _TEXT,
        # For a user's algorithm, the folder under `algorithms/` that holds its source.
        "source_hash": _TEXT,
    }
)

# One row a benchmark. `error` is null unless it failed to compile and was skipped.
BENCHMARK_SCHEMA = _schema({"benchmark": _TEXT, "fingerprint": _TEXT, "error": _TEXT})

# One row a search that an error ended.
ERROR_SCHEMA = _schema({**_SEARCH, "error": _TEXT})


def validation_text(result: Mapping[str, Any]) -> str:
    """A row of the results' `validation`, with its coverage and note."""
    share = f", {result['coverage']:.0%} of blocks" if result["coverage"] is not None else ""
    note = f": {result['validation_note']}" if result["validation_note"] else ""
    return f"{result['validation']}{share}{note}"
