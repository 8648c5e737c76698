"""Options of clang's code generator that a recipe may name.

None changes exported symbols, the ABI, unwind tables or floating-point results. A name keeps its
meaning for ever, as stored recipes rely on it.
"""

from collections.abc import Iterable

from cgray.base.errors import unknown

_TUNINGS = {f"tune-{name}": ("tune", name) for name in ("znver3", "skylake")}
"""The processor that x86-64 code is scheduled for. The instruction set stays as it was."""
SETTINGS: dict[str, tuple[str, bool | str]] = {
    "no-minsize": ("minsize", False),
    "frame-pointer": ("frame-pointer", True),
    **_TUNINGS,
}
"""Options that give every function a setting. They are edits to the IR, so they have no flags.

-Oz loads small constants by push and pop, which saves two bytes of code on x86-64, and adds six to
the unwind tables. Without `minsize` it does not, and with a frame pointer the tables need not say.
"""

OPTIONS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(SETTINGS, ()),
    "outline": ("-enable-machine-outliner=always",),
    "outline-again": ("-machine-outliner-reruns=2",),
    "outline-linkonce": ("-enable-linkonceodr-outlining",),
    "outline-8-bytes": ("-outliner-benefit-threshold=8",),
    "outline-16-bytes": ("-outliner-benefit-threshold=16",),
    "tail-merge-2": ("-tail-merge-size=2",),
    "order-blocks-for-size": ("-apply-ext-tsp-for-size",),
    "no-sink-splitting": ("-machine-sink-split=false",),
    "aggressive-machine-cse": ("-aggressive-machine-cse",),
    "no-machine-licm": ("-disable-machine-licm",),
    "no-machine-sink": ("-disable-machine-sink",),
    "no-machine-cse": ("-disable-machine-cse",),
    "no-lsr": ("-disable-lsr",),
    "no-block-placement": ("-disable-block-placement",),
    "no-shrink-wrap": ("-enable-shrink-wrap=false",),
    "no-scheduling": ("-enable-misched=false",),
    "no-constant-hoisting": ("-disable-constant-hoisting",),
    "no-codegen-prepare": ("-disable-cgp",),
    "no-cmov-conversion": ("-x86-cmov-converter=false",),
    "schedule-registers": ("-pre-RA-sched=list-burr",),
    "split-for-size": ("-split-spill-mode=size",),
    "interprocedural-registers": ("-enable-ipra",),
    "few-jump-tables": ("-min-jump-table-entries=12",),
    "dense-jump-tables": ("-optsize-jump-table-density=70",),
    "drop-costly-lsr": ("-lsr-drop-solution=true",),
    "merge-constants": ("-global-merge-on-const",),
    "schedule-source": ("-pre-RA-sched=source",),
    "schedule-parallel": ("-pre-RA-sched=list-ilp",),
    "no-tail-duplication": ("-disable-tail-duplicate",),
    "no-preheader-protection": ("-disable-preheader-prot",),
    "no-phi-edge-splitting": ("-disable-phi-elim-edge-splitting",),
    "no-late-sink": ("-disable-postra-machine-sink",),
    "no-argument-pushes": ("-no-x86-call-frame-opt",),
}
_FOR_X86_64 = {"no-cmov-conversion", "frame-pointer", "no-argument-pushes"}


def available(
    triple: str, clang_flags: Iterable[str], engine: str, level: str, *, checked: bool
) -> tuple[str, ...]:
    """The options worth trying. `checked` says whether each winner is run."""
    if triple.startswith(("nvptx", "wasm")):
        return ()
    is_x86_64 = triple.startswith("x86_64")
    unfit = {"merge-constants"} if is_x86_64 else set(_FOR_X86_64)
    # With IPRA, callers rely on registers that the callee leaves alone, but shared libraries' stubs
    # and other targets' veneers overwrite some. IPRA is little used, so winners must also be run.
    if not (is_x86_64 and checked) or {"-fpic", "-fPIC"}.intersection(clang_flags):
        unfit.add("interprocedural-registers")
    if not (is_x86_64 and level == "O3"):
        unfit.update(_TUNINGS)
    if engine == "system-19":
        unfit.add("order-blocks-for-size")
    return tuple(name for name in OPTIONS if name not in unfit)


def outlines(names: Iterable[str], triple: str) -> bool:
    """Whether repeated code may be moved into functions of its own. Only x86 must be asked to."""
    return "outline" in names or not triple.startswith(("x86", "i386", "i686"))


def flags(names: Iterable[str]) -> tuple[str, ...]:
    found: list[str] = []
    for name in names:
        if name not in OPTIONS:
            raise unknown("code generation option", name, OPTIONS)
        found += [word for option in OPTIONS[name] for word in ("-mllvm", option)]
    return tuple(found)
