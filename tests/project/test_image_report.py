"""The commands that read a run on an image."""

import contextlib
import html
import json
import os
import re
import shutil
import subprocess
import sysconfig
from pathlib import Path

import matplotlib.figure
import pyarrow.parquet as pq
import pytest

from cgray.base.errors import UsageError
from cgray.toolchain.objects import sizes
from search import results
from search.cli.main import main

FILES = {
    "Makefile": """\
CFLAGS = -O2 -g
app: main.o placed.o fast.o libsums.a
\t$(CC) $(CFLAGS) $(LINE) $^ -o $@
libsums.a: sums.o
\trm -f $@; gcc-ar rcs $@ $^
fast.o: fast.c
\t$(CC) -O3 -c $<
placed.o: placed.c
\t$(CC) $(CFLAGS) $(LINE) -fno-lto -c $<
sums.o: sums.c
\t$(CC) -O1 -g $(LINE) $(FOR_SUMS) -c $<
%.o: %.c
\t$(CC) $(CFLAGS) $(LINE) -c $<
""",
    "main.c": """\
int sum(int), fast(int), placed(int);
int main(int count, char **words) { return sum(count + 9) + fast(count) + placed(count) != 50; }
""",
    "sums.c": """\
#ifdef __OPTIMIZE_SIZE__
#define FIRST 5
#else
#define FIRST 0
#endif
int sum(int n) { int s = 0; for (int i = FIRST; i < n; i++) s += i; return s; }
int table[200] = {1};
int idle(int n) { return table[n] * n; }
""",
    "fast.c": "int fast(int x) { return 2 * x; }\n",
    "placed.c": '__attribute__((section(".hot"))) int placed(int x) { return 3 * x; }\n',
}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    if not all(map(shutil.which, ("gcc", "gcc-ar", "make"))):
        pytest.skip("gcc or make is not installed")
    root = tmp_path_factory.mktemp("image")
    for name, text in FILES.items():
        (root / name).write_text(text)
    keys = ['build=make -B CC="cgray-cc gcc"', "image=app", "check={}", "compiler=own", "workers=0"]
    with pytest.MonkeyPatch.context() as patch, contextlib.chdir(root):
        patch.setenv("PATH", f"{sysconfig.get_path('scripts')}:{os.environ['PATH']}")
        assert main(["tune", *keys, "budget.evaluations=4", "out=run"]) == 0
    return root


@pytest.fixture
def run(project, tmp_path):
    return Path(shutil.copytree(project / "run", tmp_path / "run"))


@contextlib.contextmanager
def edited(path):
    yield (found := json.loads(path.read_text()))
    path.write_text(json.dumps(found))


def report(run):
    assert main(["report", str(run)]) == 0
    return (run / "report.html").read_text()


def text_of(page):
    return html.unescape(re.sub(r"<[^>]*>", " ", page.partition("<body>")[2]))


def test_the_report_leads_with_the_image(run):
    (row,) = results.load(run).results.itertuples()
    with edited(run / "image.json") as stored:
        stored["units"][0] |= {"name": "<b>x.c", "role": "fixed", "reason": "<i>why"}
        max(stored["symbols"], key=lambda x: x["before"])["symbol"] = "_ZN1a1fIiEEvv"
        stored["symbols"] += [
            {"library": f"{x}.a", "file": f"{x}.c", "symbol": f"s{x}", "before": 0, "after": 0}
            for x in range(40)
        ]
    page = report(run)
    text = text_of(page)
    assert f"<h1>app: {row.baseline_bytes:,} bytes before and {row.best_bytes:,} after" in page
    for wanted in ("GCC -Os with LTO", "libsums.a", "more speed", "the section .hot", "<i>why"):
        assert wanted in text
    assert "<b>" not in page
    assert "a::f<int>()" in text or not shutil.which("c++filt")
    assert not re.search(r"-project|Leaderboard|unoptimised|contributions|Passes", text)
    tables = re.findall(r'<table class="changes.*?<tfoot>', page, re.DOTALL)
    assert len(tables) == 3
    for table in tables:
        pairs = re.findall(r'"name">.*?"n">(\d+)</td><td class="n">(\d+)', table.replace(",", ""))
        assert [sum(int(x[i]) for x in pairs) for i in (0, 1)] == [
            row.baseline_bytes,
            row.best_bytes,
        ]
        assert "others)" in table


