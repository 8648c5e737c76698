"""GCC's command line as a Gymnasium environment."""

import dataclasses
import functools
import json
import os
import shlex
from collections.abc import Iterable, Sequence
from pathlib import Path

from cgray.base.errors import UsageError
from cgray.compilers.gcc.compiler import GccCompiler
from cgray.compilers.recipe import Recipe
from cgray.env.base import BenchmarkLike, CompilerEnv, PathLike, is_fixed
from cgray.env.gcc.actions import GccActionSpace, actions_for
from cgray.env.gcc.datasets import GccDatasets
from cgray.env.gcc.episode import GccEpisode
from cgray.env.gcc.observations import observations
from cgray.env.gcc.spec import GccSpec, describe
from cgray.env.rewards import Reward
from cgray.env.state import EnvState
from cgray.observations.spec import ObservationSpec
from cgray.programs.benchmark import Benchmark
from cgray.programs.gcc import GccBenchmark, read
from cgray.programs.source import Source, SourceFile
from cgray.toolchain import clang, gcc

_REMEMBERED_BENCHMARKS = 128


class GccEnv(CompilerEnv):
    """An action sets an option. Episodes end only if GCC fails, so add a time limit to train."""

    _episode: GccEpisode
    _settings = (*CompilerEnv._settings, "choices", "timeout")
    _rendered = "asm"

    def __init__(
        self,
        benchmark: BenchmarkLike | None = None,
        observation_space: str | ObservationSpec | None = None,
        reward_space: str | Reward | None = None,
        *,
        gcc_bin: PathLike = "gcc",
        copt: str | Sequence[str] = (),
        timeout: float | None = None,
        datasets_site_path: PathLike | None = None,
        render_mode: str | None = None,
    ) -> None:
        """`copt` holds flags for every source that is read, such as `-mcpu=cortex-m4`."""
        self._gcc, self._copt = _find(os.fspath(gcc_bin)), _words(copt)
        self.datasets = GccDatasets(
            datasets_site_path, functools.partial(_preprocess, self._gcc, self._copt)
        )
        self._load_once = functools.lru_cache(_REMEMBERED_BENCHMARKS)(self.datasets.benchmark)
        self._benchmark = first = self._load("qsort" if benchmark is None else benchmark)
        self._gcc_spec = _describe(self._gcc, self._copt, first.language)
        options = self._gcc_spec.options
        actions = tuple(actions_for(options))
        self.action_space = GccActionSpace(actions)
        self._episode = GccEpisode(observations(options), options, actions)
        self.render_mode = render_mode
        self.timeout = timeout
        self.observation_space = observation_space
        self.reward_space = reward_space

    @property
    def gcc_spec(self) -> GccSpec:
        """The compiler and its options. They are the same for every benchmark."""
        return self._gcc_spec

    @property
    def compiler_version(self) -> str:
        return self._gcc_spec.version

    @property
    def choices(self) -> list[int]:
        """For each of `gcc_spec.options`, the index of a setting, or -1 for none."""
        return self.observation["choices"].tolist()

    @choices.setter
    def choices(self, choices: Iterable[int]) -> None:
        self._episode.choose(choices)

    @property
    def timeout(self) -> float | None:
        """Seconds for one compilation."""
        return self._episode.timeout

    @timeout.setter
    def timeout(self, seconds: float | None) -> None:
        if seconds is not None and not seconds > 0:
            raise UsageError(f"timeout must be positive or None, not {seconds}.")
        self._episode.timeout = seconds

    @property
    def recipe(self) -> Recipe:
        """The choices as a search takes them. Raises `UsageError` for a level that none takes."""
        return self._episode.command(self._played).recipe(self._episode.choices())

    def commandline(self) -> str:
        """A command that makes `obj` from `source`, saved as `src.c`."""
        return self._episode.command(self._played).line(self._episode.choices())

    @property
    def state(self) -> EnvState:
        """It has no reward if `choices` was set after the reward was last computed."""
        state = super().state
        is_stale = self._reward in self._episode.unsettled
        return dataclasses.replace(state, reward=None) if is_stale else state

    @property
    def source(self) -> str:
        """The preprocessed source."""
        return self.observation["source"]

    @property
    def rtl(self) -> str:
        return self.observation["rtl"]

    @property
    def asm(self) -> str:
        return self.observation["asm"]

    @property
    def asm_size(self) -> int:
        return self.observation["asm_size"]

    @property
    def asm_hash(self) -> str:
        return self.observation["asm_hash"]

    @property
    def obj(self) -> bytes:
        return self.observation["obj"]

    @property
    def obj_size(self) -> int:
        """The size of the object file. The observation `size` is that of its text and data."""
        return self.observation["obj_size"]

    @property
    def obj_hash(self) -> str:
        return self.observation["obj_hash"]

    @property
    def instruction_counts(self) -> dict[str, int]:
        """Lines of assembly by mnemonic or directive. The observation is this as JSON."""
        return json.loads(self.observation["instruction_counts"])

    def _load(self, value: BenchmarkLike) -> GccBenchmark:
        if isinstance(value, str) and is_fixed(value):
            return self._load_once(value)
        if isinstance(value, str | os.PathLike):
            return self.datasets.benchmark(value)
        if not isinstance(value, Benchmark):
            raise TypeError(f"Expected a name, a path or a Benchmark, not {type(value).__name__}.")
        if not isinstance(value, GccBenchmark) or str(value.gcc) != str(self._gcc):
            raise UsageError(
                f"{value} was made by another compiler than {self._gcc}. Give its name or path, or "
                "take it from `env.datasets`."
            )
        return value

    def _replay(self, commandline: str) -> list[list[int]]:
        self.choices = self._episode.command(self.benchmark).choices(commandline)
        return [[]]  # A step with no action computes the reward.


def _find(name: str) -> gcc.Gcc:
    if name.startswith("docker:"):
        raise UsageError(
            f'cgray runs no Docker image such as {name}. Use an installed GCC, as in gcc_bin="gcc".'
        )
    return gcc.find(name)


def _words(copt: str | Sequence[str]) -> tuple[str, ...]:
    try:
        return tuple(shlex.split(copt) if isinstance(copt, str) else map(str, copt))
    except ValueError as error:
        raise UsageError(f"Could not split copt as a shell would: {error}.") from None


def _preprocess(compiler: gcc.Gcc, copt: tuple[str, ...], source: Source) -> GccBenchmark:
    return read(source, compiler, copt, "Oz").compile()


@functools.lru_cache(maxsize=16)
def _describe(compiler: gcc.Gcc, copt: tuple[str, ...], language: clang.Language) -> GccSpec:
    """For a source with no flags of its own, so that no benchmark narrows the action space."""
    blank = SourceFile(Path("blank"), language=language, generate=lambda: b"int blank;")
    return describe(GccCompiler(_preprocess(compiler, copt, Source("blank", (blank,)))))
