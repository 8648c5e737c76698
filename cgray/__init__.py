"""Compiles, measures and checks programs, and offers LLVM and GCC as Gymnasium environments.

The names below, `cgray.wrappers`, `cgray.leaderboard`, `cgray.kernels` and `cgray.udf` are public.
Every process that runs LLVM imports this package, so each name is loaded on first use.
"""

import importlib
from typing import TYPE_CHECKING, Any

from cgray.base.errors import BenchmarkInitError, CgrayError, CompileError, UsageError
from cgray.env.registration import register_when_imported

if TYPE_CHECKING:
    from cgray import wrappers as wrappers
    from cgray.checks.check import Check as Check
    from cgray.checks.check import Verdict as Verdict
    from cgray.checks.emulation.check import EmulationCheck as EmulationCheck
    from cgray.compilers.artifact import Artifact as Artifact
    from cgray.datasets.user_files import make_benchmark as make_benchmark
    from cgray.env.backend import EpisodeError as EpisodeError
    from cgray.env.environment import LlvmEnv as LlvmEnv
    from cgray.env.factory import make as make
    from cgray.env.factory import make_vec as make_vec
    from cgray.env.gcc.environment import GccEnv as GccEnv
    from cgray.env.rewards import Reward as Reward
    from cgray.env.state import EnvState as EnvState
    from cgray.env.state import ValidationResult as ValidationResult
    from cgray.evaluation.objective import Objective as Objective
    from cgray.programs.benchmark import Benchmark as Benchmark
    from cgray.programs.invocation import ClangInvocation as ClangInvocation

_HOMES = {
    "Artifact": "compilers.artifact",
    "Benchmark": "programs.benchmark",
    "Check": "checks.check",
    "EmulationCheck": "checks.emulation.check",
    "ClangInvocation": "programs.invocation",
    "EnvState": "env.state",
    "EpisodeError": "env.backend",
    "GccEnv": "env.gcc.environment",
    "LlvmEnv": "env.environment",
    "Objective": "evaluation.objective",
    "Reward": "env.rewards",
    "ValidationResult": "env.state",
    "Verdict": "checks.check",
    "make": "env.factory",
    "make_benchmark": "datasets.user_files",
    "make_vec": "env.factory",
}
__all__ = ["BenchmarkInitError", "CgrayError", "CompileError", "UsageError", "wrappers", *_HOMES]


def __getattr__(name: str) -> Any:
    if name == "wrappers":
        return importlib.import_module("cgray.wrappers")
    if name not in _HOMES:
        raise AttributeError(f"module 'cgray' has no attribute {name!r}")
    return getattr(importlib.import_module(f"cgray.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__


register_when_imported()
