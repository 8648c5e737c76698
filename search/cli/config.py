"""Keys into `Settings`, through Hydra's typed config. Hydra goes no further than this file."""

import contextlib
import dataclasses
import itertools
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hydra import compose, initialize_config_dir
from hydra.core.config_store import ConfigStore
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from cgray.base.errors import UsageError, unknown
from cgray.evaluation.task import Limits
from search.algorithm import Algorithm
from search.cli.keys import conf_folder
from search.driver import algorithms, settings
from search.driver.lists import split_list, with_listed
from search.driver.programs import Compiling

MAX_COMBINATIONS = 10_000

# Hydra's grammar would reject or change paths and commands, so it never sees these.
_AS_TYPED = (
    *("objective", "measure", "noisy", "baseline"),
    *("benchmark", "algorithms", "seeds", "passes", "out", "copt", "cluster.address"),
    *("program.args", "program.stdin", "program.inputs", "program.outputs"),
    *("target", "cpu", "sysroot", "check", "engine", "share", "exclude", "harmless"),
)
_GROUPS = ("cluster",)
_TYPED = {
    "budget.evaluations": "a whole number",
    "budget.seconds": "a number",
    "seed": "a whole number",
    "workers": "a whole number",
    "resume": "true or false",
    "check_local": "true or false",
    "check_seconds": "a number",
    "limits.seconds": "a number",
    "limits.memory_mb": "a whole number",
    "cluster.workers_per_coordinator": "a whole number",
}
_ADVICE = {"hydra.run.dir": "Use out=.", "hydra.sweep.dir": "Use out=."}


@dataclass
class _Budget:
    evaluations: int | None
    seconds: float | None


@dataclass
class _Limits:
    seconds: float
    memory_mb: int


@dataclass
class _Cluster:
    address: str | None
    workers_per_coordinator: int


@dataclass
class _Schema:
    benchmark: str
    exclude: str
    objective: str
    measure: str
    noisy: str
    baseline: str
    harmless: str
    budget: _Budget
    share: str
    seed: int
    seeds: str
    passes: str
    workers: int | None
    out: str | None
    resume: bool
    copt: str
    target: str
    cpu: str
    sysroot: str
    engine: str
    check: str
    check_local: bool
    check_seconds: float
    limits: _Limits
    cluster: _Cluster
    program: dict[str, str] = field(default_factory=dict)
    algorithm: dict[str, Any] = field(default_factory=dict)


def expand(keys: Mapping[str, str], *, multirun: bool) -> list[dict[str, str]]:
    """Hydra's jobs: one for each combination of the values that are swept."""
    choices = {}
    for key, value in keys.items():
        known = (*_AS_TYPED, *_GROUPS, *_TYPED)
        if key not in known and not key.startswith(("algorithm.", "at_most.")):
            raise unknown("key", key, known, _ADVICE.get(key, "--help lists them."))
        choices[key] = [value]
        if key in (*_GROUPS, *_TYPED):
            choices[key] = [_text(choice) for choice in _values(key, value)]
        elif key == "objective":
            choices[key] = split_list(value) or [value]
        if len(choices[key]) > 1 and not multirun:
            other = " Or use seeds= for several in one run." * (key == "seed")
            raise UsageError(f"{key} takes one value. Add --multirun for a run with each.{other}")
    return _combinations(choices)


def resolve(keys: Mapping[str, str]) -> dict[str, Any]:
    """The defaults in conf/, with these keys applied."""
    for group in _GROUPS:
        options = sorted(path.stem for path in (conf_folder() / group).glob("*.yaml"))
        if keys.get(group, options[0]) not in options:
            raise unknown(group, keys[group], options, f"Choose from {', '.join(options)}.")
    overrides = [f"{key}={keys[key]}" for key in _GROUPS if key in keys]
    typed = {key: f"{key}={keys[key]}" for key in _TYPED if key in keys}
    if typed.keys() & {"budget.evaluations", "budget.seconds"}:
        typed = {key: f"{key}=null" for key in ("budget.evaluations", "budget.seconds")} | typed
    with _hydra():
        try:
            config = _compose([*overrides, *typed.values()])
        except (HydraException, OmegaConfBaseException):
            wrong = next(key for key, override in typed.items() if not _composes(override))
            raise UsageError(f"{wrong} must be {_TYPED[wrong]}, not {keys[wrong]!r}.") from None
        del config["algorithm"]
        config["algorithms"] = _algorithms(keys)
    for key in set(_AS_TYPED) & keys.keys() - {"algorithms"}:
        section, _, name = key.rpartition(".")
        value = keys[key] if keys[key] != "null" else None
        (config[section] if section else config)[name] = value
    config["at_most"] = {
        key.removeprefix("at_most."): _multiple(key, text)
        for key, text in keys.items()
        if key.startswith("at_most.")
    }
    return config


