"""An algorithm's name, as tables show it and as every function takes it."""

import re
from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from cgray.base.errors import UsageError, unknown
from search.results.notes import some

# As in `package:Class[key=1] @run`.
_PARTS = re.compile(r"(?:[\w.]+:)?(.*?)(\[.*?\])?( @.*)?", re.DOTALL)


def with_variant(name: str, variant: str) -> str:
    return f"{name}[{variant}]" if variant else name


def of_rows(table: pa.Table) -> pa.ChunkedArray:
    name, variant = (table[x].cast(pa.string()).fill_null("") for x in ("algorithm", "variant"))
    swept = pc.binary_join_element_wise(name, "[", variant, "]", "")
    return pc.if_else(pc.equal(variant, ""), name, swept)


def matching(given: str, known: Iterable[str]) -> list[str]:
    """A name may lack its variant or its run, and a class its package."""
    known = sorted(known)
    longer = [x for x in known if x == given or x.startswith((f"{given}[", f"{given} @"))]
    wanted = _parts(given)
    return longer or [
        name
        for name in known
        if all(x in (None, y) for x, y in zip(wanted, _parts(name), strict=True))
    ]


def only(given: str, known: Iterable[str]) -> str:
    known = set(known)
    found = [given] if given in known else matching(given, known)
    if not found:
        raise unknown("algorithm", given, known, f"Finished searches: {some(known) or 'none'}.")
    if len(found) > 1:
        raise UsageError(f"{given} stands for several algorithms. Give one of {some(found)}.")
    return found[0]


def _parts(name: str) -> tuple[str | None, ...]:
    found = _PARTS.fullmatch(name)
    assert found
    return found.groups()
