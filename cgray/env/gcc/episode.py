"""An episode whose state is a list of choices. GCC runs only when its output is observed."""

from collections.abc import Iterable, Sequence
from typing import Any

from cgray.base.errors import BenchmarkInitError
from cgray.base.isolation import ChildDied, isolated
from cgray.checks.built_in import BuiltInChecks
from cgray.checks.check import Verdict
from cgray.compilers.artifact import Artifact
from cgray.compilers.gcc.compiler import GccCompiler
from cgray.compilers.recipe import Recipe
from cgray.env.backend import EpisodeError
from cgray.env.episode import CHECK_SECONDS, FAILURES, Episode
from cgray.env.gcc.actions import Action
from cgray.env.gcc.command import Command
from cgray.env.gcc.outputs import Kind, Outputs
from cgray.env.gcc.spec import ABSENT, Choices, Option, checked
from cgray.env.rewards import Reward, gcc_rewards
from cgray.env.session import is_smaller
from cgray.observations.spec import ObservationSpec
from cgray.programs.benchmark import Benchmark
from cgray.programs.gcc import GccBenchmark
from cgray.toolchain.objects import sizes


class GccEpisode(Episode):
    """The probe of each observation is one of its methods."""

    benchmark: GccBenchmark

    def __init__(
        self,
        observations: Iterable[ObservationSpec],
        options: Sequence[Option],
        actions: Sequence[Action],
    ) -> None:
        super().__init__(observations, gcc_rewards())
        self.timeout: float | None = None
        self.unsettled: frozenset[str] = frozenset()
        """The rewards that were last computed before the choices were set."""
        self._options, self._actions = options, actions
        self._choices = self._none = (ABSENT,) * len(options)
        self._outputs = Outputs()
        self._command: Command | None = None

    def command(self, benchmark: Benchmark) -> Command:
        assert isinstance(benchmark, GccBenchmark)
        if self._command is None or self._command.benchmark is not benchmark:
            self._command = Command(benchmark, self._options)
        return self._command

    def choices(self) -> Choices:
        return self._choices

    def choose(self, choices: Iterable[int]) -> None:
        self._require_running()
        self._choices, self.unsettled = checked(self._options, choices), frozenset(self.rewards)

    def source(self) -> bytes:
        return self.benchmark.source

    def command_line(self) -> str:
        return self.command(self.benchmark).line(self._choices)

    def output(self, kind: Kind, at_start: bool = False) -> bytes:
        choices = self._none if at_start else self._choices
        arguments = self.command(self.benchmark).arguments(choices)
        return self._outputs.get(self.benchmark, arguments, kind, self.timeout)

    def verdict(self) -> Verdict:
        self._require_running()
        try:
            return isolated(_check, self.benchmark, self.output("obj"), timeout=CHECK_SECONDS)
        except ChildDied as death:
            raise EpisodeError(death.message, death.cause) from None

    def _begin(self, benchmark: Benchmark, specs: Sequence[ObservationSpec]) -> list[Any]:
        self._loaded, self._choices, self.unsettled = None, self._none, frozenset()
        try:
            return self._advance((), specs)
        except FAILURES as error:
            raise BenchmarkInitError(f"Could not start {benchmark}: {error}") from None

    def _advance(self, actions: Sequence[int], specs: Sequence[ObservationSpec]) -> list[Any]:
        for action in actions:
            self._choices = self._actions[action].applied(self._choices)
        return [spec.translate(spec.probe[0](self, *spec.probe[1:])) for spec in specs]

    def _earn(
        self, rewards: Sequence[Reward], actions: list[int], values: list[Any]
    ) -> list[float]:
        self.unsettled -= {reward.name for reward in rewards}
        return super()._earn(rewards, actions, values)


def _check(benchmark: GccBenchmark, code: bytes) -> Verdict:
    compiler, checks = GccCompiler(benchmark), BuiltInChecks(is_smaller)
    checks.start(compiler.build(compiler.baseline))
    # The checks read only the object, which need not be one that a recipe can build.
    return checks.check(Artifact(benchmark, Recipe(), b"", code, {"size": sizes(code).total}))
