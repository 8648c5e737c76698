"""The command line and a YAML file, as keys with the text that the user typed."""

import argparse
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

import yaml

from cgray.base.errors import UsageError
from search.driver.lists import join_list
from search.store.keys import KEYS, Key, Kind

_MAX_FILE_BYTES = 8 << 20
_MAX_DEPTH = 4
_NULL = "tag:yaml.org,2002:null"


@dataclass(frozen=True)
class CommandLine:
    keys: dict[str, str]
    words: list[str]
    """Arguments that are not KEY=VALUE."""
    help: bool
    multirun: bool
    show_config: bool


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. Settings are written KEY=VALUE: see --help.")


def conf_folder() -> Path:
    """Hydra's config folder, which is inside `search` in a wheel, and beside it in a checkout."""
    package = Path(__file__).parents[1]
    return package / "conf" if (package / "conf").is_dir() else package.parent / "conf"


def default_text(key: Key) -> Any:
    """A key's default as a user would write it. Numbers, flags and null stay as they are."""
    if isinstance(key.default, tuple):
        return join_list(key.default)
    return str(key.default) if key.kind is Kind.SEEDS else key.default


def parse(argv: list[str]) -> CommandLine:
    parser = _Parser(add_help=False, allow_abbrev=False)
    parser.add_argument("items", nargs="*")
    parser.add_argument("-h", "--help", action="store_true")
    parser.add_argument("-m", "--multirun", action="store_true")
    parser.add_argument("-c", "--cfg", nargs="?", const="job", choices=["job"])
    parser.add_argument("-cd", "--config-dir", "-cp", "--config-path", default=".")
    parser.add_argument("-cn", "--config-name")
    options = parser.parse_intermixed_args(argv)
    keys: dict[str, str] = {}
    words = []
    for item in options.items:
        key, equals, value = item.partition("=")
        if not equals or "/" in key:
            words.append(item)
        elif (key := key.lstrip("+")) in keys:
            raise UsageError(f"{key} is given twice.")
        else:
            keys[key] = value
    if options.config_name:
        path = Path(options.config_dir).expanduser() / Path(options.config_name).expanduser()
        keys = read_file(path if path.suffix else path.with_suffix(".yaml")) | keys
    return CommandLine(keys, words, options.help, options.multirun, bool(options.cfg))


def read_file(path: Path) -> dict[str, str]:
    """Values keep their text, so that `out: 1.10` is not a number and `cpu: no` is not false."""
    try:
        if path.stat().st_size > _MAX_FILE_BYTES:
            raise UsageError(f"{path} is over the limit of {_MAX_FILE_BYTES >> 20} MiB.")
        with path.open("rb") as file:
            root = yaml.compose(file, yaml.SafeLoader)
    except OSError as error:
        raise UsageError(f"Could not read {path}: {error.strerror}.") from None
    except (yaml.YAMLError, RecursionError) as error:
        raise UsageError(f"{path} is not valid YAML: {error}") from None
    if not isinstance(root, yaml.MappingNode):
        raise UsageError(f"{path} must hold keys and values, such as `benchmark: qsort`.")
    keys: dict[str, str] = {}
    for key, value, line in _flatten(root, ()):
        if key in keys:
            raise UsageError(f"{path} gives {key} twice, the second time on line {line}.")
        keys[key] = value
    return keys


def _flatten(node: yaml.Node, path: tuple[str, ...]) -> Iterator[tuple[str, str, int]]:
    """Each dotted key under a node, with its text and line number."""
    key, line = ".".join(path), node.start_mark.line + 1
    if len(path) > _MAX_DEPTH:
        raise UsageError(f"Unknown key {key!r} on line {line}.")
    if isinstance(node, yaml.MappingNode):
        for name, value in node.value:
            yield from _flatten(value, (*path, str(name.value)))
    elif key == "defaults" and isinstance(node, yaml.SequenceNode):
        # `- objective: size` is Hydra's way to choose from a group. Other entries add nothing.
        for choice in node.value:
            for name, value in choice.value if isinstance(choice, yaml.MappingNode) else ():
                yield str(name.value).removeprefix("override ").lstrip("/"), str(value.value), line
    elif isinstance(node, yaml.SequenceNode):
        if not all(isinstance(item, yaml.ScalarNode) for item in node.value):
            raise UsageError(f"{key} on line {line} must be a list of plain values.")
        items = [item.value for item in node.value]
        yield key, _list_text(key, items), line
    else:
        yield key, "null" if node.tag == _NULL else node.value, line


def _list_text(key: str, items: list[str]) -> str:
    kind = KEYS[key].kind if key in KEYS else Kind.LIST
    if kind is Kind.COMMAND_WORDS:
        return shlex.join(items)
    return f"[{join_list(items)}]" if kind is Kind.SEEDS else join_list(items)
