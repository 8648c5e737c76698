"""Instruction counts and sizes: now, at the start, and after each of clang's pipelines."""

from collections.abc import Iterator

from cgray.observations.probes import ObservedModule
from cgray.observations.spec import ObservationSpec, Scalar
from cgray.toolchain import linker


def observations() -> Iterator[ObservationSpec]:
    for level in (None, "O0", "O3", "Oz"):
        probe = (ObservedModule.instructions, level)
        yield ObservationSpec(f"IrInstructionCount{level or ''}", Scalar(), 0, probe)
    for prefix, linked in (("ObjectTextSize", False), ("TextSize", True)):
        for level in (None, "O0", "O3", "Oz"):
            yield ObservationSpec(
                f"{prefix}{level or 'Bytes'}",
                Scalar(),
                0,
                (ObservedModule.text_size, level, linked),
                platform_dependent=True,
                extra_seconds=linker.TIMEOUT_SECONDS if linked else 0,
            )
