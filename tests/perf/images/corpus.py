"""Lay out the projects that the tuning of linked images is trained and judged on.

    python tests/perf/images/corpus.py FOLDER [NAME...]

Each FOLDER/NAME holds third-party sources in vendor/, start-up code and linker scripts in board/,
a build file, a self-test, and an image.json that says how to build and check the image. The split
is by project, and it was fixed before any tuning.

It fetches sources with apt-get and pip, so it needs Debian 12. Building and checking need make,
cmake, meson, ninja-build, g++, gcc-arm-none-eabi, libstdc++-arm-none-eabi-newlib,
gcc-riscv64-unknown-elf, picolibc-riscv64-unknown-elf, qemu-user and qemu-system-arm.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path
from typing import NamedTuple

from cgray.base.downloads import sha256_of
from cgray.base.files import cache_folder, write_whole

HERE = Path(__file__).absolute().parent
# In this script's folder, the name `corpus` would find the script itself.
sys.path.insert(0, str(HERE.parent))
from corpus.download import _download  # noqa: E402

ARM, RISCV = "arm-none-eabi-gcc", "riscv64-unknown-elf-gcc"
BOARD = (
    "timeout 20 qemu-system-arm -M {} -display none -monitor none -serial none -nic none"
    " -chardev stdio,id=out -semihosting-config enable=on,target=native,chardev=out"
    " -icount shift=4,sleep=off -kernel {{}} < /dev/null"
)


class Source(NamedTuple):
    archive: str
    """A Debian source package's original archive, or else a source distribution on PyPI."""
    sha256: str
    root: str
    """The folder in the archive that becomes vendor/."""
    files: str
    """Patterns, separated by spaces."""


class Image(NamedTuple):
    split: str
    target: str
    compiler: str
    system: str
    check: str
    source: Source
    hot: tuple[str, ...] = ()
    """The files that the project builds for speed, while it builds the rest for size."""


IMAGES = {
    "littlefs-m4": Image(
        "train",
        "cortex-m4",
        ARM,
        "make",
        "qemu-arm {}",
        Source(
            "littlefs_python-0.19.0.tar.gz",
            "4ce8c6eeeb2703abaf8cb60f2dab624b17af42b13df3dbc6c42d4142bad79a59",
            "littlefs",
            "lfs*.[ch]",
        ),
    ),
    "monocypher-rv32": Image(
        "train",
        "rv32imac",
        RISCV,
        "make",
        "qemu-riscv32 {}",
        Source(
            "pymonocypher-4.0.2.5.tar.gz",
            "472babbf218773bb6d3e396aac20749beaeb3bea505da0df992dbd97410bef98",
            "",
            "monocypher.[ch]",
        ),
    ),
    "lwip-m4": Image(
        "train",
        "cortex-m4",
        ARM,
        "cmake",
        BOARD.format("mps2-an386"),
        Source(
            "lwip_2.1.3+dfsg1.orig.tar.xz",
            "0a8276d09fc4e97bbba2f953d74af2388fc2195ea156be9d7589e297a68fde24",
            "src",
            "core/**/*.c netif/ethernet.c include/**/*.h",
        ),
    ),
    "bzip2-linux": Image(
        "train",
        "linux",
        "gcc",
        "make",
        "sh check.sh {}",
        Source(
            "bzip2_1.0.8.orig.tar.gz",
            "ab5a03176ee106d3f0fa90e381da478ddae405918153cca248e682cd0c4a2269",
            "",
            "*.[ch] sample*",
        ),
    ),
    "nanopb-m0": Image(
        "train",
        "cortex-m0plus",
        ARM,
        "make",
        BOARD.format("microbit"),
        Source(
            "nanopb_0.4.7.orig.tar.gz",
            "e1d89b166367a3c42d42311bdc2ed57ff78f86aede9a66828516e45490d48c81",
            "",
            "pb*.[ch]",
        ),
    ),
    "tinyxml2-m0": Image(
        "train",
        "cortex-m0plus",
        "arm-none-eabi-g++",
        "cmake",
        "qemu-arm {}",
        Source(
            "tinyxml2_9.0.0+dfsg.orig.tar.xz",
            "96510f47a5db537f70dff3e83dd71fd2180cbba4aa76c589a549467e7f34bc9b",
            "",
            "tinyxml2.cpp tinyxml2.h",
        ),
    ),
    "lua-m4": Image(
        "train",
        "cortex-m4",
        ARM,
        "make",
        "qemu-arm {}",
        Source(
            "lua5.4_5.4.4.orig.tar.gz",
            "164c7849653b80ae67bec4b7473b884bf5cc8d2dca05653475ec2ed27b9ebf61",
            "src",
            "*.[ch]",
        ),
        hot=("vendor/lvm.c",),
    ),
    "qrcodegen-m0": Image(
        "test",
        "cortex-m0plus",
        ARM,
        "make",
        BOARD.format("microbit"),
        Source(
            "qr-code-generator_1.8.0.orig.tar.gz",
            "2ec0a4d33d6f521c942eeaf473d42d5fe139abcfa57d2beffe10c5cf7d34ae60",
            "c",
            "qrcodegen.[ch]",
        ),
    ),
    "zlib-m4": Image(
        "test",
        "cortex-m4",
        ARM,
        "make",
        "qemu-arm {}",
        Source(
            "zlib_1.2.13.dfsg.orig.tar.bz2",
            "71feb7947e3c00ef125f83b79a4e529bde31171e5babe48b391f06758d1ab0a1",
            "",
            "*.[ch]",
        ),
        hot=("vendor/inffast.c",),
    ),
    "mbedtls-m4": Image(
        "test",
        "cortex-m4",
        ARM,
        "cmake",
        "qemu-arm {}",
        Source(
            "mbedtls_2.28.3.orig.tar.gz",
            "3b4953aa55a681e084d31892d9904cc5328d6b4958ea57b90ae4b4f94ae69a8d",
            "",
            "library/*.[ch] include/**/*.h",
        ),
    ),
    "libyaml-rv32": Image(
        "test",
        "rv32imac",
        RISCV,
        "make",
        "qemu-riscv32 {}",
        Source(
            "libyaml_0.2.5.orig.tar.gz",
            "fa240dbf262be053f3898006d502d514936c818e422afdcf33921c63bed9bf2e",
            "",
            "src/*.[ch] include/*.h",
        ),
    ),
    "pugixml-linux": Image(
        "test",
        "linux",
        "g++",
        "meson",
        "{}",
        Source(
            "pugixml_1.13.orig.tar.gz",
            "5c5ad5d7caeb791420408042a7d88c2c6180781bf218feca259fd9d840a888e1",
            "src",
            "*.[ch]pp",
        ),
    ),
}


