"""A wrapper that can undo steps."""

import copy
from typing import Any

import gymnasium

from cgray.base.errors import UsageError
from cgray.env.base import Step
from cgray.env.wrapper import Wrapper


class ForkOnStep(Wrapper):
    """Keeps a fork from before each of the last `depth` steps. LLVM's forks are processes."""

    def __init__(self, env: gymnasium.Env[Any, Any], depth: int = 100) -> None:
        if depth < 1:
            raise UsageError(f"depth must be at least 1, not {depth}.")
        super().__init__(env)
        self._depth = depth
        self.stack: list[gymnasium.Env[Any, Any]] = []

    def step(self, action: Any, **spaces: Any) -> Step:
        before = copy.deepcopy(self.env)
        try:
            result = self.env.step(action, **spaces)
        except BaseException:
            before.close()
            raise
        self.stack.append(before)
        self._keep(self._depth)
        return result

    def undo(self) -> bool:
        """Take back the last step, even one that crashed. False if none is left to take back."""
        if not self.stack:
            return False
        undone, self.env = self.env, self.stack.pop()
        undone.close()
        return True

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        self._keep(0)
        return super().reset(**options)

    def close(self) -> None:
        self._keep(0)
        super().close()

    def _keep(self, count: int) -> None:
        while len(self.stack) > count:
            self.stack.pop(0).close()
