"""Whatever the recipe, a tuned image behaves as the project's own. No check= helps here."""

import functools
import os
import shutil
import subprocess
import sysconfig
from pathlib import Path
from typing import NamedTuple

import pytest

from cgray.base import choice
from cgray.cc.recipes import ImageRecipe, Recipes
from cgray.toolchain import clang
from cgray.toolchain.objects import sizes

CASES = Path(__file__).with_name("image_cases")
ARM = 'make -s CC="cgray-cc arm-none-eabi-gcc"'
BOARD = (
    "qemu-system-arm -M mps2-an386 -display none -monitor none -serial none -nic none -icount 0 "
    "-chardev stdio,id=out -semihosting-config enable=on,chardev=out -kernel app.elf"
)
MESON = 'test -d out || CC="cgray-cc gcc" CXX="cgray-cc g++" meson setup out; ninja -C out'
UNSPLIT = {"function-sections": False, "data-sections": False}
RECIPES = {
    "gcc": ("gcc", {}),
    "clang": ("Oz", {}),
    "gcc by unit": ("gcc", {"lto": False}),
    "clang by unit": ("Oz", {"lto": False, "function-sections": True, "data-sections": True}),
    "gcc uncollected": ("gcc", {"gc-sections": False, **UNSPLIT}),
    "clang uncollected": ("Oz", {"gc-sections": False}),
    "collected": ("project", {"gc-sections": True}),
}


class Case(NamedTuple):
    folder: str
    build: str
    run: str
    tools: str
    image: str = "app.elf"


PROJECTS = {
    "board": Case("board", ARM, BOARD, "arm-none-eabi-gcc qemu-system-arm"),
    "bare": Case("bare", ARM, BOARD, "arm-none-eabi-gcc qemu-system-arm"),
    "waiting": Case("waiting", ARM, BOARD, "arm-none-eabi-gcc qemu-system-arm"),
    "placed": Case("placed", ARM, "qemu-arm app.elf", "arm-none-eabi-gcc qemu-arm"),
    "placed by -Wl": Case(
        "placed", f"{ARM} SCRIPT=-Wl,-T,placed.ld", "qemu-arm app.elf", "arm-none-eabi-gcc qemu-arm"
    ),
    "mixed": Case("mixed", 'make -s CC="cgray-cc gcc"', "./app.elf", "gcc"),
    "hosted": Case("hosted", MESON, "out/app", "g++ meson ninja", "out/app"),
}


class Result(NamedTuple):
    image: bytes
    printed: list[str]
    notes: str


class Project:
    """Built once. Each recipe then needs only a new link."""

    def __init__(self, parent, case, level):
        for tool in case.tools.split():
            if not shutil.which(tool):
                pytest.skip(f"{tool} is not installed")
        self._case, self._level = case, level
        self._root = shutil.copytree(CASES, parent / "my board, é") / case.folder
        shutil.copy(CASES / "spare.c", self._root)
        self.plain = self._build("project", {})

    def tuned(self, recipe, *, may_be_refused=False):
        action, parameters = RECIPES[recipe]
        result = self._build(self._level if action == "Oz" else action, parameters)
        assert may_be_refused or "is linked normally" not in result.notes, result.notes
        assert self._level == "O3" or sizes(result.image).total <= sizes(self.plain.image).total
        return result

    def _build(self, action, parameters):
        image, export = self._root / self._case.image, self._root / "recipe.json"
        recipe = ImageRecipe(
            image.name, {"version": 2, "actions": [action], "parameters": parameters}
        )
        # An unchanged time keeps the objects up to date, as they depend on this file.
        Recipes(choice.chosen(), clang.version(), self._level, [], image=recipe).write(export)
        os.utime(export, (0, 0))
        image.unlink(missing_ok=True)
        built = self._sh(self._case.build, CGRAY_RUN=str(export))
        assert built.returncode == 0, built.stdout + built.stderr
        ran = self._sh(f"exec {self._case.run}")
        printed = [*ran.stdout.splitlines(), f"status {ran.returncode}"]
        return Result(image.read_bytes(), printed, built.stdout + built.stderr)

    def _sh(self, command, **variables):
        path = f"{sysconfig.get_path('scripts')}:{os.environ['PATH']}"
        return subprocess.run(
            ["sh", "-c", command],
            cwd=self._root,
            env={**os.environ, "PATH": path, **variables},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=300,
        )


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return functools.cache(
        lambda name, level="Oz": Project(tmp_path_factory.mktemp("image"), PROJECTS[name], level)
    )


