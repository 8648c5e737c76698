"""The catalogue of actions, and how a list of them becomes one `opt` pipeline."""

import functools
import itertools
import re
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from cgray.base.errors import UsageError, unknown

# Dropping cached analyses makes one pipeline do what its steps do when run one at a time.
SEPARATOR = ",invalidate<all>,invalidate<globals-aa>,function(invalidate<all>),"
EMPTY_PIPELINE = "no-op-module"
# Clang's pipeline without some passes or their options, as in `Oz<no-licm;no-speculate-blocks>`.
_TRIMMED = re.compile(r"(Oz|O3)<(no-[a-z0-9-]+(?:;no-[a-z0-9-]+)*)>")
_STANDARD = re.compile(r"^-*O[z3](?:$|<)|(?:default|lto|pre-link|simplification)<O|scc-oz-module")
_INSTCOMBINE = re.compile(r"(?<![^(,])instcombine(?:<([^<>]*)>)?(?![^),])")


@dataclass(frozen=True)
class Pass:
    name: str
    description: str
    pipeline: str = ""
    """Empty for one of clang's own pipelines, which depend on the benchmark's flags and target."""
    opt_in: str = ""
    """Why the pass is left out of the default action space, if it is."""

    @property
    def flag(self) -> str:
        return f"-{self.name}"


@functools.cache
def catalogue() -> Mapping[str, Pass]:
    entries = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
    return {name: Pass(name, **entry) for name, entry in entries.items()}


def default_passes() -> tuple[str, ...]:
    return tuple(name for name, entry in catalogue().items() if not entry.opt_in)


def is_standard_pipeline(action: str) -> bool:
    """Whether an action holds the pipeline of an -O level, or the part that does most of it."""
    named = catalogue().get(action.lstrip("-"))
    return bool(_STANDARD.search(named.pipeline or action if named else action))


def offered_from(start: str, actions: Iterable[str]) -> tuple[str, ...]:
    """The actions that the key `start` leaves."""
    if start not in ("baseline", "scratch"):
        raise unknown("start", str(start), ("baseline", "scratch"), "Give baseline or scratch.")
    given = tuple(actions)
    if start == "baseline":
        return given
    kept = tuple(itertools.filterfalse(is_standard_pipeline, given))
    if given and not kept:
        raise UsageError("start=scratch leaves out clang's pipelines, and no other pass is given.")
    return kept


def is_pipeline_text(action: str) -> bool:
    """Whether an action is spelt in the syntax of `opt -passes=`, rather than named."""
    return "(" in action or "<" in action


@functools.lru_cache(maxsize=4096)
def is_function_action(action: str) -> bool:
    """Whether an action is one `function(...)` pipeline, which can run on a single function."""
    text = action if is_pipeline_text(action) else find_pass(action).pipeline
    depths = list(itertools.accumulate((x == "(") - (x == ")") for x in text))
    return text.startswith("function(") and all(depths[len("function") : -1])


def find_pass(name: str) -> Pass:
    """Look a pass up by its name or flag."""
    if (found := catalogue().get(name.lstrip("-"))) is None:
        raise unknown("pass", name, catalogue(), "`cgray passes` lists them.")
    return found


def action_pipeline(action: str, standard: Mapping[str, str]) -> str:
    """One action as a pipeline. `standard` holds those that depend on the benchmark's clang."""
    if trimmed := _TRIMMED.fullmatch(action):
        return _without(standard[trimmed[1]], trimmed[2])
    if is_pipeline_text(action):
        # Without `module(...)`, LLVM would infer the list's nesting from its first pass.
        return f"module({without_fixpoint_check(action)})"
    found = find_pass(action)
    return standard.get(found.name) or found.pipeline


def without_fixpoint_check(pipeline: str) -> str:
    """Stop each `instcombine` aborting when it misses a fixed point, as in clang's pipelines."""

    def unchecked(found: re.Match[str]) -> str:
        if "verify-fixpoint" in found[0]:
            return found[0]
        return f"instcombine<{';'.join(filter(None, [found[1], 'no-verify-fixpoint']))}>"

    return _INSTCOMBINE.sub(unchecked, pipeline)


@functools.lru_cache(maxsize=256)
def _without(pipeline: str, options: str) -> str:
    names = "|".join(option.removeprefix("no-") for option in options.split(";"))
    pipeline = re.sub(rf"(?<=[(,])(?:{names})(?:<[^<>]*>)?(?=[,)])", "", f"({pipeline})")
    pipeline = re.sub(rf"(?<=[<;])(?:{names})(?=[;>])", r"no-\g<0>", pipeline)
    while True:  # Remove the stray commas and empty adaptors that are left.
        tidied = re.sub(r"(?<=[(,]),|,(?=\))|[\w-]+(?:<[^<>]*>)?\(\)", "", pipeline)
        if tidied == pipeline:
            return pipeline[1:-1]
        pipeline = tidied


def function_pipeline(actions: Iterable[str], standard: Mapping[str, str]) -> str:
    """Function actions, for a pass manager of functions."""
    texts = (x if is_pipeline_text(x) else action_pipeline(x, standard) for x in actions)
    return ",invalidate<all>,".join(map(without_fixpoint_check, texts))


def join_pipeline(actions: Iterable[str], standard: Mapping[str, str]) -> str:
    return SEPARATOR.join(action_pipeline(action, standard) for action in actions) or EMPTY_PIPELINE
