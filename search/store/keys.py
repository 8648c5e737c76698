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
from typing import TYPE_CHECKING, Any, NamedTuple

from cgray.base.choice import BUNDLED
from cgray.base.shell import DEFAULT_SECONDS

if TYPE_CHECKING:
    from cgray.base.places import Place
    from cgray.checks.check import Check
    from cgray.evaluation.objective import Objective
    from cgray.programs.benchmark import Benchmark


COMPILER_CHOICES = ("clang", "any", "own")
"""The values of `compiler` that name no GCC."""
GIVEN = "given"
"""The `start` of a run that `cgray evaluate` writes, whose results are its pairs as they are."""
ONLY_FOR_SEARCHES = ("benchmark", "algorithm", "seed", "budget", "passes", "start")
"""How the keys begin that `cgray evaluate` has no use for."""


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
    name: str
    """On the command line and in `run.json`, where a dot nests it."""
    field: str
    """Its name in `Keys`, and among the arguments of `sweep`."""
    is_nullable: bool
    kind: Kind
    default: Any
    on_resume: OnResume
    is_optional: bool
    """Whether a stored run may lack it. Such a run had the default."""


def _key(
    kind: Kind,
    default: Any,
    on_resume: OnResume = OnResume.FIXED,
    *,
    name: str = "",
    is_optional: bool = False,
) -> Any:
    """A field of `Keys`. `name` is needed only if it differs from the field's."""
    metadata = {"name": name, "details": (kind, default, on_resume, is_optional)}
    if isinstance(default, dict):
        return dataclasses.field(default_factory=dict, metadata=metadata)
    return dataclasses.field(default=default, metadata=metadata)


