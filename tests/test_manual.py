import dataclasses
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import search
from search.results import load

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
REJECTS_AN_IMPORT = """
import cgray, checks, search
from cgray.compilers.llvm.replay import build

crc32, qsort = (cgray.make(benchmark=name).benchmark for name in ("crc32", "qsort"))
(check := checks.NoNewImports()).start(build(crc32, search.Recipe(["Oz"])))
assert check.check(build(qsort, search.Recipe(["Oz"]))).outcome == "invalid"
"""


@pytest.mark.slow
def test_the_examples_of_the_algorithms_and_search_pages_run(tmp_path):
    text = "".join((ROOT / f"docs/{name}.md").read_text() for name in ("algorithms", "search"))
    algorithm, *examples = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    (tmp_path / "mypackage.py").write_text(algorithm)
    examples.append("import search.testing\nsearch.testing.check_algorithm(Annealing())")
    printed = subprocess.check_output([sys.executable, "-c", "\n".join(examples)], cwd=tmp_path)
    assert all(word in printed for word in (b"mypackage:Annealing", b"a ok", b"b invalid"))


@pytest.mark.skipif(not shutil.which("objdump"), reason="needs binutils")
@pytest.mark.slow
def test_the_examples_of_the_objectives_page_run(tmp_path):
    text = (ROOT / "docs/objectives.md").read_text()
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"

    def run(language, code):
        command = [sys.executable if language == "python" else "sh", "-c", code]
        return subprocess.check_output(command, cwd=tmp_path, env=os.environ | {"PATH": path})

    printed = b""
    for name, language, code in re.findall(r"(?:as `(\S+)`:\n\n)?```(\w+)\n(.*?)```", text, re.S):
        assert code.count("\n") <= 24, "An example must fit one screen."
        if name:
            (tmp_path / name).write_text(code)
        else:
            printed = run(language, code) + printed
    assert re.search(rb"size +calls +checked +actions\n0 ", printed)

    calls, code, checked = (
        load(tmp_path / x).results.iloc[0] for x in ("calls", "code", "checked")
    )
    listing = run("sh", f"cd calls && objdump -d {calls['object_file']}").splitlines()
    assert calls["best_cost"] == sum(b"call" in line for line in listing)
    sections = run("sh", f"size -A code/{code['object_file']}")
    assert code["best_cost"] == sum(map(int, re.findall(rb"^\.text\S* +(\d+)", sections, re.M)))
    assert (checked["validation"], checked["ratio"] > 1) == ("passed", True)
    run("python", REJECTS_AN_IMPORT)


@pytest.mark.parametrize("kind", [search.Problem, search.Evaluation])
def test_every_field_that_an_algorithm_is_given_is_documented(kind):
    text = (ROOT / "docs/algorithms.md").read_text()
    table = re.search(rf"is given an? `{kind.__name__}`.*?\n\n(.*?)\n\n", f"{text}\n", re.S)[1]
    public = [x.name for x in dataclasses.fields(kind) if not x.name.startswith("_")]
    assert re.findall(r"^\| `(\w+)`", table, re.M) == public


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", x).lower().replace(" ", "-") for x in headings]


def test_the_readme_lists_every_page():
    assert [
        page.name for page in PAGES[1:] if f"docs/{page.name}" not in PAGES[0].read_text()
    ] == []
