"""LexedIr: the module's text as tokens, with the names that LLVM's lexer gives their kinds."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cgray.observations.ir import IR
from cgray.observations.spec import Instance, ObservationSpec

_MARKS = """
    ... dotdotdot  = equal  , comma  * star  [ lsquare  ] rsquare  { lbrace  } rbrace  < less
    > greater  ( lparen  ) rparen  ! exclaim  | bar  : colon  # hash
"""
_PUNCTUATION = dict(zip(_MARKS.split()[::2], _MARKS.split()[1::2], strict=True))
_NAME = r'(?:[-a-zA-Z$._][-\w$.]*|"[^"]*")'
# Each kind's category and pattern. The first that matches counts.
_KINDS = {
    "LabelID": ("uintval", r"\d+:"),
    "LabelStr": ("strval", r'(?:[-\w$.]+|"[^"]*"):'),
    "GlobalID": ("uintval", r"@\d+"),
    "LocalVarID": ("uintval", r"%\d+"),
    "AttrGrpID": ("uintval", r"#\d+"),
    "GlobalVar": ("strval", f"@{_NAME}"),
    "ComdatVar": ("strval", rf"\${_NAME}"),
    "LocalVar": ("strval", f"%{_NAME}"),
    "MetadataVar": ("strval", r"![-a-zA-Z$._\\][-\w$.\\]*"),
    "StringConstant": ("strval", r'"[^"]*"'),
    "Type": (
        "type",
        r"(?:i\d+|ptr|void|half|bfloat|float|double|x86_fp80|fp128|ppc_fp128|x86_amx|label|token"
        r"|metadata)\b",
    ),
    "APFloat": ("apfloat", r"0x[KLMHR]?[\dA-F]+|[-+]?\d+\.\d*(?:e[-+]?\d+)?"),
    "APSInt": ("apsint", r"-?\d+"),
}
# A token's id is its kind's place among the punctuation, the kinds above, and then these. Every
# other keyword has the id 0. Add a new one at the end.
_KEYWORDS = """
    ret br switch indirectbr invoke resume unreachable cleanupret catchret catchswitch callbr fneg
    add fadd sub fsub mul fmul udiv sdiv fdiv urem srem frem shl lshr ashr and or xor alloca load
    store getelementptr fence cmpxchg atomicrmw trunc zext sext fptoui fptosi uitofp sitofp fptrunc
    fpext ptrtoint ptrtoaddr inttoptr bitcast addrspacecast cleanuppad catchpad icmp fcmp phi call
    select va_arg extractelement insertelement shufflevector extractvalue insertvalue landingpad
    freeze eq ne slt sgt sle sge ult ugt ule uge oeq one olt ogt ole oge ord uno ueq une true false
    null none undef poison zeroinitializer splat x vscale c to type opaque declare define global
    constant alias ifunc attributes source_filename target triple datalayout module asm sideeffect
    section align addrspace comdat any personality cleanup catch filter unwind distinct private
    internal external weak weak_odr linkonce linkonce_odr available_externally appending common
    extern_weak hidden protected dso_local unnamed_addr local_unnamed_addr thread_local blockaddress
    tail musttail notail fastcc coldcc volatile atomic unordered monotonic acquire release acq_rel
    seq_cst xchg nuw nsw nusw exact disjoint nneg samesign inbounds inrange fast nnan ninf nsz arcp
    contract reassoc afn zeroext signext inreg byval sret noalias captures address provenance
    address_is_null read_provenance returned nonnull dereferenceable dereferenceable_or_null noundef
    nofpclass range immarg readnone readonly writeonly writable initializes dead_on_unwind
    dead_on_return allocptr allocalign allocsize allockind memory read write readwrite alwaysinline
    inlinehint noinline builtin nobuiltin cold hot convergent minsize optsize optnone mustprogress
    naked nocallback nocreateundeforpoison nofree nomerge norecurse noreturn nosync nounwind
    returns_twice speculatable ssp sspreq sspstrong strictfp uwtable sync willreturn
"""
_IDS = {
    kind: number
    for number, kind in enumerate(
        [*_PUNCTUATION.values(), *_KINDS, *(f"kw_{word}" for word in _KEYWORDS.split())], 1
    )
}
_TOKEN = re.compile(
    "|".join(
        [
            r"(?P<comment>;.*)",
            *(f"(?P<{kind}>{pattern})" for kind, (_, pattern) in _KINDS.items()),
            r"(?P<word>\w+|\.\.\.|\S)",
        ]
    )
)
_ESCAPE = re.compile(rb"\\(\\|[\dA-F]{2})")


class LexedToken(NamedTuple):
    ID: int
    kind: str
    category: str
    value: str
    """Empty unless the category is `strval`."""


def observations() -> Iterator[ObservationSpec]:
    yield (tuples := IR.derive("LexedIrTuple", _tokens, Instance(list)))
    yield tuples.derive("LexedIr", _columns, Instance(dict))


def _tokens(text: str) -> list[LexedToken]:
    found = []
    for match in _TOKEN.finditer(text):
        kind, value = match.lastgroup or "", match[0]
        if kind == "word":
            kind = _PUNCTUATION.get(value) or f"kw_{value}"
            found.append(LexedToken(_IDS.get(kind, 0), kind, "keyword", ""))
        elif kind != "comment":
            category = _KINDS[kind][0]
            shown = _plain(kind, value) if category == "strval" else ""
            found.append(LexedToken(_IDS[kind], kind, category, shown))
    return found


def _plain(kind: str, text: str) -> str:
    """Without its sigil, colon, quotes and escapes."""
    text = text[:-1] if kind == "LabelStr" else text if kind == "StringConstant" else text[1:]
    data = text.strip('"').encode()
    data = _ESCAPE.sub(lambda x: x[1] if len(x[1]) == 1 else bytes.fromhex(x[1].decode()), data)
    return data.decode(errors="backslashreplace")


def _columns(tokens: list[LexedToken]) -> dict[str, np.ndarray]:
    names = "token_id", "token_kind", "token_category", "token_value"
    return {
        name: np.array([x[place] for x in tokens], object if place else np.int64)
        for place, name in enumerate(names)
    }
