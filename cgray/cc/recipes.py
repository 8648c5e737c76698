"""The file of recipes that `cgray-cc` reads, and how it knows a unit in any build folder."""

import json
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self, TypeVar, cast

from cgray.base.errors import UsageError
from cgray.base.files import digest, write_whole
from cgray.toolchain.command_line import Command, parse
from cgray.toolchain.preprocessed import marked_files, without_layout

if TYPE_CHECKING:
    from cgray.base.places import Place

P = TypeVar("P", bound="Place")

FILE_NAME = "recipes.json"
FORMAT_VERSION = 2
MAX_BYTES = 64 << 20

_PATH = re.compile(rb'"([^"\n/]*/[^"\n]*)(?=")')
_DATE_OR_TIME = re.compile(rb'"(?:[A-Z][a-z]{2} [ \d]\d \d{4}|\d\d:\d\d:\d\d)"')
_DEFINED_PATH = re.compile(r'="(/[^"]*)"')


class Unit(NamedTuple):
    """How `cgray-cc` knows one way to compile a file, and what it then does."""

    name: str
    source: str
    """As much of the end of its path as tells it from the project's other sources."""
    language: str
    compiler: str | None
    """Whose headers and defaults it was tuned with. None is cgray's own."""
    level: str
    """The project's -O flag. If it had none, any matches."""
    flags: list[str]
    """Those that shape its code. The effect of -D and -I is in the fingerprint."""
    copt: list[str]
    """Flags that the search added to those of the build."""
    fingerprint: str
    recipe: dict[str, Any] | None = None
    size: int | None = None
    """Of the object that was chosen."""
    compiler_flags: list[str] | None = None
    """With no recipe: what to add, to get a smaller object from the project's compiler."""
    stored: dict[str, str] | None = None
    """In a run folder: the winner's `file`, and hashes of that `object` and of its `text`."""
    vetted: str | None = None
    """A hash of all that the project's compiler saw, when the unit was found fit to tune."""
    gcc: str | None = None
    """The GCC that the record is for, by its version and target. None is for clang."""

    @property
    def is_tuned(self) -> bool:
        return bool(self.recipe or self.compiler_flags)

    def untuned(self) -> Self:
        return self._replace(recipe=None, size=None, compiler_flags=None, stored=None)


class ImageRecipe(NamedTuple):
    """How `cgray-cc` knows an image's link, and what it then does."""

    file: str = ""
    """As much of the end of its path as tells it from the build's other links."""
    recipe: Mapping[str, Any] = {}
    checked: str = ""
    """A hash of what the search's image loads."""
    objects: Sequence[str] = ()
    """The names of those that `cgray-cc` compiled."""
    exclude: Sequence[str] = ()
    at_most: Mapping[str, float] = {}
    unreadable: Mapping[str, str] = {}
    """The files that the search could not read, and so left alone, with the reasons."""
    vetted: Mapping[str, list[str]] = {}
    """What was found of each unit, by a hash of all that it rests on."""


class Recipes(NamedTuple):
    engine: str
    clang: str
    """The version that they were found and checked with."""
    baseline: str
    units: list[Unit]
    trial: bool = False
    """Whether `cgray-cc` notes what it compiles, for a check in progress."""
    harmless: Sequence[str] = ()
    """The key of that name."""
    left_alone: Sequence[Sequence[str]] = ()
    """The source and `signature` of each other way in which a tuned file is built."""
    image: ImageRecipe | None = None
    """It stands in the place of `units`."""

    @property
    def is_strict(self) -> bool:
        return os.environ.get("CGRAY_STRICT", "0") not in ("", "0") and not self.trial

    @property
    def level(self) -> Literal["Oz", "O3"]:
        return "O3" if self.baseline == "O3" else "Oz"

    def write(self, path: Path) -> None:
        """Each unit gets one line, so that the file compares well under version control."""
        fields = {"format": FORMAT_VERSION, **self._asdict()}
        del fields["units"], fields["image"]
        fields |= {"image": self.image._asdict()} if self.image else {}
        units = ",\n".join(json.dumps(_given(unit)) for unit in self.units)
        write_whole(path, f'{json.dumps(fields)[:-1]}, "units": [\n{units}\n]}}\n'.encode())


