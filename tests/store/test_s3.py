"""Runs s3_cases.py where loopback is the only network, as S3 clients look for cloud addresses."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize("cases", ["kills", "not kills"])
def test_runs_on_s3(cases, tmp_path):
    alone = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    if not shutil.which("unshare") or subprocess.run([*alone, "true"]).returncode:
        pytest.skip("needs root and iproute2, for a network namespace")
    options = ["-q", "-p", "no:cacheprovider", f"--basetemp={tmp_path}/inner", "-k", cases]
    line = [sys.executable, "-m", "pytest", *options, Path(__file__).with_name("s3_cases.py")]
    environment = {k: x for k, x in os.environ.items() if not k.startswith(("AWS_", "PYTEST_"))}
    done = subprocess.run([*alone, *line], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
