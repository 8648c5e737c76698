"""`cgray.make` and `cgray.make_vec`."""

import dataclasses
from typing import TYPE_CHECKING, Any, Literal, overload

import gymnasium
from gymnasium.envs.registration import EnvSpec, load_env_creator

from cgray.base.errors import unknown
from cgray.env.registration import IDS

if TYPE_CHECKING:
    from cgray.env.environment import LlvmEnv
    from cgray.env.gcc.environment import GccEnv
    from cgray.env.vector import CompilerVectorEnv


@overload
def make(id: Literal["gcc-v0", "cgray/gcc-v0"], **options: Any) -> "GccEnv": ...
@overload
def make(id: str = "llvm-v0", **options: Any) -> "LlvmEnv": ...
def make(id: str = "llvm-v0", **options: Any) -> Any:
    """Make an environment. `options` are those of `LlvmEnv`, or for "gcc-v0" those of `GccEnv`."""
    spec = _spec(id, options)
    env = load_env_creator(str(spec.entry_point))(**spec.kwargs)
    env.spec = spec
    return env


def make_vec(num_envs: int, id: str = "llvm-v0", **options: Any) -> "CompilerVectorEnv":
    """Environments that step at the same time. LLVM's are on Ray actors.

    It also takes `max_episode_steps` and a list of `wrappers`.
    """
    spec = _spec(id, options)
    create: Any = load_env_creator(str(spec.vector_entry_point))
    return create(num_envs, **spec.kwargs)


def _spec(id: str, options: dict[str, Any]) -> EnvSpec:
    if (name := id.removeprefix("cgray/")) not in IDS:
        raise unknown("environment", id, IDS, "A program goes in `benchmark=`.")
    return dataclasses.replace(gymnasium.spec(f"cgray/{name}"), kwargs=IDS[name] | options)
