"""Whole searches for a user's own objective: a command's metric, or a class."""

import os
import sys
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd
import pytest

import cgray
from search import Algorithm, Recipe, results
from search.sweep import sweep

# -Oz does not merge equal functions. These are long enough that merging them shrinks the file too.
MIXING = "".join(f"x = (x ^ x >> {n}) * {1000003 + 2 * n}u;" for n in range(1, 16))
SOURCE = "".join(f"unsigned {name}(unsigned x) {{ {MIXING} return x; }}\n" for name in "fgh")
SUM = "int sum{}(int *x, int n) {{ int s = 0; while (n--) s += *x++; return s; }}\n"
SOURCE += SUM.format("")
# Its energy falls as the object grows, so the two make a trade-off.
MEASURE = """
file=$(wc -c < "$1")
cksum < "$1" >> measured
echo 'Lines before the last are ignored.'
echo "{\\"energy\\": $((100000000 / file)), \\"file\\": $file}"
"""
MEASURED = {"measure": "sh measure.sh {}.o", "objective": "energy"}
PLUGINS = """
import cgray

class Growth(cgray.Objective):
    def start(self, baseline):
        self.bytes = len(baseline.code)

    def cost(self, candidate):
        return len(candidate.code) / self.bytes
"""
SMALL, LARGE = ("Oz", "mergefunc"), ("Oz", "reg2mem")


@dataclass(kw_only=True)
class Listed(Algorithm):
    recipes: list[Recipe] = field(default_factory=list)

    def ask(self):
        return self.recipes.pop(0) if self.recipes else None


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    for name, text in {"a.c": SOURCE, "measure.sh": MEASURE, "growth.py": PLUGINS}.items():
        Path(name).write_text(text)


def search(*recipes, **keys):
    """The result of a search that asks for these recipes, and its log."""
    keys = {"workers": 0, "out": "run", "progress": False, "evaluations": 99} | keys
    listed = Listed(recipes=[x if isinstance(x, Recipe) else Recipe(x) for x in recipes])
    folder = sweep("a.c", listed, **keys)
    log = pd.read_parquet(folder / "evaluations").sort_values("index", ignore_index=True)
    return pd.read_parquet(folder / "results.parquet").iloc[0], log


def file_size(relative, run="run"):
    return Path(run, relative).stat().st_size


def test_a_metric_is_minimised_and_each_object_is_measured_once():
    result, log = search(
        SMALL, LARGE, ("Oz", "lower-expect"), (*LARGE, "lower-expect"), SMALL, **MEASURED
    )
    assert result.best_cost == 100_000_000 // file_size(result.object_file) == log.cost.min()
    assert result.baseline_cost == 100_000_000 // file_size(result.baseline_object_file)
    assert result.ratio == result.baseline_cost / result.best_cost > 1
    assert [dict(x)["energy"] for x in log.metrics] == list(log.cost)
    assert list(log.cost[3:]) == list(log.cost[[0, 2, 1]])
    # Only the baseline is measured again, to start the command.
    measured = pd.Series(Path("measured").read_text().splitlines()).value_counts()
    assert list(measured[1:]) == [1, 1, 1]
    front = results.pareto(results.load("run"), "size", "energy")
    assert list(front["energy"]) == list(log.cost[[1, 0, 2]])


def test_a_candidate_over_a_bound_is_invalid_and_never_wins():
    result, log = search(LARGE, SMALL, **MEASURED, at_most={"size": 1.01})
    assert list(log.status) == ["ok", "invalid", "ok"]
    assert "over at_most.size=1.01 times the baseline's" in log.error[1]
    assert (result.ratio, result.best_bytes) == (1, result.baseline_bytes)


@pytest.mark.parametrize(("bound", "status"), [(1, "invalid"), (2, "ok")])
def test_a_size_search_measures_only_leaders_and_holds_them_to_a_bound(bound, status):
    keys = MEASURED | {"objective": "size", "at_most": {"energy": bound}}
    result, log = search(SMALL, LARGE, **keys)
    assert list(log.status) == ["ok", status, "ok"]
    assert len(set(Path("measured").read_text().splitlines())) == 2
    assert (result.ratio > 1) == (status == "ok")
    assert dict(result.metrics)["file"] == file_size(result.object_file)


