"""The keys of a run, each declared once.

A field of `Keys` gives a key its type, default, help, parsing and place in `run.json`, and says
what a resumed run may do with it. `--help` reads this module, so it must import nothing heavy.
"""

# ruff: noqa: RUF009  `_key` makes a dataclass field.

from __future__ import annotations

import dataclasses
import enum
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from cgray.base.choice import BUNDLED
from cgray.base.shell import DEFAULT_SECONDS

if TYPE_CHECKING:
    from cgray.checks.check import Check
    from cgray.evaluation.objective import Objective
    from cgray.programs.benchmark import Benchmark


class Kind(enum.Enum):
    """How a value is written. Each kind's own value describes it in messages."""

    TEXT = "text"
    COMMAND_WORDS = "words that are split as a shell would"
    LIST = "a list"
    PATHS = "a list of paths"
    SEEDS = "a count or a list of numbers"
    MULTIPLES = "a number for each metric"
    FLAG = "true or false"
    WHOLE = "a whole number"
    NUMBER = "a number"


class OnResume(enum.Enum):
    """What a resumed run does with a key."""

    FIXED = "it is restored, and a change is refused"
    GROWS = "it is restored, and may be raised or added to"
    FREE = "it is restored, and may be changed"
    FORGOTTEN = "it says where the run works, and so is stored but not restored"
    UNSTORED = "it is not in run.json"


class Key(NamedTuple):
    kind: Kind
    default: Any
    help: str
    name: str = ""
    """On the command line and in `run.json`, where a dot nests it. By default, the field's name."""
    on_resume: OnResume = OnResume.FIXED
    is_nullable: bool = False
    is_optional: bool = False
    """Whether a stored run may lack it. Such a run had the default."""
    field: str = ""
    """Its name in `Keys`, and among the arguments of `sweep`."""


def _key(kind: Kind, default: Any, help: str = "", **details: Any) -> Any:
    metadata = {"key": Key(kind, default, help, **details)}
    if isinstance(default, dict):
        return dataclasses.field(default_factory=dict, metadata=metadata)
    return dataclasses.field(default=default, metadata=metadata)


