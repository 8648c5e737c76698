"""`cgray mine`: a library of starting points for `search.auto`, from your own programs."""

from cgray.base.errors import UsageError
from search.cli import arguments

_USAGE = """\
usage: cgray mine benchmark=FOLDER out=FOLDER [KEY=VALUE ...]

Search up to 20 programs with auto, try what was found on all, and write OUT/library.json.
Use it with: cgray search auto algorithm.library_file=OUT/library.json
The keys are those of cgray sweep. The same command again continues where it stopped.
"""


def main(argv: list[str]) -> int:
    line = arguments.parse(argv)
    if line.help:
        print(_USAGE, end="")
        return 0
    from cgray.base.places import write_to
    from search.cli import config
    from search.driver.mining import mine
    from search.routing import program_source
    from search.techniques.library import to_json

    settings = config.single_run(line.keys, {"algorithms": "auto"})
    if line.words or not settings.out or "benchmark" not in line.keys:
        raise UsageError("Give programs and a folder, as in: cgray mine benchmark=src out=mined")
    mined = mine(settings, settings.out, program_source)
    write_to(path := settings.out / "library.json", to_json({settings.goal.name: mined}))
    for target, library in mined.items():
        print(
            f"For {target}: {len(library.starts)} starts, ranked on {len(library.examples):,} "
            f"programs, and {len(library.functions)} choices for functions."
        )
    print(f"The library is {path}")
    return 0
