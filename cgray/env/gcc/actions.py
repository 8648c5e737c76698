"""Actions that set one of GCC's options, or step through the values of a number."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from cgray.base.errors import UsageError, unknown
from cgray.env.actions import ActionSpace
from cgray.env.gcc.spec import ABSENT, Choices, Option

# CompilerGym's rule: each size of step, and the fewest settings of an option that has it.
_STEPS = {1: 10, 10: 50, 100: 500, 1000: 5000}


@dataclass(frozen=True)
class Action:
    name: str
    description: str
    place: int
    """The option's index in `choices`."""
    settings: int
    amount: int
    is_step: bool
    """Whether `amount` is added to the option's choice. Otherwise it becomes the choice."""

    @property
    def flag(self) -> str:
        return self.name

    def applied(self, choices: Choices) -> Choices:
        choice = self.amount + choices[self.place] * self.is_step
        choice = min(max(choice, ABSENT), self.settings - 1)
        return (*choices[: self.place], choice, *choices[self.place + 1 :])


class GccActionSpace(ActionSpace):
    """`space["-Os"]` and `space["--param=lim-expensive[+10]"]` give an index."""

    _noun = "action"

    def _index(self, name: str) -> int:
        if name in self._indices:
            return self._indices[name]
        if (step := f"{name.rpartition('=')[0]}[+1]") in self._indices:
            raise UsageError(
                f"{name} is no action. Step the number, as with {step}, or set `choices`."
            )
        advice = (
            "`action_space.names` lists them. An option is offered only if it is known to leave "
            "meaning, ABI and hardening alone, and `copt` does not set it."
        )
        raise unknown("action", name, self.names, advice)

    def __repr__(self) -> str:
        return f"ActionSpace({self.n} actions)"


def actions_for(options: Sequence[Option]) -> Iterator[Action]:
    for place, option in enumerate(options):
        count = len(option)
        steps = [sign * x for x, fewest in _STEPS.items() if count >= fewest for sign in (1, -1)]
        for step in steps:
            description = f"Add {step} to the choice for {option}"
            yield Action(f"{option}[{step:+}]", description, place, count, step, is_step=True)
        for choice, flag in enumerate(() if steps else option):
            yield Action(flag, f"Compile with {flag}", place, count, choice, is_step=False)
