"""The `--help` of the commands that take keys. Its list of keys is valid YAML."""

import ast
import inspect
import itertools
import json
import textwrap
from collections.abc import Iterator, Mapping, Sequence

from search.cli.arguments import conf_folder, default_text
from search.store.keys import KEYS, Keys

_OPTIONS = """\
Options:
  -m, --multirun          a run for each value of a key, such as objective=instructions,size
  -cn, --config-name FILE take keys from a YAML file, which is under --config-dir if that is given
  -c, --cfg               print the resolved config, and stop

Keys and their defaults. Write a nested one as budget.seconds=60.
"""
_WIDTH = 100


def print_help(usage: str, algorithms: Sequence[str], defaults: Mapping[str, str]) -> None:
    """`defaults` are the command's own, where they differ from those of the keys."""
    print(usage, _OPTIONS, sep="\n")
    if "algorithms" in defaults:
        print(f"algorithms: {defaults['algorithms']}\n")
    print(*_key_lines(defaults), "", sep="\n")
    for name in algorithms:
        if (path := conf_folder() / f"algorithm/{name}.yaml").is_file():
            print(f"algorithm:  # {name}. A list, such as 8,16, sweeps a parameter.")
            print(textwrap.indent(path.read_text(), "  "))


def _docstrings(cls: type) -> dict[str, str]:
    """The docstring of each field, on one line. Python keeps these only in the source."""
    found = {}
    for pair in itertools.pairwise(ast.walk(ast.parse(inspect.getsource(cls)))):
        match pair:
            case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=text)):
                found[name] = " ".join(str(text).split())
    return found


def _key_lines(defaults: Mapping[str, str]) -> Iterator[str]:
    previous, helps = "", _docstrings(Keys)
    for key in KEYS.values():
        section, _, name = key.name.rpartition(".")
        if section and section != previous:
            yield f"{section}:"
        previous, indent = section, "  " * bool(section)
        value = defaults.get(key.name, default_text(key))
        line = f"{indent}{name}: {value if value and isinstance(value, str) else json.dumps(value)}"
        if (text := helps.get(key.field, "")) and len(commented := f"{line}  # {text}") <= _WIDTH:
            yield commented
        else:
            margin = f"{indent}# "
            yield from (margin + x for x in textwrap.wrap(text, _WIDTH - len(margin)))
            yield line
