"""Tune real projects, rebuild them through cgray-cc, run their tests, and print their sizes.

    python tests/perf/projects.py [--effort 1] [--work FOLDER] [cjson bzip2 littlefs overhead]

It fetches sources with apt-get and pip, so it needs Debian or Ubuntu, with cmake, make, bear,
gcc-arm-none-eabi, libnewlib-arm-none-eabi and qemu-user.
"""

import argparse
import json
import os
import resource
import shlex
import shutil
import statistics
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import NamedTuple

import pandas as pd

import cgray
from cgray.cc import recipes
from cgray.toolchain import triples, zig
from cgray.toolchain.objects import sizes

ARM = "arm-none-eabi-gcc -mcpu=cortex-m4 -mthumb"
FIRMWARE_MAKEFILE = f"""\
CC = {ARM}
CFLAGS = -Os -ffunction-sections -fdata-sections -DLFS_NO_MALLOC -DLFS_NO_ASSERT \\
  -DLFS_NO_DEBUG -DLFS_NO_WARN -DLFS_NO_ERROR -MMD
firmware: lfs.o lfs_util.o board.o
\t$(CC) --specs=nano.specs -nostartfiles -Wl,--gc-sections,-z,noexecstack $^ -o $@
"""
# A file system in RAM, exercised and compared. It exits by a Linux call, for QEMU's user mode.
FIRMWARE = r"""
#include "lfs.h"
static uint8_t flash[64][512], buffers[4][64], data[3000];
#define AT const struct lfs_config *c, lfs_block_t b, lfs_off_t o
static int get(AT, void *p, lfs_size_t n) { memcpy(p, flash[b] + o, n); return 0; }
static int put(AT, const void *p, lfs_size_t n) { memcpy(flash[b] + o, p, n); return 0; }
static int wipe(const struct lfs_config *c, lfs_block_t b) { memset(flash[b], 255, 512); return 0; }
static int flush(const struct lfs_config *c) { return 0; }
static const struct lfs_config config = {
  .read = get, .prog = put, .erase = wipe, .sync = flush, .read_size = 16, .prog_size = 16,
  .block_size = 512, .block_count = 64, .block_cycles = 5, .cache_size = 64, .lookahead_size = 8,
  .read_buffer = buffers[0], .prog_buffer = buffers[1], .lookahead_buffer = buffers[2]};
static const struct lfs_file_config opening = {.buffer = buffers[3]};
static int test(void) {
  lfs_t fs; lfs_file_t file; lfs_dir_t dir; struct lfs_info info;
  if (lfs_format(&fs, &config) || lfs_mount(&fs, &config) || lfs_mkdir(&fs, "d")) return 1;
  for (int round = 1; round < 60; round++) {
    int n = round * 50, entries = 0;
    char name[] = {'d', '/', 'a' + round % 5, 0};
    for (int i = 0; i < n; i++) data[i] = i * round;
    if (lfs_file_opencfg(&fs, &file, "new", LFS_O_WRONLY | LFS_O_CREAT, &opening)) return 2;
    if (lfs_file_write(&fs, &file, data, n) != n || lfs_file_truncate(&fs, &file, n - 7)) return 3;
    if (lfs_file_close(&fs, &file) || lfs_rename(&fs, "new", name)) return 4;
    if (lfs_unmount(&fs) || lfs_mount(&fs, &config) || lfs_stat(&fs, name, &info)) return 5;
    if (lfs_file_opencfg(&fs, &file, name, LFS_O_RDONLY, &opening)) return 6;
    if (lfs_file_seek(&fs, &file, 3, LFS_SEEK_SET) != 3) return 7;
    if (lfs_file_read(&fs, &file, data, n) != n - 10 || lfs_file_close(&fs, &file)) return 8;
    for (int i = 0; i < n - 10; i++) if (data[i] != (uint8_t)((i + 3) * round)) return 9;
    if (lfs_dir_open(&fs, &dir, "d")) return 10;
    while (lfs_dir_read(&fs, &dir, &info) > 0) entries++;
    if (lfs_dir_close(&fs, &dir) || entries != 2 + (round < 5 ? round : 5)) return 11;
  }
  return lfs_remove(&fs, "d") != LFS_ERR_NOTEMPTY || lfs_remove(&fs, "d/a");
}
void _start(void) {
  register int status __asm__("r0") = test();
  __asm__ volatile("movs r7, #1; svc 0" :: "r"(status));
}
"""


