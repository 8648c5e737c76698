"""Passes as people and language models write them: names, old-style flags or pipeline text."""

import contextlib
import re
from collections.abc import Iterable

from cgray.errors import UsageError
from cgray.llvm.passes import catalogue, is_pipeline_text

MAX_CHARACTERS = 1_000_000
# LLVM's parser recurses, and would overflow its stack far beyond this.
MAX_NESTING = 100

# Passes that have been renamed since the legacy pass manager.
RENAMED = {
    "flattencfg": "flatten-cfg",
    "functionattrs": "function-attrs",
    "loop-unswitch": "simple-loop-unswitch-nontrivial",
    "loweratomic": "lower-atomic",
    "lowerinvoke": "lower-invoke",
    "lowerswitch": "lower-switch",
    "rpo-functionattrs": "rpo-function-attrs",
}
# And what does the work of those that have gone.
_REPLACED = {
    **RENAMED,
    "constprop": "instsimplify",
    "die": "dce",
    "ipconstprop": "ipsccp",
    "prune-eh": "function-attrs",
    **{level: f"default<{level}>" for level in ("O0", "O1", "O2", "Os")},
}
# Its flags also named analyses, which now run by themselves.
_ANALYSES = {
    *("aa", "assumption-cache-tracker", "barrier", "basic-aa", "basicaa", "basiccg", "block-freq"),
    *("branch-prob", "demanded-bits", "domtree", "globals-aa", "lazy-block-freq", "loops", "tti"),
    *("lazy-branch-prob", "lazy-value-info", "lcssa-verification", "loop-accesses", "memdep"),
    *("memoryssa", "opt-remark-emitter", "phi-values", "postdomtree", "profile-summary-info"),
    *("scalar-evolution", "scoped-noalias", "targetlibinfo", "tbaa"),
}
_NAME = re.compile(r"([A-Za-z][\w-]*)(<[^<>()]*>)?")


def parse_actions(written: str | Iterable[str]) -> tuple[str, ...]:
    """A name outside the catalogue is left for LLVM to know or refuse."""
    text = written if isinstance(written, str) else " ".join(written)
    if len(text) > MAX_CHARACTERS:
        raise UsageError(f"The passes are over the limit of {MAX_CHARACTERS:,} characters.")
    items = _split(re.sub(r"""^\s*opt\s|--?passes=|["'\[\]]""", " ", text))
    if items and all("(" in item or item.startswith("default<") for item in items):
        return (",".join(items),)  # Whole, so that it does just what `opt` would.
    names = (item.lstrip("-") for item in items)
    return tuple(_action(_REPLACED.get(name, name)) for name in names if name not in _ANALYSES)


def _split(text: str) -> list[str]:
    """At commas and spaces that are outside brackets."""
    items: list[list[str]] = [[]]
    depth = 0
    for token in re.findall(r"[()<>,]|\s+|[^()<>,\s]+", text):
        depth += (token in ("(", "<")) - (token in (")", ">"))
        if not 0 <= depth <= MAX_NESTING:
            break
        if not depth and (token == "," or token.isspace()):
            items.append([])
        elif not token.isspace():
            items[-1].append(token)
    if depth:
        raise UsageError(f"The brackets do not match, or nest deeper than {MAX_NESTING}.")
    return ["".join(item) for item in items if item]


def _action(item: str) -> str:
    if item in catalogue():
        return item
    if match := _NAME.fullmatch(item):
        name, parameters = match.groups()
        with contextlib.suppress(KeyError):
            # The catalogue knows the nesting that it needs.
            own = re.compile(rf"(?<![\w-]){name}(<[^<>]*>)?(?=\)*$)")
            if parameters and own.search(pipeline := catalogue()[name].pipeline):
                return own.sub(lambda _: item, pipeline)
    return item if is_pipeline_text(item) else f"module({item})"
