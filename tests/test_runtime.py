"""objective=runtime. Gains here are tenfold or absent, so that no noise can change an outcome."""

import asyncio
import contextlib
import dataclasses
import math
import random
import threading
from collections import Counter
from dataclasses import dataclass
from unittest import mock

import pandas as pd
import pytest
from cgray.evaluation.timing import Heat, Laps, Pace, Stopwatch
from hypothesis import given, settings
from hypothesis import strategies as st
from search.loop.timed_lanes import MOST_ROUNDS, TimedLane, object_state

from cgray.base.errors import BenchmarkInitError, UsageError
from cgray.cluster.workers import Fleet
from cgray.datasets.user_files import make_benchmark
from cgray.evaluation.builds import Build
from cgray.evaluation.outcomes import Evaluation
from cgray.programs.weak_baselines import require_level
from cgray.toolchain import headers, machine_lock, triples, zig
from search import Algorithm, Recipe
from search.cli.summary import print_summary
from search.driver.scheduler import Crew
from search.loop import races
from search.loop.worker import Worker
from search.results import load
from search.results.report import page
from search.results.validation import validate
from search.sweep import sweep

# -O3 inlines `work` and then finds its argument constant. Asking earlier skips nearly all of it.
SPIN = r"""
#include <stdio.h>
static long work(int x) { return __builtin_constant_p(x) ? 15000000 : 1; }
int main(void) {
    unsigned long state = 1;
    for (long i = work(1); i; i--) {
        state = state * 6364136223846793005UL + 1;
        __asm__ volatile("" : "+r"(state));
    }
    puts("done");
}
"""
EARLY = "lower-constant-intrinsics"
HEADERS = "".join(f"#include <{name}.h>\n" for name in ("stdio", "stdlib", "time", "unistd"))
PACE = Pace(b"baseline", 1.0, 1e-6, True, frozenset())


@dataclass(kw_only=True)
class Scripted(Algorithm):
    """Asks for these sequences of actions."""

    script: tuple = ()

    def start(self, problem, rng):
        super().start(problem, rng)
        self._left = list(self.script)

    def ask(self):
        return Recipe(self._left.pop(0).split()) if self._left else None


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runtime")
    (folder / "spin.c").write_text(SPIN)
    return folder


@pytest.fixture(scope="module")
def stopwatch():
    with contextlib.closing(Stopwatch()) as stopwatch:
        yield stopwatch


@pytest.fixture(scope="module")
def plain(folder):
    return make_benchmark(folder / "spin.c", level="O3")


def program(body):
    source = f"{HEADERS}int main(void) {{ {body}; }}".encode()
    includes = headers.include_flags(cxx=False, system=True)
    args = ["clang", f"--target={triples.host()}", *includes, "-c", "-xc", "-"]
    return zig.run([*args, "-o", "-"], doing="compile", stdin=source).stdout


def search(benchmark, script, out, **keys):
    keys = {"evaluations": 1 + len(script), "workers": 0, "progress": False} | keys
    with mock.patch.object(races, "MOST_ROUNDS", 30):
        return sweep(benchmark, Scripted(script=script), objective="runtime", out=out, **keys)


@contextlib.contextmanager
def recorded_heats():
    with mock.patch.object(Worker, "time", autospec=True, side_effect=Worker.time) as spy:
        heats = []
        yield heats
        heats += [call.args[2] for call in spy.call_args_list]


@pytest.fixture(scope="module")
def won(folder):
    """A run that was stopped after its winner, and then resumed."""
    script = ("O3 adce", f"dce {EARLY} O3 dce", f"{EARLY} O3", "O3 dce")
    out = folder / "won"
    first = pd.read_parquet(search(folder / "spin.c", script, out, evaluations=3) / "evaluations")
    with recorded_heats() as heats:
        search(folder / "spin.c", script, out, resume=True)
    return load(out), first, heats


def test_a_real_gain_is_confirmed_and_minimised(won):
    row = won[0].results.iloc[0]
    assert row["baseline"] == "O3"
    assert 1 < row["ratio_low"] <= row["ratio"] <= row["ratio_high"]
    assert row["ratio"] == pytest.approx(row["baseline_cost"] / row["best_cost"])
    assert list(row["actions"]) == [EARLY, "O3"]
    assert row["validation"] == "passed"
    assert "99% confidence" in row["timing_note"]


def test_identical_objects_share_one_cost(won):
    log = won[0].evaluations
    assert log["state"].nunique() == log["cost"].nunique() == 2
    assert list(log["cost"] == log["cost"][0]) == [True, True, False, False, True]


def test_resuming_keeps_the_costs_and_confirms_afresh(won, folder):
    run, first, heats = won
    assert list(run.evaluations["cost"][:3]) == list(first["cost"])
    assert run.results["baseline_cost"][0] == first["cost"][0]
    # The unoptimised program is timed, and then nothing until the confirmation.
    assert [heat.least for heat in heats] == [1, races.LEAST_ROUNDS]
    assert heats[-1].warmups
    assert heats[-1].codes == ((folder / "won" / run.results["object_file"][0]).read_bytes(),)


