"""What each change of a parameter did for the size of other programs, on each target."""

import functools
import json
import statistics
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from cgray.compilers.parameters import read_setting
from cgray.toolchain.triples import Triple
from search.techniques.moves import Move

SHIPPED = Path(__file__).with_name("priors.json")


class Effect(NamedTuple):
    """Means over programs. Savings are in hundredths of a percent of the program."""

    saving: float = 0.0
    upside: float = 5.0
    """The saving, with each loss counted as nothing."""
    function_upside: float = 5.0
    """The same, with each function's loss counted as nothing."""
    changes: float = 1.0
    """The share of programs whose object changed."""


class Prior(NamedTuple):
    effects: Mapping[Move, Effect] = {}
    starts: tuple[tuple[Move, ...], ...] = ()
    """Sets of changes to try first."""

    def effect(self, move: Move) -> Effect:
        return self.effects.get(move, Effect())


def group_of(triple: str) -> str:
    """The name under which a target's prior is stored."""
    return Triple.parse(triple).family.removesuffix("32").removesuffix("64").rstrip("_")


def for_target(compiler: str, triple: str) -> Prior:
    """A target that was not mined gets the mean of those that were."""
    priors = _shipped().get(compiler, {})
    if found := priors.get(group_of(triple)):
        return found
    moves = dict.fromkeys(move for prior in priors.values() for move in prior.effects)
    known = {
        move: [x.effects[move] for x in priors.values() if move in x.effects] for move in moves
    }
    means = {
        move: Effect(*map(statistics.fmean, zip(*x, strict=True))) for move, x in known.items()
    }
    return Prior(means, tuple(start for x in priors.values() for start in x.starts[:2]))


@functools.cache
def _shipped() -> dict[str, dict[str, Prior]]:
    return {
        compiler: {
            target: Prior(
                {
                    read_setting(text): Effect(*figures)
                    for text, figures in mined["effects"].items()
                },
                tuple(tuple(map(read_setting, start)) for start in mined["starts"]),
            )
            for target, mined in targets.items()
        }
        for compiler, targets in json.loads(SHIPPED.read_bytes()).items()
    }
