"""The types of functions and variables, from a file's debug information."""

import functools
import io
import itertools
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import Any

from elftools.elf.elffile import ELFFile

from cgray.checks.emulation.relocations import absolute_width
from cgray.checks.emulation.report import CannotCompare
from cgray.checks.emulation.tables import Kind, Trait
from cgray.checks.emulation.types import (
    RAW,
    UNKNOWN_PROTOTYPE,
    Member,
    Parameter,
    Prototype,
    Type,
    scalar,
)
from cgray.toolchain.elf import EXECUTABLE, Elf, Symbol

_RECORDS = ("DW_TAG_structure_type", "DW_TAG_class_type", "DW_TAG_union_type")
_QUALIFIERS = {
    "DW_TAG_const_type": Trait.CONST,
    "DW_TAG_volatile_type": Trait.VOLATILE,
    "DW_TAG_restrict_type": Trait.RESTRICT,
}
_POINTERS = ("DW_TAG_pointer_type", "DW_TAG_reference_type", "DW_TAG_rvalue_reference_type")
_ALIASES = ("DW_TAG_typedef", "DW_TAG_atomic_type")
_BOOLEAN, _COMPLEX, _FLOAT, _SIGNED, _SIGNED_CHARACTER = 2, 3, 4, 5, 6
_BY_REFERENCE = 4
# The values that these members of a `va_list` can have.
_VA_LIST = {"gp_offset": range(0, 49, 8), "fp_offset": range(48, 177, 16)}
_VA_LIST |= {"__gr_offs": range(-64, 1, 8), "__vr_offs": range(-128, 1, 16)}
_C_LANGUAGES = (0x01, 0x02, 0x0C, 0x1D, 0x2C, 0x3E)
_RELOCATED = ("debug_info", "debug_str_offsets", "debug_types", "debug_addr")
_FROM_FRAME, _CALL_FRAME, _FIRST_REGISTER = 0x91, 0x9C, 0x50
_SHIFTED_FRAME = _CALL_FRAME, 0x11, 0x22
"""The first two bytes and the last of a frame that is a constant away from the call's."""
_FROM_REGISTERS = range(0x70, 0x90)
# GCC declares one constructor or destructor, numbered 4, for the several that it defines.
_UNIFIED = re.compile(r"(?<=[CD])4(?=[EI])")
_CONSTRUCTOR, _DESTRUCTOR = re.compile(r"_ZN.*C[12][EI]"), re.compile(r"_ZN.*D[012]Ev")

_Entry = Any