@pytest.mark.filterwarnings("ignore::search.results.ResultsWarning")
def test_the_run_validates_and_reports(won, folder, capsys):
    run = won[0]
    assert list(validate(run)["outcome"]) == ["passed"]
    html = page(run)
    assert "fresh pairs of runs" in html
    print_summary(folder / "won")
    assert "seconds" in capsys.readouterr().out


def test_without_a_gain_the_result_is_the_baseline(plain, folder, capsys):
    (folder / "library.c").write_text("int twice(int x) { return 2 * x; }")
    out = search([plain, folder / "library.c"], ("O3 dce",), folder / "none")
    row = pd.read_parquet(out / "results.parquet").iloc[0]
    assert (row["ratio"], list(row["actions"])) == (1, ["O3"])
    assert row["best_cost"] == row["baseline_cost"]
    assert math.isnan(row["ratio_low"]) and math.isnan(row["ratio_high"])
    print_summary(out)
    summary = " ".join(capsys.readouterr().out.split())
    assert "no significant gain" in summary
    assert "library.c: it has no main function" in summary


def test_a_lone_benchmark_is_refused_before_ray_starts(folder):
    (folder / "dies.c").write_text(f"{HEADERS}int main(void) {{ abort(); }}")
    with (
        mock.patch("search.driver.run.open_fleet", side_effect=AssertionError),
        pytest.raises(BenchmarkInitError, match=r"can't time .*dies\.c: it was ended by signal 6"),
    ):
        search(folder / "dies.c", (), folder / "refused", workers=1)
    assert not (folder / "refused").exists()


def test_a_benchmark_for_size_is_refused(plain, folder):
    small = make_benchmark(folder / "spin.c")
    with pytest.raises(UsageError, match=r'falsely weak.*level="O3"'):
        search(small, (), folder / "weak")
    with pytest.raises(UsageError, match=r'falsely weak.*level="Oz"'):
        require_level(plain, "Oz")
    with pytest.raises(UsageError, match="level must be"):
        make_benchmark(folder / "spin.c", level="O2")
    (folder / "bare.ll").write_text("define i32 @main() { ret i32 0 }")
    assert require_level(make_benchmark(folder / "bare.ll"), "O3") is None


@pytest.mark.parametrize(
    ("body", "budget", "reason"),
    [
        ('printf("%d", getpid())', None, "standard output varies between runs"),
        ('printf("%ld", time(0))', None, "standard output varies between runs"),
        ("void missing(void); missing()", None, "does not link.*missing"),
        ("usleep(50000)", 1.0, "budget.seconds=1 is too short"),
    ],
)
def test_refusals(stopwatch, plain, body, budget, reason):
    with pytest.raises(BenchmarkInitError, match=reason):
        stopwatch.calibrate(plain, program(body), budget)


def test_another_target_is_refused(stopwatch, plain):
    target = dataclasses.replace(plain.target, triple="thumbv7em-unknown-none-eabi")
    with pytest.raises(BenchmarkInitError, match="can't run code for thumbv7em"):
        stopwatch.calibrate(dataclasses.replace(plain, target=target), b"", None)


def test_time_asleep_counts_and_timings_may_go_to_stderr(stopwatch, plain):
    pace = stopwatch.calibrate(plain, program('usleep(20000); dprintf(2, "%d", getpid())'), None)
    assert not pace.by_cpu
    assert pace.seconds >= 0.02
    assert pace.varying == {"standard error"}
    (laps,) = stopwatch.time(plain, Heat(pace, (program('dprintf(2, "other")'),), 2))
    assert (laps.status, len(laps.gains)) == ("ok", 2)


def test_every_run_is_checked(stopwatch, plain, tmp_path):
    tally = f'FILE *f = fopen("{tmp_path}/tally", "a"); fputc(0, f);'
    bodies = [
        'puts("right"); return 0',
        f'{tally} puts(ftell(f) == 4 ? "wrong" : "right")',
        'puts("right"); return 3',
        "void missing(void); missing()",
    ]
    pace = stopwatch.calibrate(plain, program('puts("right")'), None)
    good, *bad = stopwatch.time(plain, Heat(pace, tuple(map(program, bodies)), 5))
    assert (good.status, len(good.gains)) == ("ok", 5)
    assert [laps.status for laps in bad] == ["miscompile"] * 3
    for laps, error in zip(bad, ("output changed", "status 3", "no longer links"), strict=True):
        assert error in laps.error


def test_a_candidate_that_hangs_is_a_timeout(stopwatch, plain):
    pace = dataclasses.replace(PACE, code=program("return 0"))
    (laps,) = stopwatch.time(plain, Heat(pace, (program("pause()"),), 2))
    assert laps.status == "timeout"