@dataclass(frozen=True, kw_only=True)
class Keys:
    benchmark: tuple[str | Benchmark, ...] = _key(
        Kind.PATHS,
        ("qsort",),
        "A name (qsort), a dataset (builtin, musl:100), a .c, .cpp, .ll or .bc file, a folder, a "
        "compile_commands.json, a list, or @FILE for a file with one name a line.",
        on_resume=OnResume.GROWS,
    )
    exclude: tuple[str, ...] = _key(
        Kind.LIST, (), "Files to leave alone, as folders and patterns: exclude=tests,*_test.c"
    )
    harmless: tuple[str, ...] = _key(
        Kind.LIST,
        (),
        "What keeps units with the project's compiler, but makes no difference to yours: flags, "
        "patterns of flags, and functions that your link provides. harmless=-mfix-*,memmove",
        on_resume=OnResume.FREE,
        is_optional=True,
    )
    objective: str | Objective = _key(
        Kind.TEXT,
        "instructions",
        "What to minimise: instructions (of IR), size (of text and data), runtime, a metric that "
        "measure gives, or your own package:Class.",
    )
    baseline: str = _key(
        Kind.TEXT,
        "",
        "Clang's level to beat, Oz or O3. By default that is O3 for runtime, and otherwise Oz.",
        is_optional=True,
    )
    measure: str = _key(
        Kind.TEXT,
        "",
        "A shell command whose last line is a JSON object of a candidate's metrics. {} is as for "
        "check.",
        is_optional=True,
    )
    at_most: Mapping[str, float] = _key(
        Kind.MULTIPLES,
        {},
        "at_most.METRIC=1.05 lets a winner's metric be at most that multiple of the baseline's.",
        is_optional=True,
    )
    noisy: tuple[str, ...] = _key(
        Kind.LIST, (), "The metrics that vary from run to run.", is_optional=True
    )
    evaluations: int | None = _key(
        Kind.WHOLE,
        2000,
        "A search ends at whichever comes first. Giving one lifts the other's default.",
        name="budget.evaluations",
        on_resume=OnResume.GROWS,
        is_nullable=True,
    )
    seconds: float | None = _key(
        Kind.NUMBER, 30.0, name="budget.seconds", on_resume=OnResume.GROWS, is_nullable=True
    )
    share: str = _key(
        Kind.TEXT,
        "equal",
        "equal gives each benchmark that budget. bytes makes it the mean, and gives more to more "
        "code.",
    )
    seed: int = _key(Kind.WHOLE, 0, on_resume=OnResume.UNSTORED)
    seeds: tuple[int, ...] = _key(
        Kind.SEEDS, 1, "A count, from seed upwards, or a list.", on_resume=OnResume.GROWS
    )
    passes: tuple[str, ...] = _key(
        Kind.LIST,
        ("default",),
        "The actions to choose from: names, opt pipeline text, and the sets default and all.",
    )
    out: Path | None = _key(
        Kind.TEXT,
        None,
        "The run folder. null is a new one under runs/.",
        on_resume=OnResume.UNSTORED,
        is_nullable=True,
    )
    resume: bool = _key(
        Kind.FLAG,
        False,
        "true continues or extends the run in out, with the keys that it had.",
        on_resume=OnResume.UNSTORED,
    )
    copt: str = _key(Kind.COMMAND_WORDS, "", "Extra clang flags, split as a shell would.")
    target: str = _key(
        Kind.TEXT,
        "",
        "Another machine's triple, such as thumbv7em-none-eabi, riscv32-none-elf or wasm32-wasi.",
    )
    cpu: str = _key(Kind.TEXT, "", "Its core or instruction set, such as cortex-m4 or rv32imac.")
    sysroot: str = _key(
        Kind.TEXT, "", "The folder that holds its C library's include or usr/include."
    )
    engine: str = _key(
        Kind.TEXT, BUNDLED, "Or system, for an installed LLVM, or system-19 to name a version."
    )
    args: str = _key(
        Kind.COMMAND_WORDS,
        "",
        "How to run your own program, so that winners are checked on real input. Its arguments "
        "are split as a shell would.",
        name="program.args",
    )
    stdin: str = _key(Kind.TEXT, "", "A file.", name="program.stdin")
    inputs: tuple[str, ...] = _key(
        Kind.PATHS, (), "Files to copy into the folder where it runs.", name="program.inputs"
    )
    outputs: tuple[str, ...] = _key(
        Kind.LIST, (), "Files that it writes there.", name="program.outputs"
    )
    check: str | Check = _key(
        Kind.TEXT,
        "",
        'A shell command that exits 0 if a candidate is correct: check="qemu-arm {}". {} is the '
        "program, or the object if that does not link alone. {}.o is always the object. Without "
        "{}, it runs after the searches with CGRAY_RUN set, and must rebuild your project through "
        "cgray-cc and test it. It may also be your own package:Class.",
    )
    check_local: bool = _key(
        Kind.FLAG,
        False,
        "true runs your check, measure and objective only on this machine, one at a time, as a "
        "board that is plugged into it needs.",
        on_resume=OnResume.FREE,
        is_optional=True,
    )
    check_seconds: float = _key(
        Kind.NUMBER, DEFAULT_SECONDS, "The limit for one run of those.", on_resume=OnResume.FREE
    )
    limit_seconds: float = _key(
        Kind.NUMBER,
        30.0,
        "For one evaluation. A candidate that passes a limit is logged as timeout or oom.",
        name="limits.seconds",
    )
    limit_memory_mb: int = _key(Kind.WHOLE, 4096, name="limits.memory_mb")
    workers: int | None = _key(
        Kind.WHOLE,
        None,
        "Ray actors. null is every CPU in the cluster, and 0 runs without Ray.",
        on_resume=OnResume.FORGOTTEN,
        is_nullable=True,
    )
    address: str | None = _key(
        Kind.TEXT,
        None,
        "HOST:PORT of an existing Ray cluster's head. null is a private cluster, on loopback.",
        name="cluster.address",
        on_resume=OnResume.FORGOTTEN,
        is_nullable=True,
    )
    workers_per_coordinator: int = _key(
        Kind.WHOLE, 16, name="cluster.workers_per_coordinator", on_resume=OnResume.FORGOTTEN
    )


KEYS: dict[str, Key] = {
    name: x.metadata["key"]._replace(name=name, field=x.name)
    for x in dataclasses.fields(Keys)
    for name in [x.metadata["key"].name or x.name]
}
"""By name, in the order of `--help`."""


def with_resume(*rules: OnResume) -> list[Key]:
    return [key for key in KEYS.values() if key.on_resume in rules]


RESTORED = with_resume(OnResume.FIXED, OnResume.GROWS, OnResume.FREE)


def nested(values: Mapping[str, Any]) -> dict[str, Any]:
    """`{"budget.seconds": 1}` becomes `{"budget": {"seconds": 1}}`."""
    config: dict[str, Any] = {}
    for name, value in values.items():
        section, _, last = name.rpartition(".")
        (config.setdefault(section, {}) if section else config)[last] = value
    return config


def look_up(config: Mapping[str, Any], key: Key) -> Any:
    """A key's value in a nested config, or its default if the config lacks it."""
    section, _, last = key.name.rpartition(".")
    return (config.get(section, {}) if section else config).get(last, key.default)
