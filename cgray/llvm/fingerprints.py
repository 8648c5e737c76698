"""A hash for each function of all that its passes and code generation can see.

That is its body with the order of uses, and the attributes, metadata, types, constants and
declarations that it refers to. It is the same in any module in which those are.
"""

import hashlib
import re
from collections.abc import Mapping
from typing import NamedTuple

from cgray.llvm.functions import definitions
from cgray.llvm.module import Module

_NAME = r'(?:"[^"]*"|[-\w$.]+)'
_FUNCTION = re.compile(rf"^(?:define|declare) [^@\n]*(@{_NAME})\(.*", re.MULTILINE)
_ENTITY = re.compile(rf"^(?:attributes )?([@%]{_NAME}|[#!]\d+) = (.*)", re.MULTILINE)
# Quoted text is matched only so that nothing in it is taken for a reference.
_REFERENCE = re.compile(rf'([#!]\d+|@{_NAME}|%(?!\d){_NAME})|"[^"]*"')
_ASSEMBLY = re.compile(r'\basm (?:\w+ )*"')


class Fingerprints(NamedTuple):
    bodies: dict[str, str]
    """By the function's name."""
    headers: dict[str, str]
    """Of what a caller sees, by the function's name in IR."""
    lines: dict[str, int]
    """Of each body, which is about its instructions."""
    with_assembly: frozenset[str]


def fingerprints(module: Module, headers: Mapping[str, str] = {}) -> Fingerprints:
    """Every function must have a name. `headers` stand in for those of this module."""
    text = module.text(with_use_order=True)
    entities = dict(_ENTITY.findall(text))
    # A numbered type can't be told from a value, so all of them count for every function.
    types = "".join(x for name, x in entities.items() if re.match(r"%\d", name))
    found = list(_FUNCTION.finditer(text))
    own = {x[1]: headers.get(x[1]) or _hash(x[0], entities) for x in found}
    entities |= own
    starts = (x.start() for x in found if x[0].startswith("define"))
    texts = (text[start : text.index("\n}\n", start)] for start in starts)
    bodies = dict(zip(definitions(module), texts, strict=True))
    return Fingerprints(
        {name: _hash(types + body, entities) for name, body in bodies.items()},
        own,
        {name: body.count("\n") for name, body in bodies.items()},
        frozenset(
            name for name, body in bodies.items() if " asm " in body and _ASSEMBLY.search(body)
        ),
    )


def _hash(text: str, entities: Mapping[str, str]) -> str:
    numbers: dict[str, str] = {}
    parts = [text]

    def renumbered(found: re.Match[str]) -> str:
        """Attributes and metadata are numbered across the module, so they are numbered anew."""
        if not (name := found[1]):
            return found[0]
        if name not in numbers:
            numbers[name] = f"{name[0]}{len(numbers)}" if name[0] in "#!" else name
            parts.append(entities.get(name, ""))
        return numbers[name]

    hasher = hashlib.sha256()
    for part in parts:  # It grows as references are met.
        hasher.update(f"{_REFERENCE.sub(renumbered, part)}\0".encode())
    return hasher.hexdigest()[:24]
