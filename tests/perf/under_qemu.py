"""A check that a Cortex-M candidate prints what its baseline does."""

import subprocess
import tempfile
from pathlib import Path

from cgray import Check, Verdict


class SameOutput(Check):
    def start(self, baseline):
        self._expected = _run(baseline)
        assert self._expected, f"{baseline.benchmark} prints nothing, or fails"

    def check(self, candidate):
        is_same = _run(candidate) == self._expected
        return Verdict("passed") if is_same else Verdict("miscompile", "its output differs")


def _run(artifact):
    with tempfile.TemporaryDirectory() as folder:
        (program := Path(folder, "program")).write_bytes(artifact.link())
        program.chmod(0o700)
        words = ["timeout", "20", "qemu-arm", program]
        done = subprocess.run(words, cwd=folder, capture_output=True)
    return None if done.returncode else done.stdout
