import contextlib
import dataclasses
import json
import os
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

import pandas as pd
import psutil
import pytest

from cgray.base.errors import CgrayError
from cgray.checks.check import CheckError
from cgray.compilers.recipe import Recipe
from cgray.evaluation.evaluator import Evaluator
from cgray.evaluation.goal import Goal
from cgray.evaluation.task import Task
from cgray.evaluation.tester import Tester
from cgray.toolchain import installations
from search.driver.programs import Compiling, list_programs

FIRMWARE = """
#include <stdint.h>
static uint32_t table[256];
__attribute__((constructor)) static void fill(void) {
    for (uint32_t i = 0; i < 256; i++) {
        table[i] = i;
        for (int k = 0; k < 8; k++) table[i] = table[i] >> 1 ^ (table[i] & 1 ? 0xEDB88320 : 0);
    }
}
const char *volatile text = "123456789";
int main(void) {
    uint32_t crc = ~0u;
    for (const char *p = text; *p; p++) crc = table[(crc ^ *p) & 255] ^ crc >> 8;
    return ~crc != 0xCBF43926;
}"""
LIBRARY = "int twice(int x) { return 2 * x; }"
# -Oz does not merge equal functions.
IMPROVABLE = """
int first(int x) { return x * x * x + 7 * x + (x >> 3); }
int second(int x) { return x * x * x + 7 * x + (x >> 3); }
int third(int x) { return x * x * x + 7 * x + (x >> 3); }
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def start():
    """Starts a command on a baseline, and gives a function that says why a build fails it."""
    with contextlib.closing(Tester()) as tester:

        def start(benchmark, baseline, check, **keys):
            goal = Goal.of(check=check, **keys)
            task = Task(benchmark, goal, baseline=baseline.artifact(benchmark))
            task = dataclasses.replace(task, goal=tester.start_check(task)[0])
            return lambda build: tester.check(task, build).evaluation.error

        yield start


def built(text, **keys):
    Path("a.c").write_text(text)
    benchmark = next(list_programs(["a.c"], Compiling(**keys), "Oz")).read().compile()
    evaluator = Evaluator(Task(benchmark, Goal.of("size")))
    return benchmark, evaluator.build(Recipe(("Oz",)), check=False)


@pytest.fixture
def search(command):
    Path("a.c").write_text(IMPROVABLE)
    fixed = ["benchmark=a.c", "objective=size", "passes=mergefunc,Oz", "budget.evaluations=8"]
    return lambda *keys, workers=0: command(
        "search",
        "greedy",
        *fixed,
        "target=thumbv7m-none-eabi",
        f"workers={workers}",
        "out=run",
        *keys,
    )


def result():
    return pd.read_parquet("run/results.parquet").iloc[0]


@pytest.mark.parametrize(
    ("target", "cpu", "emulator"),
    [
        ("thumbv7em-none-eabi", "cortex-m4", "qemu-arm"),
        ("riscv32-none-elf", "rv32imac", "qemu-riscv32"),
        ("riscv64-none-elf", "", "qemu-riscv64"),
        ("aarch64-none-elf", "", "qemu-aarch64"),
        pytest.param(
            "arm-linux-musleabihf",
            "",
            "qemu-arm",
            marks=pytest.mark.skipif(
                not os.environ.get("CGRAY_TEST_SLOW"), reason="builds musl; set CGRAY_TEST_SLOW=1"
            ),
        ),
    ],
)
def test_qemu_tells_right_code_from_wrong(start, target, cpu, emulator):
    if not shutil.which(emulator):
        pytest.skip(f"needs {emulator}")
    benchmark, build = built(FIRMWARE, target=target, cpu=cpu)
    failure = start(benchmark, build, f"{emulator} {{}}")
    wrong = built(FIRMWARE.replace("k < 8", "k < 7"), target=target, cpu=cpu)[1]
    assert "exited with status 1" in failure(wrong)


@pytest.mark.skipif(not shutil.which("node"), reason="needs node")
def test_webassembly_is_linked_into_a_module_that_loads(start):
    Path("test.js").write_text(
        "WebAssembly.instantiate(require('fs').readFileSync(process.argv[2]))"
        ".then(made => process.exit(made.instance.exports.twice(21) == 42 ? 0 : 3))"
    )
    keys = {"target": "wasm32-unknown-unknown", "cpu": "mvp"}
    benchmark, build = built("int twice(int x) { return 2 * x; }", **keys)
    failure = start(benchmark, build, "node test.js {}")
    wrong = built("int twice(int x) { return 3 * x; }", **keys)[1]
    assert "status 3" in failure(wrong)


def test_the_file_is_a_program_with_its_object_beside_it(start):
    benchmark, build = built(FIRMWARE)
    start(benchmark, build, "{} && cp {}.o kept")
    assert Path("kept").read_bytes() == build.code


def test_the_file_is_quoted_and_the_rest_is_left_as_typed(start, tmp_path, monkeypatch):
    (awkward := tmp_path / "it's, é $HOME;").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(awkward))
    benchmark, build = built(LIBRARY)
    start(benchmark, build, "a='{0} %s'; cp {} \"${a}\"; echo {} >where")
    assert Path("{0} %s").read_bytes() == build.code
    assert Path("where").read_text().startswith(str(awkward))
    # The tester's child is still alive, and keeps its standard error in a folder of its own.
    assert [x.name for folder in awkward.iterdir() for x in folder.rglob("*")] == ["stderr"]
    assert not Path(Path("where").read_text().strip()).parent.exists()


def test_a_failure_says_when_the_file_was_only_an_object(start):
    benchmark, build = built("int lost(void); int main(void) { return lost(); }")
    with pytest.raises(CheckError, match="does not link alone: undefined symbol: lost"):
        start(benchmark, build, "{}")


def test_a_check_that_hangs_is_ended_with_all_that_it_started(start, wait_until):
    benchmark, build = built(LIBRARY)
    with pytest.raises(CheckError, match="ran for more than 1 s"):
        start(benchmark, build, "sleep 600 & echo $! >pid; wait # {}", check_seconds=1)

    def gone():
        with contextlib.suppress(psutil.NoSuchProcess):
            return psutil.Process(int(Path("pid").read_text())).status() == psutil.STATUS_ZOMBIE
        return True

    assert wait_until(gone)


def test_a_check_that_breaks_is_not_blamed_on_a_candidate(start):
    benchmark, build = built(LIBRARY)
    failure = start(benchmark, build, "test ! -e unplugged # {}")
    Path("unplugged").touch()
    with pytest.raises(CheckError, match="now fails on the untuned build"):
        failure(dataclasses.replace(build, code=build.code + b"\0"))


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        (["check=echo no board; exit 4 # {}"], "status 4\nno board"),
        (["check=no-such-program {}"], "not found"),
        (["check_local=true"], "needs check="),
        (["check=true {}", "check_seconds=0"], "above 0"),
    ],
)
def test_a_wrong_check_is_reported_before_any_search(search, keys, cause):
    done = search(*keys)
    assert done.returncode == 2
    assert cause in done.stderr
    assert not Path("run").exists()


def test_a_candidate_that_fails_the_check_never_wins(search):
    assert search("check=test -e first || cp {} first; cmp {} first").returncode == 0
    assert (result().ratio, result().validation) == (1, "passed")
    rejected = pd.read_parquet("run/evaluations").query("status == 'miscompile'")
    assert "differ" in rejected.error.iloc[0]


def test_validate_runs_a_stored_check_only_when_asked(search, command):
    check = "cksum <{} >>seen"
    assert search(f"check={check}").returncode == 0
    assert result().ratio > 1
    assert result().validation == "passed"
    winner = Path("run", result().object_file).read_bytes()
    assert subprocess.check_output("cksum", input=winner) in Path("seen").read_bytes()
    assert f"check={check}" in json.loads(Path("run/run.json").read_text())["command"]

    Path("seen").unlink()
    plain = command("validate", "run")
    assert (plain.returncode, Path("seen").exists()) == (0, False)
    assert "1 replayed but unchecked" in plain.stdout
    assert "--stored-check" in plain.stderr

    assert "needs {}" in command("validate", "run", "--check", "make test").stderr
    only_baseline = f"cmp {{}} {shlex.quote(f'run/{result().baseline_object_file}')}"
    assert command("validate", "run", "--check", only_baseline).returncode == 1
    assert not Path("seen").exists()
    assert "1 passed" in command("validate", "run", "--stored-check").stdout
    assert Path("seen").exists()


def test_a_local_check_runs_here_and_alone_while_ray_workers_search(search):
    """The workers also have to be given the engine, so an installed one is used if there is one."""
    try:
        engine = installations.pin("system-19")
    except CgrayError:
        engine = "llvmlite"
    # The shell's parent is cgray's child, whose own parent is whoever asked for the check.
    check = "mkdir busy && cut -d' ' -f4 /proc/$PPID/stat >>askers && sleep 0.1 && rmdir busy # {}"
    done = search(f"check={check}", "check_local=true", "seeds=3", f"engine={engine}", workers=2)
    assert done.returncode == 0, done.stderr
    assert set(Path("askers").read_text().split()) == {str(os.getpid())}
    results = pd.read_parquet("run/results.parquet")
    assert list(results.validation) == ["passed"] * 3
    assert results.ratio.min() > 1
