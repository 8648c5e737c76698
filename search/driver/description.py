"""`run.json`: what was asked for, where it ran, and what a resumed run may change."""

import dataclasses
import datetime
import json
import os
import platform
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import psutil

from cgray.base import plugins
from cgray.base.errors import UsageError
from cgray.checks.command import PLACEHOLDER
from cgray.llvm.passes import default_passes
from cgray.llvm.versions import versions
from search.driver import algorithms
from search.driver.lists import join_list
from search.driver.settings import Settings
from search.store.schema import FORMAT_VERSION

_PLAIN_KEYS = (
    *("measure", "at_most", "noisy", "baseline"),
    *("objective", "budget", "limits", "copt", "program", "target", "cpu", "sysroot"),
    *("check", "check_local", "check_seconds", "engine", "share", "exclude", "harmless"),
)
_MAY_GROW = ("benchmark", "algorithms", "seeds", "budget")
_MAY_CHANGE = ("workers", "cluster", "check_local", "check_seconds", "harmless")


def describe(settings: Settings, earlier: Mapping[str, Any] | None) -> dict[str, Any]:
    config = _config(settings)
    if earlier:
        _require_extension(earlier, config)
    now = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
    return {
        "format": FORMAT_VERSION,
        "config": config,
        "command": ["cgray", "sweep", *(f"{key}={x}" for key, x in arguments(config).items())],
        "versions": versions(),
        "hardware": _hardware(),
        "created": (earlier or {}).get("created", now),
    }


def arguments(config: Mapping[str, Any]) -> dict[str, str]:
    """The keys that would give this config again."""
    names = dict.fromkeys(entry["name"] for entry in config["algorithms"])
    found = {"algorithms": join_list(names), "benchmark": join_list(config["benchmark"])}
    first, count = config["seeds"][0], len(config["seeds"])
    if config["seeds"] == list(range(first, first + count)):
        found |= {"seed": str(first), "seeds": str(count)}
    else:
        found["seeds"] = _literal(config["seeds"])
    for key, value in _flatten({key: config.get(key) for key in _PLAIN_KEYS}):
        if value:
            found[key] = join_list(value) if isinstance(value, list) else str(value)
    if config["passes"] != list(default_passes()):
        found["passes"] = join_list(config["passes"])
    for name in names:
        entries = [entry["parameters"] for entry in config["algorithms"] if entry["name"] == name]
        for key in entries[0]:
            values = (_literal(entry[key]) for entry in entries)
            found[f"algorithm.{name}.{key}"] = ",".join(dict.fromkeys(values))
    return found


def _literal(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)


def _config(settings: Settings) -> dict[str, Any]:
    compiling = dataclasses.asdict(settings.compiling)
    program = {key: compiling.pop(key) for key in ("args", "stdin", "inputs", "outputs")}
    cluster = dataclasses.asdict(settings.cluster)
    config = {
        "benchmark": list(map(str, settings.benchmarks)),
        "algorithms": [
            {"name": name, "variant": label, "parameters": algorithms.parameters(algorithm)}
            for name, label, algorithm in settings.algorithms
        ],
        "seeds": settings.seeds,
        "objective": settings.goal.name,
        "measure": settings.measure,
        "at_most": settings.at_most,
        "noisy": settings.noisy,
        "baseline": settings.baseline,
        "budget": dataclasses.asdict(settings.budget),
        "limits": dataclasses.asdict(settings.limits),
        **compiling,
        "program": program,
        "check": check if isinstance(check := settings.check, str) else plugins.name_of(check),
        "check_local": settings.check_local,
        "check_seconds": settings.check_seconds,
        "share": settings.share,
        "exclude": settings.exclude,
        "harmless": settings.harmless,
        "workers": cluster.pop("workers"),
        "cluster": cluster,
        "passes": settings.passes,
    }
    return json.loads(json.dumps(config, default=repr))


def _hardware() -> dict[str, Any]:
    details = Path("/proc/cpuinfo")
    lines = details.read_text().splitlines() if details.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return {
        "cpu": next(names, platform.machine()),
        "cores": os.cpu_count(),
        "memory_bytes": psutil.virtual_memory().total,
        "platform": platform.platform(),
    }


def _flatten(config: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in config.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _require_extension(earlier: Mapping[str, Any], new: Mapping[str, Any]) -> None:
    if changes := list(_changes(earlier["config"], new, earlier["versions"]["llvm"])):
        raise UsageError(
            f"Can't resume: {'; '.join(changes[:5])}. A run may only gain budget, seeds, "
            "algorithms or benchmarks. For anything else, choose a new out=."
        )


def _changes(old: Mapping[str, Any], new: Mapping[str, Any], llvm: str) -> Iterator[str]:
    if llvm != versions()["llvm"]:
        yield f"LLVM was {llvm} and is now {versions()['llvm']}"
    now = dict(_flatten(new))
    checks = old["check"], new["check"]
    if not any(PLACEHOLDER in x or plugins.is_class_name(x) for x in checks):
        now["check"] = old["check"]  # A project's check has no part in the log.
    # A key that a run is too old to have was at its default.
    unset = {"measure": "", "noisy": [], "baseline": ""}
    if old.get("at_most", {}) != new["at_most"]:
        yield f"at_most was {old.get('at_most', {})}, not {new['at_most']}"
    for key, value in _flatten({**unset, **old, "at_most": {}}):
        if key.partition(".")[0] not in _MAY_GROW + _MAY_CHANGE and now.get(key) != value:
            yield (
                "passes differs"
                if key == "passes"
                else f"{key} was {value!r}, not {now.get(key)!r}"
            )
    for key, value in old["budget"].items():
        if (limit := new["budget"][key]) is not None and (value is None or limit < value):
            yield f"budget.{key} was {value or 'unlimited'}, and {limit} is less"
    for key in ("benchmark", "seeds"):
        kept = set(new[key])
        yield from (f"{key} no longer has {item}" for item in old[key] if item not in kept)
    entries = {(entry["name"], entry["variant"]): entry for entry in new["algorithms"]}
    for entry in old["algorithms"]:
        if (kept_entry := entries.get((entry["name"], entry["variant"]))) is None:
            label = entry["variant"] or "without variants"
            yield f"algorithms no longer has {entry['name']} ({label})"
            continue
        for key, value in entry["parameters"].items():
            if (current := kept_entry["parameters"].get(key)) != value:
                yield f"algorithm.{key} of {entry['name']} was {value!r}, not {current!r}"
