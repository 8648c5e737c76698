"""C's types, as far as they shape an input or a comparison."""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from cgray.checks.emulation.tables import Kind, Trait

NO_TRAITS = Trait(0)


class Member(NamedTuple):
    name: str
    offset: int
    type: "Type"
    mask: int = 0
    """For one byte that holds bit-fields, the bits that they use."""


@dataclass(frozen=True, eq=False)
class Type:
    kind: Kind
    size: int = 0
    traits: Trait = NO_TRAITS
    members: tuple[Member, ...] = ()
    values: tuple[int, ...] = ()
    """An enumeration's."""
    find_target: Callable[[], "Type | Prototype"] | None = None
    """Called only when `target` is needed, as types refer to each other in cycles."""
    unqualified: "Type | None" = None
    alignment: int = 1
    is_by_reference: bool = False
    """Whether C++ passes it as the address of a copy."""
    is_exotic: bool = False
    """Whether it has a convention of its own, as vectors and `long double` do."""

    @functools.cached_property
    def target(self) -> "Type":
        """What a pointer points to, or an array's element."""
        found = self.find_target() if self.find_target else RAW
        return found if isinstance(found, Type) else RAW

    def having(self, traits: Trait) -> "Type":
        plain = self.unqualified or self
        return dataclasses.replace(self, traits=self.traits | traits, unqualified=plain)

    def scalars(self, start: int = 0) -> Iterator[tuple[int, "Type"]]:
        """Each with its offset. Those of a union overlap."""
        if self.kind == Kind.ARRAY:
            for offset in range(0, self.size, self.target.size or self.size or 1):
                yield from self.target.scalars(start + offset)
        elif self.kind in (Kind.RECORD, Kind.UNION):
            for member in self.members:
                yield from member.type.scalars(start + member.offset)
        else:
            yield start, self


class Parameter(NamedTuple):
    name: str
    type: Type


@dataclass(frozen=True, eq=False)
class Prototype:
    result: Type | None
    """None if it is not known, which is not the same as `void`."""
    parameters: tuple[Parameter, ...] = ()
    is_variadic: bool = False
    returns: bool = True


RAW = Type(Kind.RAW)
"""Also stands for `void`."""
UNKNOWN_PROTOTYPE = Prototype(None)


@functools.cache
def scalar(kind: Kind, size: int) -> Type:
    return Type(kind, size, alignment=size)


def pointer(target: Type, size: int, traits: Trait = NO_TRAITS) -> Type:
    return Type(Kind.POINTER, size, traits, find_target=lambda: target, alignment=size)
