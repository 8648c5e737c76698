"""All the ways in which an object breaks the contract of a reference object."""

import functools
import itertools

from cgray.checks.contract import hardening, sections, symbols
from cgray.checks.contract.imports import Link
from cgray.checks.contract.outline import Outline
from cgray.toolchain import elf

_MOST_OF_A_KIND = 3
_outline = functools.lru_cache(maxsize=4)(Outline)


def breaches(
    reference_code: bytes, code: bytes, link: Link, *, is_joined: bool = False
) -> list[str]:
    """It asks nothing of an object that is not ELF. A unit that `is_joined` gets new sections."""
    if not elf.is_elf(reference_code):
        return []
    reference, candidate = _outline(reference_code), Outline(code)
    kinds = (
        symbols.definitions(reference, candidate, is_placed=not is_joined),
        symbols.shared(reference, candidate),
        symbols.needs(reference, candidate, link),
        symbols.own_library(reference, candidate),
        sections.named_sections(reference, candidate),
        sections.entries(reference, candidate),
        sections.alignments(reference, candidate),
        hardening.checks(reference, candidate),
        hardening.protections(reference, candidate),
    )
    found = (itertools.islice(kind, _MOST_OF_A_KIND) for kind in kinds)
    return list(dict.fromkeys(itertools.chain(*found)))


def imports(code: bytes) -> list[str]:
    return list(Outline(code).imported) if elf.is_elf(code) else []
