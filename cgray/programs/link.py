"""A project's link as bytes, which any machine with its GCC can repeat with other objects."""

import functools
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from cgray.base import scratch
from cgray.base.errors import CompileError
from cgray.toolchain import archives, elf
from cgray.toolchain.gaps import gap
from cgray.toolchain.gcc import Gcc
from cgray.toolchain.link_map import Linked, Relink

ROOT = "_root"
"""The folder that stands for `/` in the names of files."""
ADDED = "_cgray"
"""The folder of the objects that a candidate adds."""

_MEMBER = re.compile(r"(.*)\(([^()/]*)\)", re.DOTALL)
_STRIPPING = re.compile(r"-s|-Wl,(.*,)?(-s|--strip-all)(,.*)?")


@dataclass(frozen=True)
class Link:
    """An object's *place* is its file's name, or `library.a(member.o)`, as in the linker's map."""

    gcc: Gcc
    words: tuple[str, ...]
    """Its arguments, without outputs. Every path to one of `files` is relative."""
    files: Mapping[str, bytes] = field(repr=False)
    """All that it reads, but the toolchain's own libraries."""
    folders: tuple[str, ...] = ()
    """Those that its paths lead through."""
    output: str = "a.out"
    """The file's name, which a shared library may hold."""

    @functools.cached_property
    def objects(self) -> dict[str, bytes]:
        """By place."""
        return dict(self._objects())

    @property
    def collects(self) -> bool:
        """Whether the linker discards the sections that nothing uses."""
        return re.findall(r"-(no-)?gc-sections", " ".join(self.words))[-1:] == [""]

    @property
    def strips(self) -> bool:
        return any(map(_STRIPPING.fullmatch, self.words))

    def run(
        self,
        replaced: Mapping[str, bytes | None] | None = None,
        added: Sequence[bytes] = (),
        flags: Sequence[str] = (),
        *,
        with_symbols: bool = False,
        with_relink: bool = False,
    ) -> Linked:
        """`added` goes where the first of the objects that are replaced by None was."""
        replaced = replaced or {}
        names = {f"{ADDED}/{number}.o": code for number, code in enumerate(added)}
        words = list(map(_unstripped, self.words) if with_symbols else self.words)
        start = self._first_word({file_of(x) for x, code in replaced.items() if code is None})
        words[start:start] = names
        with scratch.folder() as top:
            depth = max(Path(x).parts.count("..") for x in (*self.files, *self.folders, "."))
            here = top.joinpath(*["link"] * (depth + 1))
            for folder in (ADDED, *self.folders):
                (here / folder).mkdir(parents=True, exist_ok=True)
            self._write(here, {**self.files, **names}, replaced)
            output, listing = f"{ADDED}/{self.output}", f"{ADDED}/{self.output}.map"
            asked = ["-o", output, "-Xlinker", f"-Map={listing}", "-Wl,--cref,--no-demangle"]
            asked += [f"-fdebug-prefix-map={here.resolve()}=.", "-w"]
            asked += ["-save-temps"] * with_relink
            try:
                printed = self.gcc.run(
                    [*filter(None, words), *flags, *asked], doing="link", cwd=here
                )
            except CompileError as error:
                raise _explained(error) from None
            text = os.fsdecode((here / listing).read_bytes())
            compiled = [x.read_bytes() for x in sorted(here.rglob("*.ltrans*.ltrans.o"))]
            relink = self._relink(replaced, added, flags, compiled) if with_relink else None
            return Linked((here / output).read_bytes(), text, os.fsdecode(printed[0]), relink)

    def moved(self, relink: Relink, padding: int) -> bytes:
        """An image whose code is this many bytes further on."""
        empty = [gap(next(iter(self.objects.values())), padding)] * bool(padding)
        return self.run(relink.replaced, [*empty, *relink.added], relink.flags).image

    def _relink(
        self,
        replaced: Mapping[str, bytes | None],
        added: Sequence[bytes],
        flags: Sequence[str],
        compiled: Sequence[bytes],
    ) -> Relink:
        """`compiled` has the machine code that LTO made."""
        if compiled:
            given = {**self.objects, **replaced}
            replaced = {**replaced, **{x: None for x, y in given.items() if y and is_for_lto(y)}}
            added = [*compiled, *(code for code in added if not is_for_lto(code))]
        # LTO's debug information needs further objects, which a timing has no use for.
        return Relink(replaced, tuple(added), (*flags, "-Wl,--strip-debug"))

    def _objects(self) -> Iterator[tuple[str, bytes]]:
        for name, data in self.files.items():
            if archives.is_archive(data):
                members = archives.members(data).items()
                yield from ((f"{name}({x})", code) for x, code in members if elf.is_elf(code))
            elif elf.is_elf(data):
                yield name, data

    def _write(
        self, here: Path, files: Mapping[str, bytes], replaced: Mapping[str, bytes | None]
    ) -> None:
        members: dict[str, dict[str, bytes | None]] = defaultdict(dict)
        for place, code in replaced.items():
            if place not in files and (found := _MEMBER.fullmatch(place)):
                members[found[1]][found[2]] = code
        for name, data in files.items():
            (path := here / name).parent.mkdir(parents=True, exist_ok=True)
            if name in members:
                contents = archives.members(data) | members[name]
                write_archive(self.gcc, path, {x: code for x, code in contents.items() if code})
            else:  # The linker takes an empty archive under any name, so no argument need change.
                path.write_bytes(replaced.get(name, data) or archives.EMPTY * (name in replaced))

    def _first_word(self, files: set[str]) -> int:
        bases = {Path(name).name for name in files}
        libraries = {f"-l:{x}" for x in bases} | {f"-l{x[3:-2]}" for x in bases}
        for number, word in enumerate(self.words):
            if any(x in libraries or os.path.normpath(x) in files for x in word.split(",")):
                return number - (number > 0 and self.words[number - 1] == "-Xlinker")
        return 0


def is_for_lto(code: bytes) -> bool:
    return any(section.name.startswith(".gnu.lto_") for section in elf.Elf(code).sections)


def file_of(place: str) -> str:
    return found[1] if (found := _MEMBER.fullmatch(place)) else place


def shown(text: str) -> str:
    """With the paths that the project itself uses."""
    return text.replace(f"{ROOT}/", "/")


def write_archive(gcc: Gcc, path: Path, members: Mapping[str, bytes]) -> None:
    path.write_bytes(archives.without_index(members.items()))
    if members:
        plugin = gcc.asked("-print-file-name=liblto_plugin.so")
        with_plugin = ["--plugin", plugin] * Path(plugin).is_absolute()
        gcc.run_tool("ar", ["sD", *with_plugin, path], doing=f"index {path.name}")


def _explained(error: CompileError) -> CompileError:
    """With the linker's reasons alone, as its lines start with long paths."""
    lines = (re.sub(r"^\S*ld[.\w]*: |\S*/(?=\S+: )", "", x) for x in str(error).splitlines()[1:])
    causes = [x for x in lines if not re.match(r"collect2: |.*: in function `", x)]
    return type(error).could_not("link", *causes) if causes else error


def _unstripped(word: str) -> str:
    if not _STRIPPING.fullmatch(word):
        return word
    kept = [x for x in word.split(",") if x not in ("-s", "--strip-all")]
    return ",".join(kept) if len(kept) > 1 else ""
