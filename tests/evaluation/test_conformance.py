"""Every built-in objective and check conforms, and the conformance tests catch broken ones."""

import importlib
import inspect
import os
import pkgutil
import random
import shutil
import subprocess
import sys
import threading

import pytest

import cgray
from cgray import Check, Objective, Verdict
from cgray.checks.built_in import BuiltInChecks
from cgray.checks.contract.check import ContractCheck
from cgray.checks.contract.images import ImageCheck
from cgray.checks.run import RunCheck
from cgray.compilers.registry import compiler_for
from cgray.evaluation import conformance
from cgray.evaluation.goal import BUILT_IN, Goal
from cgray.evaluation.task import Task
from cgray.programs import gcc as gcc_programs
from cgray.programs.source import Source, SourceFile
from cgray.toolchain import gcc
from search.testing import check_check, check_objective

PROGRAM = """
#include <stdio.h>
static int square(int x) { return x * x; }
int main(int count, char **words) { printf("%d\\n", square(count + 6)); }
"""
MEASURE = 'echo "{\\"file\\": $(wc -c < {}.o)}"'
OBJECTIVES = {**dict.fromkeys(BUILT_IN, ""), "file": MEASURE}
CHECKS = [
    ContractCheck(),
    RunCheck(),
    BuiltInChecks(),
    cgray.EmulationCheck(quick=True),
    "{} | grep 49",
]


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    (path := tmp_path_factory.mktemp("conformance") / "square.c").write_text(PROGRAM)
    return cgray.make_benchmark(path)


def plugin(base, **members):
    """An instance of a class that workers can't import, so that it is sent by value."""
    return type("Mine", (base,), {"__module__": "__main__", **members})()


@pytest.mark.parametrize("name", OBJECTIVES)
def test_a_built_in_objective_conforms(program, name):
    check_objective(name, program, measure=OBJECTIVES[name])


@pytest.mark.skipif(not shutil.which("qemu-x86_64"), reason="needs QEMU")
def test_the_count_of_instructions_conforms(program):
    task, built = conformance._candidates(program, Goal.of("executed", check="qemu-x86_64 {}"))
    asking = conformance._start_objective, conformance._cost, "cost"
    assert len(set(conformance._steady_answers(task, built, *asking))) > 1


@pytest.mark.parametrize("check", CHECKS, ids=lambda x: type(x).__name__)
def test_a_built_in_check_conforms(program, check):
    check_check(check, program)


@pytest.mark.skipif(not shutil.which("gcc"), reason="needs GCC")
def test_objectives_and_checks_are_tried_on_gccs_builds_too(tmp_path):
    (path := tmp_path / "square.c").write_text(PROGRAM)
    source = Source("square", (SourceFile(path),))
    program = gcc_programs.read(source, gcc.find("gcc"), (), "Oz").compile()
    check_objective("file", program, measure=MEASURE)
    for check in BuiltInChecks(), "{} | grep 49":
        check_check(check, program)
    with pytest.raises(AssertionError, match="depends on the recipe"):
        check_objective(plugin(Objective, cost=lambda _, x: len(x.recipe.parameters)), program)
    with pytest.raises(AssertionError, match="only traps"):
        check_check("test -s {}", program)


def test_an_images_check_gives_steady_verdicts_and_passes_nothing_unrun(image_benchmark):
    image = compiler_for(image_benchmark)
    recipes = [image.baseline, *(route.baseline for route in image.alternatives)]
    built = conformance._build(image_benchmark, recipes)
    task = Task(image_benchmark, Goal.of(check=ImageCheck()), baseline=built[0])
    asking = conformance._start_check, conformance._outcome, "verdict"
    assert conformance._steady_answers(task, built, *asking) == ["unchecked"] * 3


def test_no_built_in_implementation_is_left_out():
    found = set()
    for package in map(importlib.import_module, ["cgray.checks", "cgray.evaluation"]):
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            classes = inspect.getmembers(importlib.import_module(module.name), inspect.isclass)
            found |= {x for _, x in classes if issubclass(x, Check | Objective)}
    tested = [*BUILT_IN.values(), *(Goal.of(check=check).check for check in CHECKS), ImageCheck()]
    tested.append(Goal.of("executed", check="qemu-arm {}").objective)
    assert {x for x in found if not inspect.isabstract(x)} == set(map(type, tested))


BROKEN_OBJECTIVES = {
    "Unknown baseline": {"baseline": "O2"},
    "noisy must be True or False": {"noisy": "no"},
    "unit must be text": {"unit": None},
    "can't be pickled": {"start": lambda self, _: setattr(self, "lock", threading.Lock())},
    "untuned build.* is -1": {"cost": lambda self, x: -1},
    "candidate: .* is nan": {"cost": lambda self, x: 1 if x.recipe.actions else float("nan")},
    "is 0, .* above 0": {"noisy": True, "cost": lambda self, x: len(x.recipe.actions)},
    "asked again. If it is meant to vary": {"cost": lambda self, x: random.random()},
    "in another process": {"cost": lambda self, x: os.getpid()},
    "depends on the recipe": {"cost": lambda self, x: len(x.recipe.actions)},
    "ends the process": {"cost": lambda self, x: os._exit(1)},
}
BROKEN_CHECKS = {
    "fails on the untuned build": lambda self, x: Verdict("invalid", "I like nothing"),
    "must give a Verdict, not None": lambda self, x: (
        Verdict("unchecked") if x.recipe.actions else None
    ),
    "raised IndexError": lambda self, x: Verdict("unchecked", x.recipe.actions[0]),
    "passes a program that only traps": lambda self, x: Verdict("passed"),
}


@pytest.mark.parametrize("problem", BROKEN_OBJECTIVES)
def test_a_broken_objective_is_caught(program, problem):
    members = {"cost": lambda self, x: x.metrics["size"]} | BROKEN_OBJECTIVES[problem]
    with pytest.raises(AssertionError, match=problem):
        check_objective(plugin(Objective, **members), program)


@pytest.mark.parametrize("problem", BROKEN_CHECKS)
def test_a_broken_check_is_caught(program, problem):
    with pytest.raises(AssertionError, match=problem):
        check_check(plugin(Check, check=BROKEN_CHECKS[problem]), program)


def test_a_check_that_depends_on_the_order_of_candidates_is_caught(program):
    class Impatient(Check):
        def start(self, baseline):
            self.verdicts = {}

        def check(self, candidate):
            is_early = len(self.verdicts) < 2
            verdict = Verdict("unchecked" if is_early else "invalid")
            return self.verdicts.setdefault(candidate.code, verdict)

    with pytest.raises(AssertionError, match=r"verdict changes .* another process or order"):
        check_check(Impatient(), program)


def test_a_command_without_a_place_for_the_file_is_caught(program):
    with pytest.raises(AssertionError, match=r"needs \{\}"):
        check_check("make test", program)


def test_importing_the_conformance_tests_loads_nothing_heavy():
    heavy = "{'ray', 'llvmlite', 'pandas', 'numpy', 'cgray.datasets'}"
    code = f"import sys, search.testing; print(*{heavy} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code]).split() == []
