"""From keys as text to `Settings`, through Hydra's typed config. Only this file uses Hydra."""

import contextlib
import dataclasses
import itertools
import keyword
import os
from collections.abc import Iterator, Mapping
from typing import Any

from hydra import compose, initialize_config_dir
from hydra.core.config_store import ConfigStore
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from cgray.base.errors import UsageError, unknown
from cgray.base.places import without_credentials
from search.algorithm import Algorithm
from search.cli.arguments import conf_folder, default_text
from search.driver import algorithms
from search.driver.lists import split_list
from search.driver.settings import Settings
from search.store.keys import KEYS, Key, Kind, default_objective, look_up, nested

MAX_COMBINATIONS = 10_000

# Hydra parses only these. Its grammar would reject or change the paths and commands in the rest.
_TYPES: dict[Kind, Any] = {Kind.FLAG: bool, Kind.WHOLE: int, Kind.NUMBER: float}
_TYPED = [name for name, key in KEYS.items() if key.kind in _TYPES]
# The keys that are prefixes, as at_most is in at_most.size.
_FAMILIES = [name for name, key in KEYS.items() if key.kind is Kind.MULTIPLES]
_GROUP = "cluster"
_BUDGET = [name for name in KEYS if name.startswith("budget.")]
_ADVICE = {"hydra.run.dir": "Use out=.", "hydra.sweep.dir": "Use out=."}


def expand(keys: Mapping[str, str], *, multirun: bool) -> list[dict[str, str]]:
    """Hydra's jobs: one for each combination of the values that are swept."""
    choices, known = {}, (*KEYS, "algorithms", _GROUP)
    for key, value in keys.items():
        family, _, item = key.partition(".")
        if family in _FAMILIES and not item:
            raise UsageError(f"{family} needs a metric's name, as in {family}.size=1.05.")
        if key not in known and not (item and family in ("algorithm", *_FAMILIES)):
            near = (*known, *(f"{x}.{item}" for x in _FAMILIES if item))
            raise unknown("key", key, near, _ADVICE.get(key, "--help lists them."))
        choices[key] = [value]
        if key in (_GROUP, *_TYPED):
            choices[key] = [_text(choice) for choice in _values(key, value)]
        elif key == "objective" or family in _FAMILIES:
            choices[key] = split_list(value) or [value]
        if len(choices[key]) > 1 and not multirun:
            other = " Or use seeds= for several in one run." * (key == "seed")
            raise UsageError(f"{key} takes one value. Add --multirun for a run with each.{other}")
    return _combinations(choices)


def resolve(keys: Mapping[str, str]) -> dict[str, Any]:
    """The nested config that the defaults, the groups in conf/ and these keys make."""
    options = sorted(path.stem for path in (conf_folder() / _GROUP).glob("*.yaml"))
    if keys.get(_GROUP, options[0]) not in options:
        raise unknown(_GROUP, keys[_GROUP], options, f"Choose from {', '.join(options)}.")
    overrides = {name: f"{name}={keys[name]}" for name in (_GROUP, *_TYPED) if name in keys}
    if overrides.keys() & _BUDGET:  # Giving one lifts the other's default.
        overrides = {name: f"{name}=null" for name in _BUDGET} | overrides
    with _hydra():
        try:
            config = _compose(list(overrides.values()))
        except (HydraException, OmegaConfBaseException):
            wrong = next(name for name, override in overrides.items() if not _composes(override))
            raise _not_of_kind(wrong, KEYS[wrong].kind, keys[wrong]) from None
        named = _algorithms(keys)
    values = {name: look_up(config, key) for name, key in KEYS.items()}
    for name, text in keys.items():
        family, _, item = name.partition(".")
        if family in _FAMILIES:
            values[family][item] = _number(name, text)
        elif name in KEYS and name not in _TYPED:
            values[name] = None if text == "null" else text
    if "objective" not in keys:
        values["objective"] = default_objective(values["compiler"])
    return nested(values) | {"algorithms": named}


