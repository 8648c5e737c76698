"""`cgray status`: how a run is getting on, from its folder alone."""

import argparse
import math
import sys
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

from cgray.base.errors import CgrayError, UsageError
from cgray.base.places import Place, StoreError, place
from cgray.base.terminal import aligned, as_clock, shortened, unescaped
from search.cli.report import page_place, write_page

if TYPE_CHECKING:
    from search.store.status import Status

    Statuses = dict[Place, Status]

_WATCH_SECONDS, _GRACE_SECONDS = 3.0, 15.0
# The page reads the whole log, so it is made for at most this share of the time.
_PAGE_SHARE, _PAGE_SECONDS = 0.1, 10
_MOST_RANKS = 12
_LIVE = ("running", "stalled")
_CLEAR_SCREEN = "\x1b[H\x1b[2J"


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="cgray status",
        description="Say how a run is getting on. It needs only the run's folder, and no cluster.",
    )
    parser.add_argument("run", metavar="RUN", help="a run folder, or its URI")
    parser.add_argument("--json", action="store_true", help="print a line of JSON for each run")
    parser.add_argument(
        "--watch", action="store_true", help="repeat until the run ends, and keep a report current"
    )
    parser.add_argument(
        "-o", "--output", metavar="FILE", help="that report. The default is report.html in the run."
    )
    options = parser.parse_args(argv)
    if options.output and not options.watch:
        raise UsageError("-o names the page that --watch keeps. For a page now, use cgray report.")
    run = place(options.run)
    if options.watch:
        _watch(run, _Page(page_place(options.output, options.run)), options.json)
    else:
        _show(_read(run), options.json)
    return 0


class _Page:
    def __init__(self, output: Place) -> None:
        self._output, self._next, self._shown = output, -math.inf, object()
        self.note = ""

    def update(self, statuses: "Statuses", is_live: bool) -> None:
        content, began = (
            ([(x.finished, x.failed) for x in statuses.values()], is_live),
            time.monotonic(),
        )
        if content == self._shown or (is_live and began < self._next):
            return
        try:
            runs, refresh = list(statuses), _PAGE_SECONDS * is_live
            write_page(runs, self._output, replay=False, skip_damaged=True, refresh=refresh)
            self.note, self._shown = f"report   {self._output}", content
        except CgrayError as error:  # The status is still worth watching.
            self.note = f"report   {error}"
        self._next = began + max(_PAGE_SECONDS, (time.monotonic() - began) / _PAGE_SHARE)


def _read(folder: Place) -> "Statuses":
    """Of a run, or of each run of a --multirun."""
    from search.store.folder import runs_in
    from search.store.schema import MANIFEST
    from search.store.status import read

    inner = [] if (folder / MANIFEST).is_file() else runs_in(folder)
    return {run: read(run) for run in [x for x in inner if x.name.isdecimal()] or [folder]}


def _watch(run: Place, page: _Page, as_json: bool) -> None:
    starting, patience = time.monotonic() + _GRACE_SECONDS, 0.0
    statuses: Statuses = {}
    while True:
        try:
            statuses = _read(run)
        except CgrayError as error:
            if not (time.monotonic() < starting or (statuses and isinstance(error, StoreError))):
                raise
            print(f"cgray: {error} Trying again.", file=sys.stderr)
            # After an outage, the writer needs a moment to show that it lives.
            patience = time.monotonic() + _GRACE_SECONDS * bool(statuses)
        else:
            is_live = any(x.state in _LIVE for x in statuses.values())
            if is_live and run not in statuses:  # The next run of a --multirun may soon begin.
                patience = time.monotonic() + _GRACE_SECONDS
            is_live |= time.monotonic() < patience
            if sys.stdout.isatty() and not as_json:
                unescaped(sys.stdout).write(_CLEAR_SCREEN)
            _show(statuses, as_json)
            page.update(statuses, is_live)
            print(page.note, file=sys.stderr if as_json else sys.stdout, flush=True)
            if not is_live:
                return
        time.sleep(_WATCH_SECONDS)


def _show(statuses: "Statuses", as_json: bool) -> None:
    texts = (x.to_json() if as_json else "\n".join(_lines(run, x)) for run, x in statuses.items())
    print(*texts, sep="\n" if as_json else "\n\n", flush=True)


def _lines(run: Place, status: "Status") -> Iterator[str]:
    yield f"{run}: {_headline(status)}"
    others = {"running": status.running, "failed": status.failed}
    others["to come"] = status.searches - status.finished - status.running - status.failed
    counts = "".join(f", {count:,} {name}" for name, count in others.items() if count > 0)
    yield f"searches {status.finished:,} of {status.searches:,} finished{counts}"
    if status.skipped:
        yield f"skipped  {status.skipped:,} of the benchmarks, listed in benchmarks.parquet"
    rate = status.evaluations_per_second if status.state in _LIVE else None
    speed = "" if rate is None else f", {rate:,.{0 if rate >= 10 else 1}f} a second"
    yield f"log      {status.evaluations:,} evaluations{speed}"
    if status.state in _LIVE:
        busy = "" if status.busy is None else f", busy for {status.busy:.0%} of the time lately"
        yield f"workers  {status.workers:,}{busy}"
    if status.seconds_left is not None:
        yield f"left     about {as_clock(status.seconds_left)}"
    if ranks := status.leaderboard:
        table = [["algorithm", "searches", "baseline ÷ best"]]
        for rank in ranks[:_MOST_RANKS]:
            name = shortened(f"{rank.algorithm} {rank.variant}".strip())
            table.append([name, f"{rank.searches:,}", f"{rank.ratio:.3f}" if rank.ratio else "-"])
        yield from ("", *aligned(table))
        hidden, common = len(ranks) - _MOST_RANKS, ranks[0].benchmarks
        yield (
            f"Ratios are geometric means on the {common:,} benchmark{'s' * (common != 1)} that "
            f"every algorithm has a result for.{f' {hidden:,} more are not shown.' * (hidden > 0)}"
        )


def _headline(status: "Status") -> str:
    silence = as_clock(max(0, time.time() - (status.updated or 0)))
    resume = "Continue it with resume=true."
    return {
        "running": f"running, {status.activity} ({status.writer})",
        "stalled": f"STALLED. It has made no progress for too long, while {status.activity}. "
        f"Its last sign of life was {silence} ago ({status.writer}).",
        "died": f"DIED. Its last sign of life was {silence} ago ({status.writer}). {resume}",
        "stopped": f"stopped. {resume}",
        "failed": f"FAILED. {status.activity}",
        "unknown": "it keeps no status, so this counts only the benchmarks that it has begun.",
    }.get(status.state, status.state)
