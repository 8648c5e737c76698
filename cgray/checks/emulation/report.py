"""What a comparison is given, and what it finds. Importing this loads no emulator."""

from collections.abc import Mapping
from typing import NamedTuple

from cgray.base.errors import CgrayError

_LEAST_COVERAGE = 0.1
_MOST_CLAUSES = 12


class CannotCompare(CgrayError):
    """Its message is the reason, as a clause."""


class UnfitReference(CannotCompare):
    """The reason is about the reference, so no candidate can be compared with it."""


class Depth(NamedTuple):
    """The work that may be spent for each basic block of the reference, in instructions."""

    learning: int
    """Once, to find inputs."""
    comparing: int
    """On each candidate."""


QUICK = Depth(20_000, 2_000)
"""For a search, which checks every candidate that takes the lead."""
THOROUGH = Depth(200_000, 40_000)


class Material(NamedTuple):
    code: bytes
    """The reference."""
    typed: tuple[bytes, ...] = ()
    """For an image, the objects whose debug information gives the types."""
    witness: bytes = b""
    """The same source, built to trap on undefined behaviour."""
    pure: frozenset[str] = frozenset()
    """The external functions that the source declares to have no side effect."""
    inline: frozenset[str] = frozenset()
    """The functions that the source defines inline, which a build may yet call as external ones."""
    foreign: frozenset[str] = frozenset()
    """For an image, the functions that come from its libraries."""


class Mismatch(NamedTuple):
    function: str
    input: tuple[str, ...]
    reference: str
    candidate: str
    """With `reference`, what each build does, as a clause without its subject."""

    def __str__(self) -> str:
        given = self.input[:_MOST_CLAUSES] + ("more",) * (len(self.input) > _MOST_CLAUSES)
        where = f"in {self.function}" + f", given {'; '.join(given)}" * bool(given)
        return f"{where}, the reference {self.reference} but the candidate {self.candidate}"


class Reach(NamedTuple):
    reached: int
    blocks: int
    reason: str
    """Why no block was reached."""
    is_entry: bool


class Report(NamedTuple):
    functions: Mapping[str, Reach] = {}
    """The reference's. It is empty if the comparison stopped at a difference."""
    mismatches: tuple[Mismatch, ...] = ()

    @property
    def coverage(self) -> float:
        total = sum(x.blocks for x in self.functions.values())
        return sum(x.reached for x in self.functions.values()) / max(total, 1)

    @property
    def unreached(self) -> dict[str, str]:
        return {name: x.reason for name, x in self.functions.items() if not x.reached}

    @property
    def shortfall(self) -> str:
        """Why too little was reached for agreement to mean anything, or nothing."""
        if self.coverage >= _LEAST_COVERAGE:
            return ""
        reached = f"only {self.coverage:.0%} of its blocks were reached"
        missed = {x: self.functions[x] for x in self.unreached}
        if not missed:
            return reached
        name = max(missed, key=lambda x: (missed[x].is_entry, missed[x].blocks))
        return f"{reached} ({name}: {missed[name].reason})"
