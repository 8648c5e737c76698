"""`cgray mine`: a library of starting points for `search.auto`, from your own programs."""

from cgray.base.errors import UsageError
from search.cli import keys

_USAGE = """\
usage: cgray mine benchmark=FOLDER out=FOLDER [KEY=VALUE ...]

Search each program with auto, try what was found on all of them, and write OUT/library.json.
Use it with: cgray search auto algorithm.library_file=OUT/library.json
The keys are those of cgray sweep. The same command again continues where it stopped.
"""


def main(argv: list[str]) -> int:
    line = keys.parse(argv)
    if line.help:
        print(_USAGE, end="")
        return 0
    from cgray.base.files import write_whole
    from search.cli import config
    from search.driver.mining import mine, to_json
    from search.routing import program_source

    (given,) = config.expand(line.keys, multirun=False)
    chosen = config.to_settings(config.resolve({"algorithms": "auto"} | given))
    if line.words or not chosen.out or "benchmark" not in given:
        raise UsageError("Give programs and a folder, as in: cgray mine benchmark=src out=mined")
    library = mine(chosen, chosen.out, program_source)
    write_whole(path := chosen.out / "library.json", to_json({chosen.goal.name: library}))
    print(
        f"{len(library.modules)} sequences for modules, {len(library.functions)} for functions "
        f"and {len(library.codegen)} sets of code generation options are in {path}"
    )
    return 0
