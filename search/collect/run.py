"""A whole collection: refuse what is wrong, claim a folder, then play."""

import contextlib
import dataclasses
import functools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from cgray.base import plugins
from cgray.base.errors import UsageError, unknown
from cgray.base.files import remove
from cgray.base.places import Place, place, without_credentials
from cgray.env.rewards import llvm_rewards
from search.collect import columns
from search.collect.collector import Collector, Subject
from search.collect.folder import MANIFEST, TRANSITIONS, Collection, read_manifest
from search.collect.playing import Player, Rules
from search.collect.winners import Winners
from search.driver import provenance
from search.driver.background import in_background, open_pool
from search.driver.progress import display
from search.driver.run import explaining_writes
from search.driver.settings import Settings
from search.driver.sources import ProgramSource
from search.store import schema
from search.store.claim import claim


@dataclass(frozen=True)
class Request:
    """The keys that only `cgray collect` has."""

    observations: tuple[str, ...]
    reward: str
    episodes: int
    steps: int | None
    policy: str


class Collected(NamedTuple):
    rows: int
    errors: list[str]
    """Of the benchmarks that were skipped."""


def collect(request: Request, settings: Settings, keys: Mapping[str, str]) -> Collected:
    """`keys` are stored for resuming."""
    out = settings.out
    assert out
    wanted = columns.schema(request.observations)
    if request.reward not in (rewards := [x.name for x in llvm_rewards()]):
        raise unknown("reward", request.reward, rewards, "docs/environment.md lists them.")
    function, extra = None, list[str]()
    if plugins.is_class_name(request.policy):
        function = plugins.find(request.policy, "policy", "function")
        if not callable(function):
            raise UsageError(f"The policy {request.policy} is not a function.")
    source = provenance.source_of_code([function] if function else [])
    version = provenance.hash_of(source)
    with settings.compiling.using_engine():
        if function or request.policy == "random":
            total, subjects = (programs := ProgramSource(settings)).total, _subjects(programs)
        else:
            winners = Winners(place(request.policy))
            settings = dataclasses.replace(settings, **winners.space(leaving=keys))
            total, subjects, version = len(winners), winners.subjects(), winners.version
            extra = [x for x in winners.actions if x not in settings.actions]
        terms = request.observations, request.reward, request.steps, settings.seeds[0]
        rules = Rules(settings.actions, tuple(extra), *terms, settings.limits, function)
        stored = {key: without_credentials(text) for key, text in keys.items()}
        manifest = {"keys": stored, "actions": settings.actions, "policy": version}
        with explaining_writes(out), claim(out, MANIFEST, [TRANSITIONS], [TRANSITIONS]) as folder:
            _require_free(out, folder, settings.resume, version)
            provenance.store(folder, source)
            with contextlib.closing(Collection(folder, manifest, wanted)) as collection:
                collector = Collector(collection, rules, request.episodes, total)
                with (
                    display(True) as show,
                    open_pool(Player, settings.cluster, [function]) as pool,
                    in_background(functools.partial(collector.run, pool, subjects, show)) as end,
                ):
                    end.result()
            listed = collection.benchmarks.rows("error")
            return Collected(collection.rows, [row["error"] for row in listed if row["error"]])


def _subjects(source: ProgramSource) -> Iterator[Subject]:
    return (Subject(listed.name, listed.read) for listed in source.programs())


def _require_free(out: Place, folder: Path, resume: bool, version: str) -> None:
    if (earlier := read_manifest(folder)) is None:
        for name in (TRANSITIONS, schema.BENCHMARKS, schema.MANIFEST):
            if (out / name).exists():
                raise UsageError(f"{out} already holds {name}. Choose another out=.")
    elif not any((folder / TRANSITIONS).glob("*.parquet")):  # It failed before its first step.
        remove(folder / schema.BENCHMARKS)
    elif not resume:
        raise UsageError(
            f"{out} already holds transitions. Add resume=true, or choose another out=."
        )
    elif earlier.get("policy") != version:
        raise UsageError("Can't resume: the policy has changed. Choose a new out=.")
