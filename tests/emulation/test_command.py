"""`cgray compare`, as a user runs it."""

import random
import shutil
import subprocess
from pathlib import Path

import pytest

from cgray.checks.emulation import process
from cgray.checks.emulation.report import QUICK, CannotCompare, Material
from cgray.toolchain import clang

SOURCE = """
struct packet { unsigned char kind; int length; };
int size(const struct packet *p) { return p->kind == 7 ? p->length & MASK : 0; }
int other(int x) { return x & 1; }
void wait(void) { for (;;) __asm__ volatile(""); }
"""


@pytest.fixture(autouse=True)
def objects(tmp_path, monkeypatch):
    if not shutil.which("gcc"):
        pytest.skip("gcc is not installed")
    monkeypatch.chdir(tmp_path)
    Path("unit.c").write_text(SOURCE)
    for name, flags in {"a": "-Os -g", "same": "-O2", "wrong": "-O2 -DMASK=127"}.items():
        compile_unit(name, flags)


def compile_unit(name, flags):
    command = ["gcc", "-w", "-DMASK=255", *flags.split(), "-c", "unit.c", "-o", f"{name}.o"]
    subprocess.run(command, check=True)


def test_builds_that_agree(command):
    done = command("compare", "a.o", "same.o", "--quick")
    assert done.returncode == 0
    assert "wait was not reached: it does not finish" in done.stdout
    assert "Found no difference. Reached 2 of 3 functions" in done.stdout


def test_a_difference_is_explained_in_the_same_way_each_time(command):
    done = command("compare", "a.o", "wrong.o", "--quick")
    assert done.returncode == 1
    lines = [x.strip() for x in done.stdout.splitlines()]
    assert lines[:2] == ["size differs.", "Given p->kind = 7"]
    length = int(lines[2].removeprefix("p->length = "), 0)
    assert lines[3:5] == [f"a.o returns {length & 255}.", f"wrong.o returns {length & 127}."]
    assert command("compare", "a.o", "wrong.o", "--quick").stdout == done.stdout


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ("same.o", "a.o", "same.o: it has no debug information"),
        ("a.o", "unit.c", "unit.c: it is not an ELF file"),
        ("a.o", "missing.o", "missing.o: No such file"),
        ("short.o", "a.o", "short.o: it is damaged"),
        ("a.o", "short.o", "short.o: it is damaged"),
        ("a.o", "arm.o", "arm.o: it is for AArch64, and the reference is for x86-64"),
        ("mips.o", "a.o", "mips.o: it is for "),
        ("a.o", "lto.o", "lto.o: it has no machine code"),
    ],
)
def test_what_can_not_be_compared_is_named(first, second, message, command):
    Path("short.o").write_bytes(Path("a.o").read_bytes()[:-300])
    compile_unit("lto", "-flto")
    for name, triple in {"arm": "aarch64-linux-gnu", "mips": "mips-linux-gnu"}.items():
        code = clang.compile_c(b"int other(int x) { return x; }", [f"--target={triple}"])
        Path(f"{name}.o").write_bytes(code)
    done = command("compare", first, second, "--quick")
    assert done.returncode == 2 and message in done.stderr


def test_reaching_next_to_nothing_is_no_agreement(command):
    Path("unit.c").write_text(SOURCE.splitlines()[-1])
    compile_unit("a", "-Os -g")
    done = command("compare", "a.o", "a.o", "--quick")
    assert done.returncode == 2 and "only 0% of its blocks were reached" in done.stderr


def test_damage_anywhere_gives_a_reason_or_a_report():
    rng, whole, refused = random.Random(0), Path("a.o").read_bytes(), 0
    for _ in range(40):
        damaged = bytearray(whole)
        for place in rng.sample(range(len(whole)), 12):
            damaged[place] = rng.randrange(256)
        pair = rng.sample([bytes(damaged), whole], 2)
        try:
            process.compare(Material(pair[0]), pair[1], QUICK, seconds=120)
        except CannotCompare as reason:
            assert "emulator stopped" not in str(reason) and "needs more" not in str(reason)
            refused += 1
    assert refused > 10
