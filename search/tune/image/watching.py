"""Running the user's build, to learn how its image is made and that it can be made again."""

import os
import pickle
import sysconfig
from pathlib import Path

from cgray.base import choice, scratch
from cgray.base.errors import UsageError
from cgray.base.shell import ShellCommand
from cgray.cc import recipes
from cgray.cc.image.capture import Captured
from cgray.cc.image.watching import COMPILED, LINKED
from cgray.cc.recipes import ImageRecipe, Recipes
from cgray.checks.behaviour import wait_for_next_second
from cgray.toolchain import elf
from cgray.toolchain.link_map import Linked
from search.tune.units import distinct_endings

_BUILD_SECONDS = 4 * 3600.0
_HOW = (
    'Give CC="cgray-cc gcc" and CXX="cgray-cc g++", or for CMake set CMAKE_C_COMPILER_LAUNCHER '
    "and CMAKE_C_LINKER_LAUNCHER, and their likes for CXX, to cgray-cc."
)
_FROM_CLEAN = "It must build from clean each time, as make -B does."


def watch(build: str, image: str) -> tuple[Captured, str]:
    """The image's link, and the ending of its path by which `cgray-cc` will know it."""
    command = ShellCommand("build", build, _BUILD_SECONDS)
    first, _ = _watch_once(command, image, is_first=True)
    wait_for_next_second()
    second, ending = _watch_once(command, image, is_first=False)
    if first.built != second.built:
        raise UsageError(
            f"The build can't be repeated: two runs gave different bytes in {image}"
            f"{_first_difference(first, second)}. If it holds the time, set SOURCE_DATE_EPOCH."
        )
    return second, ending


def _watch_once(command: ShellCommand, image: str, *, is_first: bool) -> tuple[Captured, str]:
    target = Path(image).expanduser()
    written = target.is_file() and target.stat().st_mtime_ns
    with scratch.folder() as folder:
        trial = Recipes(choice.chosen(), "", "Oz", [], trial=True, image=ImageRecipe())
        trial.write(folder / recipes.FILE_NAME)
        path = os.pathsep.join([os.environ.get("PATH", os.defpath), sysconfig.get_path("scripts")])
        done = command.run(variables={"CGRAY_RUN": str(folder / recipes.FILE_NAME), "PATH": path})
        reports = (pickle.loads(x.read_bytes()) for x in sorted(folder.glob(f"*{LINKED}")))
        links: dict[Path, Captured | str] = dict(reports)
        has_compiled = any(folder.glob(f"*{COMPILED}"))
    if done.failure:
        problem = "fails" if is_first else "can't be repeated, as it fails the second time"
        raise UsageError(f"The build {problem}: {done.failure}")
    if not target.is_file():
        made = ", ".join(os.path.relpath(x) for x in links if x.is_file())
        raise UsageError(f"The build does not make {image}." + f" It links {made}." * bool(made))
    output = target.resolve()
    if output not in links:  # The build may have moved or copied it.
        if not elf.is_elf(data := target.read_bytes()):
            raise UsageError(f"{image} is not an ELF file. Give the file that the linker writes.")
        content = Linked(data).content
        copies = (
            x for x, link in links.items() if not isinstance(link, str) and link.built == content
        )
        output = next(copies, output)
    if (found := links.get(output)) is None:
        if not is_first:
            raise UsageError(
                f"The build can't be repeated: run again, it links nothing. {_FROM_CLEAN}"
            )
        if target.stat().st_mtime_ns == written:
            raise UsageError(f"The build left {image} as it was. {_FROM_CLEAN}")
        problem = f"{image} was not linked" if has_compiled else "nothing was compiled or linked"
        raise UsageError(f"The build bypasses cgray-cc: {problem} through it. {_HOW}")
    if isinstance(found, str):
        raise UsageError(f"{image} can't be tuned, as {found.rstrip('.')}.")
    if not found.records:
        raise UsageError(
            f"The build bypasses cgray-cc: none of the objects in {image} was compiled through "
            f"it. {_HOW} {_FROM_CLEAN}"
        )
    return found, distinct_endings(links)[output]


def _first_difference(first: Captured, second: Captured) -> str:
    then = first.link.objects
    changed = (
        f", from {record.source}"
        for place, record in second.records.items()
        if place in then
        and Linked(then[place]).content != Linked(second.link.objects[place]).content
    )
    return next(changed, "")
