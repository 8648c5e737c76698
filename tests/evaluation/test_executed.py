import contextlib
import dataclasses
import functools
import os
import pickle
import shutil
import subprocess
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd
import pytest

from cgray.base.errors import UsageError
from cgray.base.shell import ShellCommand
from cgray.checks.check import CheckError
from cgray.checks.command import executed
from cgray.compilers.artifact import Artifact
from cgray.compilers.recipe import Recipe
from cgray.evaluation.evaluator import Evaluator
from cgray.evaluation.goal import Goal
from cgray.evaluation.task import Task
from cgray.evaluation.tester import Tester
from search import Algorithm
from search.driver.programs import Compiling, list_programs
from search.driver.settings import Settings
from search.sweep import sweep

pytestmark = pytest.mark.skipif(not shutil.which("qemu-arm"), reason="needs qemu-arm")

TARGET = {"target": "thumbv7em-none-eabi", "cpu": "cortex-m4"}
LOOP = """
.syntax unified
.thumb
.word 0x20001000, _start
.global _start
.thumb_func
_start: ldr r2, ={rounds}
1: subs r2, #1
   bne 1b
   {ending}
"""
LINUX_EXIT = "movs r0, #0; movs r7, #1; svc 0"
SEMIHOSTING_EXIT = "movs r0, #0x18; ldr r1, =0x20026; bkpt 0xab"
SYSTEM = (
    "qemu-system-arm -M mps2-an386 -display none -monitor none -serial none -nic none "
    "-semihosting -kernel {} < /dev/null"
)
# Merging the equal functions makes the program smaller, and reg2mem makes its loop slower.
MIXING = "".join(f"x = (x ^ x >> {n}) * {1000003 + 2 * n}u;" for n in range(1, 16))
SOURCE = "".join(f"unsigned {name}(unsigned x) {{ {MIXING} return x; }}\n" for name in "abcdefgh")
SOURCE += """
unsigned (*volatile steps[])(unsigned) = {f, g, h};
int main(void) {
    unsigned x = 1;
    for (int i = 0; i < 300; i++) x = steps[i % 3](x);
    return !x;
}"""


class Linked:
    """A benchmark whose code is already an image."""

    def link_for_target(self, code):
        return code


@dataclass(kw_only=True)
class Listed(Algorithm):
    recipes: list[Recipe] = field(default_factory=list)

    def ask(self):
        return self.recipes.pop(0) if self.recipes else None


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("a.c").write_text(SOURCE)


def require(tool):
    if not shutil.which(tool):
        pytest.skip(f"needs {tool}")


def image(*command, text):
    require(command[0])
    subprocess.run([*command, "-", "-o", "a.elf"], input=text, text=True, check=True)
    return Artifact(Linked(), Recipe(), b"", Path("a.elf").read_bytes(), {})


def loop(rounds, ending=LINUX_EXIT, address="0x10000"):
    """An image that runs `2 * rounds + 4` instructions."""
    flags = ["-mcpu=cortex-m4", "-nostdlib", f"-Ttext={address}", "-xassembler"]
    return image("arm-none-eabi-gcc", *flags, text=LOOP.format(rounds=rounds, ending=ending))


def count(command, artifact, seconds=60):
    return executed(ShellCommand("check", command, seconds), artifact)


def start(**keys):
    """Start the goal on the baseline, as a search does."""
    (program,) = list_programs(["a.c"], Compiling(**TARGET), "Oz")
    task = Task(program.read().compile(), Goal.of("size", image="a.elf", **keys))
    baseline = Evaluator(task).build(Recipe(("Oz",)), False).artifact(task.benchmark)
    task = dataclasses.replace(task, baseline=baseline)
    with contextlib.closing(Tester()) as tester:
        return tester.start_objective(task, None)[0]


@pytest.mark.parametrize("rounds", [1, 5_000_000])
def test_the_count_is_exact(rounds):
    assert count("qemu-arm {}", loop(rounds)) == 2 * rounds + 4


def test_system_mode_is_counted():
    require("qemu-system-arm")
    assert count(f"timeout 20 {SYSTEM}", loop(1000, SEMIHOSTING_EXIT, "0")) == 2004


