"""Measure what each image's compilers give with no tuning, and write FOLDER/NAME/stock.json.

    python tests/perf/images/stock.py FOLDER [NAME...]

The builds are the project's own, GCC at -Os and clang at -Oz. The last two are made with and
without LTO, and always with a section for each symbol and --gc-sections. On RISC-V they add
-msave-restore, the usual advice for small code. The files that image.json calls hot keep their
level. Each figure is text plus data, or null if the build or its check fails.

A copy of the project is built by its own command, with this script standing in for cgray-cc.
Nothing of cgray is used. Clang's objects are linked by the project's GCC command, so the C library
and the linker script are the same. Besides what corpus.py needs, this needs clang-22 and llvm-22.
"""

import argparse
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

BUILDS = ("project", "gcc -Os", "gcc -Os -flto", "clang -Oz", "clang -Oz -flto")
CLANG, LLVM_AR, LLVM_RANLIB = "clang-22", "llvm-ar-22", "llvm-ranlib-22"
SECTIONS = ["-ffunction-sections", "-fdata-sections"]
TRIPLES = {
    # With the GNU ABI, clang calls memset itself and does not pull in the __aeabi wrappers.
    "arm-none-eabi": [
        "--target=arm-none-eabi",
        "-meabi",
        "gnu",
        "-fshort-enums",
        "-fomit-frame-pointer",
    ],
    # The GNU linker crashes on clang's DWARF 5 for RISC-V.
    "riscv64-unknown-elf": ["--target=riscv32-unknown-elf", "-gdwarf-4", "-fomit-frame-pointer"],
}


def output_of(*command):
    done = subprocess.run(command, input="", capture_output=True, text=True, check=True)
    return done.stdout + done.stderr


def library_headers(compiler, words, language):
    """Where GCC finds the C and C++ libraries' headers, without those of GCC itself."""
    target = [x for x in words if x.startswith(("-m", "--specs"))]
    text = output_of(compiler, *target, "-E", "-v", "-x", language, "-")
    listed = text.partition("<...> search starts here:")[2].partition("End of search list")[0]
    folders = [Path(x).resolve() for x in listed.split()]
    own = Path(output_of(compiler, "-print-file-name=include").strip()).resolve()
    return [x for x in folders if x not in (own, own.with_name("include-fixed"))]


def as_clang(compiler, words, source):
    language = "c" if source.endswith(".c") else "c++"
    command = [CLANG, *(x for x in words if not x.startswith("--specs"))]
    if flags := TRIPLES.get(Path(compiler).name.rpartition("-")[0]):
        command += [*flags, "-nostdlibinc"]
        for folder in library_headers(compiler, words, language):
            command += ["-isystem" if "c++" in folder.parts else "-idirafter", str(folder)]
    return command


def gold_plugin(words):
    """The options that make the GNU linker run LLVM's LTO."""
    plugin = Path(shutil.which(CLANG)).resolve().parents[1] / "lib/LLVMgold.so"
    options = ["O2", "-function-sections", "-data-sections"]
    if "-mthumb" in words:
        options += ["-meabi=gnu", *(x[1:] for x in words if x.startswith("-mcpu="))]
    if "-march=rv32imac" in words:
        options += [f"-mattr=+{x}" for x in ("m", "a", "c", "relax", "save-restore")]
    passed = [f"-Wl,-plugin-opt={x}" for x in options]
    return ["-fno-use-linker-plugin", f"-Wl,-plugin,{plugin}", *passed]


def rewritten(build, hot, compiler, words):
    """The command that takes the place of one of the project's."""
    sources = [x for x in words if x.endswith((".c", ".cpp", ".S"))]
    is_probe = any(re.search("meson-private|CMakeScratch|CMakeTmp|cmTC_", x) for x in words)
    if build == "project" or is_probe or "-o" not in words or any(x[-1] == "S" for x in sources):
        return [compiler, *words]
    family, level, *lto = build.split()
    words = [x for x in words if not x.startswith("-flto")] + SECTIONS
    if not any(x.endswith(tuple(hot)) for x in sources):
        words = [x for x in words if not x.startswith("-O")] + [level]
    if "-march=rv32imac" in words:
        words.append("-msave-restore")
    if not sources:
        words.append("-Wl,--gc-sections")
    if family == "gcc":
        return [compiler, *words, *lto, *(["-flto-partition=one"] if lto else [])]
    if sources:
        return as_clang(compiler, words + lto, sources[0])
    return [compiler, *words, *(gold_plugin(words) if lto else [])]


def write_tools(folder, build, image):
    """The programs that go first on the PATH."""
    launcher = [sys.executable, str(Path(__file__).absolute()), "--launch"]
    tools = {"cgray-cc": shlex.join([*launcher, build, " ".join(image["hot"])])}
    if build == "project":
        tools["cgray-cc"] = ""
    if build == "clang -Oz -flto":
        for prefix in ("", *(f"{x}-" for x in TRIPLES)):
            tools |= {f"{prefix}gcc-ar": LLVM_AR, f"{prefix}gcc-ranlib": LLVM_RANLIB}
    folder.mkdir()
    for name, command in tools.items():
        (folder / name).write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        (folder / name).chmod(0o755)


def measure(folder, build):
    """The image's bytes or None, and a remark."""
    image = json.loads((folder / "image.json").read_text())
    with tempfile.TemporaryDirectory() as scratch:
        copy, tools = Path(scratch, "project"), Path(scratch, "tools")
        shutil.copytree(folder, copy)
        write_tools(tools, build, image)
        environment = {**os.environ, "PATH": f"{tools}:{os.environ['PATH']}"}
        path = copy / image["image"]
        check = image["check"].replace("{}", shlex.quote(str(path)))
        seconds = []
        for command, limit in ((image["build"], "600"), (check, "30")):
            start = time.monotonic()
            done = subprocess.run(
                ["timeout", limit, "sh", "-c", command],
                cwd=copy,
                env=environment,
                capture_output=True,
                text=True,
                errors="replace",
            )
            seconds.append(time.monotonic() - start)
            if done.returncode:
                output = done.stdout[-500:] + done.stderr[-1500:]
                return None, f"{command} ended with status {done.returncode}:\n{output}"
        text, data = output_of("size", "-B", path).splitlines()[1].split()[:2]
    return int(text) + int(data), "built in {:.1f} s, checked in {:.1f} s".format(*seconds)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", metavar="name")
    arguments = parser.parse_args()
    found = sorted(x.parent.name for x in arguments.folder.glob("*/image.json"))
    if unknown := [x for x in arguments.names if x not in found]:
        parser.error(f"{arguments.folder} has no image named {unknown[0]}.")
    for name in arguments.names or found:
        folder, sizes = arguments.folder / name, {}
        for build in BUILDS:
            sizes[build], remark = measure(folder, build)
            print(f"{name:16} {build:16} {sizes[build] or '-':>7}  {remark}", flush=True)
        (folder / "stock.json").write_text(json.dumps(sizes, indent=2) + "\n")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--launch"]:
        replacement = rewritten(sys.argv[2], sys.argv[3].split(), sys.argv[4], sys.argv[5:])
        os.execvp(replacement[0], replacement)
    main()
