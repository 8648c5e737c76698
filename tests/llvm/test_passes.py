import random
import shutil
import subprocess

import pytest

from cgray.base.errors import UsageError
from cgray.checks.run import Reference, Verdict
from cgray.datasets.user_files import as_benchmark
from cgray.llvm.module import Module
from cgray.llvm.passes import action_pipeline, catalogue, default_passes, find_pass
from search.cli.passes import main

# Trained policies and saved episodes hold indices. Add to the end; never reorder or remove.
RELEASED = """
Oz O3 adce aggressive-instcombine alignment-from-assumptions always-inline argpromotion
attributor-light bdce break-crit-edges called-value-propagation callsite-splitting consthoist
constmerge constraint-elimination correlated-propagation dce deadargelim dfa-jump-threading
div-rem-pairs dse early-cse early-cse-memssa elim-avail-extern flatten-cfg float2int function-attrs
function-simplification globaldce globalopt gvn gvn-no-pre gvn-hoist hotcoldsplit indvars
infer-alignment inferattrs inline instcombine instsimplify ipsccp irce iroutliner
jump-table-to-switch jump-threading lcssa libcalls-shrinkwrap licm licm-no-speculation lnicm
load-store-vectorizer loop-deletion loop-distribute loop-extract loop-flatten loop-fusion loop-idiom
loop-instsimplify loop-interchange loop-load-elim loop-rotate loop-rotate-no-duplication
loop-simplify loop-simplifycfg loop-sink loop-unroll loop-unroll-full loop-vectorize loop-versioning
lower-constant-intrinsics lower-expect lower-switch mem2reg memcpyopt mergefunc mergeicmps
mergereturn mldst-motion module-inline nary-reassociate partial-inliner
partially-inline-libcalls reassociate reg2mem rel-lookup-table-converter rpo-function-attrs
scalarizer scc-oz-module-inliner sccp separate-const-offset-from-gep simple-loop-unswitch
simple-loop-unswitch-nontrivial simplifycfg simplifycfg-hoist-sink simplifycfg-late
simplifycfg-speculate simplifycfg-no-speculation sink slp-vectorizer slsr speculative-execution sroa
strip-dead-prototypes tailcallelim typepromotion unreachableblockelim vector-combine
"""


@pytest.fixture(scope="module")
def benchmark():
    return as_benchmark("crc32")


def test_no_action_has_changed_its_index():
    assert list(default_passes()) == RELEASED.split()


def test_the_default_actions_include_the_main_passes():
    needed = {"mem2reg", "sroa", "gvn", "licm", "inline", "early-cse", "mergefunc", "Oz"}
    assert needed <= set(default_passes())
    assert len(default_passes()) >= 80


def test_every_pass_is_described_and_distinct():
    entries = catalogue().values()
    assert all(entry.description and find_pass(entry.flag) is entry for entry in entries)
    assert len({entry.pipeline or entry.name for entry in entries}) == len(entries)


def test_every_pass_parses(benchmark):
    with Module(b"@n = global i32 1") as module:
        module.default_to(benchmark.target)
        module.run(benchmark.pipeline(catalogue()), benchmark.target)
        assert module.exported_symbols() == {"n"}


@pytest.mark.skipif(not shutil.which("opt-22"), reason="needs opt-22")
def test_stock_opt_runs_every_default_action_to_the_same_count(benchmark):
    pipeline = benchmark.pipeline(default_passes())
    stock = subprocess.check_output(["opt-22", f"-passes={pipeline}"], input=benchmark.bitcode)
    with Module(benchmark.bitcode) as module:
        module.run(pipeline, benchmark.target)
        assert module.instruction_count() == Module(stock).instruction_count()


@pytest.mark.parametrize(("seed", "name"), list(enumerate(["crc32", "sudoku", "fft"])))
def test_the_default_actions_in_a_random_order_keep_behaviour(seed, name):
    benchmark = as_benchmark(name)
    actions = random.Random(seed).sample(default_passes(), len(default_passes()))
    reference = Reference(benchmark)
    with Module(benchmark.bitcode) as module:
        exported = module.exported_symbols()
        module.run(benchmark.pipeline(actions), benchmark.target)
        module.verify()
        assert module.exported_symbols() == exported
        assert reference.check(benchmark.to_object(module.bitcode())) == Verdict("passed")


def test_no_default_action_gains_by_stripping_markers_or_unwind_tables(benchmark):
    # The markers are needed here, as the callee can see the slot.
    source = b"""
        declare void @use(ptr)
        define double @f(double %x) uwtable {
          %slot = alloca i32
          call void @llvm.lifetime.start.p0(ptr %slot)
          call void @use(ptr %slot)
          call void @llvm.lifetime.end.p0(ptr %slot)
          %third = fdiv double %x, 3.0
          ret double %third
        }"""
    kept = ("call void @llvm.lifetime.start", "uwtable", "fdiv double", "define double @f(double")
    for name in default_passes():
        with Module(source) as module:
            module.default_to(benchmark.target)
            module.run(benchmark.pipeline([name]), benchmark.target)
            assert all(words in module.text() for words in kept), name


def test_the_command_lists_every_pass_and_why_some_are_opt_in(capsys):
    assert main([]) == 0
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    for index, name in enumerate(default_passes()):
        assert f"{index} {name} {find_pass(name).description}" in lines
    assert f"attributor {find_pass('attributor').opt_in}" in lines


def test_the_command_shows_one_pass_or_suggests_one(capsys):
    assert main(["gvn"]) == 0
    assert "function(gvn)" in capsys.readouterr().out
    with pytest.raises(UsageError, match="Did you mean mem2reg"):
        main(["mem2rg"])


@pytest.mark.parametrize("before", [[], ["sroa"]])
def test_default_passes_order_uses_the_same_way_each_time(before):
    benchmark = as_benchmark("qsort")
    for name in default_passes():
        copies = [Module(benchmark.bitcode, local_names=False) for _ in range(3)]
        for module in copies:
            module.run(benchmark.pipeline([*before, name]), benchmark.target)
        assert len({module.bitcode() for module in copies}) == 1, name


@pytest.mark.parametrize(
    ("action", "expected"),
    [
        ("Oz<no-licm>", "a,function<x>(b,simplifycfg<one;two>),c"),
        ("Oz<no-a;no-b;no-two>", "function<x>(loop(licm<y>),simplifycfg<one;no-two>),c"),
        ("Oz<no-b;no-licm;no-simplifycfg;no-c>", "a"),
    ],
)
def test_passes_and_options_can_be_left_out_of_clangs_pipeline(action, expected):
    standard = {"Oz": "a,function<x>(b,loop(licm<y>),simplifycfg<one;two>),c"}
    assert action_pipeline(action, standard) == expected
