"""The `run.json` of several runs together, and the differences that rule one out."""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from cgray.base.errors import UsageError
from search.driver import description
from search.driver.algorithms import label_of
from search.store.keys import KEYS, OnResume, look_up, with_resume

Manifest = Mapping[str, Any]

_MOST_LISTED = 5
# Versions that may differ, as they may when a run is resumed.
_FREE_VERSIONS = ("cgray", "python")


def conflict(reasons: Iterable[str]) -> None:
    """Raise if there are any."""
    if listed := list(itertools.islice(reasons, _MOST_LISTED)):
        raise UsageError(f"Can't merge: {'; '.join(listed)}.")


def joined(manifests: Mapping[str, Manifest]) -> dict[str, Any]:
    """`manifests` are by the names of their runs."""
    first, *_ = every = list(manifests.values())
    if len(every) == 1:
        return dict(first)
    conflict(_disagreements({name: dict(_terms(x)) for name, x in manifests.items()}))
    config = dict(first["config"])
    for key in ("benchmark", "seeds"):
        config[key] = list(dict.fromkeys(item for x in every for item in x["config"][key]))
    entries = {(y["name"], y["variant"]): y for x in every for y in x["config"]["algorithms"]}
    config["algorithms"] = list(entries.values())
    conflict(_misnamed(config["algorithms"], manifests))
    sources: dict[str, dict[str, str]] = {}
    for name, hashes in (item for x in every for item in x.get("sources", {}).items()):
        sources.setdefault(name, {}).update(hashes)
    together = {
        key: {name: value for x in reversed(every) for name, value in x.get(key, {}).items()}
        for key in ("versions", "inputs")
    }
    return {**first, **together, "config": config, "sources": sources} | {
        "command": description.command(config),
        "created": min(x.get("created", "") for x in every),
    }


def _terms(manifest: Manifest) -> Iterator[tuple[str, Any]]:
    """By name, all that must be the same in each run that has it."""
    config = manifest["config"]
    for key in (*with_resume(OnResume.FIXED), KEYS["budget.evaluations"], KEYS["budget.seconds"]):
        value = look_up(config, key)
        yield key.name, list(value) if isinstance(value, tuple) else value
    for tool, version in manifest["versions"].items():
        if tool not in _FREE_VERSIONS:
            yield f"the version of {tool}", version
    for entry in config["algorithms"]:
        name = " ".join(filter(None, [entry["name"], entry["variant"]]))
        yield from ((f"algorithm.{x} of {name}", y) for x, y in entry["parameters"].items())
        yield (
            f"the source of {name}",
            manifest.get("sources", {}).get(entry["name"], {}).get(entry["variant"]),
        )
    for name, hashes in manifest.get("inputs", {}).items():
        yield from ((f"the {what} of {name}", value) for what, value in hashes.items())


def _disagreements(terms: Mapping[str, Mapping[str, Any]]) -> Iterator[str]:
    seen: dict[str, tuple[str, Any]] = {}
    for run, own in terms.items():
        for name, value in own.items():
            if (earlier := seen.setdefault(name, (run, value)))[1] != value:
                yield f"{name} is {earlier[1]!r:.80} in {earlier[0]}, and {value!r:.80} in {run}"


def _misnamed(entries: list[dict[str, Any]], manifests: Mapping[str, Manifest]) -> Iterator[str]:
    """Resuming sweeps each combination of the parameters' values, and names each by those."""
    for name in dict.fromkeys(x["name"] for x in entries):
        own = [x for x in entries if x["name"] == name]
        runs = {
            run: [x for x in manifest["config"]["algorithms"] if x["name"] == name]
            for run, manifest in manifests.items()
        }
        every = [x["parameters"] for x in own]
        combinations = math.prod(len({repr(x.get(key)) for x in every}) for key in every[0])
        is_named = all(label_of(x["parameters"], every) == x["variant"] for x in own)
        if not (is_named and (combinations == len(own) or len(own) in map(len, runs.values()))):
            listed = " and ".join(run for run in runs if runs[run])
            yield (
                f"{listed} sweep different parameters of {name}, which no one sweep could. To "
                "analyse them together, give them all to cgray report or to load"
            )
