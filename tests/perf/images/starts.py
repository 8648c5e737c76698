"""Writes the winners of the training images as the recipes that every image tries first.

    python tests/perf/images/starts.py OUT...

Each OUT is a folder from measure.py, with compiler=own or compiler=clang.
"""

import dataclasses
import json
import sys
from pathlib import Path

from cgray.compilers.image.linking import DEBUG, SORT
from search import Recipe
from search.techniques.image_starts import SHIPPED

TARGETS = {"cortex": "arm", "rv32im": "riscv", "linux": "x86"}


def main():
    mined = {"gcc": [], "clang": []}
    for path in (x for out in sys.argv[1:] for x in sorted(Path(out).glob("*/measured.json"))):
        spec = json.loads(path.with_name("image.json").read_text())
        if spec["split"] != "train":
            sys.exit(f"{path.parent} is a test image.")
        recipe = Recipe.from_json(json.loads(path.read_text())["recipe"])
        values = {name: x for name, x in recipe.parameters.items() if name not in (DEBUG, SORT)}
        recipe = dataclasses.replace(recipe, inlining=(), functions=(), parameters=values)
        if recipe.actions not in ((), ("project",)):
            start = {"target": TARGETS[spec["target"][:6]], "recipe": json.loads(recipe.to_json())}
            mined["gcc" if recipe.actions == ("gcc",) else "clang"].append(start)
    SHIPPED.write_text(json.dumps(mined, indent=1) + "\n")


if __name__ == "__main__":
    main()
