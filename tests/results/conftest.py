import itertools
import json
import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from cgray.compilers.recipe import Recipe
from search.algorithm import Algorithm
from search.store import schema
from search.sweep import sweep

STORED = Path(__file__).parent / "stored"


def search(benchmark, algorithm, costs, seed=0, *, step=1.0, finished=True, **columns):
    """A search's result and log. `costs` starts with the baseline's.

    An entry may also be a status, or a pair of one of those and the actions.
    """
    key = {"benchmark": benchmark, "algorithm": algorithm, "seed": seed}
    key["variant"] = columns.get("variant", "")
    log = []
    for index, entry in enumerate(costs):
        cost, actions = entry if isinstance(entry, tuple) else (entry, ["sroa"])
        told = {"status": "ok", "cost": cost}
        if isinstance(cost, str):
            told = {"status": cost, "error": f"a {cost}"}
        log.append({**key, **told, "index": index, "elapsed": index * step, "actions": actions})
    baseline, best = log[0]["cost"], min(row["cost"] for row in log if "cost" in row)
    result = {
        **key,
        "objective": "instructions",
        "initial_cost": 2 * baseline,
        "baseline": "Oz",
        "baseline_cost": baseline,
        "best_cost": best,
        "ratio": 1 if best == baseline else baseline / best if best else float("inf"),
        "actions": ["sroa"],
        "recipe": '{"version": 1, "actions": ["sroa"]}',
        "validation": "passed",
        "evaluations": len(costs),
        "seconds": (len(costs) - 1) * step,
        "budget_evaluations": 100,
        **columns,
    }
    return result if finished else None, log


def write_run(
    folder, searches, *, shards=3, llvm="22.1.0", fingerprint="f", skipped=None, **config
):
    """A made-up run. Rows are dealt round the shards, so no shard has a search in order."""
    (folder / schema.EVALUATIONS).mkdir(parents=True)
    manifest = {"format": 1, "versions": {"llvm": llvm}, "command": ["cgray", "sweep", "a=b c"]}
    (folder / schema.MANIFEST).write_text(json.dumps(manifest | {"config": config}))
    results = [result for result, _ in searches if result]
    rows = [row for _, log in searches for row in log]
    benchmarks = [
        {"benchmark": name, "fingerprint": fingerprint * 32}
        for name in dict.fromkeys(row["benchmark"] for row in rows)
    ] + [{"benchmark": name, "error": error} for name, error in (skipped or {}).items()]
    pq.write_table(pa.Table.from_pylist(results, schema.RESULT_SCHEMA), folder / schema.RESULTS)
    table = pa.Table.from_pylist(benchmarks, schema.BENCHMARK_SCHEMA)
    pq.write_table(table, folder / schema.BENCHMARKS)
    for number in range(shards):
        table = pa.Table.from_pylist(rows[number::shards][::-1], schema.EVALUATION_SCHEMA)
        path = folder / schema.EVALUATIONS / f"{number}.parquet"
        pq.write_table(table, path, write_page_checksum=True)
    return folder


@pytest.fixture(scope="session", name="search")
def search_fixture():
    return search


@pytest.fixture(scope="session")
def measured():
    """Makes a search from each candidate's metrics, the baseline's first.

    A candidate may also be a pair of its metrics and other columns of its row in the log.
    """

    def make(benchmark, candidates, seed=0, objective="energy", **columns):
        pairs = [x if isinstance(x, tuple) else (x, {}) for x in candidates]
        costs = [(x.get(objective, 1), [f"pass{n}"]) for n, (x, _) in enumerate(pairs)]
        result, log = search(benchmark, "g", costs, seed, objective=objective, **columns)
        for row, (metrics, rest) in zip(log, pairs, strict=True):
            row |= {"metrics": list(metrics.items()) or None, "checked": not row["index"], **rest}
        return result, log

    return make


@pytest.fixture(scope="session")
def make_run(tmp_path_factory):
    root, numbers = tmp_path_factory.mktemp("runs"), itertools.count()
    return lambda *searches, **options: write_run(root / f"r{next(numbers)}", searches, **options)


@pytest.fixture(scope="session")
def stored():
    """The real run that was stored in the first format."""
    return STORED / "format-1"


class Scripted(Algorithm):
    """Asks for code that loses symbols and then a winner, so that no test rests on luck."""

    def start(self, problem, rng):
        self.left = [("reg2mem", "simplifycfg-late", "Oz"), ("module(internalize,globaldce)",)]

    def ask(self):
        return Recipe(self.left.pop()) if self.left else None


@pytest.fixture(scope="session")
def real_run(tmp_path_factory):
    """A real sweep of this machine's, whose source is gone and whose folder has moved since."""
    home = tmp_path_factory.mktemp("real")
    source = Path(shutil.copy(STORED / "words.c", home))
    made = sweep(source, Scripted(), seeds=2, evaluations=5, workers=0, out=home / "made")
    source.unlink()
    return Path(made).rename(home / "moved")


@pytest.fixture
def edited_run(real_run, tmp_path):
    """A copy of the real run, with values of its first result replaced."""

    def edit(**values):
        folder = Path(shutil.copytree(real_run, tmp_path / "edited"))
        first, *rest = pq.read_table(folder / schema.RESULTS).to_pylist()
        table = pa.Table.from_pylist([first | values, *rest], schema.RESULT_SCHEMA)
        pq.write_table(table, folder / schema.RESULTS)
        return folder, first

    return edit
