import dataclasses
import json

import pandas as pd
import pytest
from elftools.elf.elffile import ELFFile
from hypothesis import given
from hypothesis import strategies as st

from cgray.base.errors import UsageError
from cgray.base.isolation import isolated
from cgray.compilers.llvm import codegen, replay
from cgray.compilers.llvm.features import features_of
from cgray.compilers.parameters import is_setting
from cgray.datasets.user_files import as_benchmark
from cgray.evaluation.evaluator import Evaluator
from cgray.evaluation.goal import Goal
from cgray.evaluation.task import Task
from cgray.llvm.functions import instruction_counts
from cgray.llvm.passes import default_passes, is_function_action
from search import Algorithm, Inlining, Recipe
from search.auto import Auto
from search.driver import mining
from search.sweep import sweep
from search.techniques import edits, library
from search.techniques.starts import STARTS

OZ = Recipe(("Oz",))
SOURCE = """
#include <stdio.h>
static int clamp(int x) { return x < 0 ? 0 : x > 9 ? 9 : x; }
static void show(int x) { printf("%d ", x); printf("%x ", x); printf("%o ", x); puts("."); }
int total(int n) { int t = 0; for (int i = 0; i < n; i++) t += clamp(i - 3) * i; return t; }
int other(int n) { int t = 1; while (n--) t = t * 3 + n; show(t); return t; }
int main(int argc, char **argv) { show(total(argc + 20)); show(other(argc + 4)); }
"""


@pytest.fixture
def source(tmp_path):
    (tmp_path / "a.c").write_text(SOURCE)
    return tmp_path / "a.c"


def counts(benchmark, recipe):
    with replay.optimise(benchmark, recipe) as module:
        assert "optnone" not in module.text()
        return instruction_counts(module)


def test_a_functions_passes_touch_no_other(source):
    benchmark = as_benchmark(source)
    before = counts(benchmark, OZ)
    after = counts(benchmark, dataclasses.replace(OZ, functions=(("total", ("reg2mem",)),)))
    assert after.pop("total") > before.pop("total")
    assert after == before


def test_inlining_is_decided_for_a_callee_or_for_one_call(source):
    benchmark = as_benchmark(source)

    def decided(*decisions):
        return counts(benchmark, dataclasses.replace(OZ, inlining=decisions))

    usual = decided()
    assert ("clamp" in usual, "show" in usual) == (False, True)
    flipped = decided(Inlining("clamp", False), Inlining("show", True))
    assert ("clamp" in flipped, "show" in flipped) == (True, False)
    one = decided(Inlining("show", True, "main", 1))
    assert one["main"] > usual["main"]
    assert (one["other"], one["show"]) == (usual["other"], usual["show"])


@pytest.mark.parametrize("options", [(), ("no-machine-licm", "no-minsize")])
def test_a_functions_passes_are_screened_exactly(source, options):
    evaluator = Evaluator(Task(as_benchmark(source), Goal.of("size")))
    baseline = evaluator.survey(()).baseline.size
    recipe = dataclasses.replace(OZ, functions=(("total", ("reg2mem",)),), codegen=options)
    real = evaluator.build(recipe).size
    assert real > baseline + 16
    assert evaluator.screen(recipe).cost == real


def test_a_function_is_itemised_under_its_own_name_and_not_an_alias(tmp_path):
    text = 'int real(int x) { return x * x; } int alias(int) __attribute__((alias("real")));'
    (tmp_path / "a.c").write_text(text)
    evaluator = Evaluator(Task(as_benchmark(tmp_path / "a.c"), Goal.of("size")))
    assert list(evaluator.screen(dataclasses.replace(OZ, itemised=True)).function_costs) == ["real"]


def test_a_module_pass_is_refused_for_one_function(source):
    recipe = dataclasses.replace(OZ, functions=(("total", ("globaldce",)),))
    evaluator = Evaluator(Task(as_benchmark(source), Goal.of("size")))
    assert evaluator.screen(recipe).status == evaluator.build(recipe).evaluation.status == "invalid"


