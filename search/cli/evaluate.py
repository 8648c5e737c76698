"""`cgray evaluate PAIRS`: a table of programs and passes in, and a table of scores out."""

import contextlib
import dataclasses
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cgray.base.errors import UsageError
from search.cli import arguments
from search.store.keys import ONLY_FOR_SEARCHES

if TYPE_CHECKING:
    from search.cli.pair_files import Pairs
    from search.cli.score_files import ScoreFile
    from search.driver.pairs import Terms
    from search.driver.settings import Settings

_USAGE = """\
usage: cgray evaluate PAIRS.parquet [out=SCORES.parquet] [KEY=VALUE ...]

Score pairs made elsewhere. PAIRS is a .parquet, .csv, .tsv or .jsonl file with these columns:
  id         unique
  benchmark  a name or a file
  passes     names (mem2reg gvn), old-style flags (-mem2reg -Oz), text for opt -passes=,
             an environment's actions or commandline(), or a winner's recipe.
             With GCC: its flags (-Os -fno-ivopts), or a winner's recipe.

The output has a row for each id: status, cost, initial_cost, baseline_cost, ratio, validation,
error, fingerprint and coverage. It goes to PAIRS-scores.parquet by default, and resume=true
continues it. It is text if out= ends in .csv, .tsv or .jsonl.
With label=NAME, out is a run folder that can be ranked beside searches, with NAME as its algorithm.
The pairs of one benchmark, and of one seed if there is that column, are one search. Its result is
the best of them, even if that is worse than the baseline.
Other keys are as for cgray sweep: objective, workers, cluster.*, copt, program.*, limits.*,
compiler, target, cpu, sysroot, engine, check, compare, measure and at_most.METRIC.
"""
_FLUSH_SECONDS = 3.0


def main(argv: list[str]) -> int:
    line = arguments.parse(argv)
    if line.help:
        print(_USAGE, end="")
        return 0
    from search.cli import config
    from search.cli.pair_files import read_pairs
    from search.cli.score_files import ScoreFile, columns_for
    from search.driver.pairs import Terms
    from search.driver.run import explaining_writes

    if len(line.words) != 1:
        raise UsageError("Give one file of pairs, as in: cgray evaluate pairs.parquet")
    if wrong := [key for key in line.keys if key.startswith(ONLY_FOR_SEARCHES)]:
        raise UsageError(f"{wrong[0]} is a key of searches, and cgray evaluate has no use for it.")
    source = Path(line.words[0]).expanduser()
    defaults = {
        "algorithms": "random",
        "out": str(source.with_name(f"{source.stem}-scores.parquet")),
    }
    if (label := line.keys.pop("label", None)) is not None:
        del defaults["out"]
    settings = config.single_run(line.keys, defaults)
    if settings.project_check:
        raise UsageError("check= needs {} here, which stands for each built candidate.")
    if not settings.goal.screened_by:
        raise UsageError(
            f"cgray evaluate can't score objective={settings.goal.name}, which only a search "
            "measures. Use instructions or size. measure= and at_most.METRIC work with those."
        )
    if label is not None:
        return _write_run(read_pairs(source), label, settings)
    if not isinstance(settings.out, Path):
        raise UsageError(
            "A file of scores must be local. With a label, out is a run, and may be a URI."
        )
    if settings.out.exists() and not (settings.resume and settings.out.is_file()):
        raise UsageError(f"{settings.out} exists. Add resume=true, or choose another out=.")
    terms = Terms(settings.goal, settings.limits, settings.compiling, settings.cluster)
    pairs = read_pairs(source)
    file = ScoreFile(settings.out, columns_for(pairs.ids.type, settings), pairs.ids)
    with explaining_writes(settings.out):
        statuses = _score_file(pairs, terms, file)
    counts = ", ".join(f"{count:,} {status}" for status, count in statuses.most_common())
    print(f"{counts or 'No pairs'}. The scores are in {settings.out}")
    return 0


def _write_run(pairs: "Pairs", label: str, settings: "Settings") -> int:
    import pyarrow as pa

    from search.cli.summary import print_summary
    from search.driver.given import Pair, as_run
    from search.driver.runner import run
    from search.results import failures, load
    from search.store import schema
    from search.store.files import write_table

    if settings.out and settings.out.suffix.lower() in (".parquet", ".csv", ".tsv", ".jsonl"):
        raise UsageError(f"With a label, out is a run folder, and not a file like {settings.out}.")
    ids = pairs.ids.to_pylist()
    seeds = map(_seed, ids, pairs.seeds or [0] * len(ids))
    settings, rows = as_run(map(Pair, ids, pairs.benchmarks, pairs.passes, seeds), label, settings)
    table = pa.Table.from_pylist(rows)
    folder = run(settings, begun=lambda _, folder: write_table(folder / schema.PAIRS, table))
    print_summary(folder)
    for row in failures(load(folder)).itertuples():
        unreadable = (x["unreadable"] for x in rows if x["unreadable"] and row.status == "invalid")
        reason = " ".join(next(unreadable, row.commonest_error).split())
        print(f"{'failed':<9}{row.failed:,} of {len(rows):,} pairs as {row.status}. {reason:.200}")
    return 0


def _seed(identifier: object, written: object) -> int:
    """A spreadsheet or pandas may write a whole number with a decimal point."""
    if not (text := str(written).removesuffix(".0")).isdecimal() or len(text) > 18:
        raise UsageError(
            f"The seed of {identifier!r:.100} must be a whole number, not {written!r:.100}."
        )
    return int(text)


def _score_file(pairs: "Pairs", terms: "Terms", file: "ScoreFile") -> Counter[str]:
    from cgray.compilers.written import as_text
    from search.driver.pairs import score_all
    from search.driver.progress import display

    total = len(pairs.ids)
    with file.opened():
        earlier = file.table.select(["id", "benchmark", "passes", "fingerprint"])
        done = _still_valid(earlier.to_pylist(), terms)
        written: dict[Any, str | None] = {}

        def remaining() -> Iterator[Any]:
            rows = zip(pairs.ids.to_pylist(), pairs.benchmarks, pairs.passes, strict=True)
            for identifier, benchmark, passes in sorted(rows, key=lambda row: row[1] or ""):
                text = None if passes is None else as_text(passes)
                if (identifier, benchmark, text) not in done:
                    written[identifier] = text
                    yield identifier, benchmark, passes

        flushed = time.monotonic()
        with display(True) as show, contextlib.closing(score_all(remaining(), terms)) as scores:
            for count, score in enumerate(scores, len(done) + 1):
                file.add(dataclasses.asdict(score) | {"passes": written.pop(score.id)})
                if time.monotonic() - flushed > _FLUSH_SECONDS:
                    flushed = time.monotonic()
                    file.flush()
                    show(count / total, f"{count:,}/{total:,} pairs")
    return Counter(file.table["status"].to_pylist())


def _still_valid(rows: list[dict[str, Any]], terms: "Terms") -> set[tuple[Any, str, str]]:
    """The scored pairs whose program has not changed since."""
    from search.driver.submitter import SKIPPABLE

    built, now = [row for row in rows if row["fingerprint"]], {}
    for name in {row["benchmark"] for row in built}:
        with contextlib.suppress(*SKIPPABLE):  # Scoring the pair again reports the error.
            now[name] = terms.read(name).fingerprint()
    return {
        (row["id"], row["benchmark"], row["passes"])
        for row in built
        if row["fingerprint"] == now.get(row["benchmark"])
    }
