"""`cgray play`: step through passes by hand."""

import cmd
import difflib
import os
import shlex
import sys
from typing import TYPE_CHECKING

from cgray.base.errors import CgrayError, UsageError, unknown
from cgray.base.files import explain
from search.cli import arguments
from search.driver.lists import split_list

if TYPE_CHECKING:
    from cgray.wrappers import ForkOnStep

_USAGE = """\
usage: cgray play [BENCHMARK] [reward=IrInstructionCount] [start=scratch] [copt=FLAGS]

Step through passes by hand. Commands are read from the terminal, or from standard input.

"""
_COMMANDS = """\
  PASS ...        run passes, by name or number
  undo [N]        take back the last N steps
  rewards [N]     try every pass from here, and list the N best
  diff [all]      how the last step, or all of them, changed the IR
  ir              the whole module
  observe NAME    an observation, such as AutophaseDict
  history         each step, and its reward
  check           replay the steps, then build and run the program beside the original
  command         an opt command that repeats the steps
  save FILE       write the module as .ll or .bc
  reset           start again
  quit
"""
_KEYS = {
    "benchmark": "qsort",
    "reward": "IrInstructionCount",
    "start": "baseline",
    "passes": "default",
    "copt": "",
    "engine": "llvmlite",
}


def main(argv: list[str]) -> int:
    line = arguments.parse(argv)
    if line.help:
        print(_USAGE, _COMMANDS, sep="", end="")
        return 0
    from cgray.env.environment import LlvmEnv
    from cgray.wrappers import ForkOnStep
    from search.driver.settings import expand_passes

    for key in line.keys.keys() - _KEYS.keys():
        raise unknown("key", key, _KEYS, "--help lists them.")
    if len(line.words) + ("benchmark" in line.keys) > 1:
        raise UsageError("Give one benchmark, as in: cgray play qsort")
    keys = _KEYS | dict(zip(["benchmark"], line.words, strict=False)) | line.keys
    passes = expand_passes(split_list(keys["passes"]))
    inner = LlvmEnv(
        None, None, keys["reward"], passes=passes, start=keys["start"], engine=keys["engine"]
    )
    with ForkOnStep(inner) as env:
        name, copt = keys["benchmark"], keys["copt"]
        env.reset(benchmark=inner.make_benchmark(name, copt) if copt else name)
        player = _Player(env)
        print(f"{env.benchmark}: {player.standing()} `help` lists the commands.")
        player.cmdloop()
    return 0 if sys.stdin.isatty() else int(player.has_failed)


class _Player(cmd.Cmd):
    def __init__(self, env: "ForkOnStep") -> None:
        super().__init__()
        self.prompt = "cgray> " if sys.stdin.isatty() else ""
        self._env, self.has_failed = env, False
        self._space = env._compiler_env.action_space
        self._first, self._rewards = env.ir, list[float]()

    def standing(self) -> str:
        count, baseline = (self._env.observation[f"IrInstructionCount{x}"] for x in ("", "Oz"))
        total = self._env.episode_reward
        return f"{count:,} instructions, and -Oz has {baseline:,}. The return is {total:g}."

    def parseline(self, line: str) -> tuple[str, str, str]:
        """A pass's name has hyphens, and must not be cut at the first."""
        word, _, rest = line.strip().partition(" ")
        return "help" if word == "?" else word, rest.strip(), line.strip()

    def onecmd(self, line: str) -> bool:
        try:
            return bool(line.strip()) and super().onecmd(line)
        except (CgrayError, ValueError) as error:
            print(str(error).replace("`action_space.names`", "`cgray passes`"), file=sys.stderr)
        except OSError as error:
            if isinstance(error, BrokenPipeError):
                raise
            print(explain(error), file=sys.stderr)
        self.has_failed = True
        return False

    def completenames(self, text: str, *_: object) -> list[str]:
        passes = [name for name in self._space.names if name.startswith(text)]
        return [*super().completenames(text), *passes]

    def default(self, line: str) -> None:
        actions = [int(x) if x.isdecimal() else self._space[x] for x in line.split()]
        for name in [self._space.to_string(action) for action in actions]:
            _, reward, _, truncated, info = self._env.step(name)
            if truncated:
                self._env.undo()
                raise CgrayError(f"{name} failed, and is taken back. {info['error_details']}")
            self._rewards.append(reward)
            is_same = self._env.ir == self._before()
            print(f"{name}: {'no effect' if is_same else f'reward {reward:+g}'}. {self.standing()}")

    def do_undo(self, count: str) -> None:
        if (steps := _count(count, 1)) > len(self._env.stack):
            raise UsageError(f"Only {len(self._env.stack)} steps can be taken back.")
        for _ in range(steps):
            self._env.undo()
            self._rewards.pop()
        print(self.standing())

    def do_rewards(self, count: str) -> None:
        shown, earned, failed = _count(count, 0), {}, []
        for name in self._space.names:
            with self._env.env.fork() as fork:
                _, reward, _, truncated, _ = fork.step(name)
            failed += [name] * truncated
            earned[name] = 0 if truncated else reward
        ranked = sorted((x for x in earned if earned[x]), key=lambda x: -earned[x])
        for name in ranked[: shown or None]:
            print(f"{earned[name]:+12g}  {self._space[name]:3}  {name}")
        print(f"{len(earned) - len(ranked) - len(failed)} passes earn nothing.")
        if failed:
            print(f"These fail: {' '.join(failed)}")

    def do_diff(self, extent: str) -> None:
        if extent not in ("", "all"):
            raise UsageError("Give diff, or diff all.")
        before = self._first if extent else self._before()
        sides = before.splitlines(), self._env.ir.splitlines()
        print(
            "\n".join(difflib.unified_diff(*sides, "before", "after", lineterm="")) or "No change."
        )

    def do_ir(self, _: str) -> None:
        print(self._env.ir)

    def do_observe(self, name: str) -> None:
        print(self._env.observation[name])

    def do_history(self, _: str) -> None:
        for step, (action, reward) in enumerate(zip(self._env.actions, self._rewards, strict=True)):
            print(f"{step + 1:4}  {reward:+12g}  {self._space.names[action]}")

    def do_check(self, _: str) -> None:
        if not (result := self._env.validate()).okay():
            raise CgrayError(result.error_details)
        verdict = "passed" if result.benchmark_semantics_validated else "unchecked"
        print(f"{verdict}{f': {result.note}' if result.note else ''}")

    def do_command(self, _: str) -> None:
        print(self._env.commandline())

    def do_save(self, text: str) -> None:
        path = os.path.expanduser(" ".join(shlex.split(text)))  # noqa: PTH111  It never raises.
        if not path.endswith((".ll", ".bc")):
            raise UsageError("Name a .ll or .bc file, as in: save best.ll")
        write = self._env.write_ir if path.endswith(".ll") else self._env.write_bitcode
        print(f"Wrote {write(path)}")

    def do_reset(self, _: str) -> None:
        self._env.reset()
        self._rewards.clear()
        print(self.standing())

    def do_help(self, arg: str) -> None:
        print(_COMMANDS, end="")

    def do_quit(self, _: str) -> bool:
        return True

    do_exit = do_EOF = do_quit

    def _before(self) -> str:
        return str((self._env.stack[-1:] or [self._env])[0].get_wrapper_attr("ir"))


def _count(text: str, default: int) -> int:
    if text and not text.isdecimal():
        raise UsageError(f"Expected a number, not {text!r:.100}.")
    return int(text or default)
