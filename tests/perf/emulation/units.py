"""Build third-party units with GCC -Os and clang -Oz, as pairs that mean the same program.

    python tests/perf/emulation/units.py FOLDER [--split train|test]

It writes FOLDER/units/SPLIT/TARGET/PROJECT-UNIT.gcc.o and .clang.o. It needs clang-22, and what
tests/perf/images/corpus.py needs. A unit that does not compile for a target is left out.
"""

import argparse
import functools
import re
import shlex
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from elftools.elf.elffile import ELFFile

from cgray.base.errors import CompileError
from cgray.checks.emulation.material import witness_for

HERE = Path(__file__).absolute().parent
sys.path.insert(0, str(HERE.parent))
from corpus import ENTRIES, names, source_file  # noqa: E402
from corpus.with_gcc import TARGETS  # noqa: E402
from images.corpus import IMAGES, lay_out  # noqa: E402

CLANG = "clang-22"
SPLITS = ("train", "test")
COMMON = ("-DNDEBUG", "-ffp-contract=off", "-fmath-errno", "-w")
AS_GCC = {
    "x86-64": ("--target=x86_64-linux-gnu",),
    "cortex-m4": ("--target=arm-none-eabi", "-fshort-enums"),
    "rv32": ("--target=riscv32-none-elf",),
}
# Each image's library units, as patterns under vendor/, and the flags that its build gives them.
LIBRARIES = {
    "littlefs-m4": (
        "lfs*.c",
        "-DLFS_NO_MALLOC -DLFS_NO_ASSERT -DLFS_NO_DEBUG -DLFS_NO_WARN -DLFS_NO_ERROR",
    ),
    "monocypher-rv32": ("monocypher.c", "-DBLAKE2_NO_UNROLLING"),
    "lwip-m4": ("core/*.c core/ipv4/*.c netif/ethernet.c", ""),
    "bzip2-linux": ("blocksort.c bzlib.c *compress.c huffman.c", "-D_FILE_OFFSET_BITS=64"),
    "nanopb-m0": ("pb*.c", "-DPB_NO_ERRMSG -DPB_BUFFER_ONLY"),
    "tinyxml2-m0": ("tinyxml2.cpp", "-fno-exceptions -fno-rtti -fno-threadsafe-statics"),
    "lua-m4": (
        "lapi.c lauxlib.c lbaselib.c lc*.c ldebug.c ldo.c ldump.c lfunc.c lgc.c llex.c lmem.c"
        " lo[bp]*.c lparser.c lst*.c lt*.c lundump.c lutf8lib.c lvm.c lzio.c",
        "-DLUA_USE_C89 '-Dluai_makeseed(L)=1' '-Dl_randomizePivot()=1'",
    ),
    "qrcodegen-m0": ("qrcodegen.c", ""),
    "zlib-m4": (
        "adler32.c deflate.c inffast.c inflate.c inftrees.c trees.c zutil.c",
        "-DZ_SOLO -DNO_GZIP",
    ),
    # Without X.509 and TLS, so that one project does not outweigh the others.
    "mbedtls-m4": ("library/[a-r]*.c library/sha*.c", "'-DMBEDTLS_CONFIG_FILE=<tls_config.h>'"),
    "libyaml-rv32": (
        "src/*.c",
        "-DYAML_VERSION_MAJOR=0 -DYAML_VERSION_MINOR=2 -DYAML_VERSION_PATCH=5"
        """ '-DYAML_VERSION_STRING="0.2.5"'""",
    ),
    "pugixml-linux": ("pugixml.cpp", ""),
}


class Unit(NamedTuple):
    project: str
    directory: Path
    path: Path
    flags: tuple[str, ...]

    @property
    def name(self):
        return f"{self.project}-{self.path.stem}"

    @property
    def language(self):
        return "c++" if self.path.suffix in (".cc", ".cpp") else "c"


def corpus_units(split):
    for name in names(split):
        if name in ENTRIES:  # The others are cgray's own.
            file = source_file(name)
            yield Unit(name, file.directory, file.path, file.preprocessing)


