"""Hardening that shows in an object: stack canaries, `_FORTIFY_SOURCE` and branch protection."""

import re
import struct
from collections.abc import Iterator

from cgray.checks.contract.outline import Outline

_CHECK = re.compile(r"__stack_chk_fail(_local)?|__\w+_chk|__(mq_)?open(at)?(64)?_2")
# Compilers swap the members of each of these families for one another.
_FAMILIES = {
    "__stack_chk_fail": re.compile(r"__stack_chk_fail_local"),
    "__memcpy_chk": re.compile(r"__mem(pcpy|move)_chk"),
    "__strcpy_chk": re.compile(r"__st(rcat|pcpy)_chk"),
    "__strncpy_chk": re.compile(r"__stpncpy_chk"),
}
# The properties that say which protections all of an object's code has, on x86 and on AArch64.
_PROTECTIONS = (0xC0000002, 0xC0000000)


def checks(reference: Outline, candidate: Outline) -> Iterator[str]:
    if not any(map(_CHECK.fullmatch, reference.imported)):
        return
    # A call of a local function may have no relocation, so any function may reach one.
    local = candidate.callees.keys() - candidate.exported.keys()
    for function, callees in reference.callees.items():
        if wanted := {_family(name) for name in callees if _CHECK.fullmatch(name)}:
            starts = {function, *local} if function in candidate.exported else candidate.callees
            for name in sorted(wanted - set(map(_family, candidate.reached(starts)))):
                yield f"{function} is no longer checked by {name}"


def protections(reference: Outline, candidate: Outline) -> Iterator[str]:
    if _protections(reference) & ~_protections(candidate):
        yield "it is no longer marked as having branch protection"


def _family(check: str) -> str:
    return next((name for name, kin in _FAMILIES.items() if kin.fullmatch(check)), check)


def _protections(outline: Outline) -> int:
    note = outline.file.find(".note.gnu.property")
    words = [word for (word,) in struct.iter_unpack("<I", note.data)] if note else []
    return next((words[n + 2] for n, word in enumerate(words[:-2]) if word in _PROTECTIONS), 0)
