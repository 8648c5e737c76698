"""A write that fails for want of space is never a pass, and never a traceback."""

import shutil
import subprocess
import sys

import pandas as pd
import pytest

PRINTING = """
#include <stdio.h>
int main(void) {
    FILE *file = OPEN;
    for (int i = 0; i < 2000000; i++) fputc(i == 1999000 ? LATE : 'a', file);
    fflush(file);
    AFTER;
}
"""
READ_BACK = 'rewind(file); int c, n = 0; while ((c = fgetc(file)) > 0) n += c; printf("%d", n)'
COMPARE = """
import sys
from cgray import make_benchmark
from cgray.checks.run import Reference
for opening, after in zip(sys.argv[1::2], sys.argv[2::2]):
    right, wrong = (
        make_benchmark("a.c", [f"-DOPEN={opening}", f"-DAFTER={after}", f"-DLATE={late}"],
                       output_files=["out"])
        for late in (97, 98)
    )
    verdict = Reference(right).check(wrong.to_object(wrong.bitcode))
    print(f"{verdict.outcome}: {verdict.note}")
"""


@pytest.fixture
def with_small_disk(tmp_path):
    """Runs a shell script in a folder whose `disk` holds 1 MiB."""
    (tmp_path / "disk").mkdir()

    def run(script, *args):
        mounted = f"mount -t tmpfs -o size=1m none disk && {script}"
        command = ["unshare", "--mount", "sh", "-c", mounted, "sh", *args]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    if not shutil.which("unshare") or run("true").returncode:
        pytest.skip("Mounting a small disk needs root.")
    return run


def test_a_late_miscompile_never_passes(with_small_disk, tmp_path):
    (tmp_path / "a.c").write_text(PRINTING)
    cases = ["stdout", "", "stderr", "", 'fopen("out", "w")', ""]
    cases += ['fopen("gone", "w+")', f'{READ_BACK}; remove("gone")']
    done = with_small_disk('TMPDIR=$PWD/disk "$@"', sys.executable, "-c", COMPARE, *cases)
    unchecked = (
        "unchecked: the unoptimised program could not write all of its output, as the temporary "
        "folder, TMPDIR, is full"
    )
    assert done.stdout.splitlines() == [
        "miscompile: its standard output changed",
        "miscompile: its standard error changed",
        unchecked,
        unchecked,
    ], done.stderr


@pytest.mark.parametrize("name", ["scores.parquet", "scores.csv"])
def test_evaluate_says_that_the_disk_is_full_and_resumes(with_small_disk, cgray, tmp_path, name):
    (tmp_path / "pairs.csv").write_text("id,benchmark,passes\na,crc32,Oz\n")
    script = (
        'cat /dev/zero >disk/filler 2>/dev/null; "$@"; echo "status $?"; '
        f'rm disk/filler; "$@" resume=true; cp disk/{name} .'
    )
    done = with_small_disk(script, *cgray, "evaluate", "pairs.csv", "workers=0", f"out=disk/{name}")
    assert done.stderr.splitlines()[0] == (
        f"cgray: Could not write to disk/{name}: No space left on device. "
        "Free some space, then continue with resume=true."
    )
    assert done.stdout.startswith("status 2\n1 ok")
    read = pd.read_csv if name.endswith("csv") else pd.read_parquet
    assert list(read(tmp_path / name).ratio) == [1]
