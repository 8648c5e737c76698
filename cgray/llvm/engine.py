"""An engine is a build of LLVM: its C API, and a way to run pass pipelines."""

import ctypes
import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from ctypes import POINTER, c_char_p, c_int, c_int64, c_size_t, c_uint, c_uint64, c_void_p
from typing import Any

from cgray.base.errors import UsageError

_REF, _OUT = c_void_p, POINTER(c_void_p)

RESET_OPTIONS = "_ZN4llvm2cl25ResetAllOptionOccurrencesEv"
"""`cl::ResetAllOptionOccurrences`, which clang uses between compilations. The C API lacks it."""

# The C API, without its `LLVM` prefix: result, then arguments.
_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "AddAttributeAtIndex": (None, _REF, c_int, _REF),
    "AddCallSiteAttribute": (None, _REF, c_int, _REF),
    "AliasGetAliasee": (_REF, _REF),
    "ConstInt": (_REF, _REF, c_uint64, c_int),
    "ConstIntGetSExtValue": (c_int64, _REF),
    "ContextCreate": (_REF,),
    "ContextDispose": (None, _REF),
    "ContextSetDiagnosticHandler": (None, _REF, _REF, _REF),
    "ContextSetDiscardValueNames": (None, _REF, c_int),
    "CreateEnumAttribute": (_REF, _REF, c_uint, c_uint64),
    "CreateMemoryBufferWithMemoryRangeCopy": (_REF, c_char_p, c_size_t, c_char_p),
    "CreateStringAttribute": (_REF, _REF, c_char_p, c_uint, c_char_p, c_uint),
    "CreateTargetDataLayout": (_REF, _REF),
    "CreateTargetMachineOptions": (_REF,),
    "CreateTargetMachineWithOptions": (_REF, _REF, c_char_p, _REF),
    "DisposeErrorMessage": (None, _REF),
    "DisposeMemoryBuffer": (None, _REF),
    "DisposeMessage": (None, _REF),
    "DisposeModule": (None, _REF),
    "DisposeTargetData": (None, _REF),
    "DisposeTargetMachine": (None, _REF),
    "DisposeTargetMachineOptions": (None, _REF),
    "GetAlignment": (c_uint, _REF),
    "GetBasicBlockTerminator": (_REF, _REF),
    "GetBufferSize": (c_size_t, _REF),
    "GetBufferStart": (_REF, _REF),
    "GetCalledValue": (_REF, _REF),
    "GetDataLayoutStr": (c_char_p, _REF),
    "GetDiagInfoDescription": (_REF, _REF),
    "GetDiagInfoSeverity": (c_int, _REF),
    "GetEnumAttributeAtIndex": (_REF, _REF, c_int, c_uint),
    "GetEnumAttributeKindForName": (c_uint, c_char_p, c_size_t),
    "GetErrorMessage": (_REF, _REF),
    "GetFirstBasicBlock": (_REF, _REF),
    "GetFirstFunction": (_REF, _REF),
    "GetFirstGlobal": (_REF, _REF),
    "GetFirstGlobalAlias": (_REF, _REF),
    "GetFirstInstruction": (_REF, _REF),
    "GetFirstUse": (_REF, _REF),
    "GetFunctionCallConv": (c_uint, _REF),
    "GetInstructionOpcode": (c_int, _REF),
    "GetLinkage": (c_int, _REF),
    "GetModuleContext": (_REF, _REF),
    "GetNextBasicBlock": (_REF, _REF),
    "GetNextFunction": (_REF, _REF),
    "GetNextGlobal": (_REF, _REF),
    "GetNextGlobalAlias": (_REF, _REF),
    "GetNextInstruction": (_REF, _REF),
    "GetNumArgOperands": (c_uint, _REF),
    "GetNumSuccessors": (c_uint, _REF),
    "GetOperand": (_REF, _REF, c_uint),
    "GetOrInsertComdat": (_REF, _REF, c_char_p),
    "GetSourceFileName": (c_char_p, _REF, POINTER(c_size_t)),
    "GetStringAttributeAtIndex": (_REF, _REF, c_int, c_char_p, c_uint),
    "GetStringAttributeValue": (c_char_p, _REF, POINTER(c_uint)),
    "GetTarget": (c_char_p, _REF),
    "GetTargetFromTriple": (c_int, c_char_p, _OUT, _OUT),
    "GetValueName2": (c_char_p, _REF, POINTER(c_size_t)),
    "GetVersion": (None, POINTER(c_uint), POINTER(c_uint), POINTER(c_uint)),
    "Int32TypeInContext": (_REF, _REF),
    "IsACallBrInst": (_REF, _REF),
    "IsACallInst": (_REF, _REF),
    "IsAConstant": (_REF, _REF),
    "IsAConstantInt": (_REF, _REF),
    "IsAInlineAsm": (_REF, _REF),
    "IsAInvokeInst": (_REF, _REF),
    "IsDeclaration": (c_int, _REF),
    "IsGlobalConstant": (c_int, _REF),
    "LinkModules2": (c_int, _REF, _REF),
    "MDNodeInContext": (_REF, _REF, _OUT, c_uint),
    "MDStringInContext": (_REF, _REF, c_char_p, c_uint),
    "MoveBasicBlockAfter": (None, _REF, _REF),
    "ParseCommandLineOptions": (None, c_int, POINTER(c_char_p), c_char_p),
    "ParseIRInContext": (c_int, _REF, _REF, _OUT, _OUT),
    "PrintModuleToString": (_REF, _REF),
    "RemoveEnumAttributeAtIndex": (None, _REF, c_int, c_uint),
    "ReplaceAllUsesWith": (None, _REF, _REF),
    "SetAlignment": (None, _REF, c_uint),
    "SetComdat": (None, _REF, _REF),
    "SetLinkage": (None, _REF, c_int),
    "SetMetadata": (None, _REF, c_uint, _REF),
    "SetModuleDataLayout": (None, _REF, _REF),
    "SetModuleInlineAsm2": (None, _REF, c_char_p, c_size_t),
    "SetOperand": (None, _REF, c_uint, _REF),
    "SetSection": (None, _REF, c_char_p),
    "SetSourceFileName": (None, _REF, c_char_p, c_size_t),
    "SetTarget": (None, _REF, c_char_p),
    "StripModuleDebugInfo": (c_int, _REF),
    "TargetMachineEmitToMemoryBuffer": (c_int, _REF, _REF, c_int, _OUT, _OUT),
    "TargetMachineOptionsSetABI": (None, _REF, c_char_p),
    "TargetMachineOptionsSetCPU": (None, _REF, c_char_p),
    "TargetMachineOptionsSetCodeGenOptLevel": (None, _REF, c_int),
    "TargetMachineOptionsSetFeatures": (None, _REF, c_char_p),
    "TargetMachineOptionsSetRelocMode": (None, _REF, c_int),
    "VerifyModule": (c_int, _REF, c_int, _OUT),
    "WriteBitcodeToMemoryBuffer": (_REF, _REF),
}


