"""Find the passes that abort, miscompile or vary, by building and running random sequences.

    python tests/perf/campaign.py --seed 0 --trials 1000 [--default] [--focus PASS,...]

Each failure is minimised and printed with the pass that it blames. Exits 1 if that is a default.
"""

import argparse
import collections
import os
import pickle
import random
import re
import resource
import signal
import sys
import tempfile
import time
from dataclasses import dataclass

from cgray.base.errors import CompileError
from cgray.checks.run import Reference
from cgray.datasets import find_sources
from cgray.llvm.engine import LlvmError
from cgray.llvm.module import Module
from cgray.llvm.passes import catalogue, default_passes
from cgray.programs.benchmark import Benchmark

PASS_SECONDS = 20
STRIKES = 3  # A pass is no longer drawn after this many failures, as minimising is slow.
BUILT = ("miscompile", "does not compile")
# Most passes do nothing to code whose variables are still in memory.
OPENINGS = ([], ["mem2reg"], ["sroa"], ["sroa", "simplifycfg", "loop-rotate"], ["Oz"])


@dataclass
class Subject:
    benchmark: Benchmark
    reference: Reference
    instructions: int
    exported: frozenset[str]


@dataclass
class Outcome:
    failure: str = ""
    detail: str = ""
    bitcode: bytes = b""
    effective: tuple[str, ...] = ()
    steps: int = 0
    """How many actions it took for the result to vary."""


def load(specs):
    """Each program as clang prepares it for -Oz and for -O3, as `minsize` holds passes back."""
    for source in (source for spec in specs for source in find_sources(spec)):
        for level in ("Oz", "O3"):
            benchmark = source.read(level=level).compile()
            reference = Reference(benchmark)
            verdict = reference.check(benchmark.to_object(benchmark.bitcode))
            if verdict.outcome != "passed":
                print(f"Leaving out {source.name}: {verdict.note}")
                break
            module = Module(benchmark.bitcode)
            yield Subject(
                benchmark, reference, module.instruction_count(), module.exported_symbols()
            )


def lacks_unwind_table(text):
    groups = set(re.findall(r"^attributes (#\d+) = .*\buwtable\b", text, re.MULTILINE))
    definitions = re.findall(r"^define .*", text, re.MULTILINE)
    return any(groups.isdisjoint(line.split()) for line in definitions)


def explain_difference(benchmark, actions):
    """Chance would mislead minimising, so step many copies together to see where they part."""
    copies = [Module(benchmark.bitcode) for _ in range(12)]
    for count, action in enumerate(actions, 1):
        for module in copies:
            module.run(benchmark.pipeline([action]), benchmark.target)
        if len({module.text() for module in copies}) > 1:
            return Outcome("varies", steps=count)
    return Outcome("differs step by step")


def optimise(subject, actions):
    """Twice, at different addresses: in one pipeline as a search does, then step by step."""
    benchmark = subject.benchmark
    whole, stepped = Module(benchmark.bitcode), Module(benchmark.bitcode)
    unwinds = not lacks_unwind_table(whole.text())
    whole.run(benchmark.pipeline(actions), benchmark.target)
    whole.verify()
    effective, before = [], stepped.bitcode()
    for action in actions:
        stepped.run(benchmark.pipeline([action]), benchmark.target)
        if (after := stepped.bitcode()) != before:
            effective.append(action)
        before = after
    if (text := whole.text()) != stepped.text():
        return explain_difference(benchmark, actions)
    if whole.exported_symbols() != subject.exported:
        return Outcome("changes exported symbols")
    if unwinds and lacks_unwind_table(text):
        return Outcome("drops unwind tables")
    return Outcome(bitcode=whole.bitcode(), effective=tuple(effective))


