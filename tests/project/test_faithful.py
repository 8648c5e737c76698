"""What is shipped, beside what the project's own compiler builds.

A case has a `cc`, a `unit` and further `files`. Its `probe` is a shell command that looks at
unit.o, and must print the same for both objects. `then` edits the folder after tuning. A case with
a `reason` must stay with GCC for that reason, and with its own flags too if it is `untouched`. Any
other must be shipped from clang.
"""

import json
import re
import shlex
import tomllib
from pathlib import Path

import pandas as pd
import pytest

from cgray.toolchain.objects import sizes

# Ordinary code on which clang beats GCC, so that cgray wants to ship clang's object.
BALLAST = """
#define MIX(n) unsigned mix##n(void) { unsigned h = n + 1; for (int i = 0; i < 60; i++) \\
    h = ((h * (33 + 2 * n)) ^ (h >> 3) ^ (h << 7)) + 0x9e3779b9u; return h; }
MIX(0) MIX(1) MIX(2) MIX(3) MIX(4) MIX(5)
"""
CASES = {
    name: case
    for path in sorted(Path(__file__).with_name("faithful").glob("*.toml"))
    for name, case in tomllib.loads(path.read_text()).items()
}

RUNS = [(name, "any" if "reason" in case else "clang") for name, case in CASES.items()]
RUNS += [(name, "own") for name, case in CASES.items() if "probe" in case and "reason" not in case]


@pytest.mark.parametrize(("name", "compiler"), RUNS)
def test_what_is_shipped_means_the_same(name, compiler, shop, command):
    case = CASES[name]
    shop.need(case["cc"].split()[0])
    source = "unit.cpp" if "++" in case["cc"] else "unit.c"
    line = f"{case['cc']} -c {source} -o unit.o"
    files = {
        source: case["unit"] + BALLAST * case.get("ballast", True),
        "db.json": json.dumps([{"directory": ".", "file": source, "command": line}]),
    }
    for file, text in (files | case.get("files", {})).items():
        (shop.root / file).parent.mkdir(exist_ok=True)
        (shop.root / file).write_text(text)
    keys = [f"budget.evaluations={case.get('evaluations', 3)}", *case.get("keys", ())]
    tuned = command("tune", "db.json", "workers=0", "out=run", f"compiler={compiler}", *keys)
    assert tuned.returncode == 0, tuned.stderr
    (unit,) = pd.read_parquet("run/units.parquet").to_dict("records")

    def build(launcher):
        probe = f"CC={shlex.quote(case['cc'])}; {case.get('probe', ':')}"
        done = shop.sh("sh", "-c", f"CGRAY_STRICT=1 {launcher} {line} && {{ {probe}; }}", run="run")
        return done.stdout.split(), (shop.root / "unit.o").read_bytes()

    shop.sh("sh", "-c", case.get("then", ":"))
    (expected, plain), (seen, shipped) = build(""), build("cgray-cc")
    assert seen == expected and bool(expected) == ("probe" in case)
    if compiler != "clang":
        assert re.search(case.get("reason", ""), tuned.stdout) and b"clang" not in shipped
        if case.get("untouched"):
            assert unit["shipped"] == "compiler" and pd.isna(unit["compiler_tuned_bytes"])
            assert shipped == plain or "-flto" in line  # An LTO object holds random names.
        elif pd.notna(unit["shipped_bytes"]):
            assert shop.size("unit.o") == unit["shipped_bytes"] <= sizes(plain).total
    else:
        assert pd.isna(unit["note"]) and unit["best_bytes"] > 0
        assert unit["shipped_bytes"] == shop.size("unit.o")
        assert (b"clang version" in shipped) == (unit["shipped"] == "recipe")
        assert unit["shipped"] == "recipe" or not case.get("ballast", True)
