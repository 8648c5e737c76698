"""LLVM's optimiser as a Gymnasium environment."""

import dataclasses
import functools
import operator
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Self

from cgray.base import choice
from cgray.base.errors import UsageError
from cgray.base.isolation import isolated
from cgray.datasets import Datasets
from cgray.datasets.commands import CommandBenchmark, from_command_line
from cgray.datasets.user_files import as_benchmark, make_benchmark
from cgray.env.actions import choose_passes, from_commandline, to_commandline
from cgray.env.backend import Transport, check_transport
from cgray.env.base import BenchmarkLike, CompilerEnv, PathLike, is_fixed
from cgray.env.llvm_episode import LlvmEpisode
from cgray.env.remote import RayConnection
from cgray.env.rewards import Reward
from cgray.env.session import Session
from cgray.env.transitions import CacheInfo
from cgray.llvm.passes import default_passes, offered_from
from cgray.observations import catalogue, inst2vec, ir, timing
from cgray.observations.spec import ObservationSpec
from cgray.programs.benchmark import Benchmark
from cgray.programs.gcc import GccBenchmark
from cgray.toolchain import installations


class LlvmEnv(CompilerEnv):
    """An action runs one pass. Episodes end only if LLVM fails, so add a time limit to train."""

    make_benchmark: Callable[..., Benchmark] = staticmethod(make_benchmark)
    _episode: LlvmEpisode
    _settings = (*CompilerEnv._settings, "runtime_observation_count", "runtime_warmup_runs_count")
    _rendered = "Ir"

    def __init__(
        self,
        benchmark: BenchmarkLike | None = None,
        observation_space: str | ObservationSpec | None = None,
        reward_space: str | Reward | None = None,
        *,
        passes: Sequence[str] | None = None,
        extra_passes: Sequence[str] = (),
        start: str = "baseline",
        engine: str = "llvmlite",
        transport: Transport = "subprocess",
        address: str | None = None,
        timeout: float = 120.0,
        memory_limit: int | None = 8 << 30,
        cache_limit: int = 64 << 20,
        report_no_effect: bool = False,
        datasets_site_path: PathLike | None = None,
        inst2vec_path: PathLike | None = None,
        render_mode: str | None = None,
    ) -> None:
        self._engine = installations.pin(engine)
        self.make_benchmark = functools.partial(make_benchmark, engine=self._engine)
        check_transport(transport)
        if address and transport != "ray":
            raise UsageError('An address is that of a Ray cluster, and needs transport="ray".')
        if not timeout > 0 or (memory_limit is not None and memory_limit <= 0):
            raise UsageError("timeout and memory_limit must be positive.")
        if isinstance(passes, str) or isinstance(extra_passes, str):
            raise TypeError("passes and extra_passes are lists of names, not strings.")
        names = [*(default_passes() if passes is None else passes), *extra_passes]
        self.action_space = choose_passes(offered_from(start, names))
        self.render_mode = render_mode
        self.inst2vec = inst2vec.Inst2vec(inst2vec_path)
        self._files = ir.BitcodeFiles()
        observations = catalogue.declared(self._files, self.inst2vec)
        self._episode = LlvmEpisode(
            observations, self.action_space.names, transport, timeout, memory_limit, cache_limit
        )
        self._on_ray, self._address, self._site = transport == "ray", address, datasets_site_path
        self._connection: RayConnection | None = None
        self._report_no_effect = report_no_effect
        self._warmups, self._runs = 0, 1
        self.observation_space = observation_space
        self.reward_space = reward_space
        self.benchmark = "qsort" if benchmark is None else benchmark

    def fork(self) -> Self:
        """An exact copy, which lives, fails and closes by itself."""
        other = super().fork()
        other._connection = None
        if other.in_episode:
            other._prepare()
        return other

    def close(self) -> None:
        super().close()
        self._files.release(self)
        if self._connection:
            self._connection.close()
        self._connection = None

    @functools.cached_property
    def datasets(self) -> Datasets:
        with choice.using(self._engine):
            return Datasets(self._site)

    @property
    def compiler_version(self) -> str:
        if self.in_episode:
            return self._episode.call(Session.compiler_version, self._engine)
        with choice.using(self._engine):
            return isolated(Session.compiler_version, Session(), self._engine, timeout=60)

    def cache_info(self) -> CacheInfo:
        """How many steps were answered from earlier episodes, here and in forks."""
        known = self._episode.transitions
        return CacheInfo(known.hits, known.misses, known.bytes)

    def make_benchmark_from_command_line(
        self,
        cmd: str | Sequence[PathLike],
        replace_driver: bool = True,
        system_includes: bool = True,
        timeout: float = 600,
    ) -> CommandBenchmark:
        """From a compiler's command, such as `gcc -DNDEBUG a.c b.c -o app -lm`."""
        if not replace_driver:
            raise UsageError("Only cgray's clang gives IR that it can read: keep replace_driver.")
        with choice.using(self._engine):
            return from_command_line(cmd, system_includes, timeout)

    @property
    def ir(self) -> str:
        return self.observation["Ir"]

    @property
    def ir_sha1(self) -> str:
        return self.observation["IrSha1"]

    def write_ir(self, path: PathLike) -> Path:
        return _write(path, self.ir.encode())

    def write_bitcode(self, path: PathLike) -> Path:
        return _write(path, self.observation["Bitcode"])

    def commandline(self, textformat: bool = False) -> str:
        """An `opt` command that does to the benchmark what this episode has done."""
        names = [self.action_space.names[index] for index in self._episode.actions]
        return to_commandline(names, self._played, textformat=bool(textformat))

    def commandline_to_actions(self, commandline: str) -> list[int]:
        return from_commandline(commandline, self.action_space, self._played)

    @property
    def runtime_observation_count(self) -> int:
        return self._runs

    @runtime_observation_count.setter
    def runtime_observation_count(self, count: int) -> None:
        self._time_with(self._warmups, operator.index(count))

    @property
    def runtime_warmup_runs_count(self) -> int:
        return self._warmups

    @runtime_warmup_runs_count.setter
    def runtime_warmup_runs_count(self, count: int) -> None:
        self._time_with(operator.index(count), self._runs)

    def _time_with(self, warmups: int, runs: int) -> None:
        if runs < 1 or warmups < 0:
            raise UsageError(
                "runtime_observation_count must be at least 1, and runtime_warmup_runs_count at "
                "least 0."
            )
        old, new = timing.runtime(self._warmups, self._runs), timing.runtime(warmups, runs)
        self._warmups, self._runs = warmups, runs
        specs = self._episode.observations
        for name, spec in specs.items():
            if spec.probe == old.probe:  # Runtime, and whatever is derived from it.
                specs[name] = dataclasses.replace(
                    spec, probe=new.probe, extra_seconds=new.extra_seconds
                )

    def _load(self, value: BenchmarkLike) -> Benchmark:
        load = _load_once if isinstance(value, str) and is_fixed(value) else as_benchmark
        with choice.using(self._engine):
            benchmark = load(value, self._site)
        if isinstance(benchmark, GccBenchmark):
            raise UsageError(f"{benchmark} was preprocessed by GCC, for gcc-v0. Give its name.")
        if benchmark.engine != self._engine:
            raise UsageError(
                f"{benchmark} was compiled by engine {benchmark.engine}, and this environment has "
                f"{self._engine}. Give its name, or make it with `env.make_benchmark`."
            )
        return benchmark

    def _replay(self, commandline: str) -> list[list[int]]:
        # Step singly, as a user's reward for several actions need not be the sum of theirs.
        return [[action] for action in self.commandline_to_actions(commandline)]

    def _step(
        self, actions: list[int], specs: list[ObservationSpec], rewards: list[Reward]
    ) -> tuple[list[Any], list[float], dict[str, Any]]:
        if not self._report_no_effect:
            return super()._step(actions, specs, rewards)
        sha1 = self._episode.observations["IrSha1"]
        before = self._episode.observe([sha1])[0]
        values, earned, info = super()._step(actions, [*specs, sha1], rewards)
        info["action_had_no_effect"] = values.pop() == before
        return values, earned, info

    def _prepare(self) -> None:
        self._files.users.add(self)
        if self._on_ray and not self._connection:
            self._connection = RayConnection(self._address)


_load_once = choice.cached_per_engine(as_benchmark)


def _write(path: PathLike, data: bytes) -> Path:
    path = Path(path).expanduser()
    path.write_bytes(data)
    return path
