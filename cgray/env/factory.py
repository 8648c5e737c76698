"""`cgray.make` and `cgray.make_vec`."""

import dataclasses
from typing import Any

import gymnasium

from cgray.base.errors import unknown
from cgray.env.environment import LlvmEnv
from cgray.env.registration import IDS
from cgray.env.vector import LlvmVectorEnv


def make(id: str = "llvm-v0", **options: Any) -> LlvmEnv:
    """Make an environment. `options` are those of `LlvmEnv`."""
    spec = _spec(id, options)
    env = LlvmEnv(**spec.kwargs)
    env.spec = spec
    return env


def make_vec(num_envs: int, id: str = "llvm-v0", **options: Any) -> LlvmVectorEnv:
    """Environments on Ray actors. It also takes `max_episode_steps` and a list of `wrappers`."""
    return LlvmVectorEnv(num_envs, **_spec(id, options).kwargs)


def _spec(id: str, options: dict[str, Any]) -> gymnasium.envs.registration.EnvSpec:
    if (name := id.removeprefix("cgray/")) not in IDS:
        raise unknown("environment", id, IDS, "A program goes in `benchmark=`.")
    return dataclasses.replace(gymnasium.spec(f"cgray/{name}"), kwargs=IDS[name] | options)
