"""An installed libLLVM, through its C API and the one function that resets its options."""

import contextlib
import ctypes
from collections.abc import Mapping
from ctypes import CFUNCTYPE, c_char_p, c_void_p

from cgray.base.errors import CgrayError
from cgray.llvm import walker
from cgray.llvm.engine import Engine
from cgray.llvm.passes import catalogue
from cgray.toolchain.installations import Installation

# The C API's functions that initialise every target are inline, so the library lacks them.
_TARGETS = (
    *("AArch64", "AMDGPU", "ARM", "AVR", "BPF", "Hexagon", "LoongArch", "Mips", "MSP430", "NVPTX"),
    *("PowerPC", "RISCV", "Sparc", "SystemZ", "WebAssembly", "X86"),
)
_PARTS = ("TargetInfo", "Target", "TargetMC", "AsmPrinter", "AsmParser")
_RUN = CFUNCTYPE(c_void_p, c_void_p, c_char_p, c_void_p, c_void_p)
# What the catalogue names and LLVM 19 lacks, with what to run in its place.
_BEFORE_22 = {";switch-to-arithmetic": "", "unreachableblockelim": "no-op-function"}


def substitutes(version: str) -> Mapping[str, str]:
    """Pipelines for the actions that this version spells differently, so that all of them run."""
    return {
        name: entry.pipeline.replace(new, old)
        for name, entry in catalogue().items()
        for new, old in _BEFORE_22.items()
        if int(version.partition(".")[0]) < 22 and new in entry.pipeline
    }


class SystemEngine(Engine):
    def __init__(self, installation: Installation) -> None:
        try:
            self._library = ctypes.CDLL(str(installation.library))
        except OSError as error:
            raise CgrayError(f"Could not load {installation.library}: {error}") from None
        if int(self.version.partition(".")[0]) != installation.major:
            raise CgrayError(
                f"{installation.library} is LLVM {self.version}, but {installation.clang} is "
                f"version {installation.major}."
            )
        for target in _TARGETS:
            for part in _PARTS:
                with contextlib.suppress(AttributeError):  # A build may leave any of them out.
                    self._library[f"LLVMInitialize{target}{part}"]()
        self._options = CFUNCTYPE(c_void_p)(self.address("LLVMCreatePassBuilderOptions"))()
        self.runs_on_functions = hasattr(self._library, "LLVMRunPassesOnFunction")  # From LLVM 20.
        self.prints_use_order = installation.major >= 22

    def address(self, symbol: str) -> int:
        return ctypes.cast(self._library[symbol], c_void_p).value or 0

    def run_passes(self, module: int, pipeline: str, machine: int) -> None:
        self._run("LLVMRunPasses", module, pipeline, machine)

    def run_function_passes(self, function: int, pipeline: str, machine: int) -> None:
        self._run("LLVMRunPassesOnFunction", function, pipeline, machine)

    def _run(self, symbol: str, unit: int, pipeline: str, machine: int) -> None:
        if error := _RUN(self.address(symbol))(unit, pipeline.encode(), machine, self._options):
            raise self.take_error(error)

    def count_instructions(self, module: int) -> int:
        return walker.instructions(self, module)

    def assembles(self, triple: str) -> bool:
        return True
