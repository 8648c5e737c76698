"""CompilerGym's leaderboard for instruction counts: its protocol, and its CSV of states."""

import argparse
import csv
import dataclasses
import io
import itertools
import os
import statistics
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from cgray.base.errors import CgrayError, UsageError
from cgray.base.files import write_whole
from cgray.base.terminal import as_cell, printable
from cgray.env.environment import LlvmEnv
from cgray.env.state import EnvState

__all__ = ["eval_llvm_instcount_policy", "read_states", "write_states"]

_COLUMNS = ("benchmark", "reward", "walltime", "commandline")
_REWARD = "IrInstructionCountOz"

_Path = str | os.PathLike[str]


def eval_llvm_instcount_policy(
    policy: Callable[[LlvmEnv], object],
    *,
    n: int = 10,
    test_dataset: _Path = "cbench-v1",
    max_benchmarks: int = 0,
    leaderboard_results: _Path = "llvm_instcount-results.csv",
    resume: bool = False,
    validate: bool = True,
) -> list[EnvState]:
    """Call `policy(env)` on a new episode, `n` times for each benchmark, and record where it ends.

    The script's command line overrides these arguments, as in `--n=5` or `--novalidate`.
    """
    given = {name: x for name, x in locals().items() if name != "policy"}
    options = _with_command_line(given)
    if options.n < 1 or options.max_benchmarks < 0:
        raise UsageError("n must be at least 1, and max_benchmarks at least 0.")
    path = Path(options.leaderboard_results).expanduser()
    if path.exists() and not options.resume:
        raise UsageError(f"{path} exists. Add --resume, or choose other --leaderboard_results.")
    states = read_states(path) if path.exists() else []
    with LlvmEnv(reward_space=_REWARD, start="scratch", cache_limit=0) as env:
        uris = env.datasets[options.test_dataset].benchmark_uris()
        names = list(itertools.islice(uris, options.max_benchmarks or None))
        done = Counter(state.benchmark for state in states)
        write_states(path, states)  # Rows are added in the usual order of columns.
        for repeat, name in itertools.product(range(options.n), names):
            if repeat >= done[name]:
                states.append(_episode(env, name, policy))
                write_states(path, states[-1:], append=True)
        states = [state for state in states if state.benchmark in names]
        print(_summary(states, path))
        if options.validate:
            _validate(env, states)
    return states


def write_states(path: _Path, states: Iterable[EnvState], *, append: bool = False) -> None:
    path, text = Path(path).expanduser(), io.StringIO()
    rows = [(as_cell(x.benchmark), x.reward, x.walltime, as_cell(x.commandline)) for x in states]
    is_new = not (append and path.exists())
    csv.writer(text, lineterminator="\n").writerows([_COLUMNS, *rows] if is_new else rows)
    if is_new:
        write_whole(path, text.getvalue().encode())
    else:
        with path.open("ab") as file:
            file.write(text.getvalue().encode())


def read_states(path: _Path) -> list[EnvState]:
    """A header may give the columns in any order. Without one, they are in the usual order."""
    csv.field_size_limit(2**31 - 1)
    try:
        with Path(path).expanduser().open(encoding="utf-8-sig", newline="") as file:
            reader = csv.reader(file, skipinitialspace=True, strict=True)
            rows = [(reader.line_num, [x.strip() for x in row]) for row in reader if any(row)]
    except (UnicodeError, csv.Error) as error:
        raise UsageError(f"{path} is not a CSV file in UTF-8: {error}.") from None
    header = [x.lower() for x in rows[0][1]] if rows else []
    has_header, states = set(header) >= set(_COLUMNS), []
    for line, cells in rows[has_header:]:
        try:
            row = dict(zip(header if has_header else _COLUMNS, cells, strict=False))
            name, command = (row[x].removeprefix("'") for x in ("benchmark", "commandline"))
            if not (name and command):
                raise ValueError("a cell is empty")
            reward = float(row["reward"]) if row["reward"] else None
            states.append(EnvState(name, command, float(row["walltime"] or 0), reward))
        except (ValueError, KeyError) as error:
            cause = error if len(cells) >= len(_COLUMNS) else f"it has {len(cells)} of them"
            raise UsageError(
                f"Line {line} of {path} must hold {', '.join(_COLUMNS)}, with commas between them "
                f"and points in the numbers: {cause}."
            ) from None
    return states


def _with_command_line(given: dict[str, Any]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description="Score a policy for the leaderboard.")
    for name, value in given.items():
        if isinstance(value, bool):
            parser.add_argument(f"--{name}", nargs="?", const=True, type=_is_true)
            parser.add_argument(f"--no{name}", dest=name, action="store_false")
        else:
            parser.add_argument(f"--{name}", type=int if isinstance(value, int) else str)
    return parser.parse_known_args(sys.argv[1:], argparse.Namespace(**given))[0]


def _is_true(text: str) -> bool:
    return bool(("false", "true").index(text.lower()))


def _episode(env: LlvmEnv, name: str, policy: Callable[[LlvmEnv], object]) -> EnvState:
    env.reset(benchmark=name)
    benchmark, start = env.benchmark, time.perf_counter()
    policy(env)
    seconds = time.perf_counter() - start
    if not env.in_episode or env.benchmark.key != benchmark.key or str(env.reward_space) != _REWARD:
        raise CgrayError(
            f"On {name}, the policy must leave an episode running, with that benchmark and reward."
        )
    env.reward[_REWARD]  # Catch up on steps that asked for other rewards.
    return dataclasses.replace(env.state, benchmark=name, walltime=seconds)


def _summary(states: list[EnvState], path: Path) -> str:
    rewards = [state.reward or 0 for state in states]
    mean = statistics.geometric_mean(rewards) if min(rewards) > 0 else 0
    seconds = statistics.fmean(state.walltime for state in states)
    return (
        f"{len(states):,} episodes in {printable(str(path))}. Geometric mean reward: {mean:.4f}. "
        f"Mean walltime: {seconds:.3f} s."
    )


def _validate(env: LlvmEnv, states: list[EnvState]) -> None:
    results = [env.validate(state) for state in dict.fromkeys(states)]
    if failed := [x for x in results if not x.okay()]:
        raise CgrayError(
            f"{len(failed):,} of {len(results):,} distinct episodes are not valid. "
            f"{failed[0].state.benchmark}: {failed[0].error_details}"
        )
    checked = sum(x.benchmark_semantics_validated for x in results)
    print(f"All {len(results):,} distinct episodes replay. {checked:,} were also run and checked.")
