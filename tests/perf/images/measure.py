"""Tunes the images that corpus.py laid out, and compares them with what stock.py measured.

python tests/perf/images/measure.py FOLDER OUT --split test --seconds 600 [KEY=VALUE ...]
"""

import argparse
import json
import os
import re
import shutil
import statistics
import subprocess
import time
from pathlib import Path

import pandas as pd

MARKS = (60, 300)
EDIT = "\nvolatile unsigned edit_count;\nvoid edit_hook(void) { edit_count += 3; }\n"


def size(path):
    text, data = subprocess.check_output(["size", path], text=True).split("\n")[1].split()[:2]
    return int(text) + int(data)


def build(project, spec, **variables):
    """The image's bytes, and the seconds that its build took. The image must pass its check."""
    start = time.monotonic()
    run = {"shell": True, "cwd": project, "check": True, "capture_output": True}
    subprocess.run(spec["build"], env=os.environ | variables, **run)
    seconds = time.monotonic() - start
    subprocess.run(spec["check"].replace("{}", f"./{spec['image']}"), **run)
    return size(project / spec["image"]), seconds


def edit(project, run):
    """Adds a statement to the largest function that is tuned, and a function to its file."""
    described = json.loads((run / "image.json").read_text())
    joined = {unit["name"] for unit in described["units"] if unit["role"] == "joined"}
    for row in sorted(described["symbols"], key=lambda x: -x["before"]):
        if row["file"] in joined:
            text = (path := project / row["file"]).read_text(encoding="latin-1")
            name = re.escape(row["symbol"]) if not row["symbol"].startswith("_Z") else "main"
            if found := re.search(rf"\b{name}\s*\([^;{{}}]*\)\s*{{", text):
                statement = " { extern volatile unsigned edit_count; edit_count++; } "
                path.write_text(
                    text[: found.end()] + statement + text[found.end() :] + EDIT, "latin-1"
                )
                return
    raise SystemExit(f"Found no function to edit in {project}.")


def measure(source, project, seconds, keys):
    spec, stock = (json.loads((source / x).read_text()) for x in ("image.json", "stock.json"))
    shutil.copytree(source, project, symlinks=True)
    given = [f"{key}={spec[key]}" for key in ("build", "image", "check")]
    start, run = time.monotonic(), project / "run"
    with (project / "tune.log").open("w") as log:
        command = ["cgray", "tune", *given, "out=run", f"budget.seconds={seconds}", *keys]
        subprocess.run(command, cwd=project, check=True, stdout=log, stderr=log)
    wall = time.monotonic() - start
    rivals = [
        x for x in stock if x.startswith("gcc" if "compiler=own" in keys else ("gcc", "clang"))
    ]
    (result,) = pd.read_parquet(run / "results.parquet").to_dict("records")
    leaders = pd.read_parquet(run / "evaluations").query("checked and status == 'ok'")
    row = {"image": source.name, "stock": min(stock[x] for x in rivals), "wall": round(wall)}
    row |= {f"at {x} s": int(leaders[leaders["elapsed"] <= x]["cost"].min()) for x in MARKS}
    row |= {"shipped": result["best_bytes"], "recipe": result["recipe"]}
    return row, spec, run / result["object_file"]


def rebuild(project, spec, stored):
    """From an export: the same bytes, the time against the project's LTO, and a small edit."""
    subprocess.run(["cgray", "export", "run", "-o", "cgray.json"], cwd=project, check=True)
    tuned = {"CGRAY_RUN": str(project / "cgray.json"), "CGRAY_STRICT": "1"}
    after, seconds = build(project, spec, **tuned)
    is_same = (project / spec["image"]).read_bytes() == stored.read_bytes()
    before, _ = build(project, spec)
    (shim := project / "lto" / "cgray-cc").parent.mkdir()
    shim.write_text('#!/bin/sh\nexec "$@" -flto\n')
    shim.chmod(0o755)
    _, with_lto = build(project, spec, PATH=f"{shim.parent}:{os.environ['PATH']}")
    edit(project, project / "run")
    gain = build(project, spec)[0] - build(project, spec, **tuned)[0]
    return {"same": is_same, "time": seconds / with_lto, "kept": gain / (before - after)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("keys", nargs="*")
    parser.add_argument("--split", default="train")
    parser.add_argument("--only", nargs="*", help="names of images")
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--rebuild", action="store_true", help="also build from the export")
    options, rows = parser.parse_intermixed_args(), []
    for listing in sorted(options.folder.glob("*/image.json")):
        name = listing.parent.name
        if json.loads(listing.read_text())["split"] == options.split and name in (
            options.only or [name]
        ):
            project = options.out.absolute() / name
            row, spec, stored = measure(listing.parent, project, options.seconds, options.keys)
            (project / "measured.json").write_text(json.dumps(row))
            row |= rebuild(project, spec, stored) if options.rebuild else {}
            del row["recipe"]
            print(row, flush=True)
            rows.append(row)
    table = pd.DataFrame(rows).set_index("image")
    for column in (*(f"at {x} s" for x in MARKS), "shipped"):
        ratios = table["stock"] / table[column]
        print(f"{column}: {statistics.geometric_mean(ratios):.3f}, least {ratios.min():.3f}")


if __name__ == "__main__":
    main()
