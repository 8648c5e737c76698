"""Making one module of a program's units, as link-time optimisation does."""

from collections.abc import Container, Sequence

from cgray.llvm.module import Module
from cgray.toolchain.target import Target

_AVAILABLE_EXTERNALLY, _APPENDING, _INTERNAL, _PRIVATE = 1, 7, 8, 9
_KEPT_AS = {2: 5, 3: 6}
"""The weak linkage for each link-once one, which LLVM would drop if the module did not use it."""


def joined(units: Sequence[bytes], exported: Container[str], target: Target) -> bytes:
    """All but `exported` becomes internal, and what nothing then uses is dropped."""
    with Module(units[0], "image") as module:
        llvm = module.engine
        for unit in units[1:]:
            module.link(unit)
        for kind in ("Function", "Global", "GlobalAlias"):
            for value in module.each(kind):
                linkage = llvm.GetLinkage(value)
                if llvm.IsDeclaration(value) or linkage in (_AVAILABLE_EXTERNALLY, _APPENDING):
                    continue
                if linkage not in (_INTERNAL, _PRIVATE):
                    # A name that assembly gives may start with a mark against mangling.
                    if module.name(value).removeprefix("\x01") in exported:
                        llvm.SetLinkage(value, _KEPT_AS.get(linkage, linkage))
                        continue
                    llvm.SetLinkage(value, _INTERNAL)
                if kind != "GlobalAlias":
                    llvm.SetComdat(value, None)
        module.run("globaldce", target)
        module.verify()
        return module.bitcode()
