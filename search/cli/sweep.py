"""`cgray sweep`, which is also `python -m search.sweep`."""

from cgray.base.errors import UsageError
from search.cli import arguments, runs
from search.cli.help import print_help

_DEFAULT = ["random", "greedy", "evolutionary"]
_USAGE = f"""\
usage: cgray sweep [algorithms={",".join(_DEFAULT)}] [KEY=VALUE ...]
       python -m search.sweep ...

Run benchmarks × algorithms × seeds × parameter values, on one cluster, into one run folder.
Example: cgray sweep algorithms=greedy,mypackage:Mine benchmark=builtin seeds=5
"""


def main(argv: list[str]) -> int:
    line = arguments.parse(argv)
    if line.help:
        print_help(_USAGE, _DEFAULT, {})
        return 0
    if "algorithm" in line.keys:  # Hydra's name for the group.
        if "algorithms" in line.keys:
            raise UsageError("Give algorithms or algorithm, not both.")
        line.keys["algorithms"] = line.keys.pop("algorithm")
    return runs.execute(line, {"algorithms": ",".join(_DEFAULT)})
