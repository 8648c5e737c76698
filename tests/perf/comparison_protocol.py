"""The searches that comparison.py makes, and where it keeps them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import corpus

SEEDS = (0, 1, 2)
WORKERS = 2
EVALUATOR = "evaluator.json"


class Part(NamedTuple):
    title: str
    algorithm: str
    parameters: Mapping[str, Any]
    objective: str = "size"
    seconds: float = 60.0
    target: str = "x86-64"
    split: str = "test"

    @property
    def programs(self) -> list[str]:
        """blowfish's headers refuse a target that has no operating system."""
        return [x for x in corpus.names(self.split) if self.target == "x86-64" or x != "blowfish"]


TECHNIQUES = ("library", "variants", "functions", "inlining", "codegen", "learning")
PEERS = {
    "lengler": Part("Nevergrad DiscreteLenglerOnePlusOne", "nevergrad", {}),
    "ngopt": Part("Nevergrad NGOpt", "nevergrad", {"optimizer": "NGOpt"}),
    "tpe": Part("Optuna TPE", "optuna", {}),
}
ABLATIONS = {f"no-{x}": Part(f"auto, {x}=false", "auto", {x: False}) for x in TECHNIQUES}
PARTS = {
    "size": Part("auto, x86-64", "auto", {}),
    "short": Part("auto", "auto", {}, seconds=10.0),
    "cortex-m4": Part("auto, Cortex-M4", "auto", {}, target="cortex-m4"),
    "rv32": Part("auto, RV32", "auto", {}, target="rv32"),
    "large": Part("auto, large units", "auto", {}, split="test-large"),
    "instructions": Part("auto", "auto", {}, "instructions", 30.0),
    "quick": Part("auto", "auto", {}, "instructions", 1.0),
    **PEERS,
    "evolutionary": Part("evolutionary", "evolutionary", {}),
    **ABLATIONS,
}
GROUPS = {
    "headline": ["size", "short", "cortex-m4", "rv32", "large", "instructions", "quick"],
    "peers": [*PEERS],
    "ablations": [*ABLATIONS],
}


def folder(out: Path, part: str, seconds: float, program: str, seed: int) -> Path:
    """The budget is in the path, so that searches at another scale never mix with these."""
    return out / part / f"{seconds:g}s" / f"{program}-seed{seed}"
