"""LLVM's optimiser as a Gymnasium environment. Only these names and `cgray.wrappers` are public.

Every process that runs LLVM imports this package, so each name is loaded on first use.
"""

import importlib
from typing import TYPE_CHECKING, Any

from cgray.base.errors import BenchmarkInitError, CgrayError, CompileError, UsageError
from cgray.env.registration import register_when_imported

if TYPE_CHECKING:
    from cgray import wrappers
    from cgray.checks.check import Check, Verdict
    from cgray.compilers.artifact import Artifact
    from cgray.datasets.user_files import make_benchmark
    from cgray.env.backend import EpisodeError
    from cgray.env.environment import LlvmEnv
    from cgray.env.factory import make, make_vec
    from cgray.env.rewards import Reward
    from cgray.env.state import EnvState, ValidationResult
    from cgray.evaluation.objective import Objective
    from cgray.programs.benchmark import Benchmark
    from cgray.programs.invocation import ClangInvocation

__all__ = [
    "Artifact",
    "Benchmark",
    "BenchmarkInitError",
    "CgrayError",
    "Check",
    "ClangInvocation",
    "CompileError",
    "EnvState",
    "EpisodeError",
    "LlvmEnv",
    "Objective",
    "Reward",
    "UsageError",
    "ValidationResult",
    "Verdict",
    "make",
    "make_benchmark",
    "make_vec",
    "wrappers",
]

_HOMES = {
    "Artifact": "compilers.artifact",
    "Benchmark": "programs.benchmark",
    "Check": "checks.check",
    "ClangInvocation": "programs.invocation",
    "EnvState": "env.state",
    "EpisodeError": "env.backend",
    "LlvmEnv": "env.environment",
    "Objective": "evaluation.objective",
    "Reward": "env.rewards",
    "ValidationResult": "env.state",
    "Verdict": "checks.check",
    "make": "env.factory",
    "make_benchmark": "datasets.user_files",
    "make_vec": "env.factory",
}


def __getattr__(name: str) -> Any:
    if name == "wrappers":
        return importlib.import_module("cgray.wrappers")
    if name not in _HOMES:
        raise AttributeError(f"module 'cgray' has no attribute {name!r}")
    return getattr(importlib.import_module(f"cgray.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__


register_when_imported()
