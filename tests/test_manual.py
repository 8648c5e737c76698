import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_examples_of_the_search_page_run(tmp_path):
    algorithm, *examples = re.findall(
        r"```python\n(.*?)```", (ROOT / "docs/search.md").read_text(), re.DOTALL
    )
    (tmp_path / "mypackage.py").write_text(algorithm)
    examples.append("import search.testing\nsearch.testing.check_algorithm(Annealing())")
    printed = subprocess.check_output([sys.executable, "-c", "\n".join(examples)], cwd=tmp_path)
    assert all(word in printed for word in (b"mypackage:Annealing", b"a ok", b"b invalid"))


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
