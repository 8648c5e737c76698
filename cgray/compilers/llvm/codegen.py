"""Options of clang's code generator that a recipe may name.

None changes exported symbols, the ABI, unwind tables or floating-point results. A name keeps its
meaning for ever, as stored recipes rely on it.
"""

from collections.abc import Iterable

from cgray.base.errors import unknown

NO_MINSIZE = "no-minsize"
"""Generate code as -Os does. -Oz loads small constants by push and pop, which saves two bytes of
code on x86-64, and adds six to the unwind tables. It is an edit to the IR, so it has no flag."""

OPTIONS: dict[str, tuple[str, ...]] = {
    NO_MINSIZE: (),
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
}


def available(
    triple: str, clang_flags: Iterable[str], engine: str, *, checked: bool
) -> tuple[str, ...]:
    """The options worth trying. `checked` says whether each winner is run."""
    if triple.startswith(("nvptx", "wasm")):
        return ()
    unfit = set() if triple.startswith("x86_64") else {"no-cmov-conversion"}
    # With IPRA, callers rely on registers that the callee leaves alone, but shared libraries' stubs
    # and other targets' veneers overwrite some. IPRA is little used, so winners must also be run.
    if unfit or not checked or {"-fpic", "-fPIC"}.intersection(clang_flags):
        unfit.add("interprocedural-registers")
    if engine == "system-19":
        unfit.add("order-blocks-for-size")
    return tuple(name for name in OPTIONS if name not in unfit)


def flags(names: Iterable[str]) -> tuple[str, ...]:
    found: list[str] = []
    for name in names:
        if name not in OPTIONS:
            raise unknown("code generation option", name, OPTIONS)
        found += [word for option in OPTIONS[name] for word in ("-mllvm", option)]
    return tuple(found)