# What a command does for one candidate, and the status and words that are then logged.
FAILURES = {
    "echo 'no board' >&2; exit 3": ("crash", "no board"),
    "kill -SEGV $$": ("crash", "status 139"),
    "exec sleep 60": ("timeout", "3 s"),
    "echo '12 joules'": ("invalid", "'12 joules'"),
    "printf '\\377\\000'": ("invalid", "not a JSON object"),
    "true": ("invalid", "not a JSON object"),
    "echo '[1]'": ("invalid", "not a JSON object"),
    """echo '{"energy": NaN}'""": ("invalid", "finite numbers"),
    """echo '{"energy": true}'""": ("invalid", "finite numbers"),
    """echo '{"energy": -1}'""": ("invalid", "of 0 or more"),
    """echo '{"power": 1}'""": ("invalid", "no metric energy"),
    """echo '{"energy": 1, "size": 1}'""": ("invalid", "built-in metric"),
}


def test_a_measurement_that_fails_or_prints_nonsense_is_logged_and_the_search_goes_on():
    # Objects are numbered as they come. The baseline and the unoptimised input are the first two.
    cases = "".join(f"{n}) {text} ;;\n" for n, text in enumerate(FAILURES, 2))
    Path("measure.sh").write_text(
        'sum=$(cksum < "$1"); grep -qsx "$sum" seen || echo "$sum" >> seen\n'
        'case $(($(grep -nx "$sum" seen | cut -d: -f1) - 1)) in\n'
        f"""0|1) echo '{{"energy": 10}}' ;;\n{cases}*) echo '{{"energy": 5}}' ;;\nesac\n"""
    )
    # Each recipe spoils another function, so each builds an object of its own.
    numbers = range(len(FAILURES) + 1)
    Path("a.c").write_text("".join(map(SUM.format, numbers)))
    recipes = [Recipe(["Oz"], functions={f"sum{n}": ["reg2mem"]}) for n in numbers]
    result, log = search(*recipes, **MEASURED, check_seconds=3)
    for (status, words), row in zip(FAILURES.values(), log[1:-1].itertuples(), strict=True):
        assert (row.status, pd.isna(row.cost), words in row.error) == (status, True, True), row
    assert (result.best_cost, result.ratio) == (5, 2)