def _given(unit: Unit) -> dict[str, Any]:
    fields = unit._asdict().items()
    return {key: x for key, x in fields if x is not None or key not in Unit._field_defaults}


def locate(path: P) -> P:
    """The file for a run folder, or for an exported file."""
    if not path.is_dir():
        return path
    if (path / FILE_NAME).exists():
        return cast(P, path / FILE_NAME)
    if not (path / "run.json").exists():
        raise UsageError(f"{path} is not a run folder: it has no run.json.")
    raise UsageError(
        f"{path} has no recipes to apply. Either it searched none of your own C or C++ files, "
        "or it has not finished and needs resume=true."
    )


def read(path: "Place") -> Recipes:
    try:
        if isinstance(path, Path) and path.stat().st_size > MAX_BYTES:
            raise UsageError(f"{path} is over the limit of {MAX_BYTES >> 20} MiB.")
        fields = json.loads(path.read_bytes())
        if (version := fields.pop("format")) > FORMAT_VERSION:
            raise UsageError(
                f"{path} has format {version}, and this cgray reads up to {FORMAT_VERSION}. "
                "Upgrade cgray."
            )
        units = [Unit(**unit) for unit in fields.pop("units")]
        image = _image(fields.pop("image")) if "image" in fields else None
        known = Recipes(units=units, image=image, **fields)
        words = [*known.harmless, *(x for source, mark in known.left_alone for x in (source, mark))]
        if not all(map(_is_well_formed, units)) or not all(isinstance(x, str) for x in words):
            raise TypeError
        return known
    except UsageError:
        raise
    except OSError as error:
        raise UsageError(f"Could not read {path}: {error.strerror}.") from None
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise UsageError(f"{path} is damaged, or is not from `cgray export`.") from None


def _image(fields: dict[str, Any]) -> ImageRecipe:
    image = ImageRecipe(**fields)
    words = [image.file, image.checked, *image.objects, *image.exclude, *image.unreadable.values()]
    words += [reason for reasons in image.vetted.values() for reason in reasons]
    if not all(isinstance(word, str) for word in words):
        raise TypeError
    return image._replace(at_most={name: float(x) for name, x in image.at_most.items()})


def _is_well_formed(unit: Unit) -> bool:
    words = [unit.source, unit.language, unit.level, unit.fingerprint, unit.compiler or ""]
    words += [unit.gcc or ""]
    words += unit.flags + unit.copt + (unit.compiler_flags or [])
    return all(isinstance(word, str) for word in words)


def receipts(path: Path) -> Path:
    """Where `cgray-cc` notes what it did with a trial's recipes."""
    return path.with_suffix(".log")


def shaping(flags: Iterable[str]) -> list[str]:
    """A unit's `flags`, however the build orders and spells them."""
    words = parse(list(flags), Path()).arguments
    return sorted(
        " ".join(x.words).replace("-target ", "--target=") for x in words if x.kind == "code"
    )


def signature(command: Command) -> str:
    """Tells apart the ways in which one file is built, with no need to compile it."""
    macros = (re.match(r"-[DU] ?(\w+)", option) for option in command.options("search"))
    names = sorted(macro[1] for macro in macros if macro)
    listed = bool(command.words("listing"))
    return digest(command.level, sorted(command.options("code")), names, listed)


def holds_time(preprocessed: bytes) -> bool:
    """Whether it may have used `__DATE__` or `__TIME__`."""
    return bool(_DATE_OR_TIME.search(preprocessed))


def fingerprint(preprocessed: bytes, flags: Iterable[str]) -> str:
    """A hash of the code, apart from its layout, and from where and when it is built."""
    moved = {name: name.rpartition(b"/")[2] for name in marked_files(preprocessed)}
    for flag in flags:
        moved |= {x.encode(errors="surrogateescape"): b"/" for x in _DEFINED_PATH.findall(flag)}
    code = _DATE_OR_TIME.sub(b'""', without_layout(preprocessed))
    code = _PATH.sub(lambda match: b'"%b' % moved.get(match[1], match[1]), code)
    return digest(code)