def test_every_qemu_that_a_script_starts_is_counted():
    Path("test.sh").write_text(f'cd /; qemu-arm "$1" & {shutil.which("qemu-arm")} "$1"; wait')
    assert count("sh test.sh {}", loop(100_000)) == 2 * 200_004


def test_a_qemu_that_the_command_kills_is_counted():
    assert count("timeout -s KILL 1 qemu-arm {}; true", loop(10, "2: b 2b")) > 24


@pytest.mark.parametrize("command", ["test -s {}", "qemu-arm {} && false", "qemu-arm {}; sleep 9"])
def test_there_is_no_count_without_a_qemu_that_passes_in_time(command):
    assert count(command, loop(1), seconds=1) is None


def test_the_count_depends_on_no_path_and_no_variable_of_a_workers(monkeypatch):
    require("qemu-x86_64")
    text = """
    int main(int, char **argv, char **variables) {
        for (volatile char *x = *argv; *x; x++) {}
        for (; *variables; variables++) for (volatile char *x = *variables; *x; x++) {}
    }"""
    artifact = image("x86_64-linux-gnu-gcc", "-std=c2x", "-static", "-xc", text=text)
    check = Goal.of(check="qemu-x86_64 {}").check
    elsewhere = pickle.loads(pickle.dumps(check))
    expected = check.count(artifact).instructions
    with tempfile.TemporaryDirectory(prefix="a longer name") as folder:
        monkeypatch.setattr(tempfile, "tempdir", folder)
        monkeypatch.setitem(os.environ, "WORKER_NAME", "one")
        assert elsewhere.count(artifact).instructions == expected > 1000


def test_a_temporary_folder_may_have_a_comma(monkeypatch, tmp_path):
    (tmp_path / "a,b").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "a,b"))
    assert count("qemu-arm {}", loop(1)) == 6


@pytest.mark.parametrize("name", ["ram", "stack", "executed"])
def test_an_images_limits_need_an_image_or_a_measure(name):
    of = functools.partial(Goal.of, "size", at_most={name: 1.0}, check="qemu-arm {}")
    with pytest.raises(UsageError, match=f"at_most.{name} .* build= and image="):
        of()
    assert of(image="a.elf").is_measured == (name != "ram")
    assert not of(measure="./measure {}").counts_executed
    assert pickle.loads(pickle.dumps(of(image="a.elf"))).is_for_image


@pytest.mark.parametrize("check", ["", "make test"])
def test_a_limit_on_executed_needs_a_check_of_the_image(check):
    with pytest.raises(UsageError, match="needs a check with"):
        Goal.of("size", image="a.elf", at_most={"executed": 1.0}, check=check)


def test_a_check_that_starts_no_qemu_is_refused():
    with pytest.raises(CheckError, match=r"executed can't be counted .* starts no QEMU"):
        start(check="test -s {}", at_most={"executed": 1.0})


def test_a_baseline_without_a_stack_is_refused():
    with pytest.raises(CheckError, match=r"at_most\.stack .* not stripped"):
        start(at_most={"stack": 1.0})


def test_a_users_own_executed_is_kept():
    measure = """echo '{"executed": 7}' # {}"""
    task = start(check="test -s {}", measure=measure, at_most={"executed": 1.0})
    assert task.baseline.metrics["executed"] == 7


@pytest.mark.parametrize("is_local", [False, True])
@pytest.mark.parametrize(("limit", "status"), [(1.0, "invalid"), (1.5, "ok")])
def test_a_leader_is_counted_and_held_to_the_limit(monkeypatch, limit, status, is_local):
    keys = {"check": "qemu-arm {}", "check_local": is_local}
    goal = Goal.of("size", image="a.elf", at_most={"executed": limit}, **keys)
    monkeypatch.setattr(Settings, "goal", goal)
    listed = Listed(recipes=[Recipe(("Oz", "mergefunc", "reg2mem"))])
    folder = sweep("a.c", listed, workers=0, out="run", progress=False, **TARGET, **keys)
    log = pd.read_parquet(folder / "evaluations").sort_values("index", ignore_index=True)
    assert list(log.status) == ["ok", status]
    assert dict(log.metrics[0])["executed"] > 9000
    assert status == "ok" or "over at_most.executed=1 times" in log.error[1]
