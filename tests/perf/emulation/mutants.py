"""Plant miscompiles of one instruction each, and keep those that a program's own test shows.

    python tests/perf/emulation/mutants.py FOLDER [--split train|test] [--seed 0]

It writes FOLDER/mutants/SPLIT/TARGET/PROJECT-UNIT/N.o and mutants.json, beside reference.o (GCC -Os
-g) and the unchanged gcc.o and clang.o. An instruction is drawn uniformly, then one of the kinds of
fault that fit it. Each program and target has the same share, half from each compiler.
"""

import argparse
import itertools
import json
import math
import random
import re
import shutil
import subprocess
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path

from faults import Assembly
from running import link, run, system_calls
from units import (
    ENTRIES,
    HERE,
    SPLITS,
    TARGETS,
    build,
    clang,
    corpus_units,
    gcc,
    image_units,
    write_witness,
)

COMPILERS = ("gcc", "clang")
WANTED = {"train": 200, "test": 540}
# These fit nearly every instruction, so they are drawn less often, or they would be most mutants.
BLUNT = ("deletion", "register")
DRIVERS = HERE.parent / "corpus/drivers"
# The training images whose self-tests need neither a board nor files.
SELF_TESTS = {
    "littlefs": "main.c flash.c",
    "monocypher": "main.c",
    "tinyxml2": "main.cpp",
    "lua": "main.c",
}


def programs(split, folder):
    """Each program's units, and those of its test."""
    for unit in corpus_units(split):
        if driver := ENTRIES[unit.project].get("driver"):
            flags = ("-DSSIZE_MAX=__INT_MAX__", "-fno-exceptions", f"-I{unit.path.parent}")
            yield [unit], [unit._replace(path=DRIVERS / driver, flags=flags)]
    for project, group in itertools.groupby(image_units(split, folder), lambda x: x.project):
        if project in SELF_TESTS:
            units, files = list(group), f"{SELF_TESTS[project]} board/host.c board/report.c"
            yield units, [units[0]._replace(path=Path(x)) for x in files.split()]


class Subject:
    """A program and its test, for one target."""

    def __init__(self, units, tests, target, scratch):
        self.units, self.tests, self.target = units, tests, target
        self.name = f"{units[0].project} for {target}"
        self.folder = Path(tempfile.mkdtemp(dir=scratch))
        self.harness = system_calls(target, scratch)
        self.assembly = {}

    def prepare(self):
        """Whether both compilers' builds pass the test."""
        for test in self.tests:
            self.harness.append(self.folder / f"test-{test.name}.o")
            if not build(test, self.target, "gcc", self.harness[-1], "-c", "-O2"):
                return False
        for unit, compiler in itertools.product(self.units, COMPILERS):
            if not build(unit, self.target, compiler, source := self.folder / "unit.s", "-S"):
                return False
            self.assembly[unit, compiler] = Assembly(source.read_text(), self.target)
            assert self.assemble(source.read_text(), compiler, self.object(unit, compiler))
        outcomes, self.seconds = set(), 0
        for compiler in COMPILERS:
            if complaint := self.link(compiler):
                reason = re.search(r"undefined.*|multiple.*|$", complaint)[0] or complaint
                print(f"Leaving out {self.name}: {reason}")
                return False
            for _ in range(2):
                start = time.monotonic()
                outcomes.add(run(self.target, self.folder / "program", 20))
                self.seconds = max(self.seconds, 0.3 + 5 * (time.monotonic() - start))
        self.expected = outcomes.pop()
        if outcomes or self.expected.status:
            print(f"Leaving out {self.name}: its test fails or varies")
            return False
        return True

    def object(self, unit, compiler):
        return self.folder / f"{unit.name}.{compiler}.o"

    def assemble(self, text, compiler, out):
        words = gcc(self.target) if compiler == "gcc" else clang(self.target, "c")
        words = [*words, "-c", "-xassembler", "-", "-o", out]
        return not subprocess.run(words, input=text, text=True, capture_output=True).returncode

    def link(self, compiler, unit=None, mutant=None):
        objects = [mutant if x == unit else self.object(x, compiler) for x in self.units]
        program, language = self.folder / "program", self.units[0].language
        return link(self.target, [*self.harness, *objects], program, language)

    def mutants(self, compiler, rng, tally):
        """Without end: a unit, an object of it that fails the test, and its description."""
        sites = [(x, at) for x in self.units for at in self.assembly[x, compiler].functions]
        mutant, seen = self.folder / "mutant.o", set()
        while True:
            unit, at = rng.choice(sites)
            assembly = self.assembly[unit, compiler]
            faults = assembly.faults(at)
            (kind,) = rng.choices(list(faults), [1 if x in BLUNT else 4 for x in faults])
            after = rng.choice(faults[kind]).strip()
            if (unit, at, after) in seen:
                continue
            seen.add((unit, at, after))
            built = self.assemble(assembly.changed(at, after), compiler, mutant)
            if not built or self.link(compiler, unit, mutant):
                tally["did not build"] += 1
                continue
            outcome = run(self.target, self.folder / "program", self.seconds)
            failure = outcome.difference(self.expected)
            tally["kept" if failure else "passed the test"] += 1
            if failure:
                description = {
                    "compiler": compiler,
                    "function": assembly.functions[at],
                    "kind": kind,
                    "before": assembly.instruction(at),
                    "after": after,
                    "test": failure,
                }
                yield unit, mutant.read_bytes(), description

    def plant(self, count, seed, out, tally):
        kept = defaultdict(list)
        for compiler in COMPILERS:
            rng = random.Random(f"{seed}/{self.name}/{compiler}")
            for unit, *mutant in itertools.islice(self.mutants(compiler, rng, tally), count):
                kept[unit].append(mutant)
        for unit, mutants in kept.items():
            (folder := out / self.target / unit.name).mkdir(parents=True)
            assert build(unit, self.target, "gcc", folder / "reference.o", "-c", "-g")
            write_witness(unit, self.target, folder / "reference.o")
            for compiler in COMPILERS:
                shutil.copyfile(self.object(unit, compiler), folder / f"{compiler}.o")
            listed = []
            for number, (code, description) in enumerate(mutants):
                (folder / f"{number}.o").write_bytes(code)
                listed.append({"file": f"{number}.o", **description})
            (folder / "mutants.json").write_text(json.dumps(listed, indent=1) + "\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--split", choices=SPLITS)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    folder = options.folder.absolute()
    for split in [options.split] if options.split else SPLITS:
        shutil.rmtree(out := folder / "mutants" / split, ignore_errors=True)
        with tempfile.TemporaryDirectory() as scratch:
            pairs = itertools.product(programs(split, folder), TARGETS)
            subjects = (Subject(*program, target, Path(scratch)) for program, target in pairs)
            subjects, tally = [x for x in subjects if x.prepare()], Counter()
            count = math.ceil(WANTED[split] / len(subjects) / len(COMPILERS))
            for subject in subjects:
                subject.plant(count, options.seed, out, tally)
                print(f"{split}, after {subject.name}: {dict(tally)}", flush=True)


if __name__ == "__main__":
    main()
