"""The processor of the machine that runs LLVM."""

import os
import platform
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from gymnasium import spaces

from cgray.observations.probes import ObservedModule
from cgray.observations.spec import Instance, ObservationSpec, Scalar

_UNKNOWN: dict[str, Any] = {"name": "", "cores_count": 0} | {
    f"{cache}_cache_{fact}": absent
    for cache in ("l1i", "l1d", "l2", "l3", "l4")
    for fact, absent in (("size", -1), ("count", 0))
}


def observations() -> Iterator[ObservationSpec]:
    space = spaces.Dict([(key, Instance(str) if key == "name" else Scalar(-1)) for key in _UNKNOWN])
    yield ObservationSpec("CpuInfo", space, _UNKNOWN, (_describe,), platform_dependent=True)


def _describe(_: ObservedModule) -> dict[str, Any]:
    import psutil

    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    info: dict[str, Any] = _UNKNOWN | {
        "name": model[1] if model else platform.machine(),
        "cores_count": psutil.cpu_count(logical=False) or os.cpu_count(),
    }
    seen = set()
    for path in sorted(Path("/sys/devices/system/cpu").glob("cpu*/cache/index*/size")):
        level, kind, users = (
            path.with_name(name).read_text().strip()
            for name in ("level", "type", "shared_cpu_list")
        )
        cache = f"l{level}{kind[0].lower() if level == '1' else ''}_cache"
        # Each processor lists the caches that it shares with others too.
        if f"{cache}_size" in info and (cache, users) not in seen:
            seen.add((cache, users))
            info[f"{cache}_size"] = int(path.read_text().strip().removesuffix("K")) << 10
            info[f"{cache}_count"] += 1
    return info
