"""Calls such as `point(next(), next())`. On x86, GCC evaluates the last argument first."""

import os
import re
from collections.abc import Iterator

from cgray.cc.vetting.subject import Subject
from cgray.checks.contract.imports import C_LIBRARY

_TOKEN = re.compile(r""""(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'|\w+|[(){},;]|\+\+|--|[^\w\s]""")
_WITH_EFFECTS = re.compile(r"f?getc\w*|getchar|fgets|fread|f?scanf")
_NOT_CALLS = frozenset({"if", "for", "while", "switch", "return", "sizeof", "asm", "volatile"})


def objections(subject: Subject) -> Iterator[str]:
    """C leaves the order open, so only a call that is written twice is taken to rely on it."""
    if not {"__x86_64__", "__i386__"} & subject.own.defaults.macros.keys():
        return
    code = "\n".join(subject.project_code(os.fsdecode(subject.unit.data)))
    for outer, inner in dict.fromkeys(_repeated_calls(_TOKEN.findall(code))):
        if _has_effects(inner, subject.ir):
            yield f"clang would call {inner} for the arguments of {outer} in the opposite order"


def _has_effects(function: str, ir: str) -> bool:
    """A `const` method, which is mangled with `NK`, is taken to have none."""
    if C_LIBRARY.fullmatch(function) and not _WITH_EFFECTS.fullmatch(function):
        return False
    heading = re.search(
        rf"^de\w+ .*@(?:_Z(?!NK)\w*\d{function}\w*|{function})\(.*?(#\d+)?(?: [^#)]*)?$", ir, re.M
    )
    only_reads = heading and re.search(
        rf"^attributes {heading[1]} = .*memory\((none|read)\)", ir, re.M
    )
    return bool(heading and not only_reads)


def _repeated_calls(tokens: list[str]) -> Iterator[tuple[str, str]]:
    """Each function, with one that two of its arguments call alike."""
    # For each open bracket: its place, and the calls in its earlier arguments and in this one.
    stack: list[tuple[int, set[tuple[str, int]], set[tuple[str, int]]]] = []
    for place, token in enumerate(tokens):
        if token in "({":
            stack.append((place, set(), set()))
        elif token in ",)}" and stack:
            start, earlier, current = stack[-1]
            name = tokens[start - 1] if tokens[start] == "(" else ""
            is_call = name.isidentifier() and name not in _NOT_CALLS and not name.startswith("__")
            if is_call:
                yield from ((name, inner) for inner, _ in sorted(earlier & current))
            earlier |= current
            current.clear()
            if token != ",":
                stack.pop()
                # A method's object is part of the call.
                first = start - {".": 3, ">": 4}.get(tokens[start - 2], 0)
                earlier |= {(name, hash(tuple(tokens[first:place])))} if is_call else set()
                if stack and token == ")":
                    stack[-1][2].update(earlier)