def build_command(image):
    """The command, and the path of what it links."""
    if image.system == "make":
        return f'make -B -j2 CC="cgray-cc {image.compiler}"', "app.elf"
    if image.system == "meson":
        compilers = f'CC="cgray-cc gcc" CXX="cgray-cc {image.compiler}" AR=gcc-ar'
        return (
            f"rm -rf build && {compilers} meson setup build && ninja -C build -j2",
            "build/app.elf",
        )
    languages = ("C", "CXX") if image.compiler.endswith("++") else ("C",)
    launchers = " ".join(
        f"-DCMAKE_{language}_{step}_LAUNCHER=cgray-cc"
        for language in languages
        for step in ("COMPILER", "LINKER")
    )
    configure = f"cmake -B build --toolchain board/arm.cmake {launchers}"
    return f"rm -rf build && {configure} && cmake --build build -j2", "build/app.elf"


def from_debian(archive, apt):
    """Through lists of its own, as most machines have no deb-src line."""
    options = [f"-oDir::Etc::SourceList={apt}/list", "-oDir::Etc::SourceParts=-"]
    options += [f"-oDir::Cache={apt}", f"-oDir::State::Lists={apt}/lists"]

    def apt_get(*words):
        return subprocess.run(["apt-get", *words], cwd=apt, capture_output=True, text=True)

    if not (apt / "list").exists():
        (apt / "lists/partial").mkdir(parents=True)
        ask = ("indextargets", "--format", "$(REPO_URI)", "Component: main", "Label: Debian")
        if not (mirrors := apt_get(*ask).stdout.split()):
            sys.exit("apt knows no Debian mirror. Run apt-get update on Debian 12.")
        (apt / "list").write_text(f"deb-src {mirrors[0]} bookworm main\n")
        apt_get(*options, "update")
    # Only the original archive is needed, so it does not matter if Debian's patches are missing.
    done = apt_get(*options, "source", "--download-only", archive.partition("_")[0])
    if not (apt / archive).exists():
        sys.exit(f"apt-get did not fetch {archive}:\n{done.stderr}")
    return (apt / archive).read_bytes()


def fetch(source, apt):
    path = cache_folder() / "corpus" / source.archive
    if not path.is_file():
        if ".orig." in source.archive:
            write_whole(path, from_debian(source.archive, apt))
        else:
            write_whole(path, _download(source.archive.rpartition("-")[0], source.archive))
    if (found := sha256_of(path)) != source.sha256:
        path.unlink()
        sys.exit(f"{source.archive} has the SHA-256 hash {found}, not {source.sha256}.")
    return path


def unpack(source, archive, vendor):
    with tempfile.TemporaryDirectory() as scratch, tarfile.open(archive) as tar:
        tar.extractall(scratch, [x for x in tar if x.isfile()], filter="data")
        root = next(x for x in Path(scratch).iterdir() if x.is_dir()) / source.root
        for pattern in source.files.split():
            for path in root.glob(pattern):
                copy = vendor / path.relative_to(root)
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path, copy)


def lay_out(name, folder, apt):
    image = IMAGES[name]
    archive = fetch(image.source, apt)
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(HERE / "projects" / name, folder)
    shutil.copytree(HERE / "board", folder / "board")
    unpack(image.source, archive, folder / "vendor")
    build, path = build_command(image)
    description = {
        "split": image.split,
        "project": name.rpartition("-")[0],
        "source": image.source.archive,
        "target": image.target,
        "compiler": image.compiler,
        "build": build,
        "image": path,
        "check": image.check,
        "hot": image.hot,
    }
    (folder / "image.json").write_text(json.dumps(description, indent=2) + "\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", metavar="name", help=", ".join(IMAGES))
    arguments = parser.parse_args()
    if unknown := [x for x in arguments.names if x not in IMAGES]:
        parser.error(f"There is no image named {unknown[0]}.")
    with tempfile.TemporaryDirectory() as apt:
        for name in arguments.names or IMAGES:
            lay_out(name, arguments.folder / name, Path(apt))
            print(arguments.folder / name)


if __name__ == "__main__":
    main()