@dataclass(frozen=True, kw_only=True)
class Keys:
    """The docstring of a field is its help."""

    benchmark: tuple[str | Benchmark, ...] = _key(Kind.PATHS, ("qsort",), OnResume.GROWS)
    """A name (qsort), a dataset (builtin, musl:100), a .c, .cpp, .ll or .bc file, a folder, a
    compile_commands.json, a list, or @FILE for a file with one name a line."""
    build: str = _key(Kind.TEXT, "", is_optional=True)
    """For cgray tune: a shell command that builds your project from clean through cgray-cc."""
    image: str = _key(Kind.TEXT, "", is_optional=True)
    """The linked file that build makes, to be tuned as a whole. {} in check is then a candidate
    image, and at_most also takes ram, stack and executed."""
    start_from: str = _key(Kind.TEXT, "", name="from", is_optional=True)
    """An earlier run or export of the image, whose recipe the search starts from."""
    exclude: tuple[str, ...] = _key(Kind.LIST, ())
    """Files to leave alone, as folders and patterns: exclude=tests,*_test.c. For an image it also
    takes the names of functions and variables."""
    harmless: tuple[str, ...] = _key(Kind.LIST, (), OnResume.FREE, is_optional=True)
    """What keeps units with the project's compiler, but makes no difference to yours: flags,
    patterns of flags, and functions that your link provides. harmless=-mfix-*,memmove"""
    objective: str | Objective = _key(Kind.TEXT, "instructions")
    """What to minimise: instructions (of IR), size (of text and data), runtime, executed (by
    QEMU, for check), a metric that measure gives, or your own package:Class. With GCC the default
    is size."""
    baseline: str = _key(Kind.TEXT, "", is_optional=True)
    """The level to beat: Oz, which for GCC is Os, or O3. By default it is O3 only for speed."""
    start: str = _key(Kind.TEXT, "baseline", is_optional=True)
    """scratch keeps clang's pipelines out of the searches, which start from no passes. Ratios are
    still against the baseline, and may be below 1."""
    compiler: str = _key(Kind.TEXT, "clang", is_optional=True)
    """clang, or a GCC by name or path. For a compile_commands.json: clang, own for the project's
    GCC, or any for both."""
    parameters: tuple[str, ...] = _key(Kind.LIST, (), is_optional=True)
    """The compiler's options to search: names, NAME:LOW..HIGH, and the sets default and none. With
    clang, only auto searches any unless this is given."""
    measure: str = _key(Kind.TEXT, "", is_optional=True)
    """A shell command whose last line is a JSON object of a candidate's metrics. {} is as for
    check."""
    at_most: Mapping[str, float] = _key(Kind.MULTIPLES, {}, is_optional=True)
    """at_most.METRIC=1.05 lets a winner's metric be at most that multiple of the baseline's."""
    noisy: tuple[str, ...] = _key(Kind.LIST, (), is_optional=True)
    """The metrics that vary from run to run."""
    evaluations: int | None = _key(Kind.WHOLE, 2000, OnResume.GROWS, name="budget.evaluations")
    """A search ends at whichever comes first. Giving one lifts the other's default."""
    seconds: float | None = _key(Kind.NUMBER, 30.0, OnResume.GROWS, name="budget.seconds")
    share: str = _key(Kind.TEXT, "equal")
    """equal gives each benchmark that budget. bytes makes it the mean, and gives more to more
    code."""
    seed: int = _key(Kind.WHOLE, 0, OnResume.UNSTORED)
    seeds: tuple[int, ...] = _key(Kind.SEEDS, 1, OnResume.GROWS)
    """A count, from seed upwards, or a list."""
    passes: tuple[str, ...] = _key(Kind.LIST, ("default",))
    """The actions to choose from: names, opt pipeline text, and the sets default and all."""
    out: Place | None = _key(Kind.TEXT, None, OnResume.UNSTORED)
    """The run folder, or a URI such as s3://bucket/run. null is a new one under runs/."""
    resume: bool = _key(Kind.FLAG, False, OnResume.UNSTORED)
    """true continues or extends the run in out, with the keys that it had."""
    copt: str = _key(Kind.COMMAND_WORDS, "")
    """Extra flags for the compiler, split as a shell would."""
    target: str = _key(Kind.TEXT, "")
    """Another machine's triple, such as thumbv7em-none-eabi, riscv32-none-elf or wasm32-wasi."""
    cpu: str = _key(Kind.TEXT, "")
    """Its core or instruction set, such as cortex-m4 or rv32imac."""
    sysroot: str = _key(Kind.TEXT, "")
    """The folder that holds its C library's include or usr/include."""
    engine: str = _key(Kind.TEXT, BUNDLED)
    """Or system, for an installed LLVM, or system-19 to name a version."""
    args: str = _key(Kind.COMMAND_WORDS, "", name="program.args")
    """How to run your own program, so that winners are checked on real input. Its arguments are
    split as a shell would."""
    stdin: str = _key(Kind.TEXT, "", name="program.stdin")
    """A file."""
    inputs: tuple[str, ...] = _key(Kind.PATHS, (), name="program.inputs")
    """Files to copy into the folder where it runs."""
    outputs: tuple[str, ...] = _key(Kind.LIST, (), name="program.outputs")
    """Files that it writes there."""
    confirm_args: str = _key(Kind.COMMAND_WORDS, "", name="confirm.args", is_optional=True)
    """For runtime: a second input, which nothing is tuned on, and on which a gain must hold. These
    three replace the program.* keys of the same names."""
    confirm_stdin: str = _key(Kind.TEXT, "", name="confirm.stdin", is_optional=True)
    confirm_inputs: tuple[str, ...] = _key(Kind.PATHS, (), name="confirm.inputs", is_optional=True)
    check: str | Check = _key(Kind.TEXT, "")
    """A shell command that exits 0 if a candidate is correct: check="qemu-arm {}". {} is the
    program, or the object if that does not link alone. {}.o is always the object. Without {}, it
    runs after the searches with CGRAY_RUN set, and must rebuild your project through cgray-cc and
    test it. It may also be your own package:Class."""
    check_local: bool = _key(Kind.FLAG, False, OnResume.FREE, is_optional=True)
    """true runs your check, measure and objective only on this machine, one at a time, as a board
    that is plugged into it needs."""
    check_seconds: float = _key(Kind.NUMBER, DEFAULT_SECONDS, OnResume.FREE)
    """The limit for one run of those."""
    compare: bool = _key(Kind.FLAG, True, OnResume.FREE, is_optional=True)
    """false leaves a winner that nothing runs unchecked. Otherwise its functions run beside the
    reference's in an emulator."""
    limit_seconds: float = _key(Kind.NUMBER, 30.0, name="limits.seconds")
    """For one evaluation. A candidate that passes a limit is logged as timeout or oom."""
    limit_memory_mb: int = _key(Kind.WHOLE, 4096, name="limits.memory_mb")
    workers: int | None = _key(Kind.WHOLE, None, OnResume.FORGOTTEN)
    """Ray actors. null is every CPU in the cluster, and 0 runs without Ray."""
    address: str | None = _key(Kind.TEXT, None, OnResume.FORGOTTEN, name="cluster.address")
    """HOST:PORT of an existing Ray cluster's head. null is a private cluster, on loopback."""
    max_workers: int | None = _key(Kind.WHOLE, None, OnResume.FORGOTTEN, name="cluster.max_workers")
    """The most CPUs to ask that cluster's autoscaler for. null uses only what it already has."""
    workers_per_coordinator: int = _key(
        Kind.WHOLE, 16, OnResume.FORGOTTEN, name="cluster.workers_per_coordinator"
    )


KEYS = {
    name: Key(name, x.name, str(x.type).endswith("| None"), *x.metadata["details"])
    for x in dataclasses.fields(Keys)
    for name in [x.metadata["name"] or x.name]
}
"""By name, in the order of `--help`."""


def default_objective(compiler: str) -> str:
    """GCC has no IR instructions to count."""
    return KEYS["objective"].default if compiler in ("clang", "any") else "size"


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