class DebugTypes:
    """Types are read as they are asked for, so a damaged file may raise at any point."""

    def __init__(self, *files: bytes, pure: Collection[str] = ()) -> None:
        self.pure = pure
        """Functions with no side effect, which debug information does not mark."""
        self._functions: dict[str, _Entry] = {}
        self._variables: dict[str, _Entry] = {}
        self._types: dict[_Entry, Type] = {}
        self._bodies: dict[int, _Entry] = {}
        for file in files:
            self._starts = _starts(Elf(file))
            for unit in _units(file, self._starts):
                _require_types(unit.get_top_DIE())
                self._index(unit.get_top_DIE())

    def __bool__(self) -> bool:
        return bool(self._functions)

    def has_function(self, name: str) -> bool:
        return name in self._functions

    def is_inline(self, name: str) -> bool:
        return name in self._functions and bool(_value(self._functions[name], "inline"))

    def prototype(self, name: str) -> Prototype | None:
        return self._prototype(entry) if (entry := self._functions.get(name)) else None

    def definition(self, name: str) -> Prototype | None:
        """As `prototype`, with what a constructor or a destructor may assume of its object."""
        found = self.prototype(name)
        is_new, is_ending = _CONSTRUCTOR.match(name), _DESTRUCTOR.fullmatch(name)
        if not (found and found.parameters and (is_new or is_ending)):
            return found
        this, *others = found.parameters
        own = this._replace(type=this.type.having(Trait.FRESH if is_new else Trait.SCRATCH))
        return Prototype(found.result, (own, *others), found.is_variadic)

    def variable(self, name: str) -> Type | None:
        return self._type_of(entry) if (entry := self._variables.get(name)) else None

    def locals(self, function: Symbol) -> Iterator[tuple[int | None, int, Type]]:
        """The variables on a function's stack: a register, an offset from it, a type.

        None stands for the stack pointer before the call. The symbol is one of the last file's.
        """
        start = function.section and self._starts.get(function.section.number)
        body = start and self._bodies.get(start + function.offset)
        base = body and _value(body, "frame_base")
        shift = 0
        if isinstance(base, list) and (*base[:2], *base[-1:]) == _SHIFTED_FRAME:
            base, shift = base[:1], _signed(base[2:-1])
        if not (isinstance(base, list) and len(base) == 1):
            return
        scopes: list[_Entry] = [body]
        while scopes:
            for entry in scopes.pop().iter_children():
                place = _value(entry, "location")
                if isinstance(place, int) and self._type_of(entry).kind >= Kind.RECORD:
                    place = _place_in_list(entry, place)
                if entry.tag in ("DW_TAG_lexical_block", "DW_TAG_inlined_subroutine"):
                    scopes.append(entry)
                elif isinstance(place, list) and _is_offset(place):
                    found = self._type_of(entry)
                    offset = _signed(place[1:])
                    if place[0] != _FROM_FRAME:
                        yield place[0] - _FROM_REGISTERS[0], offset, found
                    else:
                        register = None if base == [_CALL_FRAME] else base[0] - _FIRST_REGISTER
                        yield register, offset + shift, found

    def _index(self, scope: _Entry) -> None:
        for entry in scope.iter_children():
            if entry.tag == "DW_TAG_namespace" or (entry.tag in _RECORDS and not _is_c(entry)):
                self._index(entry)
            elif entry.tag in ("DW_TAG_subprogram", "DW_TAG_variable"):
                known = self._variables if entry.tag == "DW_TAG_variable" else self._functions
                name = _symbol(entry)
                if start := _value(entry, "low_pc"):
                    self._bodies[start & ~1 if entry.cu["address_size"] == 4 else start] = entry
                for variant in {_UNIFIED.sub(x, name) if name[:3] == "_ZN" else name for x in "12"}:
                    earlier = known.get(variant)
                    if variant and (not earlier or _rank(entry) > _rank(earlier)):
                        known[variant] = entry

    def _prototype(self, entry: _Entry) -> Prototype:
        children = list(_parameters(entry))
        is_declaration = "DW_AT_declaration" in entry.attributes or "subroutine" in entry.tag
        if is_declaration and _is_c(entry) and not _inherited(entry, "prototyped"):
            return UNKNOWN_PROTOTYPE
        parameters = []
        for child in (x for x in children if x.tag == "DW_TAG_formal_parameter"):
            found, name = self._type_of(child), _text(_inherited(child, "name"))
            if _inherited(child, "artificial") and found.kind == Kind.POINTER:
                found, name = found.having(Trait.NOT_NULL), name or "this"
            elif _inherited(child, "artificial"):
                continue
            parameters.append(Parameter(name, found))
        is_variadic = any(x.tag == "DW_TAG_unspecified_parameters" for x in children)
        returns = not _inherited(entry, "noreturn")
        return Prototype(self._type_of(entry), tuple(parameters), is_variadic, returns)

    def _type_of(self, entry: _Entry) -> Type:
        if not (entry := _referred(entry)):
            return RAW
        if entry not in self._types:
            self._types[entry] = self._read(entry)
        return self._types[entry]

    def _read(self, entry: _Entry) -> Type:
        tag, size = entry.tag, _value(entry, "byte_size") or 0
        if "DW_AT_signature" in entry.attributes:
            return self._read(entry.get_DIE_from_attribute("DW_AT_signature"))
        if tag in _QUALIFIERS:
            return self._type_of(entry).having(_QUALIFIERS[tag])
        if tag in _ALIASES:
            return self._type_of(entry)
        if tag in _POINTERS:
            return self._pointer(entry)
        if tag in _RECORDS and size:
            return self._record(entry, size)
        if tag == "DW_TAG_array_type":
            return self._array(entry)
        if tag == "DW_TAG_enumeration_type":
            values = tuple(_value(x, "const_value") or 0 for x in entry.iter_children())
            base = self._type_of(entry)
            size = size or base.size
            if not values:
                return scalar(Kind.UNSIGNED, size)
            return Type(Kind.ENUM, size, values=values, alignment=size)
        if tag == "DW_TAG_base_type":
            return _base(_value(entry, "encoding"), size)
        if tag in ("DW_TAG_ptr_to_member_type", "DW_TAG_unspecified_type"):
            return Type(Kind.RAW, size or entry.cu["address_size"], is_exotic=True)
        return Type(Kind.RAW)  # Each incomplete type is its own, so their pointers never meet.

    def _pointer(self, entry: _Entry) -> Type:
        size, target = entry.cu["address_size"], _referred(entry)
        while target and (target.tag in _ALIASES or target.tag in _QUALIFIERS):
            target = _referred(target)
        if target and target.tag == "DW_TAG_subroutine_type":
            is_virtual = _value(entry, "name") == b"__vtbl_ptr_type"
            find = functools.cache(
                lambda: UNKNOWN_PROTOTYPE if is_virtual else self._prototype(target)
            )
            return Type(Kind.CALLBACK, size, find_target=find, alignment=size)
        traits = Trait.NOT_NULL if "reference" in entry.tag else Trait(0)
        find_type = functools.partial(self._type_of, entry)
        return Type(Kind.POINTER, size, traits, find_target=find_type, alignment=size)

    def _array(self, entry: _Entry) -> Type:
        element, count = self._type_of(entry), 1
        for bound in entry.iter_children():
            length, last = _value(bound, "count"), _value(bound, "upper_bound")
            length = last + 1 if isinstance(last, int) and 0 <= last < 1 << 31 else length
            count *= length if isinstance(length, int) else 0
        is_exotic = element.is_exotic or "DW_AT_GNU_vector" in entry.attributes
        return _array_of(element, count, is_exotic)

    def _record(self, entry: _Entry, size: int) -> Type:
        members, alignment = [], _value(entry, "alignment") or 1
        masks: dict[int, int] = defaultdict(int)
        names: dict[int, list[str]] = defaultdict(list)
        is_by_reference = _value(entry, "calling_convention") == _BY_REFERENCE
        for child in entry.iter_children():
            is_by_reference |= "DW_AT_calling_convention" not in entry.attributes and _is_special(
                child, entry
            )
            is_data = child.tag in ("DW_TAG_member", "DW_TAG_inheritance")
            offset = _offset(child) if is_data and not _value(child, "declaration") else None
            if offset is None:
                continue
            found, name = self._type_of(child), _text(_value(child, "name"))
            if name in _VA_LIST and found.size == 4:
                found = Type(Kind.ENUM, 4, values=tuple(_VA_LIST[name]), alignment=4)
            if name.startswith("_vptr"):
                found, is_by_reference = found.having(Trait.VIRTUAL), True
            is_by_reference |= found.is_by_reference
            if width := _value(child, "bit_size"):
                for bit in range(start := _first_bit(child, offset, width), start + width):
                    masks[bit // 8] |= 1 << bit % 8
                for byte in range(start // 8, (start + width + 7) // 8):
                    names[byte].append(name)
                byte_type = scalar(Kind.UNSIGNED, 1).having(found.traits & Trait.VOLATILE)
            elif found.kind != Kind.RECORD or found.members:
                members.append(Member(name, offset, found))
            is_packed = not width and (offset % found.alignment or size % found.alignment)
            alignment = max(alignment, 1 if is_packed else found.alignment)
        members += (Member("/".join(names[x]), x, byte_type, mask) for x, mask in masks.items())
        members.sort(key=lambda member: (member.offset, member.type.size))
        is_union = entry.tag == "DW_TAG_union_type"
        # An array of one that ends a structure usually stands for a longer one.
        last = members[-1].type if len(members) > 1 and not is_union else RAW
        if last.kind == Kind.ARRAY and last.size == last.target.size:
            members[-1] = members[-1]._replace(type=_array_of(last.target, 0, False))
        return Type(
            Kind.UNION if is_union else Kind.RECORD,
            size,
            members=tuple(members),
            alignment=alignment,
            is_by_reference=is_by_reference,
            is_exotic=any(member.type.is_exotic for member in members),
        )


def _starts(file: Elf) -> dict[int, int]:
    """By section, an address at which it overlaps no other, as all of an object's are at 0."""
    code = [x for x in file.sections if x.flags & EXECUTABLE]
    sizes = (x.size + 16 & ~15 for x in code)
    return dict(
        zip((x.number for x in code), itertools.accumulate(sizes, initial=16), strict=False)
    )


def _require_types(unit: _Entry) -> None:
    if _value(unit, "dwo_name") or _value(unit, "GNU_dwo_name"):
        raise CannotCompare("its types are in a .dwo file, so build it without -gsplit-dwarf")
    levels = re.findall(r" -g(?:gdb)?(\d?)(?= |$)", _text(_value(unit, "producer")))
    if levels[-1:] == ["1"]:
        raise CannotCompare("-g1 gives no types, so build it with -g")


def _place_in_list(entry: _Entry, offset: int) -> list[int] | None:
    """Clang lists where a variable's parts are at each point, and among those is its own place."""
    if entry.cu["version"] < 5:  # Older lists can't be read without their relocations.
        return None
    rows = entry.dwarfinfo.location_lists().get_location_list_at_offset(offset, die=entry)
    return next(filter(_is_offset, (getattr(x, "loc_expr", []) for x in rows)), None)


def _is_offset(place: list[int]) -> bool:
    """Whether a location is one offset from a register or the frame, and nothing more."""
    is_relative = len(place) > 1 and (place[0] == _FROM_FRAME or place[0] in _FROM_REGISTERS)
    return is_relative and all(x & 128 for x in place[1:-1])


def _signed(digits: list[int]) -> int:
    return _unsigned(digits) - (digits[-1] >> 6 << 7 * len(digits))


def _unsigned(digits: list[int]) -> int:
    """From LEB128."""
    return sum((x & 127) << 7 * n for n, x in enumerate(digits))


def _units(binary: bytes, starts: dict[int, int]) -> Iterator[Any]:
    file = ELFFile(io.BytesIO(binary))
    if not file.has_dwarf_info(strict=True):
        return
    # Pyelftools knows no relocation of RISC-V's, and only the plain ones matter here.
    info, elf = file.get_dwarf_info(relocate_dwarf_sections=False, follow_links=False), Elf(binary)
    for name in _RELOCATED if file["e_type"] == "ET_REL" else ():
        if not (section := elf.find(f".{name}")):
            continue
        data = getattr(info, f"{name}_sec").stream.getbuffer()
        for _, offset, kind, symbol, addend in elf.relocations_of(section):
            if width := absolute_width(elf.machine, kind):
                held = int.from_bytes(data[offset : offset + width], "little")
                start = starts.get(symbol.section.number, 0) if symbol.section else 0
                value = start + symbol.offset + (held if addend is None else addend)
                data[offset : offset + width] = (value % (1 << 8 * width)).to_bytes(width, "little")
    yield from info.iter_CUs()


def _base(encoding: int, size: int) -> Type:
    if encoding == _COMPLEX and size <= 16:
        part = scalar(Kind.FLOAT, size // 2)
        parts = Member("real", 0, part), Member("imaginary", part.size, part)
        return Type(Kind.RECORD, size, members=parts, alignment=part.size)
    if encoding in (_FLOAT, _COMPLEX) and size not in (4, 8):
        return Type(Kind.RAW, size, alignment=size, is_exotic=True)
    if size not in (1, 2, 4, 8):
        halves = (Member(x, 8 * n, scalar(Kind.UNSIGNED, 8)) for n, x in enumerate(("low", "high")))
        return Type(Kind.RECORD, size, members=tuple(halves), alignment=16, is_exotic=size != 16)
    kinds = {_BOOLEAN: Kind.BOOL, _FLOAT: Kind.FLOAT}
    kinds |= dict.fromkeys((_SIGNED, _SIGNED_CHARACTER), Kind.SIGNED)
    return scalar(kinds.get(encoding, Kind.UNSIGNED), size)


def _array_of(element: Type, count: int, is_exotic: bool) -> Type:
    return Type(
        Kind.ARRAY,
        element.size * count,
        element.traits & (Trait.VOLATILE | Trait.CONST),
        find_target=lambda: element,
        alignment=element.alignment,
        is_by_reference=element.is_by_reference,
        is_exotic=is_exotic,
    )


def _is_special(member: _Entry, record: _Entry) -> bool:
    """Whether it is a destructor or a copying constructor that does more than copy bytes."""
    if (
        member.tag != "DW_TAG_subprogram"
        or _value(member, "defaulted")
        or _value(member, "deleted")
    ):
        return False
    if (name := _text(_value(member, "name"))).startswith("~"):
        return True
    parameters = [_referred(x) for x in _parameters(member)]
    if name != _text(_value(record, "name")).partition("<")[0] or len(parameters) != 2:
        return False
    target = parameters[1] and "reference" in parameters[1].tag and _referred(parameters[1])
    return bool(target) and record in (target, _referred(target))


def _offset(member: _Entry) -> int | None:
    """None for a virtual base, whose place is known only as the program runs."""
    location = _value(member, "data_member_location") or 0
    if isinstance(location, int):
        return location
    operation, *digits = location  # DWARF 2 has an expression that adds a constant.
    return _unsigned(digits) if operation == 0x23 else None


def _first_bit(member: _Entry, offset: int, width: int) -> int:
    if (from_top := _value(member, "bit_offset")) is None:
        return _value(member, "data_bit_offset") or 8 * offset
    from_top -= (from_top >> 63) << 64
    return 8 * (offset + _value(member, "byte_size")) - from_top - width


def _parameters(entry: _Entry) -> Iterator[_Entry]:
    for child in entry.iter_children():
        if child.tag == "DW_TAG_GNU_formal_parameter_pack":
            yield from child.iter_children()
        elif child.tag in ("DW_TAG_formal_parameter", "DW_TAG_unspecified_parameters"):
            yield child


def _rank(entry: _Entry) -> tuple[bool, bool]:
    """A definition names its parameters, and GCC declares its built-in functions without any."""
    return "DW_AT_declaration" not in entry.attributes, "DW_AT_prototyped" in entry.attributes


def _symbol(entry: _Entry) -> str:
    """Empty for a compiler's own copy of a function, which may have other parameters."""
    name = _value(entry, "linkage_name") or _value(entry, "MIPS_linkage_name")
    if name or "DW_AT_specification" not in entry.attributes:
        return _text(name or _value(entry, "name"))
    return _symbol(entry.get_DIE_from_attribute("DW_AT_specification"))


def _holder(entry: _Entry, name: str) -> _Entry:
    """The entry that has an attribute: this one, or one that it completes."""
    for _ in range(4):
        link = next(
            (x for x in ("DW_AT_abstract_origin", "DW_AT_specification") if x in entry.attributes),
            None,
        )
        if f"DW_AT_{name}" in entry.attributes or not link:
            break
        entry = entry.get_DIE_from_attribute(link)
    return entry


def _inherited(entry: _Entry, name: str) -> Any:
    return _value(_holder(entry, name), name)


def _referred(entry: _Entry) -> _Entry:
    holder = _holder(entry, "type")
    return (
        holder.get_DIE_from_attribute("DW_AT_type") if "DW_AT_type" in holder.attributes else None
    )


def _is_c(entry: _Entry) -> bool:
    return _value(entry.cu.get_top_DIE(), "language") in _C_LANGUAGES


def _value(entry: _Entry, name: str) -> Any:
    attribute = entry.attributes.get(f"DW_AT_{name}")
    return attribute.value if attribute else None


def _text(name: bytes | None) -> str:
    return (name or b"").decode(errors="backslashreplace")
