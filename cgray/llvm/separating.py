"""Making a module's functions independent, so that any of them can be measured without the rest.

The result is for measuring only. It no longer means what the module did.
"""

from collections.abc import Container

from cgray.llvm.functions import (
    APPENDING,
    AVAILABLE_EXTERNALLY,
    EXTERNAL,
    INTERNAL,
    LOCAL,
    definitions,
)
from cgray.llvm.module import Module
from cgray.toolchain.target import Target

_DROP = "elim-avail-extern,globaldce"


def separate(module: Module, target: Target) -> None:
    """Keep the named functions and the constants that they read. The rest is only declared."""
    llvm = module.engine
    llvm.SetModuleInlineAsm2(module.pointer, b"", 0)
    for alias in list(module.each("GlobalAlias")):
        llvm.ReplaceAllUsesWith(alias, llvm.AliasGetAliasee(alias))
        llvm.SetLinkage(alias, INTERNAL)
    for number, variable in enumerate(module.each("Global")):
        if llvm.IsDeclaration(variable) or llvm.GetLinkage(variable) == APPENDING:
            continue
        llvm.SetComdat(variable, None)
        if llvm.IsGlobalConstant(variable) and llvm.GetLinkage(variable) in LOCAL:
            # With a section and an alignment, no function's passes may realign it for the others.
            llvm.SetAlignment(variable, llvm.GetAlignment(variable) or 1)
            if target.is_elf:
                llvm.SetSection(variable, f".rodata.{module.name(variable) or number}".encode())
        else:
            llvm.SetLinkage(variable, AVAILABLE_EXTERNALLY)
    for function in module.each("Function"):
        if not llvm.IsDeclaration(function):
            name = module.name(function) * (llvm.GetLinkage(function) != AVAILABLE_EXTERNALLY)
            llvm.SetLinkage(function, EXTERNAL if name else AVAILABLE_EXTERNALLY)
            # A comdat gives the function's code and tables sections of their own.
            is_grouped = name and target.is_elf
            group = llvm.GetOrInsertComdat(module.pointer, name.encode()) if is_grouped else None
            llvm.SetComdat(function, group)
    # A pass that makes a library call would otherwise add its attributes for later functions.
    module.run(f"{_DROP},inferattrs", target)


def keep_only(module: Module, names: Container[str], target: Target) -> None:
    """Cut a module that was separated down to these functions."""
    for name, function in definitions(module).items():
        if name not in names:
            module.engine.SetComdat(function, None)
            module.engine.SetLinkage(function, AVAILABLE_EXTERNALLY)
    module.run(_DROP, target)
