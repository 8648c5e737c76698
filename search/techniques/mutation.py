"""Changing a sequence of actions, with a bias towards the passes that were mined."""

import random
from collections import Counter
from collections.abc import Iterable, Sequence

# Passes of clang's pipelines that often cost size. `Oz<no-licm>` is -Oz without that one.
_DISPENSABLE = (
    *("licm", "indvars", "jump-threading", "gvn", "reassociate", "correlated-propagation"),
    *("early-cse", "loop-rotate", "loop-unroll-full", "simple-loop-unswitch", "loop-idiom"),
    *("slp-vectorizer", "tailcallelim", "mldst-motion", "memcpyopt", "ipsccp", "loop-sink"),
    *("instcombine", "aggressive-instcombine", "div-rem-pairs", "function-attrs", "simplifycfg"),
    *("speculate-blocks", "simplify-cond-branch", "sink-common-insts", "hoist-common-insts"),
    *("switch-to-lookup", "allowspeculation", "inline"),
)
# Other parameters and nestings of passes that are in the default set.
FUNCTION_VARIANTS = (
    "function(function-simplification<O1>)",
    "function(function-simplification<O2>)",
    "function(sroa<preserve-cfg>)",
    "function(gvn<no-load-pre>)",
    "function(gvn<no-memdep;memoryssa>)",
    "function(instcombine<no-verify-fixpoint;max-iterations=4>)",
    "function(loop-mssa(loop-rotate,licm,loop-simplifycfg))",
    "function(loop(loop-rotate,indvars,loop-deletion))",
    "function(reg2mem,sroa)",
    "function(reg2mem,instcombine<no-verify-fixpoint>,mem2reg)",
    "function(reg2mem,gvn-hoist,simplifycfg<sink-common-insts>,sroa)",
    "function(lower-switch,simplifycfg<no-speculate-blocks>)",
    "function(break-crit-edges,sink,simplifycfg<no-speculate-blocks>)",
    "function(simplifycfg<no-keep-loops;sink-common-insts>)",
    "function(simplifycfg<no-keep-loops;hoist-common-insts>)",
    "function(simplifycfg<no-simplify-cond-branch;no-speculate-blocks;sink-common-insts>)",
    "function(simplifycfg<forward-switch-cond;bonus-inst-threshold=2>)",
)
MODULE_VARIANTS = (
    "cgscc(inline,function(sroa,instcombine<no-verify-fixpoint>,simplifycfg))",
    "cgscc(argpromotion,function-attrs,function(sroa,early-cse<memssa>))",
)
_MAX_LENGTH = 48
# Clang's pipeline takes as long as 25 single passes, so a sequence may hold only a few.
_MAX_PIPELINES = 3


def late_place(rng: random.Random, length: int) -> int:
    """Where to change a sequence. The module before a change is cached, so later is cheaper."""
    return max(rng.choices(range(length + 1), k=2))


class Mutator:
    def __init__(
        self,
        rng: random.Random,
        passes: Sequence[str],
        mined: Iterable[Sequence[str]],
        standard: str = "",
    ) -> None:
        """`standard` is clang's pipeline, if its passes may be left out."""
        self._rng, self._standard, self._passes = rng, standard, list(passes)
        uses = Counter(x for actions in mined for x in set(actions))
        self._weights = [(uses[x] + 0.3) / (uses[x] + 10) for x in passes]

    def mutate(self, parent: Sequence[str], *, at_end: float) -> tuple[str, ...]:
        rng, actions = self._rng, list(parent)
        place = len(actions) if rng.random() < at_end else late_place(rng, len(actions))
        pipelines = [x for x, action in enumerate(actions) if self._is_standard(action)]
        chance = rng.random()
        if pipelines and chance < 0.1 and len(pipelines) < _MAX_PIPELINES:
            # Leaving a pass out often pays only if the whole pipeline then runs again.
            actions.insert(rng.choice(pipelines), self._toggle(self._standard))
        elif pipelines and place < len(actions) and chance < 0.5:
            place = rng.choice(pipelines)
            actions[place] = self._toggle(actions[place])
        elif actions and (chance > 0.85 or len(actions) >= _MAX_LENGTH):
            place = rng.randrange(len(actions))
            del actions[place : place + rng.randint(1, 2)]
        elif actions and chance > 0.77:
            moved = actions.pop(rng.randrange(len(actions)))
            actions.insert(rng.randint(0, len(actions)), moved)
        else:
            added = rng.choices(self._passes, self._weights, k=rng.randint(1, 4))
            actions[place:place] = added
        return tuple(actions)

    def is_affordable(self, actions: Sequence[str]) -> bool:
        pipelines = sum(map(self._is_standard, actions))
        return len(actions) <= _MAX_LENGTH and pipelines <= _MAX_PIPELINES

    def _is_standard(self, action: str) -> bool:
        return bool(self._standard) and action.partition("<")[0] == self._standard

    def _toggle(self, action: str) -> str:
        dropped = set(action.partition("<")[2].rstrip(">").split(";")) - {""}
        dropped ^= {f"no-{self._rng.choice(_DISPENSABLE)}"}
        return f"{self._standard}<{';'.join(sorted(dropped))}>" if dropped else self._standard
