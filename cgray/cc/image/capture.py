"""Reading all that a link command reads, just after it has run."""

import os
import re
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from cgray.base import scratch
from cgray.base.errors import CgrayError, UsageError
from cgray.cc import compiler
from cgray.cc.image import records
from cgray.cc.image.records import Record
from cgray.programs import link as links
from cgray.programs.link import ROOT, Link
from cgray.toolchain import archives, elf, gcc, zig
from cgray.toolchain.command_line import Command, Input
from cgray.toolchain.link_map import Linked

MAX_BYTES = 1 << 30

_OPENED = re.compile(r"^(?:attempt to open (.*) succeeded|opened script file (.*))$", re.MULTILINE)
_SCRIPT = re.compile(
    r"^using external linker script[^\n]*\n=+\n(.*?)^=+$", re.MULTILINE | re.DOTALL
)
_SIDE_FILE = re.compile(r"--?(Map|dependency-file|out-implib)(=(.*))?", re.DOTALL)
_RUN_TIME_PATH = re.compile(r"--?(rpath|R|dynamic-linker|soname|h)")
_PATH = re.compile(r"(-[LTB]|@|--?[\w-]+=)?(.+)", re.DOTALL)
_ASSEMBLY = (".s", ".S", ".sx")
_NOT_FOR_THE_LINK = ("output", "language", "dependency", "listing", "search")


class Captured(NamedTuple):
    link: Link
    directory: Path
    built: str
    """`Linked.content` of what the command made."""
    scripts: str
    """The text of its linker scripts, unless it uses the linker's own."""
    records: dict[str, Record]
    """By place."""
    map_file: str


def output_of(command: Command) -> Path:
    return command.directory / ["a.out", *command.values("-o")][-1]


def capture(program: str, command: Command, started: float, since: float = 0.0) -> Captured:
    """Raises `CgrayError` if cgray can't repeat the link. No record before `since` is used."""
    directory, image = command.directory, output_of(command).read_bytes()
    if not elf.is_elf(image):
        raise UsageError("it is not an ELF file")
    try:
        driver = gcc.find(program)
    except UsageError:
        raise UsageError(f"{program} links it, and that is no GCC {gcc.OLDEST} or later") from None
    if (linker := ["bfd", *command.values("-fuse-ld=")][-1]) != "bfd":
        raise UsageError(f"it is linked with -fuse-ld={linker}, and cgray reads only GNU ld's map")
    sources = {x.place: x for x in command.inputs() if x.language or x.path.endswith(_ASSEMBLY)}
    names = {place: f"{place}-{Path(x.path).stem}.o" for place, x in sources.items()}
    words, map_file = _without_side_files(
        [
            word
            for place, (kind, given) in enumerate(command.arguments)
            if kind not in _NOT_FOR_THE_LINK or _may_choose_specs(command, given[0])
            for word in ([names[place]] if place in names else _joined(given))
        ]
    )
    opened, first_script = _opened(
        program, [x for x in words if x not in names.values()], directory
    )
    words, named = _relocated(words, directory)
    roots = [Path(x) for x in named if Path(x).is_absolute()]
    own = [x for x in opened if not x.startswith("/") or any(map(Path(x).is_relative_to, roots))]
    paths = {x: directory / x for x in (*named, *own)}
    if sum(x.stat().st_size for x in paths.values() if x.is_file()) > MAX_BYTES:
        raise UsageError(f"its link reads over the limit of {MAX_BYTES >> 20} MiB")
    files = {_name(x): _content(driver, path) for x, path in paths.items() if path.is_file()}
    files |= {names[place]: _object(program, command, x) for place, x in sources.items()}
    folders = {_rooted(x if path.is_dir() else str(Path(x).parent)) for x, path in paths.items()}
    link = Link(driver, tuple(words), files, tuple(sorted(folders)), output_of(command).name)
    known = {place: records.find(code, directory, since) for place, code in link.objects.items()}
    for place, source in sources.items():
        known[names[place]] = source.language and Record.of(program, command, source, started)
    texts = (os.fsdecode((directory / x).read_bytes()) for x, is_text in opened.items() if is_text)
    scripts = "\n".join([first_script, *texts])
    scripts *= "SECTIONS" in scripts
    found = {place: record for place, record in known.items() if record}
    return Captured(link, directory, Linked(image).content, scripts, found, map_file)


def _may_choose_specs(command: Command, option: str) -> bool:
    """A specs file can test a macro, as picolibc's does to choose its `printf`."""
    return option.startswith(("-D", "-U")) and bool(command.words("system"))


