"""`cgray evaluate PAIRS`: a table of programs and passes in, and a table of scores out."""

import contextlib
import dataclasses
import json
import shutil
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cgray.errors import UsageError, unknown
from search.cli import keys

if TYPE_CHECKING:
    import pyarrow as pa

    from search.driver.scoring import Terms

_USAGE = """\
usage: cgray evaluate PAIRS.parquet [out=SCORES.parquet] [KEY=VALUE ...]

Score pairs made elsewhere. PAIRS is a .parquet, .csv or .jsonl file with these columns:
  id         unique
  benchmark  a name or a file
  passes     names (mem2reg gvn), old-style flags (-mem2reg -Oz) or text for opt -passes=

The output has a row for each id: status, cost, initial_cost, baseline_cost, ratio, validation,
error and fingerprint. It goes to PAIRS-scores.parquet by default, and resume=true continues it.
Other keys are as for cgray sweep: objective, workers, cluster.address, copt, program.*, limits.*,
target, cpu, sysroot, check and engine.
"""
_COLUMNS = ("id", "benchmark", "passes")
_ONLY_FOR_SEARCHES = ("benchmark", "algorithm", "seed", "budget", "passes")
_FLUSH_SECONDS = 3.0


def main(argv: list[str]) -> int:
    line = keys.parse(argv)
    if line.help:
        print(_USAGE, end="")
        return 0
    from search.cli import config
    from search.driver.scoring import Terms

    if len(line.words) != 1:
        raise UsageError("Give one file of pairs, as in: cgray evaluate pairs.parquet")
    if wrong := [key for key in line.keys if key.startswith(_ONLY_FOR_SEARCHES)]:
        raise UsageError(f"{wrong[0]} is a key of searches, and cgray evaluate has no use for it.")
    source = Path(line.words[0]).expanduser()
    (given,) = config.expand(line.keys, multirun=False)
    defaults = {
        "algorithms": "random",
        "out": str(source.with_name(f"{source.stem}-scores.parquet")),
    }
    chosen = config.to_settings(config.resolve(defaults | given))
    assert chosen.out
    if chosen.out.exists() and not (chosen.resume and chosen.out.is_file()):
        raise UsageError(f"{chosen.out} exists. Add resume=true, or choose another out=.")
    terms = Terms(chosen.objective, chosen.limits, chosen.compiling, chosen.cluster, chosen.check)
    statuses = _score_file(_read_pairs(source), terms, chosen.out)
    counts = ", ".join(f"{count:,} {status}" for status, count in statuses.most_common())
    print(f"{counts or 'No pairs'}. The scores are in {chosen.out}")
    return 0


def _read_pairs(path: Path) -> "pa.Table":
    import pyarrow as pa
    import pyarrow.compute as pc
    from pyarrow import csv, parquet
    from pyarrow import json as lines

    from cgray.benchmarks.source import require_file

    as_text = csv.ConvertOptions(column_types=dict.fromkeys(_COLUMNS, pa.string()))
    readers: dict[str, Any] = {
        ".parquet": parquet.read_table,
        ".csv": lambda file: csv.read_csv(
            file, parse_options=csv.ParseOptions(newlines_in_values=True), convert_options=as_text
        ),
        ".jsonl": lines.read_json,
    }
    if path.suffix.lower() not in readers:
        raise UsageError(f"{path} is not a .parquet, .csv or .jsonl file.")
    try:
        table = readers[path.suffix.lower()](require_file(path))
        table = table.rename_columns([name.strip().lower() for name in table.column_names])
    except (pa.ArrowException, UnicodeError) as error:
        raise UsageError(f"Could not read {path}: {error}") from None
    if "passes" not in table.column_names:  # Our own tables call it by these names.
        other = next((x for x in ("actions", "pipeline") if x in table.column_names), "")
        table = table.rename_columns(["passes" if x == other else x for x in table.column_names])
    for name in _COLUMNS:
        if table.column_names.count(name) != 1:
            have = f"{path} needs one of that name, and has: {', '.join(table.column_names)}."
            raise unknown("column", name, (), have)
    kind = table["passes"].type
    kind = getattr(kind, "value_type", kind)
    if kind not in (pa.string(), pa.large_string(), pa.null()):
        raise UsageError(f"The passes in {path} must be text or lists of text, not {kind}.")
    if path.suffix.lower() == ".csv":  # As typed, or as a spreadsheet pads it.
        table = pa.table(
            {name: pc.utf8_trim_whitespace(table[name].cast(pa.string())) for name in _COLUMNS}
        )
        table = table.filter((pc.field("id") != "") | (pc.field("benchmark") != ""))
    if repeated := [x for x, count in Counter(table["id"].to_pylist()).items() if count > 1]:
        raise UsageError(f"{path} has the id {repeated[0]!r} more than once.")
    return pa.table(
        [table["id"], table["benchmark"].cast(pa.string()), table["passes"]], names=_COLUMNS
    )