def to_settings(config: Mapping[str, Any]) -> Settings:
    if not any(value is not None for value in config["budget"].values()):
        raise UsageError("A search needs budget.evaluations or budget.seconds.")
    values = {key.field: _parse(key, look_up(config, key)) for key in KEYS.values()}
    return Settings.of(config["algorithms"], **values)


def single_run(keys: Mapping[str, str], defaults: Mapping[str, str]) -> Settings:
    """For a command that has no --multirun."""
    (given,) = expand(keys, multirun=False)
    return to_settings(resolve({**defaults, **given}))


def to_plain(config: Mapping[str, Any]) -> dict[str, Any]:
    """A resolved config as --cfg prints it."""
    named = config["algorithms"]
    config = {**config, "out": config["out"] and without_credentials(config["out"])}
    return {**config, "algorithms": [{name: algorithms.parameters(x)} for name, x in named]}


def _parse(key: Key, value: Any) -> Any:
    """Turn the text of a key that Hydra does not parse into what `sweep` would be given."""
    if key.kind in (*_TYPES, Kind.MULTIPLES) or key.is_nullable:
        return value
    text = value or ""
    if key.kind is Kind.SEEDS:
        try:
            numbers = [int(item) for item in split_list(text)]
        except ValueError:
            raise _not_of_kind(key.name, key.kind, text) from None
        return numbers[0] if len(numbers) == 1 and "[" not in text else numbers
    # A path that exists is never a list, whatever it holds.
    if key.kind is Kind.PATHS and os.path.exists(os.path.expanduser(text)):  # noqa: PTH110, PTH111  These never raise.
        return [text]
    return split_list(text) if key.kind in (Kind.LIST, Kind.PATHS) else text


def _number(name: str, text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise _not_of_kind(name, Kind.NUMBER, text) from None


def _not_of_kind(name: str, kind: Kind, text: str) -> UsageError:
    return UsageError(f"{name} must be {kind.value}, not {text!r}.")


def _schema(name: str, section: Mapping[str, Any]) -> type:
    """The dataclass that Hydra checks a config against, from nested keys."""
    fields: list[Any] = []
    for field, key in section.items():
        if keyword.iskeyword(field):  # A dataclass can't have the key `from`, which is only text.
            continue
        if isinstance(key, dict) and key:
            inner = _schema(field, key)
            fields.append((field, inner, dataclasses.field(default_factory=inner)))
        elif not key or key.kind is Kind.MULTIPLES:  # Any names may come under these.
            fields.append((field, dict[str, Any], dataclasses.field(default_factory=dict)))
        else:
            kind = _TYPES.get(key.kind, str)
            fields.append((field, kind | None if key.is_nullable else kind, default_text(key)))
    return dataclasses.make_dataclass(name, fields)


@contextlib.contextmanager
def _hydra() -> Iterator[None]:
    schema = _schema("Schema", nested(KEYS) | {"algorithm": {}})
    ConfigStore.instance().store(name="schema", node=schema)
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
    """A parsed value, in Hydra's grammar again."""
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
        kind = algorithms.find_class(name)
        fields = {x.name: x for x in dataclasses.fields(kind) if x.init}
        offered += [f"algorithm.{parameter}" for parameter in fields]
        is_ours = name in algorithms.BUILT_IN
        defaults = _compose([f"algorithm={name}"])["algorithm"] if is_ours else {}
        choices = {parameter: [value] for parameter, value in defaults.items()}
        for key, text in given.items():
            scope, _, parameter = key.removeprefix("algorithm.").rpartition(".")
            if (not scope or algorithms.is_called(kind, scope)) and parameter in fields:
                unused.discard(key)
                choices[parameter] = _parameter_values(key, text, fields[parameter].type)
        made = (algorithms.make(name, values) for values in _combinations(choices))
        found += [(algorithms.name_of(x, name), x) for x in made]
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
