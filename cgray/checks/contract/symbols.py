"""The symbols that an object defines and needs."""

import re
from collections.abc import Iterator

from cgray.checks.contract import imports
from cgray.checks.contract.outline import Outline
from cgray.toolchain import elf
from cgray.toolchain.elf import Symbol

_IDIOM = re.compile(r"mem(cpy|move|set)|strlen")
_WHOLE_CONSTRUCTOR = re.compile(r"C1(?=[EIB])")
_STRUCTOR = re.compile(r"[CD]I?[0-5][EIBN]|^_ZT[hv]")
_BINDINGS = {elf.GLOBAL: "global", elf.WEAK: "weak", elf.UNIQUE: "weak"}
_VISIBILITIES = ("default", "hidden", "hidden", "protected")
_KINDS = {elf.NOTYPE: "a label", elf.OBJECT: "a variable", elf.FUNCTION: "a function"}


def definitions(reference: Outline, candidate: Outline, *, is_placed: bool = True) -> Iterator[str]:
    """`is_placed` says whether a linker script may tell the standard sections apart."""
    for name, symbol in reference.exported.items():
        if _is_shared(symbol):
            continue
        if kept := candidate.exported.get(name):
            yield from _changes(reference, symbol, candidate, kept, is_placed)
        elif not _is_unused_constructor(name, candidate):
            yield f"it no longer has {name}"
    for name, symbol in candidate.exported.items():
        if name not in reference.exported and not _is_shared(symbol):
            yield f"it also exports {name}"


def shared(reference: Outline, candidate: Outline) -> Iterator[str]:
    """An object may drop its copy of an inline function, but not name a shared thing otherwise."""
    lost = {
        name: symbol
        for name, symbol in reference.exported.items()
        if _is_shared(symbol) and name not in candidate.exported
    }
    for name, symbol in lost.items():
        # Only an explicit instantiation is there with nothing that uses it.
        is_for_others = name not in reference.used and not _STRUCTOR.search(name)
        if is_for_others and symbol.kind == elf.FUNCTION:
            yield f"it no longer has {name}"
    new = (x for name, x in candidate.exported.items() if name not in reference.exported)
    if any(map(_is_static_local, new)):
        for symbol in filter(_is_static_local, lost.values()):
            yield f"it may have its own copy of {symbol.name}, under another name"


def needs(reference: Outline, candidate: Outline, link: imports.Link) -> Iterator[str]:
    if new := link.may_lack(candidate.imported, reference.imported):
        yield f"it needs {', '.join(new[:5])}, which the link may lack"
    for name, symbol in reference.imported.items():
        kept = candidate.imported.get(name)
        # Only GCC makes this weak, and it is there if the rest of C++'s library is.
        is_safe = name == "__cxa_pure_virtual" and not link.may_lack(["_ZdlPv"], reference.imported)
        if kept and kept.binding != symbol.binding and not (is_safe and link.has_c_library):
            yield f"its import {name} is {_binding(kept)}, not {_binding(symbol)}"
        # Assembly such as `.global _printf_float` makes the linker take a library's member.
        is_asked_for = name not in reference.used and not name.startswith(("__", "_GLOBAL_"))
        if is_asked_for and not kept and symbol.visibility == 0:
            yield f"it no longer makes the linker take {name}"


def own_library(reference: Outline, candidate: Outline) -> Iterator[str]:
    """A compiler turns a loop into a call of `memcpy`, even within the project's own `memcpy`."""
    for name in reference.exported:
        if imports.C_LIBRARY.fullmatch(name) or imports.HELPER.fullmatch(name):
            # A call of a local function may have no relocation, so `memcpy` may reach any of them.
            helpers = candidate.callees.keys() - candidate.exported.keys()
            is_idiom = _IDIOM.fullmatch(name) and name not in reference.used
            reached = candidate.reached({name, *helpers} if is_idiom else {name})
            if name in reached and name not in reference.reached({name}):
                yield f"its own {name} may now call itself"


def _is_shared(symbol: Symbol) -> bool:
    """Whether each object that uses it has a copy, as for C++'s inline functions."""
    assert symbol.section
    return bool(symbol.section.flags & elf.GROUPED) and symbol.binding != elf.GLOBAL


def _is_static_local(symbol: Symbol) -> bool:
    """Of an inline function, and so one variable for the whole program."""
    assert symbol.section
    return symbol.name.startswith("_ZZ") and bool(symbol.section.flags & elf.WRITABLE)


def _is_unused_constructor(name: str, candidate: Outline) -> bool:
    """Clang leaves out an abstract class's constructor of whole objects, which nothing can call."""
    as_base = _WHOLE_CONSTRUCTOR.sub("C2", name, count=1)
    return name.startswith("_ZN") and as_base != name and as_base in candidate.exported


def _binding(symbol: Symbol) -> str:
    return _BINDINGS.get(symbol.binding, "special")


def _changes(
    reference: Outline, old: Symbol, candidate: Outline, new: Symbol, is_placed: bool
) -> Iterator[str]:
    assert old.section and new.section
    pairs = [
        (_binding(old), _binding(new)),
        (_VISIBILITIES[old.visibility], _VISIBILITIES[new.visibility]),
        (_KINDS.get(old.kind, "special"), _KINDS.get(new.kind, "special")),
    ]
    is_data = old.kind != elf.FUNCTION and not reference.is_code(old.section)
    # A compiler may run a constructor itself, which gives a variable other bytes in another place.
    is_constructed = is_data and (reference.has_constructors or candidate.has_constructors)
    if (is_placed and not is_constructed) or old.section.name in reference.named:
        pairs.append((f"in {reference.place(old.section)}", f"in {candidate.place(new.section)}"))
    if is_data:
        pairs.append((f"{old.size} bytes", f"{new.size} bytes"))
    if changed := [f"{old.name} is {now}, not {was}" for was, now in pairs if was != now]:
        yield changed[0]
    # GCC leaves the destructors out of an abstract class's vtable, as nothing can call them.
    elif is_data and not is_constructed and (is_placed or not old.name.startswith("_ZTV")):
        was = reference.content(old.section, old.offset, old.size)
        if was != candidate.content(new.section, new.offset, new.size):
            yield f"{old.name} starts with another value"
