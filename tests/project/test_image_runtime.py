"""`cgray tune build=... image=... objective=runtime`, on a program for this machine."""

import json
import os
import shutil
import subprocess
import sysconfig
from pathlib import Path
from unittest import mock

import pandas as pd
import pytest

from cgray.compilers.profiles import hot_state
from cgray.compilers.registry import compiler_for, stored_benchmark
from cgray.evaluation import runtime
from cgray.toolchain.execution import execute
from cgray.toolchain.link_map import Linked
from search import Recipe
from search.loop import races

pytestmark = pytest.mark.skipif(not shutil.which("gcc"), reason="needs GCC")

FILES = {
    "main.c": """
#include <stdio.h>
#include <stdlib.h>
unsigned step(unsigned), rare(unsigned);
int main(int argc, char **argv) {
    if (argv[1][0] == 'w') return (long)rare / 16 % 4;
    unsigned sum = 0;
    for (int i = atoi(argv[1]); i; i--) sum = sum == 77 ? rare(i) : step(sum + i);
    printf("%u\\n", sum);
}
""",
    "one/part.c": "unsigned step(unsigned x) { return x % 64 ? x * 3 : x / 7 + 5; }",
    "two/part.c": "__attribute__((noinline)) unsigned rare(unsigned x) { return x / 9; }",
    "table.c": "const int table[] = {1, 2};",
}
BUILD = (
    "for x in main one/part two/part table; do cgray-cc gcc {0} -c $x.c -o $x.o; done; "
    "rm -f libp.a; gcc-ar rcs libp.a one/part.o; cgray-cc gcc {0} main.o two/part.o table.o "
    "-L. -lp -o app"
)
GAIN = races.Confirmation(races.Interval(2.0, 1.5, 2.5, 8), "the ratio is 2")


def lay_out(folder):
    for name, text in FILES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


@pytest.fixture
def tune(tmp_path, monkeypatch, command):
    monkeypatch.chdir(lay_out(tmp_path))
    monkeypatch.setenv("PATH", f"{sysconfig.get_path('scripts')}:{os.environ['PATH']}")

    def run(flags, *keys):
        given = [f"build={BUILD.format(flags)}", "image=app", "objective=runtime", "workers=0"]
        done = command("tune", *given, "program.args=200000", "out=run", *keys)
        assert done.returncode == 0, done.stderr
        (row,) = pd.read_parquet("run/results.parquet").itertuples()
        return row, done.stdout

    return run


def stored(row):
    path = Path("run", row.input_file)
    return stored_benchmark(path.with_name("benchmark.json").read_text(), path.read_bytes())


@pytest.mark.parametrize(("compiler", "action"), [("own", "gcc"), ("clang", "O3")])
def test_a_confirmed_winner_ships_with_its_profile(tune, compiler, action, command, monkeypatch):
    async def choose(scorer, *_):
        assert {"main", "step"} >= set(
            scorer.task.profile.hot
        ) and "rare" in scorer.task.profile.cold
        return await scorer.build(Recipe([action], parameters={"profile": True}))

    monkeypatch.setattr(races, "choose", choose)
    monkeypatch.setattr(races, "confirm", mock.AsyncMock(return_value=GAIN))
    row, printed = tune("-O2 -g", f"compiler={compiler}", "budget.evaluations=2")
    assert (row.ratio, row.ratio_low, row.validation) == (pytest.approx(2), 1.5, "passed")
    assert "2.000 times as fast" in printed and "with a profile, after" in printed
    (stock,) = json.loads(Path("run/image.json").read_text())["stock"]
    assert (stock["name"].endswith("a profile"), stock["error"]) == (True, "")
    shipped = Linked(Path("run", row.object_file).read_bytes()).content
    assert Linked(compiler_for(stored(row)).build(Recipe([action])).code).content != shipped

    assert command("validate", "run").returncode == command("report", "run").returncode == 0
    page = Path("run/report.html").read_text()
    assert f"{round(row.baseline_cost * 1e6):,} microseconds before" in page
    assert command("export", "run", "-o", "cgray.json").returncode == 0
    variables = os.environ | {"CGRAY_RUN": str(Path("cgray.json").absolute()), "CGRAY_STRICT": "1"}
    other = lay_out(Path("another folder"))
    subprocess.run(["sh", "-ec", BUILD.format("-O2 -g")], cwd=other, env=variables, check=True)
    assert Linked((other / "app").read_bytes()).content == shipped


def test_a_stripped_lto_image_is_moved_and_checked_and_ships_no_unconfirmed_gain(tune, monkeypatch):
    none = races.Confirmation(None, "no significant gain: it was luck")
    monkeypatch.setattr(races, "confirm", mock.AsyncMock(return_value=none))
    row, printed = tune("-O2 -flto -s", "budget.evaluations=3", "confirm.args=100")
    assert (row.ratio, list(row.actions), row.validation) == (1, ["project"], "passed")
    assert "no significant gain" in row.timing_note and "after, with no significant gain" in printed

    benchmark = stored(row)
    made, output = compiler_for(benchmark), set()
    builds = [made.build(Recipe([action])) for action in ("project", "gcc", "O3")]
    assert hot_state(builds[2], ()) not in [hot_state(x, ()) for x in builds[:2]]
    for built in builds:
        assert not any(b".gnu.lto_" in code for code in built._objects)
        (program := runtime._Moving(built)).move_on()
        output.add(program.run(20).streams["standard output"])
        where = type(benchmark.execution)(args=("where",))
        places = {execute(built._moved(16 * x), where, 20).status for x in range(4)}
        assert places == {0, 1, 2, 3}
    assert len(output) == 1


def test_a_build_that_prints_something_else_is_never_timed(tune):
    """Inlining across units makes the argument a constant."""
    Path("two/part.c").write_text("unsigned rare(unsigned x) { return __builtin_constant_p(x); }")
    Path("main.c").write_text(
        "#include <stdio.h>\nunsigned rare(unsigned);"
        'int main(void) { printf("%u", rare(3)); _Exit(fflush(0)); }'
    )
    row, printed = tune("-O2 -include stdlib.h", "compiler=own", "budget.evaluations=2")
    assert row.ratio == 1
    assert "standard output changed" in printed and "No profile could be taken" in printed