@pytest.mark.parametrize("content", [None, '{"symbols": [{"file": 1}]}'])
def test_a_report_without_its_description_says_so(run, content):
    (run / "image.json").unlink()
    if content:
        (run / "image.json").write_text(content)
    text = text_of(report(run))
    assert "bytes before and" in text
    assert f"image.json is {'damaged' if content else 'missing'}" in text


def test_a_run_with_no_result(run, capsys):
    (run / "image.json").unlink()
    pq.write_table(pq.read_table(run / "results.parquet").slice(0, 0), run / "results.parquet")
    assert "app has no result yet" in report(run)
    assert main(["export", str(run), "--flags"]) != 0
    assert "resume=true" in capsys.readouterr().err


def test_validation_compares_what_is_loaded(run, capsys):
    path = run / json.loads((run / "image.json").read_text())["file"]
    image = path.read_bytes()
    path.write_bytes(image.replace(b"main.c\0", b"niam.c\0"))
    assert main(["validate", str(run), "--stored-check"]) == 0
    assert "1 passed" in capsys.readouterr().out
    path.write_bytes(image[:200])
    assert main(["validate", str(run)]) == 1
    assert "is not what the replay gives" in capsys.readouterr().out


def test_analyses(run):
    loaded = results.load(run)
    assert results.leaderboard(loaded)["value"].item() > 1
    axes = results.plots.convergence(loaded, ax=matplotlib.figure.Figure().subplots())
    assert "the project's build" in [x.get_text() for x in axes.get_legend().get_texts()]
    with pytest.raises(UsageError, match="is an image"):
        results.contributions(loaded)


def test_the_line_of_flags_gives_the_size_that_is_printed(project, run, capsys):
    with edited(run / "image.json") as stored:
        stored["level_macros"] = {"sums.c": ["-U__OPTIMIZE_SIZE__"]}
    assert main(["export", str(run), "--flags", "--stored-check"]) == 0
    line, notes = capsys.readouterr()
    assert {"-flto", "-fno-strict-aliasing"} <= set(line.split())
    assert "must keep their own flags, without the line: fast.c\n" in notes
    assert "need -fno-lto after the line: placed.c\n" in notes
    (further,) = re.findall(r"need (.*-U__OPTIMIZE_SIZE__) after the line: sums.c\n", notes)
    assert "No check" not in notes
    words = ["make", "-B", "CC=gcc", f"LINE={line.strip()}", f"FOR_SUMS={further}"]
    subprocess.run(words, cwd=project, check=True, capture_output=True)
    subprocess.run([project / "app"], check=True)
    assert f"app has {sizes((project / 'app').read_bytes()).total:,} bytes" in notes


def test_no_size_is_given_when_the_macros_are_unknown(run, capsys):
    (run / "image.json").unlink()
    assert main(["export", str(run), "--flags", "-o", str(run / "flags.mk")]) == 0
    assert re.search(r"^CGRAY_FLAGS = -O[sz] ", (run / "flags.mk").read_text(), re.MULTILINE)
    notes = capsys.readouterr().err
    assert "__OPTIMIZE_SIZE__" in notes
    assert "app has" not in notes


def test_flags_that_fail_the_check_are_not_given(run, capsys):
    (baseline,) = run.glob("artifacts/*/baseline.elf")
    assert main(["export", str(run), "--flags", "--check", f"cmp {{}} {baseline}"]) == 0
    line, notes = capsys.readouterr()
    assert not line.strip()
    assert "No flags beat the project's own." in notes
