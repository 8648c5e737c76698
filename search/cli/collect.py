"""`cgray collect`: transitions of the environment, in Parquet, to train a model on."""

import shlex
from collections.abc import Mapping

from cgray.base import plugins
from cgray.base.errors import CgrayError, UsageError, unknown
from cgray.base.places import place, without_credentials
from search.cli import arguments, runs
from search.driver.lists import split_list

_USAGE = """\
usage: cgray collect benchmark=musl out=FOLDER [KEY=VALUE ...]

Play episodes, and write a row for each step to FOLDER/transitions.

observations: Autophase  # A list. Each is a column, taken before the action.
reward: IrInstructionCount
episodes: 10  # For each benchmark.
steps: 45  # For each episode. A winner is played to its end unless this is given.
policy: random  # Or package:function, or a run folder, whose winners and programs are played.

These are as for cgray sweep: benchmark, passes, start, seed, copt, target, cpu, sysroot, engine,
limits.*, workers and cluster.*. resume=true continues, and may add episodes or benchmarks.
"""
_OWN = {
    "observations": "Autophase",
    "reward": "IrInstructionCount",
    "episodes": "10",
    "steps": "45",
    "policy": "random",
}
_OF_PROGRAMS = ("benchmark", "copt", "target", "cpu", "sysroot")
_FIXED = ("passes", "start", "seed", "engine", "limits.seconds", "limits.memory_mb")
_UNSTORED = ("out", "resume", "workers", "cluster", "cluster.address", "cluster.max_workers")
_MAY_CHANGE = ("benchmark", "episodes")


def main(argv: list[str]) -> int:
    line = arguments.parse(argv)
    if line.help:
        print(_USAGE, end="")
        return 0
    from search.cli import config
    from search.collect.folder import TRANSITIONS
    from search.collect.run import Request, collect

    known = [*_OWN, *_OF_PROGRAMS, *_FIXED, *_UNSTORED]
    for key in line.keys.keys() - known:
        raise unknown("key", key, known, "--help lists them.")
    if line.words or not line.keys.get("out"):
        raise UsageError("Give programs and a folder, as in: cgray collect benchmark=musl out=data")
    keys = _with_stored(line.keys)
    own = {name: keys.get(name, default) for name, default in _OWN.items()}
    settings = config.single_run({x: keys[x] for x in keys.keys() - own}, {"algorithms": "random"})
    is_of_run = own["policy"] != "random" and not plugins.is_class_name(own["policy"])
    for key in keys.keys() & _OF_PROGRAMS if is_of_run else ():
        raise UsageError(
            f"policy={place(own['policy'])} is taken as a run, so its programs replace {key}=."
        )
    request = Request(
        tuple(dict.fromkeys(split_list(own["observations"]))),
        own["reward"],
        _count("episodes", own),
        None if is_of_run and "steps" not in keys else _count("steps", own),
        own["policy"],
    )
    try:
        done = collect(request, settings, {x: keys[x] for x in keys if x not in _UNSTORED})
    except KeyboardInterrupt as stop:
        again = {x: without_credentials(keys[x]) for x in _UNSTORED if x in keys} | {
            "resume": "true"
        }
        words = ["cgray", "collect", *(f"{key}={text}" for key, text in again.items())]
        stop.add_note(f"Continue with: {shlex.join(words)}")
        raise
    if (errors := done.errors) and not done.rows:
        raise CgrayError(f"No benchmark could be played.\n{errors[0]}")
    if not done.rows:
        raise CgrayError("The policy took no step.")
    print(f"{done.rows:,} steps are in {place(keys['out']) / TRANSITIONS}")
    if errors:
        first = " ".join(errors[0].split())
        print(f"Skipped {len(errors):,}, listed in benchmarks.parquet. {first:.300}")
    return 0


def _count(key: str, keys: Mapping[str, str]) -> int:
    if not (keys[key].isdecimal() and len(keys[key]) < 13 and int(keys[key])):
        raise UsageError(f"{key} must be a whole number from 1 to 10^12, not {keys[key]!r}.")
    return int(keys[key])


def _with_stored(given: dict[str, str]) -> dict[str, str]:
    from search.collect.folder import read_manifest

    manifest = read_manifest(place(given["out"])) if runs.is_resuming(given) else None
    if manifest is None:
        return given
    stored = manifest["keys"]
    earlier = {"seed": "0", "start": "baseline", "passes": "default"} | _OWN | stored
    for key, text in zip(given, map(without_credentials, given.values()), strict=True):
        if key not in (*_UNSTORED, *_MAY_CHANGE) and earlier.get(key) != text:
            raise UsageError(
                f"Can't resume: {key} was {earlier.get(key, 'not given')}, not {text}. "
                "A collection may only gain episodes or benchmarks. Otherwise choose a new out=."
            )
    keys = stored | given
    dropped = {*split_list(stored.get("benchmark", ""))} - {*split_list(keys.get("benchmark", ""))}
    if dropped or _count("episodes", _OWN | keys) < _count("episodes", earlier):
        raise UsageError("Can't resume with fewer episodes or benchmarks than before.")
    return keys
