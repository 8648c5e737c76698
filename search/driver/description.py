"""`run.json`: what was asked for, where it ran, and what a resumed run may change."""

import dataclasses
import datetime
import json
import os
import platform
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import psutil

from cgray.base import plugins
from cgray.base.errors import UsageError
from cgray.base.places import without_credentials
from cgray.checks.check import Check
from cgray.checks.command import PLACEHOLDER
from cgray.llvm.passes import default_passes
from cgray.llvm.versions import versions
from cgray.toolchain.gcc import Gcc
from search.driver import algorithms, provenance
from search.driver.lists import join_list
from search.driver.settings import Settings
from search.store import schema
from search.store.keys import (
    GIVEN,
    KEYS,
    ONLY_FOR_SEARCHES,
    RESTORED,
    Key,
    Kind,
    OnResume,
    default_objective,
    look_up,
    nested,
    with_resume,
)


def describe(
    settings: Settings,
    earlier: Mapping[str, Any] | None,
    compilers: Mapping[str, Gcc],
    code: Sequence[provenance.Source],
) -> dict[str, Any]:
    """The contents of `run.json`. It refuses settings that can't extend the `earlier` contents.

    `code` has the source of each algorithm.
    """
    config, gccs = _config(settings), {name: str(gcc) for name, gcc in compilers.items()}
    if earlier:
        _require_extension(earlier, config, gccs)
        _require_same_plan(earlier, settings)
    sources: dict[str, dict[str, str]] = {}
    for (name, label, _), source in zip(settings.algorithms, code, strict=True):
        if source:
            sources.setdefault(name, {})[label] = provenance.hash_of(source)
    now = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
    return {
        "format": schema.FORMAT_VERSION,
        "config": config,
        "command": command(config),
        "versions": versions() | gccs,
        "inputs": _inputs(settings),
        "sources": sources,
        "hardware": _hardware(),
        "created": (earlier or {}).get("created", now),
    }


def arguments(config: Mapping[str, Any]) -> dict[str, str]:
    """The command-line keys that would give a stored config again."""
    names = dict.fromkeys(entry["name"] for entry in config["algorithms"])
    found = {"algorithms": join_list(names)}
    for key in RESTORED:
        found |= _as_arguments(key, look_up(config, key))
    if found["start"] == "baseline":
        del found["start"]
    if config["passes"] == list(default_passes()):
        del found["passes"]
    for name in names:
        entries = [entry["parameters"] for entry in config["algorithms"] if entry["name"] == name]
        for parameter in entries[0]:
            values = (_literal(entry[parameter]) for entry in entries)
            found[f"algorithm.{name}.{parameter}"] = ",".join(dict.fromkeys(values))
    return found


def _inputs(settings: Settings) -> dict[str, dict[str, str]]:
    found = {" ".join(filter(None, x[:2])): x.algorithm._cgray_inputs for x in settings.algorithms}
    return {name: hashes for name, hashes in found.items() if hashes}


def command(config: Mapping[str, Any]) -> list[str]:
    """The shortest that repeats a run. It always names the benchmarks and algorithms."""
    words, usual = ["sweep"], _default_arguments(config)
    keys = {key: text for key, text in arguments(config).items() if usual.get(key) != text}
    if config.get("start") == GIVEN:
        (entry,) = config["algorithms"]
        words = ["evaluate", schema.PAIRS, f"label={entry['name']}"]
        keys = {key: x for key, x in keys.items() if not key.startswith(ONLY_FOR_SEARCHES)}
    return ["cgray", *words, *(f"{key}={x}" for key, x in keys.items())]


def _default_arguments(config: Mapping[str, Any]) -> dict[str, str]:
    """As `arguments` would write those of its keys that need not be given."""
    found = {"seed": "0", "seeds": "1"}
    for key in (x for x in RESTORED if x.name not in ("benchmark", "objective")):
        if (value := look_up(config, key)) == key.default:
            found |= _as_arguments(key, value)
    if not {"budget.evaluations", "budget.seconds"} <= found.keys():  # One lifts the other's.
        found = {key: text for key, text in found.items() if not key.startswith("budget.")}
    found["objective"] = default_objective(look_up(config, KEYS["compiler"]))
    for name in {entry["name"] for entry in config["algorithms"]}:
        found |= {
            f"algorithm.{name}.{x}": _literal(y) for x, y in algorithms.defaults(name).items()
        }
    return found


def _as_arguments(key: Key, value: Any) -> dict[str, str]:
    if key.kind is Kind.MULTIPLES:
        return {f"{key.name}.{item}": str(number) for item, number in value.items()}
    if key.kind is Kind.SEEDS:
        if value == list(range(value[0], value[0] + len(value))):
            return {"seed": str(value[0]), key.name: str(len(value))}
        return {key.name: _literal(value)}
    if key.kind is Kind.FLAG:
        return {} if value in (None, key.default) else {key.name: str(value)}
    return {key.name: join_list(value) if isinstance(value, list) else str(value)} if value else {}


def _literal(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)


