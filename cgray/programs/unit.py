"""Translation units, and the compact form in which a benchmark keeps them."""

import json
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field

from cgray.toolchain import clang


@dataclass(frozen=True)
class TranslationUnit:
    """One preprocessed source file, or one file of IR, with its flags."""

    name: str
    language: clang.Language | None
    """None for IR, as text or bitcode."""
    data: bytes = field(repr=False)
    flags: tuple[str, ...]


def pack(units: Sequence[TranslationUnit]) -> bytes:
    rows = [(x.name, x.language, x.data.decode("latin-1"), x.flags) for x in units]
    return zlib.compress(json.dumps(rows).encode(), 1)


def unpack(data: bytes) -> tuple[TranslationUnit, ...]:
    return tuple(
        TranslationUnit(name, language, text.encode("latin-1"), tuple(flags))
        for name, language, text, flags in json.loads(zlib.decompress(data))
    )