def image_units(split, folder):
    for name, (patterns, flags) in LIBRARIES.items():
        if IMAGES[name].split != split:
            continue
        if not (directory := folder / "sources" / name).exists():
            with tempfile.TemporaryDirectory() as apt:
                lay_out(name, directory, Path(apt))
        words = ("-I.", "-Iboard", "-Ivendor", "-Ivendor/include", *shlex.split(flags))
        for pattern in patterns.split():
            for path in sorted(directory.glob(f"vendor/{pattern}")):
                yield Unit(name.rpartition("-")[0], directory, path.relative_to(directory), words)


def gcc(target):
    name, flags = TARGETS[target]
    return [name, *flags]


@functools.cache
def clang(target, language):
    """With GCC's libraries' headers, and its choice of types: its int32_t may be a long."""
    ask = [*gcc(target), "-x", language, "-E", "-dM", "-v", "-"]
    said = subprocess.run(ask, input="", capture_output=True, text=True, check=True)
    folders = said.stderr.partition("<...> search starts here:")[2].partition("End of")[0].split()
    own = subprocess.check_output([CLANG, "-print-file-name=include"], text=True).strip()
    words = [CLANG, *AS_GCC[target], *(x for x in gcc(target) if x.startswith("-m")), "-nostdinc"]
    for folder in folders:
        if not folder.endswith("include-fixed"):
            words += ["-isystem", own if Path(folder, "stdarg.h").exists() else folder]
    macros = r"#define (__U?INT\w+_(?:TYPE__|MAX__|C))(\(c\))? (.*)"
    for name, parameter, value in re.findall(macros, said.stdout):
        words += [f"-U{name}", f"-D{name}{parameter}={value}"]
    return words


def build(unit, target, compiler, out, *more):
    """Whether it compiled."""
    words = [*gcc(target), "-Os"] if compiler == "gcc" else [*clang(target, unit.language), "-Oz"]
    words += [*COMMON, *unit.flags, *more, "-x", unit.language, unit.path, "-o", out]
    done = subprocess.run(words, cwd=unit.directory, capture_output=True, text=True)
    if done.returncode:
        reason = re.search(r"error: (.*)|$", done.stderr)[1]
        print(f"Leaving out {unit.name} for {target}: {compiler}: {reason}", flush=True)
    return not done.returncode


def exported_functions(path):
    with path.open("rb") as file:
        return {
            x.name
            for x in ELFFile(file).get_section_by_name(".symtab").iter_symbols()
            if x["st_info"]["type"] == "STT_FUNC"
            and x["st_info"]["bind"] != "STB_LOCAL"
            and x["st_shndx"] != "SHN_UNDEF"
        }


def write_witness(unit, target, reference):
    """What a search has beside the reference: its source, and a build that traps."""
    source, witness = (reference.with_suffix(x) for x in (".i", ".witness"))
    assert build(unit, target, "gcc", source, "-E")

    def compile(added):
        if not build(unit, target, "gcc", witness, "-c", *added):
            raise CompileError("It does not compile.")
        return witness.read_bytes()

    flags = (*COMMON, *unit.flags)
    witness.write_bytes(witness_for(reference.read_bytes(), compile, flags, source.read_bytes()))


def write_pair(unit, target, folder):
    """How many functions both objects export. A pair with none is not kept."""
    folder.mkdir(parents=True, exist_ok=True)
    first, second = (folder / f"{unit.name}.{x}.o" for x in ("gcc", "clang"))
    built = build(unit, target, "gcc", first, "-c", "-g")
    built = built and build(unit, target, "clang", second, "-c")
    if built and (shared := exported_functions(first) & exported_functions(second)):
        write_witness(unit, target, first)
        return len(shared)
    first.unlink(missing_ok=True)
    second.unlink(missing_ok=True)
    return 0


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--split", choices=SPLITS)
    options = parser.parse_args()
    folder = options.folder.absolute()
    for split in [options.split] if options.split else SPLITS:
        functions = Counter()
        for unit in (*corpus_units(split), *image_units(split, folder)):
            for target in TARGETS:
                count = write_pair(unit, target, folder / "units" / split / target)
                functions[unit.project] += count
        shares = ", ".join(f"{name} {count}" for name, count in functions.most_common())
        print(f"{split}: {functions.total()} exported functions: {shares}", flush=True)


if __name__ == "__main__":
    main()
