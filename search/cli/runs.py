"""What `cgray search` and `cgray sweep` share: help, resuming, --multirun and the summary."""

import shlex
from collections.abc import Mapping
from pathlib import Path

import yaml

from cgray.errors import UsageError
from search.cli.keys import CommandLine, conf_folder

_OPTIONS = """\
Options:
  -m, --multirun          a run for each value of a key, such as objective=instructions,size
  -cn, --config-name FILE take keys from a YAML file, which is under --config-dir if that is given
  -c, --cfg               print the resolved config, and stop
"""


def print_help(usage: str, algorithms: list[str]) -> None:
    conf = conf_folder()
    print(
        usage,
        _OPTIONS,
        "Keys and their defaults. Write a nested one as budget.seconds=60.",
        sep="\n",
    )
    choices = (
        f"{path.stem}: {path.read_text().splitlines()[0].removeprefix('# ')}"
        for path in sorted((conf / "objective").glob("*.yaml"))
    )
    print("".join(f"\n# {choice}" for choice in choices), "objective: instructions\n", sep="\n")
    print((conf / "config.yaml").read_text().partition("\n\n")[2])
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


def execute(line: CommandLine, defaults: Mapping[str, str]) -> int:
    from search.cli import config
    from search.cli.summary import print_summary
    from search.driver.run import new_folder, run
    from search.project.summary import print_project

    if line.words:
        guess = f"benchmark={line.words[0]}"
        raise UsageError(f"{line.words[0]!r} is not KEY=VALUE. Did you mean {shlex.quote(guess)}?")
    jobs = config.expand(line.keys, multirun=line.multirun)
    checked = [config.resolve({**defaults, **_with_earlier(job, len(jobs))}) for job in jobs]
    if line.show_config:
        print(yaml.safe_dump_all(map(_plain, checked), sort_keys=False), end="")
        return 0
    if len(jobs) > 1:
        for each in checked:
            config.to_settings(each)
        parent = Path(checked[0]["out"] or new_folder())
        checked = [each | {"out": str(parent / str(number))} for number, each in enumerate(checked)]
    for each in checked:
        begun: list[Path] = []
        try:
            folder = run(config.to_settings(each), begun=begun.append)
        except KeyboardInterrupt as stop:
            if begun and len(jobs) == 1:
                out = shlex.quote(f"out={begun[0]}")
                stop.add_note(f"Continue with: cgray sweep resume=true {out}")
            raise
        print_summary(folder)
        print_project(folder)
    return 0


def _with_earlier(keys: dict[str, str], jobs: int) -> dict[str, str]:
    """A resumed run keeps the keys that it had, unless they are given again."""
    from search.driver.manifest import arguments
    from search.results.writer import read_manifest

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
