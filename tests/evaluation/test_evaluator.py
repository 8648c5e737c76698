import os
import random
import signal
import threading

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cgray.base.errors import UsageError
from cgray.compilers.llvm import states
from cgray.compilers.recipe import Inlining, Recipe, count_parts, without
from cgray.datasets.user_files import as_benchmark
from cgray.evaluation.evaluator import Evaluator
from cgray.evaluation.goal import Goal
from cgray.evaluation.supervisor import Supervisor
from cgray.evaluation.task import Limits, Task
from cgray.llvm.passes import default_passes

GOOD = Recipe(("mem2reg", "instcombine"))
names = st.text(min_size=1, max_size=4)
sequences = st.lists(names, max_size=3).map(tuple)
recipes = st.builds(
    Recipe,
    sequences,
    inlining=st.lists(st.builds(Inlining, names, st.booleans()), max_size=2).map(tuple),
    functions=st.dictionaries(names, sequences.filter(bool), max_size=2).map(
        lambda chosen: tuple(chosen.items())
    ),
    codegen=sequences,
)


@pytest.fixture(scope="module")
def crc32():
    return as_benchmark("crc32")


@pytest.fixture
def supervisor():
    with Supervisor() as made:
        yield made


@pytest.fixture
def hang(tmp_path):
    os.mkfifo(tmp_path / "fifo")
    return Recipe((f"memprof-use<profile-filename={tmp_path}/fifo>",))


@given(recipes)
def test_a_recipe_survives_json(recipe):
    assert Recipe.from_json(recipe.to_json()) == recipe


@given(recipes, st.sets(st.integers(0, 12)))
def test_dropping_parts_drops_just_those(recipe, parts):
    parts = {part for part in parts if part < count_parts(recipe)}
    assert count_parts(without(recipe, parts)) == count_parts(recipe) - len(parts)
    assert without(recipe, ()) == recipe


def test_a_newer_recipe_is_refused():
    with pytest.raises(UsageError, match="version 99"):
        Recipe.from_json('{"version": 99, "actions": []}')


@pytest.mark.parametrize("objective", ["instructions", "size"])
def test_a_score_does_not_depend_on_what_was_cached(crc32, objective, monkeypatch):
    rng, passes = random.Random(0), default_passes()[2:]
    stem = ["sroa", *rng.choices(passes, k=12)]
    family = [Recipe((*stem[: rng.randint(0, 13)], *rng.choices(passes, k=6))) for _ in range(15)]
    task = Task(crc32, Goal.of(objective))
    cold = [Evaluator(task).screen(recipe) for recipe in family]
    warm = Evaluator(task)
    assert [warm.screen(recipe) for recipe in reversed(family)] == cold[::-1]
    monkeypatch.setattr(states, "_BITCODE_BYTES", 2 * len(crc32.bitcode))
    forgetful = Evaluator(task)
    assert [forgetful.screen(recipe) for recipe in family * 2] == cold * 2
    assert len({evaluation.cost for evaluation in cold}) > 3


@pytest.mark.parametrize("objective", ["instructions", "size"])
def test_screening_agrees_with_a_clean_build(crc32, objective):
    evaluator = Evaluator(Task(crc32, Goal.of(objective)))
    evaluator.survey(())
    for recipe in (GOOD, Recipe(("sroa", "Oz", "gvn")), Recipe(("O3",))):
        assert evaluator.screen(recipe).cost == evaluator.build(recipe).evaluation.cost


def test_each_fault_costs_one_failure(crc32, supervisor, hang):
    faults = [Recipe((f"module({x})",)) for x in ("trigger-crash-module", "nonsense")]
    batch = [GOOD, faults[0], GOOD, hang, faults[1], GOOD]
    scores = supervisor.screen(Task(crc32, Goal.of("instructions"), Limits(seconds=3)), batch)
    assert [x.status for x in scores] == ["ok", "crash", "ok", "timeout", "invalid", "ok"]
    assert [x.recipe for x in scores] == batch
    assert scores[0] == scores[2] == scores[5]
    assert "nonsense" in scores[4].error


def test_a_broken_module_is_invalid(crc32, supervisor):
    recipe, task = Recipe(("function(trigger-verifier-error)",)), Task(crc32, Goal.of("size"))
    assert supervisor.screen(task, [recipe])[0].status == "invalid"
    assert supervisor.build(task, recipe).evaluation.status == "invalid"