class LlvmError(UsageError):
    """LLVM rejected a module, pipeline or target, and is still in good order."""


class Engine(ABC):
    """`engine.SetLinkage(...)` calls `LLVMSetLinkage`, and so on for the C API above."""

    runs_on_functions = True
    prints_use_order = True

    has_known_layout = False
    """Whether walker.c may read its values from memory."""

    @abstractmethod
    def address(self, symbol: str) -> int:
        """Where a function of the C API is in this process."""

    @abstractmethod
    def run_passes(self, module: int, pipeline: str, machine: int) -> None:
        """Run a pipeline in the syntax of `opt -passes=`. Raises `LlvmError` for bad syntax."""

    @abstractmethod
    def run_function_passes(self, function: int, pipeline: str, machine: int) -> None:
        """The same for one function, if `runs_on_functions`."""

    @abstractmethod
    def count_instructions(self, module: int) -> int: ...

    @abstractmethod
    def assembles(self, triple: str) -> bool:
        """Whether the engine can put this target's inline assembly in an object."""

    def __getattr__(self, name: str) -> Any:
        if name not in _SIGNATURES:
            raise AttributeError(name)
        function = ctypes.CFUNCTYPE(*_SIGNATURES[name])(self.address(f"LLVM{name}"))
        setattr(self, name, function)
        return function

    @property
    def version(self) -> str:
        parts = c_uint(), c_uint(), c_uint()
        self.GetVersion(*parts)
        return ".".join(str(part.value) for part in parts)

    def parse(self, context: int, data: bytes, name: str) -> int:
        """Read bitcode or text into a new module, which belongs to `context`."""
        module, message = c_void_p(), c_void_p()
        buffer = self.CreateMemoryBufferWithMemoryRangeCopy(data, len(data), name.encode())
        if self.ParseIRInContext(context, buffer, module, message):
            raise LlvmError(self.take_message(message.value).strip()[:2000])
        assert module.value
        return module.value

    def set_options(self, options: Sequence[str]) -> None:
        """Set LLVM's options for the process, ignoring clang's own. Prefer `options.applied`."""
        words = [b"cgray", *map(os.fsencode, options)]
        self.ParseCommandLineOptions(len(words), (c_char_p * len(words))(*words), b"")

    def reset_options(self) -> None:
        ctypes.CFUNCTYPE(None)(self.address(RESET_OPTIONS))()

    def take_message(self, message: int | None) -> str:
        """Copy and free a string that LLVM made."""
        text = ctypes.string_at(message) if message else b""
        self.DisposeMessage(message)
        return text.decode(errors="replace")

    def take_buffer(self, buffer: int | None) -> bytes:
        data = ctypes.string_at(self.GetBufferStart(buffer), self.GetBufferSize(buffer))
        self.DisposeMemoryBuffer(buffer)
        return data

    def take_error(self, error: int) -> LlvmError:
        message = self.GetErrorMessage(error)
        text = ctypes.string_at(message).decode(errors="replace")
        self.DisposeErrorMessage(message)
        return LlvmError(text)
