"""`cgray validate`: replay and check every winner of a run again."""

import argparse
import sys
import warnings

from cgray.base.terminal import escaped_output, unescaped


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="cgray validate",
        description="Replay, measure and check every winner again, and exit 1 if one fails. "
        "This runs the programs stored in the run.",
    )
    parser.add_argument("runs", nargs="+", metavar="RUN", help="a run folder")
    parser.add_argument("--benchmark", action="append", metavar="NAME", help="only this benchmark")
    parser.add_argument("--workers", type=int, metavar="N", help="the default is one for each CPU")
    parser.add_argument(
        "--strict", action="store_true", help="also fail if one is only compared or unchecked"
    )
    parser.add_argument("--skip-damaged", action="store_true", help="ignore unreadable shards")
    checks = parser.add_mutually_exclusive_group()
    checks.add_argument(
        "--check", metavar="COMMAND", help="run this on each winner, as check= does"
    )
    checks.add_argument(
        "--stored-check", action="store_true", help="run the shell command stored in the run"
    )
    options = parser.parse_args(argv)

    from rich.console import Console
    from rich.progress import Progress

    from search.results import ResultsWarning, load
    from search.results.export import one_line
    from search.results.notes import counted
    from search.results.scoring import label
    from search.results.validation import validated

    console = Console(file=unescaped(sys.stderr))
    with (
        warnings.catch_warnings(action="ignore", category=ResultsWarning),
        Progress(console=console, transient=True, disable=not console.is_terminal) as progress,
        escaped_output(),  # Rich has replaced the streams.
    ):
        run = load(options.runs, benchmark=options.benchmark, skip_damaged=options.skip_damaged)
        bar = progress.add_task("Checking winners", total=len(run.results))
        check = options.stored_check if options.check is None else options.check
        table = validated(run, options.workers, lambda count: progress.advance(bar, count), check)
    for note in table.attrs["notes"]:
        print(note, file=sys.stderr)

    table["algorithm"] = label(table)
    where = table["run"] + ": " if len(run.manifests) > 1 else ""
    table["benchmark"] = where + table["benchmark"]
    # Why a program can't be run is the same for all of its searches, so it is said once.
    remarks = table[(table["outcome"] != "failed") & (table["note"] != "")]
    for row in remarks.drop_duplicates(["benchmark", "outcome", "note"]).itertuples():
        print(one_line(f"{row.outcome}: {row.benchmark}: {row.note}"))
    for row in table[table["outcome"] == "failed"].itertuples():
        print(one_line(f"FAILED: {row.benchmark}, {row.algorithm}, seed {row.seed}: {row.note}"))
    passed, compared, unchecked, failed = (
        int((table["outcome"] == outcome).sum())
        for outcome in ("passed", "compared", "unchecked", "failed")
    )
    emulated = f"{compared:,} compared in the emulator, " * bool(compared)
    print(
        f"{counted(len(table), 'winner')}: {passed:,} passed, {emulated}"
        f"{unchecked:,} replayed but unchecked, {failed:,} failed."
    )
    return int(bool(failed or (options.strict and compared + unchecked)))
