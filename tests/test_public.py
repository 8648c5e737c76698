"""What is public must keep working, so nothing may leave public_names.txt.

After adding to the API, run this file to list the additions there.
"""

import importlib
import inspect
from pathlib import Path

LISTED = Path(__file__).with_name("public_names.txt")
MODULES = """
cgray cgray.wrappers cgray.leaderboard cgray.kernels cgray.udf search search.random search.greedy
search.evolutionary search.auto search.policy search.sweep search.evaluate search.testing
search.results search.results.plots
"""


def describe(name, value):
    yield name
    if inspect.isfunction(value) or (inspect.isclass(value) and not issubclass(value, Exception)):
        for place, parameter in enumerate(inspect.signature(value).parameters.values()):
            if parameter.name != "self" and not parameter.name.startswith("_"):
                where = "*" if parameter.kind == parameter.KEYWORD_ONLY else place
                yield f"{name}({where}:{parameter.name})"


def public_names():
    for module in map(importlib.import_module, MODULES.split()):
        for name in module.__all__:
            yield from describe(full := f"{module.__name__}.{name}", value := getattr(module, name))
            # A Benchmark is a handle. Only its name is for users.
            if inspect.isclass(value) and name != "Benchmark":
                ours = [x for x in value.__mro__ if x is value or x.__module__ == "cgray.env.base"]
                for member, method in (x for base in ours for x in vars(base).items()):
                    is_method = inspect.isfunction(method) or isinstance(method, property)
                    if is_method and not member.startswith("_"):
                        yield from describe(f"{full}.{member}", method)


def names():
    return {name for name in public_names() if not name.startswith("cgray.Benchmark(")}


def test_the_public_names_are_those_listed():
    assert names() == set(LISTED.read_text().split())


if __name__ == "__main__":
    LISTED.write_text("\n".join(sorted(names() | set(LISTED.read_text().split()))) + "\n")
