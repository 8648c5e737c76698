"""Wrappers that change the action space."""

from collections.abc import Iterable
from typing import Any

import gymnasium

from cgray.base.errors import UsageError
from cgray.env.actions import to_index
from cgray.env.base import Step
from cgray.env.wrapper import Wrapper
from cgray.llvm.passes import Pass


class ConstrainedCommandline(Wrapper):
    """Restricts the action space to `flags`: actions by name or flag, numbered in that order."""

    action_space: Any

    def __init__(self, env: gymnasium.Env[Any, Any], flags: Iterable[str]) -> None:
        if isinstance(flags, str):
            raise TypeError("flags is a list of actions, not a string.")
        super().__init__(env)
        inner = self.env.action_space
        self._inner = [inner[flag] for flag in flags]
        self.action_space = type(inner)(inner._entries[index] for index in self._inner)

    def step(self, action: Any, **spaces: Any) -> Step:
        return self.env.step(self._inner[to_index(self.action_space, action)], **spaces)

    @property
    def actions(self) -> list[int]:
        return self._renumber(self.env.get_wrapper_attr("actions"))

    def commandline_to_actions(self, commandline: str) -> list[int]:
        return self._renumber(self.env.get_wrapper_attr("commandline_to_actions")(commandline))

    def _renumber(self, actions: list[int]) -> list[int]:
        if outside := set(actions) - set(self._inner):
            name = self.env.action_space.names[min(outside)]
            raise UsageError(f"{name} is not among this wrapper's passes.")
        return [self._inner.index(action) for action in actions]


class CommandlineWithTerminalAction(Wrapper):
    """Adds a last action, `end-of-episode`, which changes nothing and terminates the episode."""

    action_space: Any

    def __init__(self, env: gymnasium.Env[Any, Any]) -> None:
        super().__init__(env)
        stop = Pass("end-of-episode", "End the episode")
        inner = self.env.action_space
        self.action_space = type(inner)([*inner._entries, stop])

    def step(self, action: Any, **spaces: Any) -> Step:
        if (index := to_index(self.action_space, action)) < self.action_space.n - 1:
            return self.env.step(index, **spaces)
        observation, reward, _, truncated, info = self._stand_still(**spaces)
        return observation, reward, True, truncated, info | {"terminal_action": True}
