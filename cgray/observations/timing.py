"""Observations that link and run the program."""

from collections.abc import Iterator

import numpy as np
from gymnasium import spaces

from cgray.observations.probes import RUN_SECONDS, ObservedModule, Probe
from cgray.observations.spec import ObservationSpec, Rows, Scalar
from cgray.toolchain import linker

_BUILD_SECONDS = linker.TIMEOUT_SECONDS + RUN_SECONDS


def observations() -> Iterator[ObservationSpec]:
    for id, probe in (
        ("IsBuildable", ObservedModule.is_buildable),
        ("IsRunnable", ObservedModule.is_runnable),
    ):
        yield ObservationSpec(
            id, Scalar(0, 1), 0, (probe,), platform_dependent=True, extra_seconds=_BUILD_SECONDS
        )
    yield _seconds("Buildtime", (ObservedModule.build_seconds,), 0)
    yield runtime(warmups=0, runs=1)


def runtime(warmups: int, runs: int) -> ObservationSpec:
    return _seconds("Runtime", (ObservedModule.run_seconds, warmups, runs), warmups + runs)


def _seconds(id: str, probe: Probe, runs: int) -> ObservationSpec:
    return ObservationSpec(
        id,
        Rows(spaces.Box(0, np.inf, (), np.float64)),
        np.zeros(0),
        probe,
        np.array,
        deterministic=False,
        platform_dependent=True,
        extra_seconds=_BUILD_SECONDS + runs * RUN_SECONDS,
    )