def test_runs_are_warmed_up_interleaved_and_shuffled(stopwatch, plain, tmp_path):
    trace = tmp_path / "trace"
    a, b = (program(f'fputs("{name}", fopen("{trace}", "a"))') for name in "ab")
    pace = dataclasses.replace(PACE, code=a, elapsed=1.0)
    (laps,) = stopwatch.time(plain, Heat(pace, (b,), 40, warmups=2))
    runs = trace.read_text()
    assert (len(laps.gains), len(runs)) == (40, 2 * (1 + 2 + 40))
    assert {runs[place : place + 2] for place in range(0, len(runs), 2)} == {"ab", "ba"}

    (laps,) = stopwatch.time(plain, Heat(pace, (b,), 40, seconds=0, least=3))
    assert len(laps.gains) == 3


@pytest.mark.parametrize(
    ("first", "second", "together"),
    [
        (machine_lock.timing, machine_lock.timing, False),
        (machine_lock.timing, machine_lock.compiling, False),
        (machine_lock.compiling, machine_lock.timing, False),
        (machine_lock.compiling, machine_lock.compiling, True),
    ],
)
def test_timing_has_the_machine_to_itself(first, second, together, tmp_path, monkeypatch):
    monkeypatch.setenv("CGRAY_CACHE", str(tmp_path))
    entered = threading.Event()

    def enter():
        with second():
            entered.set()

    with first():
        threading.Thread(target=enter, daemon=True).start()
        assert entered.wait(60 if together else 0.1) == together
    assert entered.wait(60)


def test_a_search_on_the_clock_gets_a_machine():
    fleet = Fleet()
    fleet.workers, fleet.machines = dict.fromkeys("abcdef"), 2
    crew = Crew(
        fleet, print, jobs_per_worker=1, workers_per_coordinator=9, one_job_per_machine=True
    )
    assert crew.capacity == 2


class Simulated:
    """A lane whose objects are their recipes' names, with known gains and seeded noise."""

    deadline, waiting, workers = math.inf, (), 1

    def __init__(self, gains, noise=0.0, seed=0):
        self.gains, self.noise, self.rng, self.rounds = gains, noise, random.Random(seed), Counter()

    async def screen(self, recipe):
        return Evaluation(recipe, "ok", 0, state=" ".join(recipe.actions))

    async def request(self, method, subject, *_, first=False):
        if method == "build":
            return Build(Evaluation(subject, "ok", 0), code=subject.actions[0].encode())
        self.rounds.update(dict.fromkeys(subject.codes, subject.rounds))
        return [
            Laps([self.gains[code] + self._time() - self._time() for _ in range(subject.rounds)])
            for code in subject.codes
        ]

    def _time(self):
        return self.noise * math.log(self.rng.paretovariate(1))


def test_repeats_go_to_contenders(stopwatch, plain):
    pace = dataclasses.replace(PACE, code=program("return 0"), elapsed=1.0, by_cpu=False)
    heat = Heat(pace, (program("exit(0)"),), 10)
    for bar, rounds in ((100.0, 2), (-100.0, 10)):
        (laps,) = stopwatch.time(plain, dataclasses.replace(heat, bar=bar))
        assert len(laps.gains) == rounds


def test_each_object_is_timed_once_and_scaled_by_the_baseline():
    lane = Simulated({b"slow": -0.5, b"fast": 0.5})
    known = {object_state(b"old"): Evaluation(Recipe(), "ok", 7.0)}

    async def scores():
        with TimedLane(lane, PACE, known, lambda: 1.0) as timed:
            names = ("slow", "fast", "fast again", "old")
            return await asyncio.gather(*(timed.screen(Recipe(x.split())) for x in names))

    costs = [evaluation.cost for evaluation in asyncio.run(scores())]
    assert costs == pytest.approx([math.exp(0.5), math.exp(-0.5), math.exp(-0.5), 7.0])
    assert lane.rounds == {b"slow": MOST_ROUNDS, b"fast": MOST_ROUNDS}


@pytest.mark.parametrize(("gain", "fewest", "most"), [(0.0, 0, 2), (math.log(1.25), 100, 100)])
def test_the_luckiest_of_many_is_no_gain_but_a_real_one_is(gain, fewest, most):
    async def trial(seed):
        gains = {bytes([number]): 0.0 for number in range(7)} | {b"last": gain}
        lane = Simulated(gains, noise=0.1, seed=seed)
        best, *rest = await races.race(lane, PACE, list(gains), math.inf)
        assert {best, *rest} == gains.keys()
        assert lane.rounds[best] > lane.rounds[rest[-1]]
        return (await races.confirm(lane, PACE, best, math.inf)).gain is not None

    assert fewest <= sum(asyncio.run(trial(seed)) for seed in range(100)) <= most


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.floats(-3, 3), min_size=races.LEAST_ROUNDS, max_size=60))
def test_an_interval_holds_its_ratio_and_mirrors_when_sides_swap(gains):
    found, swapped = races.interval(gains), races.interval([-gain for gain in gains])
    assert found.low <= found.ratio <= found.high
    assert found.low == pytest.approx(1 / swapped.high)