def test_a_class_that_raises_or_dies_or_gives_no_number_is_logged_too():
    class Fragile(cgray.Objective):
        def cost(self, candidate):
            last = candidate.recipe.actions[-1:]
            if last == ("lower-expect",):
                os._exit(1)
            return {("Oz",): 10, ("mergefunc",): 5, ("reg2mem",): "4"}[last]

    result, log = search(
        (*SMALL, "reg2mem", "lower-expect"), LARGE, ("reg2mem", "dse"), SMALL, objective=Fragile()
    )
    assert list(log.status) == ["ok", "crash", "invalid", "crash", "ok"]
    assert "Fragile raised KeyError" in log.error[3]
    assert (result.best_cost, pd.isna(result.initial_cost)) == (5, True)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (["measure=exit 3 # {}", "objective=energy"], "measure fails on the untuned build of a.c"),
        (["measure=sh measure.sh {}.o", "objective=enrgy"], "no metric enrgy, only energy, file"),
        (["measure=sh measure.sh {}.o", "at_most.ram=2"], "no metric ram"),
        (["measure=sh measure.sh"], "measure needs {}"),
        (["objective=energy"], "give measure="),
        (["objective=growth:Grwth"], "Did you mean Growth"),
        (["objective=size", "noisy=size"], "size is exact"),
        (["at_most.size=0.9"], "must be 1 or more"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_searched(command, keys, message):
    done = command("search", "random", "benchmark=a.c", "workers=0", "out=run", *keys)
    assert done.returncode
    assert message in " ".join(done.stderr.split())
    assert not list(Path().glob("run/evaluations/*"))


@pytest.mark.parametrize("has_gain", [True, False])
def test_a_noisy_gain_is_reported_only_if_fresh_samples_confirm_it(has_gain):
    class Meter(cgray.Objective):
        """Without a gain, a candidate is lucky in as many samples as a search takes."""

        def start(self, baseline):
            self.baseline_code, self.samples = baseline.code, 0

        def cost(self, candidate):
            if candidate.code == self.baseline_code or not candidate.recipe.actions:
                return 100
            self.samples += 1
            return (80 if has_gain or self.samples <= 20 else 100) + self.samples % 3

    name = f"{Meter.__module__}:{Meter.__qualname__}"
    result, log = search(SMALL, objective=Meter(), noisy=[name])
    assert log.cost[1] < 85
    if has_gain:
        assert 100 / 83 < result.ratio_low <= result.ratio <= result.ratio_high < 100 / 79
        assert "fresh pairs" in result.timing_note
    else:
        assert (result.ratio, pd.isna(result.ratio_low)) == (1, True)
        assert result.timing_note.startswith("no significant gain")


def test_a_noisy_metric_gets_an_interval_and_one_that_is_bounded_is_a_median():
    # Every third measurement of the stack is far too high. For a candidate, so are all after the
    # five that its bound is held to.
    Path("measure.sh").write_text(r"""
        file=$(wc -c < "$1"); echo >> "$file.calls"; calls=$(wc -l < "$file.calls")
        [ -f baseline ] || echo $file > baseline
        stack=$((calls % 3 == 0 || (file != $(cat baseline) && calls > 5) ? 999 : 8))
        echo "{\"energy\": $((file + calls % 5)), \"stack\": $stack}"
    """)
    result, log = search(SMALL, **MEASURED, noisy=["energy", "stack"], at_most={"stack": 1})
    truth = file_size(result.baseline_object_file) / file_size(result.object_file)
    assert 1 < result.ratio_low <= result.ratio == pytest.approx(truth, rel=0.005)
    assert [dict(x)["stack"] for x in [*log.metrics, result.metrics]] == [8, 8, 8]


def test_every_algorithm_resumes_to_the_same_run_and_so_does_one_through_ray(
    command, assert_same_run
):
    keys = ["algorithms=random,greedy,evolutionary,auto", "benchmark=a.c", "at_most.file=1.5"]
    keys += ["objective=growth:Growth", "measure=sh measure.sh {}.o", "passes=mergefunc,Oz,sroa"]

    def run(*more):
        done = command("sweep", *more)
        assert done.returncode == 0, done.stderr

    run(*keys, "budget.evaluations=3", "workers=0", "out=resumed")
    run("resume=true", "budget.evaluations=7", "workers=0", "out=resumed")
    run(*keys, "budget.evaluations=7", "workers=2", "out=ray")
    # An extended search's files are named after its new budget.
    files = ["best_file", "object_file", "command_file"]
    assert_same_run(Path("resumed"), Path("ray"), ignore=files)
    found = pd.read_parquet("ray/results.parquet")
    assert (len(found), found.ratio.max() > 1) == (4, True)
    for row in found.itertuples():
        sizes = (file_size(x, "ray") for x in (row.object_file, row.baseline_object_file))
        assert row.best_cost == next(sizes) / next(sizes)


def test_check_local_measures_on_the_submitting_machine_one_at_a_time():
    class Asked(cgray.Objective):
        def cost(self, candidate):
            with Path("askers").open("a") as file:
                print(os.getppid(), file=file)
            return candidate.metrics["file"]

    measure = "mkdir busy && sleep 0.1 && rmdir busy && sh measure.sh {}.o"
    keys = {"objective": Asked(), "measure": measure, "check_local": True}
    result, log = search(SMALL, LARGE, ("sroa",), **keys, workers=2)
    assert (list(log.status), result.best_cost) == (["ok"] * 4, file_size(result.object_file))
    assert set(Path("askers").read_text().split()) == {str(os.getpid())}
