"""`cgray search ALGORITHM`, which is also each `python -m search.ALGORITHM`."""

import dataclasses

from cgray.base.errors import UsageError
from search.cli import arguments, runs
from search.cli.help import print_help

_USAGE = """\
usage: cgray search {name} [KEY=VALUE ...]
       python -m search.{name} [KEY=VALUE ...]

Search for passes that beat clang's own pipeline, check the winner, and log to a run folder.
Example: cgray search {name} benchmark=app.c objective=size budget.seconds=60
"""


def main(argv: list[str]) -> int:
    line = arguments.parse(argv)
    if line.help:
        print_help(_USAGE.format(name=(line.words or ["ALGORITHM"])[0]), line.words[:1], {})
        return 0
    if not line.words:
        raise UsageError("Name an algorithm, as in: cgray search greedy benchmark=qsort")
    name, *others = line.words
    if line.keys.keys() & {"algorithm", "algorithms"}:
        raise UsageError(f"The algorithm is already {name}. To choose it by key, use cgray sweep.")
    chosen = line.keys | {"algorithms": name}
    return runs.execute(dataclasses.replace(line, keys=chosen, words=others), {})
