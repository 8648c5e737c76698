"""objective=runtime. Gains here are tenfold or absent, so that no noise can change an outcome."""

import asyncio
import contextlib
import dataclasses
import math
import random
import threading
import uuid
from collections import Counter
from dataclasses import dataclass
from unittest import mock

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cgray.base.errors import BenchmarkInitError, UsageError
from cgray.compilers.artifact import Artifact
from cgray.datasets.user_files import make_benchmark
from cgray.evaluation.builds import Build
from cgray.evaluation.goal import Goal
from cgray.evaluation.outcomes import Evaluation
from cgray.evaluation.sampling import Calibration, Rounds, Samples
from cgray.evaluation.task import Task
from cgray.evaluation.tester import Tester
from cgray.programs.weak_baselines import require_level
from cgray.toolchain import headers, machine_lock, triples, zig
from search import Algorithm, Recipe
from search.cli.summary import print_summary
from search.loop import races
from search.loop.scorer import MOST_ROUNDS, Scorer, SearchView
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
O3 = Recipe(("O3",))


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
def calibrate(plain):
    """Starts the objective on a baseline's object. Gives the task, and a way to time others."""
    with contextlib.closing(Tester()) as tester:

        def calibrate(code, budget=None, benchmark=plain):
            baseline = Artifact(benchmark, O3, b"", code, {})
            task = Task(benchmark, Goal.of("runtime"), baseline=baseline)
            task, _ = tester.start_objective(task, budget)
            task = dataclasses.replace(task, preparation=uuid.uuid4().hex)
            return task, lambda codes, plan: tester.sample(task, list(map(built, codes)), plan)

        yield calibrate


def built(code):
    return Build(Evaluation(O3, "ok", 0), code=code)


@pytest.fixture(scope="module")
def plain(folder):
    return make_benchmark(folder / "spin.c", level="O3")


def program(body, ahead=""):
    source = f"{HEADERS}{ahead}int main(void) {{ {body}; }}".encode()
    includes = headers.include_flags(cxx=False, system=True)
    args = ["clang", f"--target={triples.host()}", *includes, "-c", "-xc", "-"]
    return zig.run([*args, "-o", "-"], doing="compile", stdin=source).stdout


def search(benchmark, script, out, **keys):
    keys = {"evaluations": 1 + len(script), "workers": 0, "progress": False} | keys
    with mock.patch.object(races, "MOST_ROUNDS", 30):
        return sweep(benchmark, Scripted(script=script), objective="runtime", out=out, **keys)


@contextlib.contextmanager
def recorded_samples():
    """The builds and the plan of each call."""
    with mock.patch.object(Tester, "sample", autospec=True, side_effect=Tester.sample) as spy:
        calls = []
        yield calls
        calls += [call.args[2:] for call in spy.call_args_list]


@pytest.fixture(scope="module")
def won(folder):
    """A run that was stopped after its winner, and then resumed."""
    script = ("O3 adce", f"dce {EARLY} O3 dce", f"{EARLY} O3", "O3 dce")
    out = folder / "won"
    first = pd.read_parquet(search(folder / "spin.c", script, out, evaluations=3) / "evaluations")
    with recorded_samples() as sampled:
        search(folder / "spin.c", script, out, resume=True)
    return load(out), first, sampled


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
    run, first, sampled = won
    assert list(run.evaluations["cost"][:3]) == list(first["cost"])
    assert run.results["baseline_cost"][0] == first["cost"][0]
    # The unoptimised program is timed, and then nothing until the confirmation.
    assert [plan.least for _, plan in sampled] == [1, races.LEAST_ROUNDS]
    (confirmed,), plan = sampled[-1]
    assert plan.warmups
    assert confirmed.code == (folder / "won" / run.results["object_file"][0]).read_bytes()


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
        mock.patch("search.driver.service.open_pool", side_effect=AssertionError),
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
        ('perror("in.txt"); return 1', None, "status 1 at once, and said 'in.txt.*program.args"),
        ("usleep(50000)", 1.0, "budget.seconds=1 is too short"),
    ],
)
def test_refusals(calibrate, body, budget, reason):
    with pytest.raises(BenchmarkInitError, match=reason):
        calibrate(program(body), budget)


def test_another_target_is_refused(calibrate, plain):
    target = dataclasses.replace(plain.target, triple="thumbv7em-unknown-none-eabi")
    with pytest.raises(BenchmarkInitError, match="can't run code for thumbv7em"):
        calibrate(b"", benchmark=dataclasses.replace(plain, target=target))


def test_time_asleep_counts_and_timings_may_go_to_stderr(calibrate):
    task, sample = calibrate(program('usleep(20000); dprintf(2, "%d", getpid())'))
    assert task.goal.objective.unit == "seconds of elapsed time"
    assert task.calibration.cost >= 0.02
    quick, chatty = sample([program('dprintf(2, "other")'), program('puts("other")')], Rounds(2))
    assert (quick.status, len(quick.gains)) == ("ok", 2)
    assert (chatty.status, chatty.error) == ("miscompile", "its standard output changed")


@pytest.mark.parametrize(
    ("start", "end"),
    [
        ("pthread_t other; pthread_create(&other, 0, spin, 0)", "pthread_join(other, 0)"),
        ("if (!fork()) _exit(!!spin(0))", "wait(0)"),
    ],
)
def test_work_beside_the_main_thread_is_timed_too(calibrate, start, end):
    ahead = "#include <pthread.h>\n#include <sys/wait.h>\n"
    ahead += "void *spin(void *x) { for (volatile int i = 0; i < 20000000; i++); return x; }\n"
    task, _ = calibrate(program(f"{start}; spin(0); spin(0); {end}", ahead))
    assert task.goal.objective.unit == "seconds of elapsed time"