def _joined(words: Sequence[str]) -> Sequence[str]:
    return ["".join(words)] if words[0] in ("-l", "-L") else words


def _linker_words(words: Sequence[str]) -> Iterator[tuple[str, list[str]]]:
    """Each argument as a prefix and its parts. The prefix is empty if it is not for the linker."""
    rest = iter(words)
    for word in rest:
        if word == "-Xlinker":
            yield word, [next(rest, "")]
        else:
            yield ("-Wl", word.split(",")[1:]) if word.startswith("-Wl,") else ("", [word])


def _as_words(prefix: str, parts: Sequence[str]) -> list[str]:
    if not parts:
        return []
    return [",".join([prefix, *parts])] if prefix == "-Wl" else [*filter(None, [prefix]), *parts]


def _without_side_files(words: Sequence[str]) -> tuple[list[str], str]:
    """Also gives the name of the map that the command writes."""
    kept, pending, files = [], "", {}
    for prefix, parts in _linker_words(words):
        left = []
        for part in parts:
            if prefix and pending:
                files[pending], pending = part, ""
            elif prefix and (asked := _SIDE_FILE.fullmatch(part)):
                files[asked[1]], pending = asked[3] or "", "" if asked[2] else asked[1]
            else:
                left.append(part)
        kept += _as_words(prefix, left)
    if "out-implib" in files:
        raise UsageError("its link writes an import library, which holds its addresses")
    return kept, files.get("Map", "")


def _relocated(words: Sequence[str], directory: Path) -> tuple[list[str], list[str]]:
    """The words with their paths made relative, and the files and folders that they name."""
    moved, named, previous = [], [], ""
    for prefix, parts in _linker_words(words):
        for number, part in enumerate(parts):
            option, path = found.groups("") if (found := _PATH.fullmatch(part)) else ("", "")
            is_run_time = any(_RUN_TIME_PATH.fullmatch(x) for x in (previous, option[:-1]))
            is_searched = "-L" in (previous, option) or option == "--library-path="
            exists = os.path.isdir if is_searched else os.path.isfile  # These never raise.
            if not is_run_time and exists(directory / path) and not _is_toolchains(path):
                named.append(path)
                parts[number] = option + _rooted(path)
            previous = part
        moved += _as_words(prefix, parts)
    return moved, named


def _is_toolchains(path: str) -> bool:
    return path.startswith(("/usr/lib/", "/lib/", "/usr/lib64/", "/lib64/"))


def _rooted(path: str) -> str:
    return ROOT + path if path.startswith("/") else path


def _name(path: str) -> str:
    return os.path.normpath(_rooted(path))


def _opened(program: str, words: Sequence[str], directory: Path) -> tuple[dict[str, bool], str]:
    """The files that the linker reads, and whether each is a script. The link need not succeed.

    Also gives the text of a script that a specs file names, which is read before any argument.
    """
    with scratch.folder() as folder:
        asked = ["-fno-lto", "-Wl,-S", "-o", str(folder / "image")]
        try:
            done = subprocess.run(
                [program, "-Wl,--verbose", *words, *asked],
                cwd=directory,
                env={**os.environ, "LC_ALL": "C"},
                capture_output=True,
                timeout=zig.TIMEOUT_SECONDS,
            )
        except subprocess.TimeoutExpired:
            raise zig.TookTooLong("link", zig.TIMEOUT_SECONDS) from None
    found = _OPENED.findall(said := os.fsdecode(done.stdout))
    opened = {file: False for file, _ in found if file} | {x: True for _, x in found if x}
    return opened, "".join(_SCRIPT.findall(said))


def _content(driver: gcc.Gcc, path: Path) -> bytes:
    """An archive is made to hold its members itself, each under a name of its own."""
    if not archives.is_archive(data := path.read_bytes()) or archives.is_plain(data):
        return data
    try:
        members = archives.members(data, lambda name: (path.parent / name).read_bytes())
    except OSError as error:
        raise CgrayError(f"{error.filename}, a member of {path}, can't be read") from None
    with scratch.folder() as folder:
        links.write_archive(driver, folder / path.name, members)
        return (folder / path.name).read_bytes()


def _object(program: str, command: Command, source: Input) -> bytes:
    """For a source that the link command compiles itself."""
    flags = command.words("system", "search", "code", "level", "debug")
    language = command.language(source, program)
    with scratch.folder() as folder:
        args = [*flags, "-w", "-c", *(["-x", language] if language else []), source.path]
        doing = f"compile {source.path}"
        compiler.run(program, [*args, "-o", f"{folder}/unit.o"], command.directory, doing)
        return (folder / "unit.o").read_bytes()