def exported_and_unwound(code, tmp_path):
    (tmp_path / "code.o").write_bytes(code)
    with (tmp_path / "code.o").open("rb") as file:
        elf = ELFFile(file)
        symbols = [x for x in elf.get_section_by_name(".symtab").iter_symbols()]  # noqa: C416
        functions = [x for x in symbols if x["st_info"]["type"] == "STT_FUNC"]
        entries = elf.get_dwarf_info(relocate_dwarf_sections=False).EH_CFI_entries()
        unwound = sum(type(entry).__name__ == "FDE" for entry in entries)
    return {x.name for x in functions if x["st_info"]["bind"] != "STB_LOCAL"}, unwound == len(
        functions
    )


def test_each_code_generation_option_keeps_behaviour_symbols_and_unwind_tables(source, tmp_path):
    evaluator = Evaluator(Task(as_benchmark(source), Goal.of("size")))
    for option in codegen.OPTIONS:
        build = evaluator.build(dataclasses.replace(OZ, codegen=(option,)))
        assert build.validation == "passed", option
        assert exported_and_unwound(build.code, tmp_path) == ({"main", "total", "other"}, True)


@pytest.mark.parametrize("objective", STARTS)
def test_a_short_start_keeps_behaviour_symbols_and_unwind_tables(objective, tmp_path):
    calls = 'printf("%d ", x); printf("%x ", x * 3); printf("%o ", x ^ 5); puts("."); '
    body = "".join(f'void f{n}(int x) {{ {calls * 2} puts("{n}"); x += {n}; }}' for n in range(4))
    main = "int main(int n, char **v) { f0(n); f1(n); f2(n); f3(n); }"
    (tmp_path / "a.c").write_text(f"#include <stdio.h>\n{body}\n{main}")
    benchmark, recipe = as_benchmark(tmp_path / "a.c"), Recipe(STARTS[objective])
    assert any(name.startswith("outlined") for name in counts(benchmark, recipe))
    build = Evaluator(Task(benchmark, Goal.of(objective))).build(recipe)
    assert build.validation == "passed"
    assert exported_and_unwound(build.code, tmp_path) == ({"main", "f0", "f1", "f2", "f3"}, True)


@pytest.mark.parametrize("flag", ["-fsanitize=address", "--coverage", "-finstrument-functions"])
def test_instrumented_code_is_refused(source, tmp_path, flag):
    with pytest.raises(UsageError, match=f"built with {flag} can't be tuned"):
        sweep(source, "auto", copt=flag, evaluations=3, workers=0, out=tmp_path / "run")


@given(st.lists(st.sampled_from(["keep", "drop", "add", "swap"]), max_size=8), st.randoms())
def test_changes_in_different_places_are_all_merged(changes, rng):
    parent = tuple(f"p{place}" for place in range(len(changes)))
    parts = [
        {"keep": (old,), "drop": (), "add": (old, f"{old}+"), "swap": (f"{old}!",)}[change]
        for old, change in zip(parent, changes, strict=True)
    ]
    children = [parent[:place] + part + parent[place + 1 :] for place, part in enumerate(parts)]
    rng.shuffle(children)
    assert edits.merge(parent, children * 2) == sum(parts, ())


def test_of_overlapping_changes_the_first_is_kept_and_then_narrowed():
    parent, child = tuple("abc"), tuple("axyc")
    assert edits.merge(parent, [child, tuple("azc")]) == child
    assert edits.trims(parent, child) == [tuple("ayc"), tuple("axc")]


def test_a_winner_does_not_ask_for_itemised_costs(tmp_path):
    class Itemising(Algorithm):
        def ask(self):
            return Recipe(("Oz<no-inline>",), itemised=True)

    folder = sweep("qsort", Itemising(), evaluations=2, workers=0, out=tmp_path / "run")
    (row,) = pd.read_parquet(folder / "results.parquet").itertuples()
    assert Recipe.from_json(row.recipe) == Recipe(("Oz<no-inline>",))


def test_register_allocation_across_calls_is_offered_only_where_it_is_safe():
    def offered(triple="x86_64-unknown-linux-gnu", flags=(), checked=True):
        found = codegen.available(triple, flags, "llvmlite", "Oz", checked=checked)
        return "interprocedural-registers" in found

    assert offered()
    assert not any(
        [offered(flags=["-fPIC"]), offered(checked=False), offered("thumbv7em-none-eabi")]
    )


