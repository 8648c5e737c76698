import contextlib
import os

import pytest

# On each held benchmark, its candidates wait in turn at a FIFO of that benchmark's own.
GATED = """
from dataclasses import dataclass
from search import Recipe
from search.evolutionary import Evolutionary

@dataclass(kw_only=True)
class Gated(Evolutionary):
    gates: str = ""
    _sent = _answered = 0

    def ask(self):
        if not (name := self.problem.benchmark).startswith("held"):
            return super().ask()
        if self._sent == self._answered < (15 if name == "held0.c" else 1):
            self._sent += 1
            waiting = f"memprof-use<profile-filename={self.gates}/{name}.gate>"
            return Recipe((waiting, *["dce"] * self._sent))

    def tell(self, evaluation):
        self._answered += 1
        if not self._sent:
            super().tell(evaluation)
"""


class Gates:
    """They keep a sweep from finishing before it has been disturbed."""

    def __init__(self, folder):
        self._folder = folder
        (folder / "gated.py").write_text(GATED)

    def sweep(self, held):
        """The words of a sweep with this many held benchmarks, beside two others."""
        names = [f"held{number}.c" for number in range(held)]
        for name in names:
            (self._folder / name).write_text("int main(void) { return 0; }")
            os.mkfifo(self._folder / f"{name}.gate")
        keys = ["algorithms=random,gated:Gated", f"benchmark=crc32,qsort,{','.join(names)}"]
        return ["sweep", *keys, "limits.seconds=900", f"algorithm.gates='{self._folder}'"]

    def let_one_through(self, name="held0.c.gate"):
        with contextlib.suppress(OSError):
            os.close(os.open(self._folder / name, os.O_WRONLY | os.O_NONBLOCK))

    def remove(self, *numbers):
        for number in numbers:
            (self._folder / f"held{number}.c.gate").rename(self._folder / "removed")
            self.let_one_through("removed")


@pytest.fixture
def gates(tmp_path):
    return Gates(tmp_path)
