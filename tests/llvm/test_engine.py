"""What every engine must do. Each installed one is compared with its own `opt` and clang."""

import json
import random
import subprocess

import pytest

import cgray
from cgray.base import choice
from cgray.base.errors import CgrayError, UsageError
from cgray.base.isolation import isolated
from cgray.compilers.recipe import Recipe
from cgray.datasets.user_files import as_benchmark, make_benchmark
from cgray.evaluation.goal import Goal
from cgray.evaluation.supervisor import Supervisor
from cgray.evaluation.task import Task
from cgray.llvm import walker
from cgray.llvm.engine import LlvmError
from cgray.llvm.loading import engine
from cgray.llvm.module import Module
from cgray.llvm.passes import catalogue, default_passes
from cgray.llvm.versions import identity
from cgray.toolchain import clang, installations, zig
from cgray.toolchain.objects import sizes

SLOT = b"""
define i32 @f(i32 %x) {
  %p = alloca i32
  store i32 %x, ptr %p
  %v = load i32, ptr %p
  ret i32 %v
}"""
PROGRAM = """
#include <stdio.h>
static int steps(unsigned n) {
    int count = 0;
    for (; n != 1; count++) n = n % 2 ? 3 * n + 1 : n / 2;
    return count;
}
const char *kind(int n) {
    switch (n % 4) { case 0: return "a"; case 1: return "bb"; case 2: return "ccc"; }
    return "d";
}
int main(int count, char **words) {
    for (int i = count; i < 30; i++) printf("%d %s\\n", steps(i), kind(i));
}"""


def require(name):
    try:
        return installations.pin(name)
    except CgrayError as error:
        pytest.skip(str(error))


def walk(module):
    llvm, pointer = module.engine, module.pointer
    return walker.count(llvm, pointer, detailed=True), walker.graph(llvm, pointer)


@pytest.mark.parametrize("program", ["crc32", "interpreter", "raytrace"])
def test_reading_llvms_memory_counts_as_its_api_does(program, monkeypatch):
    benchmark = as_benchmark(program)
    with Module(benchmark.bitcode) as module:
        for action in ("adce", "sroa", "instcombine", "simplifycfg"):
            module.run(benchmark.pipeline([action]), benchmark.target)
            direct = walker.count(module.engine, module.pointer, detailed=True)
            with monkeypatch.context() as patch:
                patch.setattr(module.engine, "has_known_layout", False)
                assert direct == walker.count(module.engine, module.pointer, detailed=True)


@pytest.fixture(scope="module", params=["llvmlite", "system-19", "system-22"])
def name(request):
    return require(request.param)


@pytest.fixture
def using(name):
    with choice.using(name):
        yield


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    path = tmp_path_factory.mktemp("engine") / "steps.c"
    path.write_text(PROGRAM)
    return path


@pytest.fixture(scope="module")
def benchmark(name, source):
    return make_benchmark(source, engine=name)


@pytest.fixture
def target(using):
    return clang.target((), "Oz")


