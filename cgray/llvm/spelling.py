"""Passes as people and language models write them: names, indices, flags, pipelines or commands."""

import contextlib
import re
from collections.abc import Collection, Iterable

from cgray.base.errors import UsageError
from cgray.llvm.passes import catalogue, default_passes, is_pipeline_text

MAX_CHARACTERS = 1_000_000
# LLVM's parser recurses, so very deep nesting would overflow its stack.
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
# Those, and the replacements for passes that LLVM has removed.
_REPLACED = {
    **RENAMED,
    "constprop": "instsimplify",
    "die": "dce",
    "ipconstprop": "ipsccp",
    "prune-eh": "function-attrs",
    **{level: f"default<{level}>" for level in ("O0", "O1", "O2", "Os")},
}
# The legacy pass manager's flags also named analyses, which LLVM now runs when they are needed.
_ANALYSES = {
    *("aa", "assumption-cache-tracker", "barrier", "basic-aa", "basicaa", "basiccg", "block-freq"),
    *("branch-prob", "demanded-bits", "domtree", "globals-aa", "lazy-block-freq", "loops", "tti"),
    *("lazy-branch-prob", "lazy-value-info", "lcssa-verification", "loop-accesses", "memdep"),
    *("memoryssa", "opt-remark-emitter", "phi-values", "postdomtree", "profile-summary-info"),
    *("scalar-evolution", "scoped-noalias", "targetlibinfo", "tbaa"),
}
_NAME = re.compile(r"([A-Za-z][\w-]*)(<[^<>()]*>)?")
_INDEX = re.compile(r"-?[0-9]+")
_PROGRAM = re.compile(r"\s*(?:\S*/)?opt(?:-\d+)?\s")
# The parts of an `opt` command that name no pass: its files, and what the benchmark decides.
_NO_PASS = re.compile(
    r"(?<!\S)(?:-o\s+\S+|-S|--?disable-output|--?relocation-model=\S+|[^\s()]+\.(?:bc|ll))(?!\S)"
)


def parse_actions(written: str | Iterable[str], options: Collection[str] = ()) -> tuple[str, ...]:
    """Turn written passes into actions. A name outside the catalogue is left for LLVM to judge.

    `options` are the benchmark's own `-mllvm` options, which an `opt` command may repeat.
    """
    text = written if isinstance(written, str) else " ".join(written)
    if len(text) > MAX_CHARACTERS:
        raise UsageError(f"The passes are over the limit of {MAX_CHARACTERS:,} characters.")
    if command := _PROGRAM.match(text):
        words = _NO_PASS.sub(" ", text[command.end() :]).split()
        text = " ".join(word for word in words if word.strip("'") not in options)
    text = re.sub(r"""--?passes=|["'\[\]]""", " ", text).strip()
    if _is_whole(items := _split(text), text):
        return (",".join(items),)  # One action, so that it does just what `opt` would.
    names = (_by_index(item) if _INDEX.fullmatch(item) else item.lstrip("-") for item in items)
    return tuple(_action(_REPLACED.get(name, name)) for name in names if name not in _ANALYSES)


def _is_whole(items: list[str], text: str) -> bool:
    """Whether `opt` would run the items as one list of module passes."""
    bare = [item for item in items if not ("(" in item or item.startswith("default<"))]
    if len(bare) == len(items) or (bare and text != ",".join(items)):
        return False
    return all(map(_is_module_pass, bare))


def _is_module_pass(item: str) -> bool:
    if not (match := _NAME.fullmatch(item)) or item in _REPLACED or item in _ANALYSES:
        return False
    return match[1] not in catalogue() or catalogue()[match[1]].pipeline == match[1]


def _by_index(digits: str) -> str:
    names = default_passes()
    if len(digits) > 9 or not 0 <= int(digits) < len(names):
        raise UsageError(
            f"There is no action {digits:.20}. The default action space goes from 0 to "
            f"{len(names) - 1}. For another space, give names or `env.commandline()`."
        )
    return names[int(digits)]


def _split(text: str) -> list[str]:
    """Split at the commas and spaces that are outside brackets."""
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
    if "=" in item and not is_pipeline_text(item):
        raise UsageError(
            f'-{item:.200} is not a pass. For an option of LLVM, use copt="-mllvm ...".'
        )
    if match := _NAME.fullmatch(item):
        name, parameters = match.groups()
        with contextlib.suppress(KeyError):
            # Put the parameters into the catalogue's pipeline, which has the right nesting.
            own = re.compile(rf"(?<![\w-]){name}(<[^<>]*>)?(?=\)*$)")
            if parameters and own.search(pipeline := catalogue()[name].pipeline):
                return own.sub(lambda _: item, pipeline)
    return item if is_pipeline_text(item) else f"module({item})"
