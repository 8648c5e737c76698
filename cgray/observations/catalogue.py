"""Every observation of LLVM's IR, and taking some of them outside an environment."""

import functools
from collections.abc import Iterable, Mapping
from typing import Any

from cgray.base.errors import UsageError, unknown
from cgray.observations import costs, counts, cpu, inst2vec, ir, programl, timing, tokens
from cgray.observations.probes import ObservedModule
from cgray.observations.spec import ObservationSpec


def declared(files: ir.BitcodeFiles, encoder: inst2vec.Inst2vec) -> tuple[ObservationSpec, ...]:
    return (
        *ir.observations(files),
        *counts.observations(),
        *programl.observations(),
        *inst2vec.observations(encoder),
        *cpu.observations(),
        *costs.observations(),
        *timing.observations(),
        *tokens.observations(),
    )


def repeatable(name: str) -> ObservationSpec:
    """One that any worker would give again, as resuming needs."""
    if (spec := _by_name().get(name)) is None:
        raise unknown("observation", name, _by_name(), "docs/environment.md lists them.")
    if not spec.deterministic or name == "CpuInfo":
        raise UsageError(f"{name} differs between runs or workers, so only an environment has it.")
    return spec


def observe(module: ObservedModule, names: Iterable[str]) -> dict[str, Any]:
    specs = list(map(repeatable, names))
    probed = {x: x[0](module, *x[1:]) for x in dict.fromkeys(spec.probe for spec in specs)}
    return {spec.id: spec.translate(probed[spec.probe]) for spec in specs}


@functools.cache
def _by_name() -> Mapping[str, ObservationSpec]:
    return {spec.id: spec for spec in declared(ir.BitcodeFiles(), inst2vec.Inst2vec())}