def test_a_module_is_verified_even_if_it_was_first_met_on_the_way(crc32):
    evaluator, broken = (
        Evaluator(Task(crc32, Goal.of("instructions"))),
        "function(trigger-verifier-error)",
    )
    scores = [evaluator.screen(Recipe(actions)) for actions in [(broken, "gvn"), (broken,)]]
    assert [x.status for x in scores] == ["invalid", "invalid"]


@pytest.mark.parametrize("objective", ["instructions", "size"])
def test_nothing_wins_by_ignoring_always_inline(objective, tmp_path):
    forced = "static inline __attribute__((always_inline))"
    (tmp_path / "a.c").write_text(
        f"void use(int); {forced} void many(int x) {{ {'use(x++); ' * 12} }}\n"
        f"{forced} void pointed(void) {{}} void (*pointer)(void) = pointed;\n"
        + "".join(f"void f{n}(int x) {{ many(x * {n + 2}); }}" for n in range(4))
    )
    evaluator = Evaluator(Task(as_benchmark(tmp_path / "a.c"), Goal.of(objective)))
    baseline, lazy = evaluator.survey(()).baseline.evaluation, Recipe(("sroa",))
    assert evaluator.screen(lazy).beats(baseline)
    assert "does not inline many" in evaluator.build(lazy).evaluation.error
    # A pointer keeps a function in clang's build too.
    assert evaluator.build(Recipe(("Oz", "iroutliner"))).evaluation.beats(baseline)


def test_a_loser_that_ignores_always_inline_is_still_scored(tmp_path):
    (tmp_path / "a.c").write_text(
        "static inline __attribute__((always_inline)) int one(void) { return 1; }\n"
        "int f(void) { return one(); }"
    )
    evaluator = Evaluator(Task(as_benchmark(tmp_path / "a.c"), Goal.of("instructions")))
    assert evaluator.build(Recipe(("sroa",))).evaluation.cost == 3


def test_a_candidate_that_eats_memory_is_stopped(crc32, supervisor):
    glutton = Recipe(("memprof-use<profile-filename=/dev/zero>",))
    scores = supervisor.screen(
        Task(crc32, Goal.of("instructions"), Limits(memory_mb=400)), [glutton, GOOD]
    )
    assert [x.status for x in scores] == ["oom", "ok"]


def test_a_candidate_cut_off_by_the_budget_is_not_blamed(crc32, supervisor, hang):
    scores = supervisor.screen(Task(crc32, Goal.of("instructions")), [hang, GOOD], cutoff=1)
    assert scores == []


def test_a_kill_from_outside_is_not_blamed_on_the_candidate(crc32, supervisor, hang, tmp_path):
    task = Task(crc32, Goal.of("instructions"))
    before = set(psutil.Process().children())
    supervisor.screen(task, [GOOD])
    (child,) = set(psutil.Process().children()) - before

    def kill_while_it_waits():
        with (tmp_path / "fifo").open("w"):
            (tmp_path / "fifo").unlink()
            child.send_signal(signal.SIGKILL)

    threading.Thread(target=kill_while_it_waits).start()
    (score,) = supervisor.screen(task, [hang])
    assert score.status == "invalid"  # What the retry finds, now that there is no such file.


def test_a_process_that_has_grown_is_replaced(crc32, supervisor):
    before = set(psutil.Process().children())
    task = Task(crc32, Goal.of("instructions"), Limits(memory_mb=4096))
    supervisor.screen(task, [GOOD])
    (child,) = set(psutil.Process().children()) - before
    tight = Task(
        crc32, Goal.of("instructions"), Limits(memory_mb=int(child.memory_info().rss * 1.6) >> 20)
    )
    seen = set()
    for _ in range(3):
        assert supervisor.screen(tight, [GOOD])[0].status == "ok"
        seen |= set(psutil.Process().children()) - before
    assert len(seen) == 3


def test_losing_an_exported_symbol_is_invalid(tmp_path, supervisor):
    (tmp_path / "library.c").write_text("int twice(int x) { return 2 * x; }")
    task = Task(as_benchmark(tmp_path / "library.c"), Goal.of("size"))
    told = supervisor.build(task, Recipe(("module(internalize,globaldce)",))).evaluation
    assert (told.status, told.error) == ("invalid", "it no longer has twice")