def _config(settings: Settings) -> dict[str, Any]:
    stored = (*RESTORED, *with_resume(OnResume.FORGOTTEN))
    config = nested({key.name: getattr(settings, key.field) for key in stored}) | {
        "benchmark": list(map(str, settings.benchmark)),
        "objective": settings.goal.name,
        "algorithms": [
            {"name": name, "variant": label, "parameters": algorithms.parameters(algorithm)}
            for name, label, algorithm in settings.algorithms
        ],
    }
    config["from"] = without_credentials(settings.start_from)
    if isinstance(settings.check, Check):
        config["check"] = plugins.name_of(settings.check)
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


def _require_extension(
    earlier: Mapping[str, Any], new: Mapping[str, Any], gccs: Mapping[str, str]
) -> None:
    then = earlier["versions"]
    changes = [
        f"{x} was {then[x]} and is now {gccs[x]}" for x in gccs if then.get(x, gccs[x]) != gccs[x]
    ]
    if changes := [*changes, *_changes(earlier["config"], new, then["llvm"])]:
        raise UsageError(
            f"Can't resume: {'; '.join(changes[:5])}. A run may only gain budget, seeds, "
            "algorithms or benchmarks. For anything else, choose a new out=."
        )


def _require_same_plan(manifest: Mapping[str, Any], settings: Settings) -> None:
    old = manifest["config"]
    if settings.start == GIVEN and manifest["inputs"] != _inputs(settings):
        raise UsageError("Can't resume: the pairs have changed. Choose a new out=.")
    earlier, begun = old["budget"]["evaluations"], {entry["name"] for entry in old["algorithms"]}
    for name, _, algorithm in settings.algorithms:
        if name in begun and algorithm.uses_budget is True and settings.evaluations != earlier:
            raise UsageError(
                f"Can't resume: {name} plans by budget.evaluations, which was {earlier}. "
                "For another budget, choose a new out=."
            )


def with_stored_names(settings: Settings, earlier: Mapping[str, Any] | None) -> Settings:
    """A class may have several paths, and a run keeps the one that it began with."""
    stored = [entry["name"] for entry in earlier["config"]["algorithms"]] if earlier else []
    renamed = []
    for variant in settings.algorithms:
        names = [x for x in stored if algorithms.is_called(type(variant.algorithm), x)]
        is_kept = variant.name in stored or not names
        renamed.append(variant if is_kept else variant._replace(name=names[0]))
    return dataclasses.replace(settings, algorithms=tuple(renamed)) if stored else settings


def changed_sources(earlier: Mapping[str, Any] | None, new: Mapping[str, Any]) -> list[str]:
    """The algorithms whose source is no longer what it was."""
    old = (earlier or {}).get("sources", {})
    return [
        name
        for name, hashes in new["sources"].items()
        if any(old.get(name, {}).get(label, x) != x for label, x in hashes.items())
    ]


def _changes(old: Mapping[str, Any], new: Mapping[str, Any], llvm: str) -> Iterator[str]:
    if llvm != versions()["llvm"]:
        yield f"LLVM was {llvm} and is now {versions()['llvm']}"
    # A project's check has no part in the log, so it may change.
    is_logged = any(
        PLACEHOLDER in x or plugins.is_class_name(x) for x in (old["check"], new["check"])
    )
    for key in with_resume(OnResume.FIXED):
        if key.name != "check" or is_logged:
            yield from _differences(key, look_up(old, key), look_up(new, key))
    for key in with_resume(OnResume.GROWS):
        yield from _losses(key, look_up(old, key), look_up(new, key))
    yield from _algorithm_changes(old, new)


def _differences(key: Key, old: Any, new: Any) -> Iterator[str]:
    if key.kind is Kind.MULTIPLES:
        for item in sorted(item for item in {*old, *new} if old.get(item) != new.get(item)):
            yield f"{key.name}.{item} was {old.get(item, 'unset')}, not {new.get(item, 'unset')}"
    elif (old := list(old) if isinstance(old, tuple) else old) != new:
        yield "passes differs" if key.name == "passes" else f"{key.name} was {old!r}, not {new!r}"


def _losses(key: Key, old: Any, new: Any) -> Iterator[str]:
    """The ways in which a list or a limit has shrunk."""
    if isinstance(old, list):
        kept = set(new)
        yield from (f"{key.name} no longer has {item}" for item in old if item not in kept)
    elif new is not None and (old is None or new < old):
        yield f"{key.name} was {old or 'unlimited'}, and {new} is less"


def _algorithm_changes(old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[str]:
    entries = {(entry["name"], entry["variant"]): entry for entry in new["algorithms"]}
    for entry in old["algorithms"]:
        if (kept_entry := entries.get((entry["name"], entry["variant"]))) is None:
            label = entry["variant"] or "without variants"
            yield f"algorithms no longer has {entry['name']} ({label})"
            continue
        for key, value in entry["parameters"].items():
            if (current := kept_entry["parameters"].get(key)) != value:
                yield f"algorithm.{key} of {entry['name']} was {value!r}, not {current!r}"
