"""Live progress: a bar on a terminal, and otherwise a plain line now and then."""

import contextlib
import math
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc
from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.text import Text

from cgray.base.terminal import as_clock, escaped_output, unescaped
from search.loop.stages import Standing

_LINE_SECONDS = 10.0
_RATE_SECONDS = 10.0


class Progress:
    def __init__(self, searches: int, noun: str = "searches") -> None:
        self.searches, self._noun = searches, noun
        self.done = self.evaluations = self.failures = 0
        self.rate: float | None = None
        """Evaluations a second, lately."""
        self.seconds_left: float | None = None
        self._earlier = 0
        self._log_sum, self._ratios = 0.0, 0
        self._start: float | None = None
        self._samples: deque[tuple[float, int]] = deque()

    def add_rows(self, rows: pa.RecordBatch) -> None:
        self.evaluations += len(rows)
        self.failures += pc.sum(pc.not_equal(rows["status"], "ok")).as_py()

    def finish(self, ratio: float, *, earlier: bool = False) -> None:
        self.done += 1
        self._earlier += earlier
        if 0 < ratio < math.inf:
            self._log_sum += math.log(ratio)
            self._ratios += 1

    def describe(self, workers: int, standings: Sequence[Standing]) -> tuple[float, str]:
        """The share of the run that is done, and a line about it. It also sets the fields."""
        now = time.monotonic()
        if self._start is None:
            if not workers:
                return 0.0, "waiting for workers"
            self._start = now
        self._samples.append((now, self.evaluations))
        while now - self._samples[0][0] > _RATE_SECONDS:
            self._samples.popleft()
        then, before = self._samples[0]
        live = [math.log(x.ratio) for x in standings if 0 < x.ratio < math.inf]
        mean = math.exp((self._log_sum + sum(live)) / max(1, self._ratios + len(live)))
        done = min(self.searches, self.done + sum(standing.done for standing in standings))
        self.rate = (self.evaluations - before) / max(now - then, 1e-9)
        parts = [
            f"{self.done}/{self.searches} {self._noun}",
            *self._activities(self.rate, standings),
            f"{workers} worker{'s' * (workers != 1)}",
            f"{self.failures} failed",
            f"geomean {mean:.3f}",
        ]
        if self._earlier < done < self.searches:
            left = (now - self._start) * (self.searches - done) / (done - self._earlier)
            # Once the last searches have begun, the time that set-up took says nothing of the rest.
            timed = [x.seconds * (1 - x.done) / x.done for x in standings if x.seconds and x.done]
            left = max(timed) if self.done + len(timed) == self.searches else left
            self.seconds_left = left
            parts.append(f"{as_clock(left)} left")
        return done / max(1, self.searches), ", ".join(parts)

    def _activities(self, rate: float, standings: Sequence[Standing]) -> Iterator[str]:
        """What the searches are doing. A rate of 0 is left out, as it would look like a hang."""
        if any(not standing.stage for standing in standings) or (rate and not standings):
            yield f"{rate:.{0 if rate >= 10 else 1}f} evaluations/s"
        elif not standings and self.done < self.searches:
            yield "preparing"
        for stage in sorted({standing.stage for standing in standings} - {""}):
            first, *others = (standing for standing in standings if standing.stage == stage)
            detail = f"{len(others) + 1} searches" if others else first.detail
            yield f"{stage} ({detail})" if detail else stage


@contextlib.contextmanager
def display(wanted: bool) -> Iterator[Callable[[float, str], None]]:
    console = Console(file=unescaped(sys.stderr), quiet=not wanted)
    # A notebook tells its child processes to use colours, but can't redraw a line.
    if console.is_terminal and console.file.isatty() and wanted:
        # Rich replaces the streams with its own, which would pass on terminal escape codes.
        with Live(console=console, transient=True, auto_refresh=False) as live, escaped_output():
            yield lambda share, line: live.update(
                Group(ProgressBar(total=1, completed=share), Text(), Text(line)), refresh=True
            )
        return
    last = time.monotonic()

    def show(_: float, line: str) -> None:
        nonlocal last
        if time.monotonic() - last >= _LINE_SECONDS:
            last = time.monotonic()
            console.out(line, highlight=False)

    yield show
