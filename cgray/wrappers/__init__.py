"""Wrappers under CompilerGym's names. Each passes on the environment's API, and can be forked."""

from cgray.env.wrapper import TimeLimit, Wrapper
from cgray.wrappers._actions import CommandlineWithTerminalAction, ConstrainedCommandline
from cgray.wrappers._arrays import ArrayObservations
from cgray.wrappers._benchmarks import (
    CycleOverBenchmarks,
    IterateOverBenchmarks,
    RandomOrderBenchmarks,
)
from cgray.wrappers._undo import ForkOnStep
from cgray.wrappers._validation import (
    ValidateBenchmarkAfterEpisode,
    ValidateBenchmarkAfterEveryStep,
)

__all__ = [
    "ArrayObservations",
    "CommandlineWithTerminalAction",
    "ConstrainedCommandline",
    "CycleOverBenchmarks",
    "ForkOnStep",
    "IterateOverBenchmarks",
    "RandomOrderBenchmarks",
    "TimeLimit",
    "ValidateBenchmarkAfterEpisode",
    "ValidateBenchmarkAfterEveryStep",
    "Wrapper",
]