def in_fork(subject, actions):
    """A fork, rather than a new process, since minimising an abort repeats it many times."""
    with tempfile.TemporaryFile() as result, tempfile.TemporaryFile() as stderr:
        if not (child := os.fork()):
            try:
                os.dup2(stderr.fileno(), 2)
                resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
                resource.setrlimit(resource.RLIMIT_CPU, (PASS_SECONDS, PASS_SECONDS + 1))
                try:
                    outcome = optimise(subject, actions)
                except LlvmError as error:
                    outcome = Outcome("invalid", str(error).splitlines()[0])
                pickle.dump(outcome, result)
                result.flush()
                os._exit(0)
            finally:
                os._exit(1)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        result.seek(0)
        stderr.seek(0)
        if status == -signal.SIGXCPU:
            return Outcome("hangs")
        if status:
            return Outcome("aborts", f"{status} {stderr.read().decode(errors='replace')[-200:]}")
        return pickle.load(result)


def attempt(subject, actions, build=True):
    outcome = in_fork(subject, actions)
    if outcome.failure or not build:
        return outcome
    try:
        verdict = subject.reference.check(subject.benchmark.to_object(outcome.bitcode))
    except CompileError as error:
        return Outcome("does not compile", str(error)[:300])
    return Outcome("miscompile", verdict.note) if verdict.outcome == "miscompile" else outcome


def minimise(subject, actions, failure):
    """Drop runs of actions, from long to short, while the same kind of failure remains."""
    width = len(actions) // 2
    while width:
        for start in reversed(range(0, len(actions), width)):
            shorter = actions[:start] + actions[start + width :]
            if attempt(subject, shorter, failure in BUILT).failure == failure:
                actions = shorter
        width //= 2
    return actions


def blame(subject, actions):
    """The last action that clang itself never runs, as it is the least tested, or else the last."""
    standard = set(re.findall(r"[\w-]+", ",".join(subject.benchmark.pipelines.values())))
    standard |= {"function-simplification", "scc-oz-module-inliner"}

    def is_rare(action):
        names = re.findall(r"[\w-]+", catalogue()[action].pipeline.split("<")[0])
        return not standard.issuperset(names)

    return (list(filter(is_rare, actions)) or actions)[-1]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--seconds", type=float, default=float("inf"), help="stop early")
    parser.add_argument("--benchmarks", default="builtin,csmith:1:9")
    parser.add_argument("--default", action="store_true", help="draw no opt-in pass")
    parser.add_argument("--focus", default="", help="passes of which each trial gets three")
    options = parser.parse_args()

    subjects = list(load(options.benchmarks.split(",")))
    weights = [max(subject.instructions, 1500) ** -1.5 for subject in subjects]  # Small is quick.
    pool = list(default_passes() if options.default else catalogue())
    focus = list(filter(None, options.focus.split(",")))
    strikes, effective = collections.Counter(), collections.Counter()
    deadline, trials, steps = time.monotonic() + options.seconds, 0, 0
    while trials < options.trials and time.monotonic() < deadline:
        rng = random.Random(f"{options.seed}/{trials}")
        (subject,) = rng.choices(subjects, weights)
        actions = rng.choices(pool, k=rng.randint(10, 50))
        for extra in rng.choices(focus, k=3) if focus else ():
            actions.insert(rng.randint(0, len(actions)), extra)
        actions = [x for x in rng.choice(OPENINGS) + actions if strikes[x] < STRIKES]
        outcome = attempt(subject, actions)
        trials, steps = trials + 1, steps + len(actions)
        effective.update(outcome.effective)
        if outcome.failure:
            if outcome.steps:
                actions = actions[: outcome.steps]
                culprit = actions[-1]
            else:
                actions = minimise(subject, actions, outcome.failure)
                culprit = blame(subject, actions)
            strikes[culprit] += 1
            where = f"{subject.benchmark} -{subject.benchmark.level}"
            print(f"{culprit} {outcome.failure}: {where} {','.join(actions)}", flush=True)
            if outcome.detail:
                print("   ", outcome.detail.strip(), flush=True)
    print(f"{trials} sequences, {steps} steps, {len(subjects)} modules. Blamed: {dict(strikes)}")
    print("Never changed a module:", ", ".join(x for x in pool if not effective[x]))
    return int(not strikes.keys().isdisjoint(default_passes()))


if __name__ == "__main__":
    sys.exit(main())
