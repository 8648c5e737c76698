"""What `cgray search`, `sweep` and `tune` share: resuming, --multirun and the summary."""

import dataclasses
import shlex
import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING

import yaml

from cgray.base.errors import UsageError
from cgray.base.places import Place, place
from search.cli.arguments import CommandLine
from search.driver.lists import split_list
from search.store.keys import GIVEN, OnResume, with_resume

if TYPE_CHECKING:
    from search.driver.settings import Settings


def execute(line: CommandLine, defaults: Mapping[str, str], command: str = "sweep") -> int:
    """`command` is the one that continues an interrupted run."""
    from search.cli import config
    from search.cli.summary import print_summary
    from search.driver.run import new_folder
    from search.driver.runner import run_all
    from search.routing import program_source
    from search.store.schema import IMAGE

    if line.words:
        guess = f"benchmark={line.words[0]}"
        raise UsageError(f"{line.words[0]!r} is not KEY=VALUE. Did you mean {shlex.quote(guess)}?")
    jobs = config.expand(line.keys, multirun=line.multirun)
    if len(jobs) == 1:
        jobs = [_with_stored_keys(jobs[0])]
    configs = [config.resolve({**defaults, **job}) for job in jobs]
    if line.show_config:
        print(yaml.safe_dump_all(map(config.to_plain, configs), sort_keys=False), end="")
        return 0
    runs = list(map(config.to_settings, configs))  # A mistake in any is refused before the first.
    # The jobs of a --multirun may not all have begun, so resuming them needs their keys again.
    repeated = None
    if len(runs) > 1:
        parent = runs[0].out or new_folder()
        repeated = line.keys | {"resume": "true", "out": str(parent)}
        runs = [dataclasses.replace(x, out=parent / str(number)) for number, x in enumerate(runs)]
    for out in (x.out for x in runs if x.resume and x.out and not holds_run(x.out)):
        print(f"cgray: {out} holds no run to resume. Starting a new run.", file=sys.stderr)
    begun: list[Place] = []
    try:
        run_all(
            runs,
            program_source,
            progress=True,
            begun=lambda out, _: begun.append(out),
            ended=print_summary,
        )
    except KeyboardInterrupt as stop:
        if repeated:
            stop.add_note(_hint([command, "--multirun"], repeated))
        elif begun:
            again = {"resume": "true", "out": begun[0]} | _forgotten_keys(runs[0])
            stop.add_note(_hint([command], again))
            if runs[0].image and (begun[0] / IMAGE).exists():
                print_summary(begun[0])
        raise
    return 0


def holds_run(out: str | Place) -> bool:
    from search.store.schema import MANIFEST

    return (place(out) / MANIFEST).exists()


def is_resuming(keys: Mapping[str, str]) -> bool:
    return keys.get("resume", "").lower() == "true"


def _hint(words: list[str], keys: Mapping[str, object]) -> str:
    given = (f"{key}={value}" for key, value in keys.items())
    return f"Continue with: {shlex.join(['cgray', *words, *given])}"


def _forgotten_keys(settings: "Settings") -> dict[str, object]:
    """The keys that were given, and that a resumed run does not restore."""
    values = ((key, getattr(settings, key.field)) for key in with_resume(OnResume.FORGOTTEN))
    return {key.name: value for key, value in values if value != key.default}


def _with_stored_keys(keys: dict[str, str]) -> dict[str, str]:
    """A resumed run keeps the keys that it had, unless they are given again."""
    from search.driver.description import arguments
    from search.store.writer import read_manifest

    if not (is_resuming(keys) and keys.get("out")):
        return keys
    if (manifest := read_manifest(out := place(keys["out"]))) is None:
        return keys
    if manifest["config"].get("start") == GIVEN:
        raise UsageError(f"Continue {out} with the `cgray evaluate` command that began it.")
    stored = arguments(manifest["config"])
    has_budget = any(key.startswith("budget.") for key in keys)
    names = split_list(keys.get("algorithms", stored["algorithms"]))
    parameters = tuple(f"algorithm.{name}." for name in names)

    def is_restored(key: str) -> bool:
        if key in keys or (has_budget and key.startswith("budget.")):
            return False
        return key.startswith(parameters) or not key.startswith("algorithm.")

    return {key: text for key, text in stored.items() if is_restored(key)} | keys
