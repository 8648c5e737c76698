"""`cgray merge`: runs joined into one that can be resumed and extended."""

import argparse
import shlex

from cgray.base.places import place


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="cgray merge",
        description="Copy runs into one, which can be resumed and extended. Small shards are "
        "joined, so merging a single run makes it quicker to read. The runs are left as they are.",
    )
    parser.add_argument("runs", nargs="+", metavar="RUN", help="a run folder, or its URI")
    parser.add_argument("-o", "--output", required=True, metavar="FOLDER", help="a new one")
    options = parser.parse_args(argv)
    from search.merge.copying import merge

    out = place(options.output)
    made = merge(list(map(place, options.runs)), out)
    print(
        f"{out}: {made.finished:,} finished search{'es' * (made.finished != 1)}, and "
        f"{made.evaluations:,} evaluations in {made.shards:,} shard{'s' * (made.shards != 1)}."
    )
    resume = f"cgray sweep resume=true {shlex.quote(f'out={out}')}"
    if made.missing:
        print(
            f"Its benchmarks, algorithms and seeds make {made.missing:,} more. Run them: {resume}"
        )
    elif made.lacks_recipes:
        print(f"To write its recipes for cgray-cc: {resume}")
    return 0
