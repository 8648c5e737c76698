import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pandas as pd
import pytest

ROOT = Path(__file__).parents[1]


def test_the_wheel_works_elsewhere_with_no_compiler(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True)
    venv = tmp_path / "venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    (packages,) = venv.glob("lib/*/site-packages")
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(packages)
        tops = {name.partition("/")[0] for name in wheel.namelist()}
    assert {top for top in tops if not top.startswith("cgray-")} == {"cgray", "search"}
    assert len(list(packages.glob("cgray-*.data/scripts/cgray-c++"))) == 1
    # The dependencies are borrowed. A path listed so does not bring the checkout's own .pth file.
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    (tmp_path / "work").mkdir()
    keys = ["benchmark=qsort", "budget.evaluations=120", "workers=1", "out=run"]
    subprocess.run(
        [venv / "bin/python", "-m", "search.greedy", *keys],
        cwd=tmp_path / "work",
        env={"PATH": str(venv / "bin"), "HOME": str(tmp_path)},
        check=True,
    )
    (row,) = pd.read_parquet(tmp_path / "work/run/results.parquet").itertuples()
    assert row.ratio > 1
    assert row.validation == "passed"


@pytest.mark.skipif(not shutil.which("git") or not (ROOT / ".git").exists(), reason="needs git")
def test_git_ignores_nothing_that_the_wheel_needs():
    line = [
        "git",
        "ls-files",
        "--others",
        "--ignored",
        "--exclude-standard",
        "cgray",
        "search",
        "conf",
    ]
    ignored = subprocess.check_output(line, cwd=ROOT, text=True).splitlines()
    assert [name for name in ignored if "__pycache__" not in name] == []
