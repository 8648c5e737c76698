"""Writing the merged run."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import pyarrow as pa

from cgray.base import threads
from cgray.base.errors import UsageError
from cgray.base.files import write_whole
from cgray.base.places import Place, files_in, lies_in
from cgray.cc.recipes import FILE_NAME as RECIPES
from search.driver.run import explaining_writes
from search.merge import manifests
from search.merge.originals import Original, Row, benchmarks_of, drop_repeats
from search.store import schema
from search.store.claim import claim
from search.store.files import write_table
from search.store.folder import keys_of, read_groups, read_superseded, read_table, reading, rows_of
from search.store.keys import GIVEN
from search.store.ranking import Ranking
from search.store.shards import write_shard
from search.store.status import Status
from search.store.uploads import TRANSFERS

_SHARD_BYTES = 64 << 20
# A run with one of these has more to it than its searches, so it can be copied but not joined.
_UNJOINABLE = {schema.IMAGE: "an image", schema.UNITS: "a project", schema.PAIRS: "given pairs"}
_SHARED = (schema.ARTIFACTS, schema.ALGORITHMS)
# What a run that is merged alone keeps too.
_OWN = (*_UNJOINABLE, RECIPES, schema.REJECTED, schema.CHECKS, schema.SHARES, schema.SPLITS)


class Merged(NamedTuple):
    finished: int
    missing: int
    """The searches that resuming would run, on the benchmarks that any of the runs has begun."""
    evaluations: int
    shards: int
    lacks_recipes: bool


def merge(paths: Sequence[Place], out: Place) -> Merged:
    paths = list({path.resolve(): path for path in paths}.values())
    _require_new(out, paths)
    runs = list(map(Original, paths))
    for run in runs if len(runs) > 1 else ():
        kinds = (kind for name, kind in _UNJOINABLE.items() if (run.path / name).exists())
        manifests.conflict(
            f"{run} is a run on {kind}, which can only be merged alone" for kind in kinds
        )
    manifest = manifests.joined({str(run): run.manifest for run in runs})
    benchmarks = benchmarks_of(runs)
    drop_repeats(runs)
    results = pa.concat_tables(_without_dropped(run, run.results) for run in runs)
    done = {key for run in runs for key in run.finished - run.dropped}
    finished = results.filter(pa.array([key in done for key in keys_of(results)], pa.bool_()))
    errors = _errors(runs, finished)
    with (
        explaining_writes(out),
        claim(out, unread=(schema.ARTIFACTS, schema.EVALUATIONS)) as folder,
    ):
        _require_new(out, paths)
        _copy_files(runs, folder)
        sizes = list(_copy_log(runs, folder))
        write_table(folder / schema.RESULTS, results.cast(schema.RESULT_SCHEMA))
        listed = pa.Table.from_pylist(list(benchmarks.values()), schema.BENCHMARK_SCHEMA)
        write_table(folder / schema.BENCHMARKS, listed)
        if errors:
            write_table(folder / schema.ERRORS, pa.Table.from_pylist(errors, schema.ERROR_SCHEMA))
        status = _status(manifest, listed, finished, len(errors), sum(sizes))
        write_whole(folder / schema.STATUS, status.to_json().encode())
        # Last, so that a merge that is cut short never passes for a run.
        write_whole(folder / schema.MANIFEST, json.dumps(manifest, indent=1).encode())
    lacks_recipes = len(runs) > 1 and any((run.path / RECIPES).exists() for run in runs)
    missing = status.searches - status.finished
    return Merged(len(finished), missing, sum(sizes), len(sizes), lacks_recipes)


def _require_new(out: Place, originals: Sequence[Place]) -> None:
    for path in originals:
        if lies_in(out.resolve(), path.resolve()):
            raise UsageError(
                f"{out} is or lies in {path}, which must stay as it is. Choose with -o."
            )
    if out.is_file() or (out.is_dir() and any(x.name[0] != "." for x in out.iterdir())):
        raise UsageError(f"{out} is taken. Choose a new or empty folder with -o.")


def _without_dropped(run: Original, rows: pa.Table) -> pa.Table:
    if not (run.dropped and rows):
        return rows
    return rows.filter([key not in run.dropped for key in keys_of(rows)])


def _errors(runs: Sequence[Original], results: pa.Table) -> list[Row]:
    files = (path for run in runs if (path := run.path / schema.ERRORS).exists())
    tables = (read_table(path, schema.ERROR_SCHEMA) for path in files)
    found = {key: row for x in tables for key, row in zip(keys_of(x), rows_of(x), strict=True)}
    finished = set(keys_of(results)) if found else set()
    return [row for key, row in found.items() if key not in finished]


def _copy_files(runs: Sequence[Original], folder: Path) -> None:
    """A winner's files come from the run that gives its result, and any other from the first."""
    sources: dict[str, Place] = {}
    for run in runs:
        winners = _without_dropped(run, run.results)["object_file"].drop_null().to_pylist()
        stems = {str(PurePosixPath(name).with_suffix("")) for name in winners}
        for top in (*_SHARED, *_OWN) if len(runs) == 1 else _SHARED:
            is_file = (path := run.path / top).is_file()
            for name in [top] if is_file else (f"{top}/{x}" for x in files_in(path)):
                if name not in sources or str(PurePosixPath(name).with_suffix("")) in stems:
                    sources[name] = run.path / name

    def copy(name: str) -> None:
        with reading(sources[name]):
            data = sources[name].read_bytes()
        write_whole(folder / name, data)

    threads.each(copy, sources, TRANSFERS)


def _copy_log(runs: Sequence[Original], folder: Path) -> Iterator[int]:
    """Gives the rows of each shard that it writes."""
    held, size, number = [schema.EVALUATION_SCHEMA.empty_table()], 0, 0
    for rows in (x for run in runs for x in _log(run)):
        if size > _SHARD_BYTES:
            yield len(write_shard(folder, number, pa.concat_tables(held)))
            held, size, number = [], 0, number + 1
        held.append(rows.cast(schema.EVALUATION_SCHEMA))
        size += rows.nbytes
    yield len(write_shard(folder, number, pa.concat_tables(held)))


def _log(run: Original) -> Iterator[pa.Table]:
    superseded = read_superseded(run.path)
    for shard in run.shards:
        for rows in read_groups(shard, schema.EVALUATION_SCHEMA, superseded.get(shard.name, ())):
            yield _without_dropped(run, rows)


def _status(
    manifest: dict[str, Any], benchmarks: pa.Table, results: pa.Table, failed: int, evaluations: int
) -> Status:
    config, compiled = manifest["config"], benchmarks["error"].null_count
    searches = compiled * len(config["algorithms"]) * len(config["seeds"])
    searches = len(results) if config.get("start") == GIVEN else max(searches, len(results))
    return Status(
        "merged",
        searches,
        len(results),
        evaluations,
        failed=failed,
        skipped=len(benchmarks) - compiled,
        leaderboard=Ranking.of(rows_of(results.select([*schema.SEARCH_KEY, "ratio"]))).ranks(),
    )
