"""Objections to the attributes and pragmas in a project's code."""

import functools
import os
import re
from collections.abc import Callable, Iterator

from cgray.cc.vetting.subject import Subject
from cgray.toolchain.preprocessed import regions

_MOST_EXPERIMENTS = 8
# These mean the same in both compilers, wherever clang takes them without a warning.
_SAME = frozenset(
    """
    abi_tag alias alloc_align alloc_size always_inline assume_aligned cdecl cleanup common const
    constructor destructor fastcall flatten force_align_arg_pointer gnu_inline init_priority
    interrupt malloc may_alias ms_abi naked no_stack_protector no_unique_address nocf_check nocommon
    noinline nonnull noreturn Noreturn nothrow pcs pure regparm retain returns_nonnull returns_twice
    section stdcall sysv_abi target thiscall tls_model transparent_union uninitialized used
    visibility weak weakref zero_call_used_regs
    """.split()  # noqa: SIM905
)
# `layouts` compares the effect of these.
_LAYOUT = frozenset({"aligned", "packed", "mode", "vector_size"})
# A program means the same without these.
_ADVISORY = re.compile(
    r"access|artificial|assume|cold|deprecated|designated_init|error|externally_visible|fallthrough"
    r"|fd_arg\w*|format(_arg)?|hot|leaf|(un)?likely|(maybe_|warn_)?unused|no_instrument_function"
    r"|no_profile_instrument_function|no_sanitize\w*|no_address_safety_analysis|no_split_stack"
    r"|noclone|nodiscard|nonstring|noplt|null_terminated_string_arg|sentinel|tainted_args"
    r"|unavailable|warn_if_not_aligned|warn_unused_result|warning|carries_dependency"
)
_LEVEL = r'\(?\s*(?:"-?(?:O[23sz]?|f?(?:no-)?unroll-loops)"\s*,?\s*|[23])+\)?\s*'
_KNOWN_PRAGMA = re.compile(
    r"(?:once|pack|weak|redefine_extname|message|(?:push|pop)_macro|(?:end)?region|mark"
    r"|(?:GCC|clang) diagnostic|clang loop|(?:no)?unroll|omp|GCC (?:visibility|system_header"
    r"|warning|poison|dependency|unroll|ivdep|novector|(?:push|pop|reset)_options))\b.*"
    rf"|GCC optimize\s*{_LEVEL}"
)
_PRAGMA = re.compile(r"^[ \t]*#[ \t]*pragma[ \t]+(.*\S)", re.MULTILINE)
_LITERAL = r""""(?:[^"\\\n]|\\.)*"|(?<!\d)'(?:[^'\\\n]|\\.)*'"""
_START = re.compile(rf"{_LITERAL}|(\b__attribute(?:__)?\s*\(\s*\(|\[\s*\[)")
_TOKEN = re.compile(rf"{_LITERAL}|[\[\](),]")
_ATTRIBUTE = re.compile(r"\s*(?:_*gnu_*\s*::\s*)?_*([\w:]+?)_*\s*(\(.*\))?\s*", re.DOTALL)


def objections(subject: Subject) -> Iterator[str]:
    code = "\n".join(subject.project_code(subject.own_text))
    clangs = "\n".join(subject.project_code(os.fsdecode(subject.unit.data)))
    pragmas = (" ".join(x.split()) for text in (code, clangs) for x in _PRAGMA.findall(text))
    for pragma in dict.fromkeys(x for x in pragmas if not _KNOWN_PRAGMA.fullmatch(x)):
        yield f"clang is not known to match #pragma {pragma[:60]}"
    # Both compilers ignore an attribute that comes before the keyword `struct`.
    warnings = [x for x in dict.fromkeys(subject.ignored_by_clang) if "place it after" not in x]
    names = _names(code)
    ignored = {x for x in names - {"packed"} if any(re.search(rf"'_*{x}_*'", y) for y in warnings)}
    # One that only GCC is given may matter to clang's optimiser, and not to GCC's.
    doubtful = sorted(ignored | (names - _SAME - _LAYOUT) | ((names & _SAME) - _names(clangs)))
    for place, name in enumerate(doubtful):
        experiment = functools.partial(_with_marker, subject, name)
        if place >= _MOST_EXPERIMENTS or not subject.is_untouched(experiment):
            yield f"clang is not known to match the attribute {name}"
    yield from (f"clang says: {x}" for x in warnings if "#pragma" in x or "'" not in x)


def _with_marker(subject: Subject, name: str) -> bytes:
    """In the attribute's place goes one that shows in the object, if what has it is used."""

    def mark(found: str, is_standard: bool) -> str | None:
        marker = "gnu::aligned(4096), gnu::noinline" if is_standard else "aligned(4096), noinline"
        return marker if found == name else None

    pieces = regions(subject.own_text, with_markers=True)
    text = "".join(x if subject.is_system(file) else _rewritten(x, mark) for file, x in pieces)
    return subject.own.object_of(text)


def _names(code: str) -> set[str]:
    """Of the attributes that are not merely advice."""
    return {name for name, *_ in _attributes(code)}


def _rewritten(code: str, change: Callable[[str, bool], str | None]) -> str:
    pieces, done = [], 0
    for name, start, end, is_standard in _attributes(code):
        if (replacement := change(name, is_standard)) is not None:
            pieces += [code[done:start], replacement]
            done = end
    return "".join([*pieces, code[done:]])


def _attributes(code: str) -> Iterator[tuple[str, int, int, bool]]:
    """Each one's name, start and end, and whether it is in the standard's brackets."""
    for opening in _START.finditer(code):
        if not opening[1]:
            continue
        depth, start = 0, opening.end()
        for token in _TOKEN.finditer(code, start):
            depth += (token[0] in "([") - (token[0] in ")]")
            if depth < 0 or (depth == 0 and token[0] == ","):
                found = _ATTRIBUTE.fullmatch(code, start, token.start())
                if found and not _is_advice(found[1], found[2] or ""):
                    yield found[1], start, token.start(), opening[1].startswith("[")
                elif not found and code[start : token.start()].strip():
                    yield code[start : token.start()].split()[0], start, token.start(), False
                start = token.end()
            if depth < 0:
                break


def _is_advice(name: str, arguments: str) -> bool:
    return bool(
        _ADVISORY.fullmatch(name) or (name == "optimize" and re.fullmatch(_LEVEL, arguments))
    )