def _multiple(key: str, text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise UsageError(f"{key} must be a number, not {text!r}.") from None


def to_settings(config: Mapping[str, Any]) -> settings.Settings:
    program = {key: value or "" for key, value in config["program"].items()}
    if config["budget"] == {"evaluations": None, "seconds": None}:
        raise UsageError("A search needs budget.evaluations or budget.seconds.")
    return settings.Settings(
        benchmarks=tuple(with_listed(_paths(config["benchmark"]))),
        algorithms=algorithms.variants(config["algorithms"]),
        seeds=settings.seeds(_seeds(config["seeds"] or ""), config["seed"]),
        objective=config["objective"],
        budget=settings.budget(**config["budget"]),
        passes=settings.passes(split_list(config["passes"] or "")),
        limits=Limits(**config["limits"]),
        compiling=Compiling(
            copt=config["copt"] or "",
            args=program["args"],
            stdin=program["stdin"],
            inputs=tuple(_paths(program["inputs"])),
            outputs=tuple(split_list(program["outputs"])),
            **{key: config[key] or "" for key in ("target", "cpu", "sysroot", "engine")},
        ),
        cluster=settings.Cluster(workers=config["workers"], **config["cluster"]),
        out=Path(config["out"]).expanduser() if config["out"] else None,
        resume=config["resume"],
        check=config["check"] or "",
        measure=config["measure"] or "",
        baseline=config["baseline"] or "",
        **{key: config[key] for key in ("check_local", "check_seconds", "at_most")},
        noisy=tuple(split_list(config["noisy"] or "")),
        share=config["share"] or "",
        exclude=tuple(split_list(config["exclude"] or "")),
        harmless=tuple(split_list(config["harmless"] or "")),
    )


@contextlib.contextmanager
def _hydra() -> Iterator[None]:
    ConfigStore.instance().store(name="schema", node=_Schema)
    with initialize_config_dir(str(conf_folder().absolute()), version_base="1.3"):
        yield


def _compose(overrides: list[str]) -> Any:
    return OmegaConf.to_container(compose("config", overrides), resolve=True, throw_on_missing=True)


def _composes(override: str) -> bool:
    with contextlib.suppress(HydraException, OmegaConfBaseException):
        return bool(_compose([override]))
    return False


def _values(key: str, text: str) -> list[Any]:
    """Hydra's grammar: `1`, `a,b` or `range(0,8,2)`."""
    try:
        override = OverridesParser.create().parse_override(f"key={text}")
        if not override.is_sweep_override():
            return [override.value()]
        values = itertools.islice(override.sweep_iterator(), MAX_COMBINATIONS + 1)
        return [x.text if isinstance(x, QuotedString) else x for x in values]
    except HydraException:
        raise UsageError(f"Could not read {key}={text}.") from None


def _text(value: Any) -> str:
    if isinstance(value, str) and not value.isidentifier():
        return QuotedString(value, Quote.single).with_quotes()
    return "null" if value is None else str(value)


def _combinations(choices: Mapping[str, list[Any]]) -> list[dict[str, Any]]:
    product = list(itertools.islice(itertools.product(*choices.values()), MAX_COMBINATIONS + 1))
    if len(product) > MAX_COMBINATIONS:
        raise UsageError(f"That makes over {MAX_COMBINATIONS:,} combinations of values.")
    return [dict(zip(choices, values, strict=True)) for values in product]


def _algorithms(keys: Mapping[str, str]) -> list[tuple[str, Algorithm]]:
    """`algorithm.KEY` goes to each algorithm that has it, and `algorithm.NAME.KEY` to one."""
    given = {key: text for key, text in keys.items() if key.startswith("algorithm.")}
    unused, offered, found = set(given), [], []
    for name in split_list(keys["algorithms"]):
        fields = {x.name: x for x in dataclasses.fields(algorithms.find_class(name)) if x.init}
        offered += [f"algorithm.{parameter}" for parameter in fields]
        is_ours = name in algorithms.BUILT_IN
        defaults = _compose([f"algorithm={name}"])["algorithm"] if is_ours else {}
        choices = {parameter: [value] for parameter, value in defaults.items()}
        for key, text in given.items():
            scope, _, parameter = key.removeprefix("algorithm.").rpartition(".")
            if scope in ("", name) and parameter in fields:
                unused.discard(key)
                choices[parameter] = _parameter_values(key, text, fields[parameter].type)
        found += [(name, algorithms.make(name, values)) for values in _combinations(choices)]
    if unused:
        raise unknown("key", min(unused), offered, f"There are: {', '.join(sorted(set(offered)))}.")
    return found


def _parameter_values(key: str, text: str, annotation: Any) -> list[Any]:
    if key.endswith("_file") and not text.startswith('"'):
        return [text]  # A path, so it is taken as typed.
    values = _values(key, text)
    kind = {x.__name__: x for x in (int, float, bool, str)}.get(
        getattr(annotation, "__name__", annotation)
    )
    if kind is None:
        return values
    values = values[0] if isinstance(values[0], list) else values
    for value in values:
        if kind is not str and type(value) not in (kind, int if kind is float else kind):
            raise UsageError(f"{key} must be of type {kind.__name__}, not {value!r}.")
    return [kind(value) for value in values]


def _paths(text: str | None) -> list[str]:
    """A path that exists is never a list, whatever it holds."""
    if text and os.path.exists(os.path.expanduser(text)):  # noqa: PTH110, PTH111  These never raise.
        return [text]
    return split_list(text or "")


def _seeds(text: str) -> int | list[int]:
    try:
        numbers = [int(item) for item in split_list(text)]
    except ValueError:
        raise UsageError(f"seeds must be a count or a list of numbers, not {text!r}.") from None
    return numbers[0] if len(numbers) == 1 and "[" not in text else numbers