def _score_file(pairs: "pa.Table", terms: "Terms", out: Path) -> Counter[str]:
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.parquet as pq

    from cgray.files import replacing
    from search.driver.progress import display
    from search.driver.scoring import score_all
    from search.results.writer import Ledger, lock

    text, number = pa.string(), pa.float64()
    fixed = {
        key: repr(getattr(terms, key)) for key in ("objective", "limits", "compiling", "check")
    }
    columns = pa.schema(
        {"id": pairs["id"].type, "benchmark": text, "passes": text, "status": text}
        | dict.fromkeys(("cost", "initial_cost", "baseline_cost", "ratio"), number)
        | {"validation": text, "error": text, "fingerprint": text},
        metadata={"cgray.terms": json.dumps(fixed)},
    )
    parts = out.with_name(f".{out.name}.pending")
    with lock(parts):
        if out.exists():
            _require_same(out, columns)
        ledger = Ledger(out, columns, ["id"], parts)
        done = _still_true(ledger.read("benchmark", "passes", "fingerprint"), terms)
        written: dict[Any, str | None] = {}

        def remaining() -> Iterator[Any]:
            for batch in pairs.sort_by("benchmark").to_batches(1024):
                for identifier, benchmark, passes in zip(*batch.to_pydict().values(), strict=True):
                    joined = " ".join(map(str, passes)) if isinstance(passes, list) else passes
                    if (identifier, benchmark, joined) not in done:
                        written[identifier] = joined
                        yield identifier, benchmark, joined

        flushed = time.monotonic()
        try:
            with display(True) as show, contextlib.closing(score_all(remaining(), terms)) as scores:
                for count, score in enumerate(scores, len(done) + 1):
                    ledger.add(dataclasses.asdict(score) | {"passes": written.pop(score.id)})
                    if time.monotonic() - flushed > _FLUSH_SECONDS:
                        flushed = time.monotonic()
                        ledger.flush()
                        show(count / len(pairs), f"{count:,}/{len(pairs):,} pairs")
        finally:
            ledger.flush()
            ledger.merge()
        table = pq.read_table(out)
        order = pc.sort_indices(pc.index_in(table["id"], pairs["id"].combine_chunks()))
        with replacing(out) as file:
            pq.write_table(table.take(order), file, compression="zstd")
        shutil.rmtree(parts)
    return Counter(table["status"].to_pylist())


def _still_true(rows: list[dict[str, Any]], terms: "Terms") -> set[tuple[Any, str, str]]:
    """The pairs that were built from their program as it is now."""
    from search.driver.submitter import SKIPPABLE

    built, now = [row for row in rows if row["fingerprint"]], {}
    for name in {row["benchmark"] for row in built}:
        with contextlib.suppress(*SKIPPABLE):  # Scoring it again reports why.
            now[name] = terms.read(name).fingerprint()
    return {
        (row["id"], row["benchmark"], row["passes"])
        for row in built
        if row["fingerprint"] == now.get(row["benchmark"])
    }


def _require_same(out: Path, columns: "pa.Schema") -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        found = pq.read_schema(out)
        earlier = json.loads(found.metadata[b"cgray.terms"])
    except (pa.ArrowException, KeyError, TypeError):
        raise UsageError(f"{out} does not hold scores. Choose another out=.") from None
    for key, value in json.loads(columns.metadata[b"cgray.terms"]).items():
        if earlier[key] != value:
            raise UsageError(f"Can't resume: {key} was {earlier[key]}, not {value}.")
    if found != columns:
        raise UsageError(f"Can't resume: the ids in {out} are of another type.")
