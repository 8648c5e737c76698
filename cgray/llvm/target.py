"""The machine that code is optimised and generated for."""

import functools
from ctypes import c_void_p
from dataclasses import dataclass

from cgray.llvm.engine import Engine, LlvmError

_RELOCATIONS = {"static": 1, "pic": 2, "dynamic-no-pic": 3, "ropi": 4, "rwpi": 5, "ropi-rwpi": 6}


@dataclass(frozen=True)
class Target:
    """What clang's driver chooses for a set of flags."""

    triple: str
    cpu: str = ""
    features: str = ""
    abi: str = ""
    relocation: str = "pic"
    effort: int = 2
    """The code generator's level: 3 for -O3, and 2 for -Oz."""
    options: tuple[str, ...] = ()
    """LLVM's own, from `-mllvm`. They hold whenever passes run or code is generated for it."""

    @property
    def is_gpu(self) -> bool:
        """If so, its code is PTX text, not an object."""
        return self.triple.startswith("nvptx")


@functools.cache
def machine(llvm: Engine, target: Target) -> int:
    """LLVM's TargetMachine. It is kept for the life of the process."""
    triple, found, message = target.triple.encode(), c_void_p(), c_void_p()
    if llvm.GetTargetFromTriple(triple, found, message):
        raise LlvmError(llvm.take_message(message.value))
    options = llvm.CreateTargetMachineOptions()
    llvm.TargetMachineOptionsSetCPU(options, target.cpu.encode())
    llvm.TargetMachineOptionsSetFeatures(options, target.features.encode())
    llvm.TargetMachineOptionsSetABI(options, target.abi.encode())
    llvm.TargetMachineOptionsSetRelocMode(options, _RELOCATIONS[target.relocation])
    llvm.TargetMachineOptionsSetCodeGenOptLevel(options, target.effort)
    made = llvm.CreateTargetMachineWithOptions(found, triple, options)
    llvm.DisposeTargetMachineOptions(options)
    return made