@pytest.mark.usefixtures("using")
class TestConformance:
    def test_llvm_and_clang_are_one_major_version(self, name):
        major = name.partition("-")[2] or "22"
        assert engine().version.split(".")[0] == clang.version().split(".")[0] == major

    def test_a_pass_changes_its_own_module_and_no_other(self, target):
        with Module(SLOT) as other, Module(SLOT) as module:
            module.run("function(mem2reg)", target)
            assert (other.instruction_count(), module.instruction_count()) == (4, 1)
            assert "ret i32 %x" in module.text()

    def test_text_and_bitcode_survive_a_round_trip(self, benchmark):
        with Module(benchmark.bitcode) as module:
            text = module.text()
            assert Module(module.bitcode()).text() == Module(text.encode()).text() == text

    @pytest.mark.parametrize(
        ("data", "cause"), [(b"define i32 @f( {", "expected"), (b"BC\xc0\xde junk", "error")]
    )
    def test_bad_input_is_an_error(self, data, cause):
        with pytest.raises(LlvmError, match=cause):
            Module(data)

    def test_a_bad_pipeline_is_an_error_that_does_no_harm(self, target):
        with Module(SLOT) as module:
            with pytest.raises(LlvmError, match="no-such-pass"):
                module.run("function(mem2reg,no-such-pass)", target)
            assert module.instruction_count() == 4

    def test_the_verifier_finds_a_use_before_its_definition(self):
        text = b"define i32 @f() {\n %a = add i32 %b, 1\n %b = add i32 %a, 1\n ret i32 %a\n}"
        with pytest.raises(LlvmError, match="does not dominate"):
            Module(text).verify()

    def test_linking_joins_modules_and_refuses_a_second_definition(self):
        with Module(SLOT) as module:
            module.link(b"@n = global i32 1")
            assert module.exported_symbols() == {"f", "n"}
            with pytest.raises(LlvmError, match="multiply defined"):
                module.link(SLOT)

    def test_every_action_runs(self, benchmark):
        with Module(b"@n = global i32 1") as module:
            module.default_to(benchmark.target)
            module.run(benchmark.pipeline(catalogue()), benchmark.target)
            assert module.exported_symbols() == {"n"}

    def test_the_baseline_is_what_its_clang_makes(self, benchmark):
        args = [clang.program(), "-Oz", "-w", "-c", "-xir", "-", "-o", "-"]
        theirs = zig.run(args, doing="compile", stdin=benchmark.bitcode).stdout
        with Module(benchmark.bitcode) as module:
            module.run(benchmark.pipeline(["Oz"]), benchmark.target)
            assert sizes(benchmark.to_object(module.bitcode())) == sizes(theirs)
            assert sizes(module.emit_object(benchmark.target)) == sizes(theirs)

    @pytest.mark.parametrize(
        "triple", ["thumbv7em-none-eabi", "riscv32-none-elf", "aarch64-none-elf", "wasm32-wasi"]
    )
    def test_it_generates_code_for_other_targets(self, triple):
        flags = (f"--target={triple}",)
        with Module(SLOT) as module:
            module.default_to(target := clang.target(flags, "Oz"))
            theirs = clang.to_object(module.bitcode(), flags, "Oz")
            assert sizes(module.emit_object(target)).text == sizes(theirs).text > 0

    @pytest.mark.parametrize("seed", range(3))
    def test_random_actions_do_what_stock_opt_does(self, name, benchmark, seed):
        installed = installations.find(require(name.replace("llvmlite", "system-22")))
        if not (opt := installed.resources.parents[2] / "bin/opt").exists():
            pytest.skip(f"needs {opt}")
        pipeline = benchmark.pipeline(random.Random(seed).choices(default_passes(), k=40))
        stock = subprocess.check_output(
            [opt, f"-relocation-model={benchmark.target.relocation}", f"-passes={pipeline}"],
            input=benchmark.bitcode,
        )
        with Module(benchmark.bitcode) as module:
            module.run(pipeline, benchmark.target)
            assert module.instruction_count() == Module(stock).instruction_count()
            assert walk(module)[0] == walk(Module(stock))[0]

    def test_features_are_the_same_on_every_engine(self):
        text = b"""define i32 @f(i32 %x) {
            switch i32 %x, label %a [i32 0, label %b  i32 1, label %b]
            a: ret i32 1
            b: ret i32 %x }"""
        ours = walk(Module(text))
        with choice.using(require("llvmlite")):
            assert ours == walk(Module(text))

    def test_a_child_process_inherits_the_choice(self, name):
        assert isolated(choice.chosen, timeout=60) == identity()["engine"] == name


def test_a_build_is_run_and_a_lost_symbol_is_caught(benchmark):
    task = Task(benchmark, Goal.of("size"))
    with Supervisor() as supervisor:
        assert supervisor.build(task, Recipe(("mem2reg", "Oz"))).validation == "passed"
        broken = supervisor.build(task, Recipe(("module(internalize,globaldce)",)))
    assert broken.evaluation.status == "invalid"


def test_an_environment_uses_the_engine(name, source):
    with cgray.make(benchmark=source, engine=name, reward_space="IrInstructionCountOz") as env:
        env.reset()
        assert env.step(env.action_space["Oz"])[1] == 1
        assert env.compiler_version.startswith(name.partition("-")[2] or "22")
        assert env.make_benchmark(source).engine == env.datasets["builtin"]["crc32"].engine == name


def test_an_environment_refuses_another_engines_benchmark(source):
    with pytest.raises(UsageError, match="compiled by engine system-19"):
        cgray.make(benchmark=make_benchmark(source, engine=require("system-19")))


def test_engines_share_no_cached_work(tmp_path):
    (path := tmp_path / "a.c").write_text("int f(int x) { return x + 1; }")
    bundled, system = (make_benchmark(path, engine=require(x)) for x in ("llvmlite", "system-22"))
    assert bundled.bitcode != system.bitcode
    assert bundled.key != system.key


def test_cxx_links_against_the_systems_own_library(tmp_path):
    (path := tmp_path / "a.cpp").write_text(
        "#include <new>\nint main(int n, char **) { try { throw std::bad_alloc(); } "
        "catch (std::exception &e) { return !*e.what(); } }"
    )
    benchmark = make_benchmark(path, engine=require("system-19"))
    with Supervisor() as supervisor:
        build = supervisor.build(Task(benchmark, Goal.of("size")), Recipe(("Oz",)))
    assert (build.validation, build.note, benchmark.libcxx) == ("passed", "", False)


def test_a_run_records_its_engine_and_keeps_to_it(command, source, tmp_path):
    keys = [f"benchmark={source}", "budget.evaluations=5", "workers=0", f"out={tmp_path}"]
    assert command("search", "greedy", *keys, f"engine={require('system-19')}").returncode == 0
    manifest = json.loads((tmp_path / "run.json").read_text())
    assert manifest["versions"]["llvm"].startswith("19.")
    assert "engine=system-19" in manifest["command"]
    assert "opt-19" in next(tmp_path.glob("artifacts/*/baseline.sh")).read_text()
    validated = command("validate", "--strict", tmp_path)
    assert (validated.returncode, validated.stderr) == (0, "")
    resumed = command("sweep", "resume=true", f"out={tmp_path}", "engine=llvmlite")
    assert "engine was 'system-19'" in resumed.stderr


def test_an_unknown_engine_is_named_with_near_ones():
    with pytest.raises(UsageError, match="Did you mean system"):
        cgray.make(engine="sytem")