@pytest.mark.parametrize("name", [x for x in PROJECTS if x != "placed by -Wl"])
def test_tuning_for_speed_keeps_the_same_promises(project, name):
    fast = project(name, "O3")
    suffix = " uncollected" * (name in ("bare", "waiting", "mixed"))
    assert fast.plain.printed[-1] == "status 0"
    for compiler in ("gcc", "clang"):
        tuned = fast.tuned(compiler + suffix)
        assert tuned.image != fast.plain.image
        assert tuned.printed == fast.plain.printed


@pytest.mark.parametrize("recipe", ["gcc", "clang", "gcc by unit", "clang by unit"])
def test_handlers_ram_functions_tables_and_callbacks(project, recipe):
    tuned = project("board").tuned(recipe)
    assert tuned.printed == project("board").plain.printed
    assert tuned.printed == [
        *("pend(26) 15", "pend(28) 14", "pend(31) -1", "supervisor() 11"),
        *("by_attribute() >> 28 2", "by_file() >> 28 2", "by_name() >> 28 2"),
        *("commands() 123", "call_hooks() 23", "sensor() 42"),
        *("timer_step() 6", "uart_step() 102", "spi_step() 203"),
        *("from_script() 31", "other_name() 32", "through_assembly() 33"),
        *("optional ? optional() : 0 9", "absent ? absent() : 0 0", "a == b 0"),
        *("board 1.2.3", "own_copies() 1", "status 0"),
    ]


@pytest.mark.parametrize("recipe", ["gcc uncollected", "clang uncollected"])
def test_start_up_delays_flags_and_version_strings_without_keep(project, recipe):
    tuned = project("bare").tuned(recipe)
    assert tuned.printed == project("bare").plain.printed
    assert {"erase(3) >> 28 02", "delay_takes_time() 01", "status 0"} <= {*tuned.printed}
    for text in (b"@(#) bare 4.5.6", b"made by nobody", b"@(#) build 78"):
        assert text in tuned.image


@pytest.mark.parametrize("recipe", ["collected", "clang"])
def test_collecting_sections_never_drops_what_the_script_forgot_to_keep(project, recipe):
    bare = project("bare")
    result = bare.tuned(recipe, may_be_refused=True)
    assert result.printed == bare.plain.printed
    assert b"@(#) bare 4.5.6" in result.image


@pytest.mark.parametrize("recipe", ["gcc uncollected", "clang uncollected"])
def test_a_wait_still_sees_what_a_handler_writes(project, recipe):
    assert project("waiting").plain.printed == ["ticked", "status 0"]
    assert project("waiting").tuned(recipe).printed == ["ticked", "status 0"]


@pytest.mark.parametrize(
    ("name", "recipe"),
    [("placed", "gcc"), ("placed", "clang by unit"), ("placed by -Wl", "clang")],
)
def test_code_and_data_stay_in_their_regions(project, name, recipe):
    regions = [
        *("hot() 2", "included() 2", "cold() 3", "fast() 2", "plain() 0"),
        *("fasten() 0", "buffer() 1", "dma_count 0", "status 0"),
    ]
    assert project(name).plain.printed == regions
    assert project(name).tuned(recipe).printed == regions


@pytest.mark.parametrize("recipe", ["gcc uncollected", "clang uncollected"])
def test_weak_symbols_odd_flags_and_sources_that_change_during_the_build(project, recipe):
    mixed = project("mixed")
    assert {"callback() 2", "one two static", "status 0"} <= {*mixed.plain.printed}
    tuned = mixed.tuned(recipe)
    assert tuned.printed == mixed.plain.printed
    assert b".symtab" not in tuned.image


@pytest.mark.parametrize("recipe", ["gcc", "clang"])
def test_constructors_exceptions_and_exports_in_a_thin_archive(project, recipe):
    hosted = project("hosted")
    assert {"caught 12", "plugin 77", "status 0"} <= {*hosted.plain.printed}
    assert hosted.tuned(recipe).printed == hosted.plain.printed
