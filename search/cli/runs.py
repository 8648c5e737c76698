"""What `cgray search` and `cgray sweep` share: help, resuming, --multirun and the summary."""

import re
import shlex
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from cgray.base.errors import UsageError
from search.cli.keys import CommandLine, conf_folder

_OPTIONS = """\
Options:
  -m, --multirun          a run for each value of a key, such as objective=instructions,size
  -cn, --config-name FILE take keys from a YAML file, which is under --config-dir if that is given
  -c, --cfg               print the resolved config, and stop
"""


def print_help(
    usage: str, algorithms: list[str], defaults: Mapping[str, str] | None = None
) -> None:
    """`defaults` are the command's own, where they differ from those in conf/."""
    conf, own = conf_folder(), defaults or {}
    print(
        usage,
        _OPTIONS,
        "Keys and their defaults. Write a nested one as budget.seconds=60.",
        sep="\n",
    )
    print()
    if "algorithms" in own:
        print(f"algorithms: {own['algorithms']}\n")
    text = (conf / "config.yaml").read_text().partition("\n\n")[2]
    for key, value in own.items():
        text = re.sub(rf"(?m)^{key}: \S+", f"{key}: {value}", text)
    print(text)
    for key, path in [("cluster", conf / "cluster/private.yaml")] + [
        (
            f"algorithm:  # {name}. A list, such as 8,16, sweeps a parameter.",
            conf / f"algorithm/{name}.yaml",
        )
        for name in algorithms
    ]:
        if path.is_file():
            lines = [line for line in path.read_text().splitlines() if not line.startswith("#")]
            print(key if ":" in key else f"{key}:", *(f"  {line}" for line in lines), "", sep="\n")


def execute(line: CommandLine, defaults: Mapping[str, str], command: str = "sweep") -> int:
    """`command` is the one that continues an interrupted run."""
    from search.cli import config
    from search.cli.summary import print_summary
    from search.driver.run import new_folder, run
    from search.routing import program_source

    if line.words:
        guess = f"benchmark={line.words[0]}"
        raise UsageError(f"{line.words[0]!r} is not KEY=VALUE. Did you mean {shlex.quote(guess)}?")
    jobs = config.expand(line.keys, multirun=line.multirun)
    checked = [config.resolve({**defaults, **_with_earlier(job, len(jobs))}) for job in jobs]
    if line.show_config:
        print(yaml.safe_dump_all(map(_plain, checked), sort_keys=False), end="")
        return 0
    # The jobs of a --multirun may not all have begun, so they need their keys again.
    repeated = None
    if len(jobs) > 1:
        for each in checked:
            config.to_settings(each)
        parent = Path(checked[0]["out"] or new_folder())
        repeated = line.keys | {"resume": "true", "out": str(parent)}
        checked = [each | {"out": str(parent / str(number))} for number, each in enumerate(checked)]
    for each in checked:
        begun: list[Path] = []
        chosen = config.to_settings(each)
        if chosen.resume and not holds_run(each["out"]):
            print(
                f"cgray: {chosen.out} holds no run to resume. Starting a new run.", file=sys.stderr
            )
        try:
            folder = run(chosen, program_source, begun=begun.append)
        except KeyboardInterrupt as stop:
            if repeated:
                stop.add_note(_hint([command, "--multirun"], repeated))
            elif begun:
                stop.add_note(_hint([command], {"resume": "true", "out": begun[0]} | _place(each)))
            raise
        print_summary(folder)
    return 0


def holds_run(out: str) -> bool:
    from search.store.schema import MANIFEST

    return (Path(out).expanduser() / MANIFEST).exists()


def _hint(words: list[str], keys: Mapping[str, object]) -> str:
    given = (f"{key}={value}" for key, value in keys.items())
    return f"Continue with: {shlex.join(['cgray', *words, *given])}"


def _place(resolved: Mapping[str, Any]) -> dict[str, object]:
    """The keys that say where a run works. It may move, so resuming does not recall them."""
    from search.driver.settings import Cluster

    cluster, usual = resolved["cluster"], Cluster()
    changed = {f"cluster.{key}": x for key, x in cluster.items() if x != getattr(usual, key)}
    return ({} if resolved["workers"] is None else {"workers": resolved["workers"]}) | changed


def _with_earlier(keys: dict[str, str], jobs: int) -> dict[str, str]:
    """A resumed run keeps the keys that it had, unless they are given again."""
    from search.driver.description import arguments
    from search.store.writer import read_manifest

    if jobs > 1 or keys.get("resume", "").lower() != "true" or not keys.get("out"):
        return keys
    if (manifest := read_manifest(Path(keys["out"]).expanduser())) is None:
        return keys
    earlier = arguments(manifest["config"])
    if any(key.startswith("budget.") for key in keys):
        earlier = {key: text for key, text in earlier.items() if not key.startswith("budget.")}
    if "algorithms" in keys:
        earlier = _parameters_of(keys["algorithms"], earlier)
    return {key: text for key, text in earlier.items() if key not in keys} | keys


def _parameters_of(names: str, earlier: dict[str, str]) -> dict[str, str]:
    from search.driver.lists import split_list

    kept = tuple(f"algorithm.{name}." for name in split_list(names))
    return {
        key: text
        for key, text in earlier.items()
        if key.startswith(kept) or not key.startswith("algorithm.")
    }


def _plain(resolved: dict[str, object]) -> dict[str, object]:
    from search.driver.algorithms import parameters

    named = resolved["algorithms"]
    assert isinstance(named, list)
    return resolved | {"algorithms": [{name: parameters(algorithm)} for name, algorithm in named]}
