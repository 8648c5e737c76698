"""`cgray mine`: a library of starting points for `search.auto`, from your own programs."""

from cgray.base.errors import UsageError
from search.cli import arguments

_USAGE = """\
usage: cgray mine benchmark=FOLDER out=FOLDER [KEY=VALUE ...]

Search each program with auto, try what was found on all of them, and write OUT/library.json.
Use it with: cgray search auto algorithm.library_file=OUT/library.json
The keys are those of cgray sweep. The same command again continues where it stopped.
"""


def main(argv: list[str]) -> int:
    line = arguments.parse(argv)
    if line.help:
        print(_USAGE, end="")
        return 0
    from cgray.base.files import write_whole
    from search.cli import config
    from search.driver.mining import mine, to_json
    from search.routing import program_source

    settings = config.single_run(line.keys, {"algorithms": "auto"})
    if line.words or not settings.out or "benchmark" not in line.keys:
        raise UsageError("Give programs and a folder, as in: cgray mine benchmark=src out=mined")
    library = mine(settings, settings.out, program_source)
    write_whole(path := settings.out / "library.json", to_json({settings.goal.name: library}))
    print(
        f"{len(library.modules)} sequences for modules, {len(library.functions)} for functions "
        f"and {len(library.codegen)} sets of code generation options are in {path}"
    )
    return 0
