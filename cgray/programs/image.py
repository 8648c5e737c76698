"""A linked image as a benchmark: its link, and the units that may be built another way."""

import base64
import dataclasses
import functools
import json
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from cgray.base.files import digest
from cgray.programs.benchmark import Benchmark, stored_execution
from cgray.programs.link import Link
from cgray.programs.program import Program
from cgray.programs.unit import TranslationUnit
from cgray.toolchain import zig
from cgray.toolchain.clang import Level
from cgray.toolchain.execution import Execution
from cgray.toolchain.gcc import Gcc
from cgray.toolchain.target import Target

Role = Literal["joined", "apart", "fixed", "unused"]
"""A unit is optimised together with the others, or alone by its own GCC, or keeps the project's
object, or is left out as the link discards all of it."""

AS_BUILT = "project"
"""The action of a recipe that keeps every object as the project builds it."""


@dataclass(frozen=True)
class UnitText:
    """A unit as one compiler preprocessed it."""

    read: TranslationUnit
    debug: tuple[str, ...] = ()
    """The flags for the debug information that the project asks for."""


@dataclass(frozen=True)
class ImageUnit:
    name: str
    place: str
    role: Role
    reason: str = ""
    """Why it is not joined, or else why clang may not have it."""
    gcc: UnitText | None = None
    clang: UnitText | None = None
    is_small: bool = False
    """Whether the project's own object is built with -Os, as is wanted, and so can be reused."""


@dataclass(frozen=True)
class Promises:
    """What the project's own link shows that every other must keep."""

    placed: tuple[tuple[str, str], ...] = ()
    """The sections that a source names, each after its object's place."""
    kept: tuple[str, ...] = ()
    """Symbols that must stay in the image, though no code need use them."""
    defined: tuple[str, ...] = ()
    """Symbols of the joined units, which no other definition may replace."""
    exported: tuple[str, ...] = ()
    """Symbols of the joined units that something else may use."""
    callbacks: tuple[str, ...] = ()
    """Symbols of the joined units that the toolchain's libraries use."""
    pulled: tuple[str, ...] = ()
    """A symbol of each archive's member that overrides a weak one, and so must be linked."""
    script_words: tuple[str, ...] = ()


@dataclass(frozen=True)
class Image:
    link: Link
    built: str
    """`Linked.content` of the project's own image."""
    units: tuple[ImageUnit, ...] = ()
    without_lto: Mapping[str, bytes] = field(default_factory=dict, repr=False)
    """By place, machine code for the objects that the project builds with -flto."""
    promises: Promises = Promises()
    lto_flags: tuple[str, ...] = ()
    """The flags that the joined units share."""
    compilers: tuple[str, ...] = ("gcc", "clang")
    starts: tuple[str, ...] = ()
    """Recipes to try first, as JSON."""
    level: Level = "Oz"
    """What its units were read and vetted for."""
    is_timed: bool = False
    """Whether it is run on this machine, with its benchmark's input."""

    def object(self, place: str) -> bytes:
        return self.without_lto.get(place) or self.link.objects[place]

    @functools.cached_property
    def packed(self) -> bytes:
        return zlib.compress(json.dumps(dataclasses.asdict(self), default=_encoded).encode(), 1)

    @classmethod
    def unpack(cls, data: bytes) -> "Image":
        fields = _with_tuples(json.loads(zlib.decompress(data)))
        link = fields["link"] | {"gcc": Gcc(**fields["link"]["gcc"])}
        units = (x | {name: _text(x[name]) for name in ("gcc", "clang")} for x in fields["units"])
        return cls(
            **fields
            | {
                "link": Link(**link | {"files": _decoded(link["files"])}),
                "units": tuple(ImageUnit(**unit) for unit in units),
                "without_lto": _decoded(fields["without_lto"]),
                "promises": Promises(**fields["promises"]),
            }
        )


@dataclass(frozen=True, kw_only=True)
class ImageBenchmark(Benchmark):
    """A candidate's code is the linked image. It has no bitcode or flags of its own."""

    image: Image = field(repr=False)

    __hash__ = Benchmark.__hash__

    @classmethod
    def of(
        cls, name: str, image: Image, engine: str, execution: Execution | None = None
    ) -> "ImageBenchmark":
        level, target, run = image.level, Target(image.link.gcc.triple), execution or Execution()
        return cls(name, b"", (), level, target, {}, False, run, engine, image=image)

    @functools.cached_property
    def key(self) -> str:
        return digest(self.image.packed, self.engine, self.execution)

    @property
    def baseline(self) -> str:
        return AS_BUILT

    @property
    def compiler(self) -> str:
        return " and ".join(self.image.compilers)

    @property
    def input_file(self) -> tuple[str, bytes]:
        return "input.json.z", self.image.packed

    @property
    def code_suffix(self) -> str:
        return ".elf"

    def has_main(self, code: bytes) -> bool:
        return self.image.is_timed  # A stripped image does not show it.

    def link(self, code: bytes, padding: int = 0) -> bytes:
        return code

    def link_for_target(self, code: bytes) -> bytes:
        return code

    def prepare_linker(self) -> None:
        """The project's libraries are already built."""

    def to_json(self) -> str:
        fields: dict[str, Any] = {"image": self.name, "engine": self.engine}
        if self.image.is_timed:
            fields["execution"] = dataclasses.asdict(self.execution)
        return json.dumps(fields, indent=1, default=_encoded)

    @classmethod
    def from_json(cls, text: str, bitcode: bytes) -> "ImageBenchmark":
        fields = json.loads(text)
        run = stored_execution(fields["execution"]) if "execution" in fields else None
        return cls.of(fields["image"], Image.unpack(bitcode), fields["engine"], run)

    def program(self) -> "ImageProgram":
        fields = self.name, (), self.level, False, self.execution, self.engine
        return ImageProgram(*fields, benchmark=self)


@dataclass(frozen=True, kw_only=True)
class ImageProgram(Program):
    benchmark: ImageBenchmark

    def fingerprint(self) -> str:
        image = self.benchmark.image
        roles = [(x.name, x.role, bool(x.clang)) for x in image.units]
        return digest(image.built, roles, *[self.execution] * image.is_timed)

    def compile(self, timeout: float = zig.TIMEOUT_SECONDS) -> ImageBenchmark:
        return self.benchmark


def _with_tuples(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _with_tuples(x) for name, x in value.items()}
    return tuple(map(_with_tuples, value)) if isinstance(value, list) else value


def _encoded(data: bytes) -> str:
    return base64.b64encode(data).decode()


def _decoded(files: Mapping[str, str]) -> dict[str, bytes]:
    return {name: base64.b64decode(text) for name, text in files.items()}


def _text(fields: dict[str, Any] | None) -> UnitText | None:
    if not fields:
        return None
    read = fields["read"] | {"data": base64.b64decode(fields["read"]["data"])}
    return UnitText(TranslationUnit(**read), fields["debug"])
