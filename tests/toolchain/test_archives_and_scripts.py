"""Static libraries, and the words of linker scripts."""

import random
import shutil
import subprocess

import pytest

from cgray.cc.image.scripts import Script
from cgray.toolchain import archives

needs_ar = pytest.mark.skipif(not shutil.which("ar"), reason="ar is not installed")


@needs_ar
@pytest.mark.parametrize("seed", range(5))
def test_archives_agree_with_ar_both_ways(tmp_path, seed):
    rng = random.Random(seed)
    names = {"".join(rng.choices("ab é-_.", k=rng.randrange(30))) for _ in range(6)}
    members = {f"m{name}.o": rng.randbytes(rng.randrange(1, 70)) for name in sorted(names)}
    for name, content in members.items():
        (tmp_path / name).write_bytes(content)
    for options, name in (("rc", "whole.a"), ("rcT", "thin.a")):
        subprocess.run(["ar", options, name, *members], cwd=tmp_path, check=True)
        data = (tmp_path / name).read_bytes()
        assert archives.members(data, lambda x: (tmp_path / x).read_bytes()) == members
        assert archives.is_plain(data) == (name == "whole.a")
    (tmp_path / "ours.a").write_bytes(archives.without_index(members.items()))
    for name, content in members.items():
        assert subprocess.check_output(["ar", "p", "ours.a", name], cwd=tmp_path) == content


def test_members_of_one_name_are_all_kept():
    data = archives.without_index([("util.o", b"1"), ("util.o", b"22"), ("util.o", b"333")])
    assert list(archives.members(data).values()) == [b"1", b"22", b"333"]
    assert not archives.is_plain(data)


@pytest.mark.parametrize(
    ("statement", "place", "is_named"),
    [
        ("*(.text .text.*)", "build/fast.o", False),
        ("*.o(.text)", "build/fast.o", False),
        ("*fast.o(.text*)", "build/fast.o", True),
        ("*fast.o(.text*)", "libm.a(fast.o)", True),
        ("*fast.o(.text*)", "build/slow.o", False),
        ("/* *fast.o(.text) */", "build/fast.o", False),
        ("*/drivers/*(.text) *(.rodata) /* flash */", "src/drivers/spi.o", True),
        ("*libhal.a:(.text)", "lib/libhal.a(spi.o)", True),
        ("*libhal.a:uart.o(.text)", "lib/libhal.a(spi.o)", False),
        ("*(EXCLUDE_FILE(*boot.o *spi.o) .text*)", "spi.o", True),
    ],
)
def test_a_script_singles_out_the_files_that_its_patterns_fit(statement, place, is_named):
    script = Script(f"SECTIONS {{ .ram : {{ {statement} }} > RAM }}")
    assert bool(script.naming_file(place)) == is_named


@pytest.mark.parametrize(
    ("section", "pattern"),
    [
        (".text.fast_copy", ".text.fast*"),
        (".text.main", ""),
        (".text.startup.main", ""),
        (".text.startup", ""),
        (".srodata.cst8", ""),
        (".bss.dma", ".bss.dma"),
    ],
)
def test_a_script_singles_out_only_sections_of_particular_symbols(section, pattern):
    patterns = ".text.fast* .text.startup .text.startup.* .text.* .srodata.cst8 .bss.dma .bss*"
    assert Script(f"SECTIONS {{ .all : {{ *({patterns}) }} }}").naming_section(section) == pattern