def test_the_shipped_library_uses_only_default_actions():
    shipped = library.parse(library.read(library.SHIPPED))
    assert set(shipped) == {"size", "instructions"}
    assert set(shipped["size"]) == {"x86", "arm", "riscv"}
    for mined in (x for targets in shipped.values() for x in targets.values()):
        local = {x for sequence in mined.functions for x in sequence if not is_setting(x)}
        named = local | {x for start in mined.starts for x in start.actions}
        assert {x for x in named if x.replace("-", "").isalnum()} <= set(default_passes())
        assert all(map(is_function_action, local))
        assert {x for start in mined.starts for x in start.codegen} <= set(codegen.OPTIONS)
        assert len(mined.examples) >= 300
    assert library.SHIPPED.stat().st_size < 256 << 10


def test_the_shipped_prior_tells_programs_apart():
    mined = library.parse(library.read(library.SHIPPED))["size"]["x86"]
    programs = [as_benchmark(x).bitcode for x in ("crc32", "raytrace", "json", "sha256")]
    described = [isolated(features_of, x, timeout=60) for x in programs]
    assert {len(x) for x in described} == {len(mined.examples[0].features)}
    assert len({tuple(mined.ranked(x)[:3]) for x in described}) > 1


def test_a_rich_winner_resumes_replays_and_validates(tmp_path, command, assert_same_run):
    options = {"objective": "size", "workers": 0, "progress": False}
    whole = sweep("crc32", "auto", evaluations=200, out=tmp_path / "whole", **options)
    for evaluations in (45, 200):
        part = sweep(
            "crc32", "auto", evaluations=evaluations, out=tmp_path / "part", resume=True, **options
        )
    assert_same_run(part, whole, ignore=["best_file", "object_file", "command_file"])
    (row,) = pd.read_parquet(whole / "results.parquet").itertuples()
    assert (row.validation, pd.isna(row.pipeline)) == ("passed", True)
    assert row.ratio > 1.03
    assert json.loads(row.recipe)["codegen"]
    assert command("validate", whole).returncode == 0


def test_a_users_choice_of_passes_is_kept_to(source, tmp_path):
    chosen = {"passes": ["gvn", "globalopt"], "workers": 0, "progress": False}
    folder = sweep(source, Auto(), evaluations=120, out=tmp_path / "run", **chosen)
    log = pd.read_parquet(folder / "evaluations")
    recipes = [Recipe.from_json(text) for text in log.recipe.dropna()]
    used = {x for recipe in recipes for _, actions in recipe.functions for x in actions}
    assert {x for x in used if not is_setting(x)} == {"gvn"}
    assert set(log.actions.explode().dropna()) == {"Oz", "gvn", "globalopt"}


@pytest.mark.parametrize("searched", [1, 2])
def test_a_mined_library_is_tried_first(source, tmp_path, command, monkeypatch, searched):
    monkeypatch.setattr(mining, "MOST_SEARCHED", searched)
    keys = [f"benchmark={source},crc32", "workers=0"]
    keys += ["budget.evaluations=12"]
    assert command("mine", *keys, f"out={tmp_path}/é 1").returncode == 0
    assert len(pd.read_parquet(tmp_path / "é 1/searches/results.parquet")) == searched
    mined = library.parse(library.read(tmp_path / "é 1/library.json"))["instructions"]["x86"]
    assert len(mined.examples) == 2
    assert max(mined.examples[1].gains) > 0
    keys += [f"algorithm.library_file={tmp_path}/é 1/library.json", f"out={tmp_path}/run"]
    assert command("search", "auto", *keys).returncode == 0
    assert command("sweep", "resume=true", "workers=0", f"out={tmp_path}/run").returncode == 0
    log = pd.read_parquet(tmp_path / "run/evaluations")
    assert {tuple(x) for x in log.actions[log["index"] == 1]} == {mined.ranked(())[0].actions}
    assert (
        "is not a library" in command("search", "auto", f"algorithm.library_file={source}").stderr
    )
