"""List the corpus with its instruction counts, downloading it if need be.

python tests/perf/corpus [SET] [--only NAME...] [--check]
"""

import argparse
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

import corpus
from cgray.base.errors import CgrayError
from cgray.evaluation.goal import Goal
from cgray.evaluation.supervisor import Supervisor
from cgray.evaluation.task import Task
from cgray.llvm.module import Module
from cgray.programs.benchmark import Benchmark
from cgray.programs.harness import trial_object
from cgray.toolchain import clang
from cgray.toolchain.objects import sizes
from search.driver.programs import Compiling


def clang_bytes(name: str) -> int:
    """The size of the object that plain `clang -Oz` makes from the source."""
    file = corpus.source_file(name)
    language = file.language or "c"
    text = clang.preprocess(file.path, language, file.preprocessing, "Oz", cwd=file.directory)
    kind = "cpp-output" if language == "c" else "c++-cpp-output"
    return sizes(trial_object(text, kind, ["-Oz"])).total


def check(supervisor: Supervisor, benchmark: Benchmark) -> tuple[bool, str]:
    """Whether the baseline that a search would get is real clang's, and passes its check."""
    searched = Compiling().read(benchmark, "Oz").compile()
    baseline = supervisor.survey(Task(searched, Goal.of("size"))).baseline
    real = clang_bytes(benchmark.name)
    figures = f"{baseline.instructions:8,}{baseline.size:8,}{real:8,}"
    sound = baseline.size == real and baseline.validation == "passed"
    return sound, f"{figures}  {baseline.validation} {baseline.note}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("split", nargs="?", choices=corpus.SPLITS)
    parser.add_argument("--only", nargs="+", metavar="NAME", help="programs of the set given")
    parser.add_argument("--check", action="store_true", help="build and run the test programs")
    args = parser.parse_args()
    checks = f"{'Oz':>8}{'bytes':>8}{'clang':>8}" if args.check else ""
    print(f"{'set':12}{'program':20}{'instructions':>12}{checks}")
    failed = False
    with Supervisor() as supervisor:
        for split in [args.split] if args.split else corpus.SPLITS:
            for benchmark in corpus.programs(split, args.only):
                with Module(benchmark.bitcode) as module:
                    line = f"{split:12}{benchmark.name:20}{module.instruction_count():12,}"
                if args.check and split not in ("train", "train-prior"):
                    sound, figures = check(supervisor, benchmark)
                    failed |= not sound
                    line += figures + ("" if sound else " FAILED")
                print(line.rstrip(), flush=True)
    return int(failed)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except CgrayError as error:
        sys.exit(str(error))