def test_a_file_that_nobody_named_as_an_output_is_compared_too(calibrate):
    right, wrong = (program(f'fputs("{x}", fopen("out.txt", "w"))') for x in ("right", "wrong"))
    _, sample = calibrate(right)
    good, *bad = sample([right + bytes(1), wrong, program("return 0")], Rounds(1))
    assert good.status == "ok"
    assert [x.error for x in bad] == ["its set of other files changed"] * 2


def test_every_run_is_checked(calibrate, tmp_path):
    tally = f'FILE *f = fopen("{tmp_path}/tally", "a"); fputc(0, f);'
    bodies = [
        'puts("right"); return 0',
        f'{tally} puts(ftell(f) == 4 ? "wrong" : "right")',
        'puts("right"); return 3',
        "void missing(void); missing()",
    ]
    _, sample = calibrate(program('puts("right")'))
    good, *bad = sample(map(program, bodies), Rounds(5))
    assert (good.status, len(good.gains)) == ("ok", 5)
    assert [samples.status for samples in bad] == ["miscompile"] * 3
    for samples, error in zip(bad, ("output changed", "status 3", "no longer links"), strict=True):
        assert error in samples.error


def test_a_candidate_that_hangs_is_a_timeout(calibrate):
    _, sample = calibrate(program("return 0"))
    (samples,) = sample([program("pause()")], Rounds(2))
    assert samples.status == "timeout"


def test_runs_are_warmed_up_interleaved_and_shuffled(calibrate, tmp_path):
    trace = tmp_path / "trace"
    a, b = (program(f'fputs("{name}", fopen("{trace}", "a"))') for name in "ab")
    _, sample = calibrate(a)
    trace.unlink()
    (samples,) = sample([b], Rounds(40, warmups=2))
    runs = trace.read_text()
    assert (len(samples.gains), len(runs)) == (40, 2 * (1 + 2 + 40))
    assert {runs[place : place + 2] for place in range(0, len(runs), 2)} == {"ab", "ba"}

    (samples,) = sample([b], Rounds(40, seconds=0, least=3))
    assert len(samples.gains) == 3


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


class Simulated:
    """A queue whose objects are their recipes' names, with known gains and seeded noise."""

    deadline = math.inf

    def __init__(self, gains, noise=0.0, seed=0):
        self.gains, self.noise, self.rng, self.rounds = gains, noise, random.Random(seed), Counter()
        self.context = Task(None, Goal.of("runtime"), calibration=Calibration(1.0, 1e-6, 1e-6))

    async def batch(self, method, recipe, rank):
        return Evaluation(recipe, "ok", 0, state=" ".join(recipe.actions))

    async def call(self, method, *args, rank):
        if method is Worker.build:
            return Build(Evaluation(args[0], "ok", 0), code=args[0].actions[0].encode())
        builds, plan = args[1]
        self.rounds.update({build.code: plan.most for build in builds})
        return [
            Samples([self.gains[x.code] + self._time() - self._time() for _ in range(plan.most)])
            for x in builds
        ]

    def _time(self):
        return self.noise * math.log(self.rng.paretovariate(1))


def test_each_object_is_timed_once_and_scaled_by_the_baseline():
    queue = Simulated({b"slow": -0.5, b"fast": 0.5})
    known = {queue.context.goal.state(built(b"old")): Evaluation(Recipe(), "ok", 7.0)}

    async def scores():
        scorer = Scorer(queue, None, SearchView(known, lambda: 1.0))
        names = ("slow", "fast", "fast again", "old")
        return await asyncio.gather(*(scorer.screen(Recipe(x.split())) for x in names))

    costs = [evaluation.cost for evaluation in asyncio.run(scores())]
    assert costs == pytest.approx([math.exp(0.5), math.exp(-0.5), math.exp(-0.5), 7.0])
    assert queue.rounds == {b"slow": MOST_ROUNDS, b"fast": MOST_ROUNDS}


@pytest.mark.parametrize(("gain", "fewest", "most"), [(0.0, 0, 2), (math.log(1.25), 100, 100)])
def test_the_luckiest_of_many_is_no_gain_but_a_real_one_is(gain, fewest, most):
    async def trial(seed):
        gains = {bytes([number]): 0.0 for number in range(7)} | {b"last": gain}
        queue = Simulated(gains, noise=0.1, seed=seed)
        scorer = Scorer(queue, None, None)
        best, *rest = await races.race(scorer, list(map(built, gains)), math.inf)
        assert {build.code for build in (best, *rest)} == gains.keys()
        assert queue.rounds[best.code] > queue.rounds[rest[-1].code]
        return (await races.confirm(scorer, best, math.inf)).gain is not None

    assert fewest <= sum(asyncio.run(trial(seed)) for seed in range(100)) <= most


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.floats(-3, 3), min_size=races.LEAST_ROUNDS, max_size=60))
def test_an_interval_holds_its_ratio_and_mirrors_when_sides_swap(gains):
    found, swapped = races.interval(gains), races.interval([-gain for gain in gains])
    assert found.low <= found.ratio <= found.high
    assert found.low == pytest.approx(1 / swapped.high)