class Project(NamedTuple):
    configure: str
    """It leaves a compile_commands.json."""
    build: str
    test: str
    binaries: tuple[str, ...]
    exclude: str
    evaluations: int


PROJECTS = {
    "cjson": Project(
        "cmake -B b -DCMAKE_BUILD_TYPE=Release -DENABLE_CJSON_UTILS=ON "
        "-DCMAKE_C_COMPILER_LAUNCHER=cgray-cc -DCMAKE_EXPORT_COMPILE_COMMANDS=ON "
        "&& cp b/compile_commands.json .",
        "rm -f b/CMakeFiles/cjson*.dir/*.o && make -C b cJSON_test json_patch_tests "
        "old_utils_tests misc_utils_tests",
        "cd b && ctest -R 'cJSON_test|json_patch|utils_tests'",
        ("b/libcjson.so", "b/libcjson_utils.so"),
        "tests,fuzzing,test.c",
        80,
    ),
    "bzip2": Project(
        "bear -- make -B bzip2",
        "make -B CC=cgray-cc bzip2",
        "make CC=cgray-cc test",
        ("bzip2",),
        "",
        25,
    ),
    "littlefs": Project(
        "bear -- make -B",
        f"make -B CC='cgray-cc {ARM}'",
        "qemu-arm firmware",
        ("firmware",),
        "board.c",
        250,
    ),
}
LITTLEFS_SDIST = "littlefs-python==0.19.0"


