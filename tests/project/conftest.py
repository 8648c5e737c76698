import json
import os
import shlex
import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest

from cgray.toolchain import triples, zig
from cgray.toolchain.objects import sizes
from search.cli.main import main

EXAMPLE = Path(__file__).with_name("example")
SOURCES = ("src/calc.c", "src/pack.c", "src/sum.c", "tests/main.c")


class Workshop:
    """A copy of the example project, in a folder with a space, a comma and an accent."""

    def __init__(self, parent):
        self.root = Path(shutil.copytree(EXAMPLE, parent / "my kit, é"))
        self.run = self.root / "run"
        self.database = self.root / "compile_commands.json"

    @staticmethod
    def need(*tools):
        for tool in tools:
            if not shutil.which(tool):
                pytest.skip(f"{tool} is not installed")

    def sh(self, *words, run=None, ok=True):
        path = f"{sysconfig.get_path('scripts')}:{os.environ['PATH']}"
        done = subprocess.run(
            words,
            cwd=self.root,
            env={**os.environ, "PATH": path, "CGRAY_RUN": str(run or "")},
            capture_output=True,
            text=True,
        )
        assert (done.returncode == 0) == ok, done.stdout + done.stderr
        return done

    def describe(self, start, sources=SOURCES):
        entries = [
            {"directory": str(self.root), "file": x, "arguments": [*start, "-c", x]}
            for x in sources
        ]
        self.database.write_text(json.dumps(entries))
        return self.database

    def tune(self, *args, evaluations=3):
        """A quick search, where the test is not about its quality."""
        keys = ["algorithm=random", "workers=0", f"budget.evaluations={evaluations}"]
        return main(["tune", *map(str, args), *keys, f"out={self.run}"])

    def units(self):
        listed = json.loads((self.run / "recipes.json").read_text())["units"]
        return {unit["source"]: unit for unit in listed}

    def size(self, path):
        return sizes((self.root / path).read_bytes()).total

    def clang(self):
        """The bundled clang, set up as an installed one is."""
        flags = [
            f"--target={triples.host()}",
            f"-resource-dir={zig.home() / 'lib'}",
            "-rtlib=libgcc",
        ]
        words = shlex.join([str(zig.home() / "zig"), "clang", "-Qunused-arguments", *flags])
        script = self.root.parent / "clang"
        script.write_text(f'#!/bin/sh\nexec {words} "$@"\n')
        script.chmod(0o700)
        return script

    def size_by_clang(self, *flags):
        """Of the test program, from plain clang -Oz."""
        self.sh(self.clang(), "-Oz", "-Iinclude", *flags, *SOURCES, "-o", "by-clang")
        self.sh("./by-clang")
        return self.size("by-clang")


@pytest.fixture
def shop(tmp_path, monkeypatch):
    Workshop.need("gcc", "cc")
    made = Workshop(tmp_path)
    monkeypatch.chdir(made.root)
    return made


@pytest.fixture(scope="session")
def tuned(tmp_path_factory):
    """Two units with recipes. The objective is not size, so GCC can't win them back."""
    Workshop.need("gcc", "cc")
    made = Workshop(tmp_path_factory.mktemp("tuned"))
    sources = [str(made.root / name) for name in SOURCES[:2]]
    database = made.describe(["gcc", "-O2", f"-I{made.root}/include"], sources)
    assert made.tune(database, "objective=instructions", evaluations=40) == 0
    assert all(unit["recipe"] for unit in made.units().values())
    return made
