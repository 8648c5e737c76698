"""The page, in headless Chromium."""

import os
import shlex
import shutil
import subprocess

import pytest
from playwright.sync_api import sync_playwright

from cgray.base.errors import UsageError
from cgray.toolchain.objects import function_sizes
from search.cli.report import main
from search.results import load

NAMES = ["<script>", "=1+1", "a_b&c", "</script><img src=x onerror=alert(1)>", r"$\x{$ 函数"]
QUIET = ["quic", "gpu", "background-networking", "component-update", "sync"]


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on PATH")
    with sync_playwright() as playwright:
        flags = ["--no-first-run", *(f"--disable-{feature}" for feature in QUIET)]
        yield playwright.chromium.launch(executable_path=chromium, args=flags)


@pytest.fixture
def show(browser, tmp_path):
    """Opens a run's report. The test fails on any message, error, dialog or request."""
    page, events, file = browser.new_page(), [], tmp_path / "page.html"
    for kind in "console", "pageerror", "dialog":
        page.on(kind, lambda event: events.append(event))
    page.on("request", lambda sent: sent.url == file.as_uri() or events.append(sent))

    def visit(*args):
        assert main([*map(str, args), "-o", str(file)]) == 0
        page.goto(file.as_uri())
        assert page.evaluate("[...document.images].every(image => image.naturalWidth)")
        return page

    yield visit
    page.close()
    assert not events


def names(page):
    return page.locator("#winners > tbody:not([hidden]) .open").all_text_contents()


def sort_by(page, heading):
    page.locator("#winners > thead").get_by_text(heading, exact=True).click()


def test_a_real_run(show, real_run):
    run, page = load(real_run), show(real_run)
    winner = run.results.iloc[0]
    saved = 100 * (1 - winner["best_cost"] / winner["baseline_cost"])
    assert f"saves {saved:.1f}% of the IR instructions of clang -Oz" in page.inner_text("h1")
    assert page.get_by_alt_text("Pass contributions").count() == 1
    assert page.locator(".tradeoff").count() == 0
    assert "it no longer has" in page.inner_text("#failures")
    assert shlex.split(page.inner_text(".repeat")) == run.manifests[str(real_run)]["command"]

    assert not page.is_visible(".functions")
    page.click(".open")
    assert shlex.split(page.inner_text(".more .command")) == ["sh", winner["command_file"]]
    assert winner["pipeline"] in page.inner_text(".script")
    rows = [row.split("\t") for row in page.inner_text(".functions").splitlines()[1:]]
    sizes = function_sizes((real_run / winner["object_file"]).read_bytes())
    assert {name: int(after) for name, _, after, _ in rows if after != "0"} == sizes


@pytest.mark.skipif(not shutil.which("nm"), reason="needs binutils")
def test_function_sizes_agree_with_nm(stored):
    path = stored / load(stored).results["object_file"][0]
    listed = map(str.split, subprocess.check_output(["nm", "-S", path], text=True).splitlines())
    expected = {x[3]: int(x[1], 16) for x in listed if len(x) == 4 and x[2] in "Tt"}
    assert function_sizes(path.read_bytes()) == expected
    assert "main" in expected
    assert function_sizes(b"\0asm") == {}


def test_names_stay_text_and_the_table_sorts(show, make_run, search):
    costs = [(900, 300), (1000, 500), (20, 0), (30, 30), (5000, 4000)]
    folder = make_run(
        *(
            search(name, algorithm, [baseline, ("crash", [name]), best], input_file="x/gone.bc")
            for name, (baseline, best) in zip(NAMES, costs, strict=True)
            for algorithm in NAMES[:2]
        ),
        search("late", NAMES[0], [5, 4], finished=False),
        skipped={"<b>": "<i>"},
    )
    page = show(folder)
    assert names(page) == [NAMES[i] for i in (2, 0, 1, 4, 3)]
    assert page.locator("script").count() == 1
    assert page.locator("b, i, img:not([alt])").count() == 0
    assert page.text_content("#skipped").split() == ["<b><i>"]
    notes = page.inner_text("header .notes")
    for said in "1 search that had not finished", "cost is zero: a_b&c", "gone.bc is missing":
        assert said in notes

    sort_by(page, "Baseline")
    assert names(page) == [NAMES[i] for i in (4, 1, 0, 3, 2)]
    sort_by(page, "Baseline")
    assert names(page) == [NAMES[i] for i in (2, 3, 0, 1, 4)]
    sort_by(page, "Ratio")
    assert names(page) == [NAMES[i] for i in (2, 0, 1, 4, 3)]


def test_a_thousand_benchmarks(show, make_run, search, stored):
    (row,) = load(stored, algorithm="random").results.to_dict("records")
    files = {name: row[name] for name in ("command_file", "object_file", "baseline_object_file")}
    folder = make_run(*(search(f"f{n}.c", "g", [2000, 1999 - n], **files) for n in range(1000)))
    shutil.copytree(stored / "artifacts", folder / "artifacts")
    page = show(folder, "--no-replay")
    assert page.evaluate("document.body.scrollHeight < 6 * innerHeight")
    sort_by(page, "Benchmark")
    assert names(page) == [f"f{n}.c" for n in range(1000)]
    page.fill("#filter", "F777")
    assert names(page) == ["f777.c"]
    page.click("#winners > tbody:not([hidden]) .open")
    assert "main" in page.inner_text(".more:not([hidden]) .functions")


def test_several_objectives_and_a_damaged_shard(show, make_run, search):
    first = make_run(search("p", "g", [10, 5, 5]))
    second = make_run(search("p", "g", [10, 10], objective="size"))
    (first / "evaluations/2.parquet").write_text("cut")
    page = show(first, second, "--skip-damaged", "--no-replay")
    fewer, same = page.locator("h1").all_inner_texts()
    assert "saves 50.0%" in fewer
    assert "does not beat" in same
    assert "2.parquet" in page.inner_text("header .notes")


def test_a_metric_stays_text_and_gets_its_trade_off(show, make_run, measured):
    name = "".join(NAMES[3:])
    points = [{"size": size, name: cost} for size, cost in [(100, 50), (90, 70), (120, 40)]]
    page = show(make_run(measured("p", points, objective=name)))
    assert f"saves 20.0% of the {name[:10]}" in page.inner_text("h1")
    assert page.get_by_alt_text(f"Size against {name}").count() == 1
    assert page.locator("img:not([alt])").count() == 0
    page.click(".tradeoff summary")
    rows = page.locator(".tradeoff tbody tr").all_inner_texts()
    assert [row.split()[:4] for row in rows] == [
        ["p", "90", "70", "no"],
        ["p", "100", "50", "baseline"],
        ["p", "120", "40", "no"],
    ]


def test_a_run_that_has_only_begun(show, make_run):
    assert show(make_run()).inner_text("h1") == "No search has finished"


def test_where_the_page_goes(make_run):
    folder = make_run()
    assert main([str(folder)]) == 0
    assert (folder / "report.html").read_text().lstrip().startswith("<!DOCTYPE html>")
    with pytest.raises(UsageError, match=r"must end in \.html"):
        main([str(folder), "-o", str(folder / "run.json")])
    with pytest.raises(UsageError, match="Can't write"):
        main([str(folder), "-o", str(folder / "run.json/page.html")])
    with pytest.raises(UsageError, match="needs a name"):
        main([str(folder), str(folder)])