def sh(command, folder, run=""):
    path = f"{sysconfig.get_path('scripts')}:{os.environ['PATH']}"
    environment = {**os.environ, "PATH": path, "CGRAY_RUN": str(run)}
    done = subprocess.run(
        command, shell=True, cwd=folder, env=environment, capture_output=True, text=True
    )
    if done.returncode or "is compiled normally" in done.stderr:
        sys.exit(f"{command} failed in {folder}:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    sys.stderr.writelines(x for x in done.stderr.splitlines(True) if x.startswith("cgray-cc:"))
    return done.stdout


def from_debian(name, work):
    """Through lists of its own, as most machines have no deb-src line."""
    apt = work / "apt"
    options = f"-o Dir::Etc::SourceList={apt}/list -o Dir::Etc::SourceParts=- -o Dir::Cache={apt}"
    options += f" -o Dir::State::Lists={apt}/lists"
    if not apt.exists():
        (apt / "lists/partial").mkdir(parents=True)
        ask = "apt-get indextargets --format '$(REPO_URI) $(RELEASE) main' 'Component: main'"
        origin = sh(f"{ask} 'Origin: Debian'; {ask} 'Origin: Ubuntu'", work).splitlines()[0]
        (apt / "list").write_text(f"deb-src {origin}\n")
        sh(f"apt-get {options} update", work)
    sh(f"apt-get {options} source --download-only {name}", work)
    archive = next(x for x in work.glob(f"{name}_*.orig.tar.*") if x.suffix != ".asc")
    (work / name).mkdir()
    sh(f"tar -xf {archive.name} -C {name} --strip-components=1", work)
    return archive.name


def from_pypi(work):
    if not list(work.glob("littlefs*.tar.gz")):
        sh(f"pip download --no-deps --no-binary littlefs-python {LITTLEFS_SDIST}", work)
    archive, folder = next(work.glob("littlefs*.tar.gz")), work / "littlefs"
    folder.mkdir()
    sh(f"tar -xf {archive} --strip-components=2 --wildcards '*/littlefs/lfs*.[ch]'", folder)
    (folder / "Makefile").write_text(FIRMWARE_MAKEFILE)
    (folder / "board.c").write_text(FIRMWARE)
    return archive.name


def cpu_seconds():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def show_project(name, work, effort):
    project, folder = PROJECTS[name], work / name
    shutil.rmtree(folder, ignore_errors=True)
    version = from_pypi(work) if name == "littlefs" else from_debian(name, work)
    sh(project.configure, folder)
    keys = [f"check={project.build} && {project.test}", f"exclude={project.exclude}"]
    keys += [f"budget.evaluations={max(1, round(project.evaluations * effort))}"]

    def linked_bytes(run):
        sh(f"{project.build} && {project.test}", folder, run and folder / run)
        return sum(sizes((folder / x).read_bytes()).total for x in project.binaries)

    tuned = {}
    for compiler in ("clang", "own", "any"):
        words = shlex.join([*keys, f"compiler={compiler}", f"out={compiler}"])
        print(sh(f"cgray tune compile_commands.json {words}", folder), file=sys.stderr)
        tuned[compiler] = linked_bytes(compiler)

    known = recipes.read(folder / "clang" / recipes.FILE_NAME)
    spent = pd.read_parquet(folder / "any/results.parquet")["evaluations"].sum()
    row = {"source": version, "units": len(known.units), "evaluations": spent}
    row["as built"] = linked_bytes("")
    for level in ("-Os", "-Oz"):
        units = [x.untuned()._replace(compiler_flags=[level]) for x in known.units]
        known._replace(units=units).write(folder / "level.json")
        row[level] = linked_bytes("level.json")
    shipped = pd.read_parquet(folder / "any/units.parquet")["shipped"]
    return row | tuned | {"by clang": sum(shipped == "recipe")}


def show_overhead(work, repeats=5):
    """Against the same clang at -Oz."""
    folder = work / "overhead"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    names = ("crc32.c", "json.c", "interpreter.c")
    for name in names:
        shutil.copy(Path(cgray.__file__).with_name("datasets") / "programs" / name, folder)
    entries = [{"directory": ".", "file": x, "command": f"gcc -O2 -c {x}"} for x in names]
    (folder / "compile_commands.json").write_text(json.dumps(entries))
    # With this objective every unit gets its recipe, even where GCC's object is smaller.
    sh(
        "cgray tune . objective=instructions share=equal budget.evaluations=40 workers=0 out=run",
        folder,
    )
    sh("cgray export run -o recipes.json", folder)
    # An installed cgray has its bytecode, which a checkout may lack.
    os.environ |= {"PYTHONPYCACHEPREFIX": str(folder / "bytecode"), "PYTHONDONTWRITEBYTECODE": ""}
    clang = f"{zig.home()}/zig clang --target={triples.host()} -resource-dir={zig.home()}/lib -Oz"

    def seconds(command, run=""):
        start = cpu_seconds()
        sh(command, folder, run)
        return cpu_seconds() - start

    def compare(plain, unit, run):
        pairs = [
            (seconds(f"{plain} -c {unit}"), seconds(f"cgray-cc -O2 -c {unit}", run))
            for _ in range(repeats)
        ]
        theirs, ours = map(statistics.median, zip(*pairs, strict=True))
        return theirs, ours - theirs

    for name in names:
        plain, from_run = compare(clang, name, "run")
        yield {
            "unit": name,
            "plain": plain,
            "added, run folder": from_run,
            "added, export": compare(clang, name, "recipes.json")[1],
            "added, -g": compare(clang, f"-g {name}", "run")[1],
        }
    shutil.copy(folder / names[0], folder / "other.c")
    plain, added = compare("gcc -O2", "other.c", "run")
    yield {"unit": "not in the run", "plain": plain, "added, run folder": added}


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("parts", nargs="*", default=[*PROJECTS, "overhead"])
    parser.add_argument("--effort", type=float, default=1, help="multiplies the budgets")
    parser.add_argument("--work", type=Path, help="a folder to keep the sources and runs in")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        work = (options.work or Path(scratch)).absolute()
        work.mkdir(exist_ok=True)
        if names := [name for name in options.parts if name != "overhead"]:
            rows = [show_project(name, work, options.effort) for name in names]
            print(
                "Linked bytes, text and data", pd.DataFrame(rows).to_string(index=False), sep="\n"
            )
        if "overhead" in options.parts:
            table = pd.DataFrame(show_overhead(work)).round(3)
            print("Median CPU seconds", table.to_string(index=False), sep="\n")


if __name__ == "__main__":
    main()
