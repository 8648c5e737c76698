"""A module of LLVM IR, and the few things that the rest of cgray may do to one."""

import functools
import re
from collections.abc import Iterator, Sequence
from ctypes import CFUNCTYPE, c_size_t, c_uint, c_void_p
from typing import Any, Self

from cgray.llvm import options
from cgray.llvm.engine import Engine, LlvmError
from cgray.llvm.loading import engine
from cgray.toolchain.target import Target

FUNCTION_INDEX = -1
"""The index of a function's own attributes, as against its result's or a parameter's."""
_SEVERITY_ERROR = 0
_RETURN_STATUS = 2
_ASSEMBLY_FILE, _OBJECT_FILE = 0, 1
# External, weak, weak ODR and common: the definitions that other objects may rely on.
_EXPORTED_LINKAGES = (0, 5, 6, 14)
_RELOCATIONS = {"static": 1, "pic": 2, "dynamic-no-pic": 3, "ropi": 4, "rwpi": 5, "ropi-rwpi": 6}
_ASSEMBLY = re.compile(r'\basm (?:\w+ )*"')


class _LlvmContext:
    """An LLVMContext. Each module has one, as a shared one leaks types and renames structs."""

    def __init__(self, llvm: Engine) -> None:
        self._llvm = llvm
        self.pointer = llvm.ContextCreate()
        errors: list[str] = []
        self._errors = errors

        def record(info: int, _: int) -> None:
            if llvm.GetDiagInfoSeverity(info) == _SEVERITY_ERROR:
                errors.append(llvm.take_message(llvm.GetDiagInfoDescription(info)))

        # Without a handler, LLVM exits the process on any error.
        self._handler = CFUNCTYPE(None, c_void_p, c_void_p)(record)
        llvm.ContextSetDiagnosticHandler(self.pointer, self._handler, None)

    def raise_errors(self) -> None:
        if self._errors:
            first = self._errors[0]
            self._errors.clear()
            raise LlvmError(first)

    def __del__(self) -> None:
        self._llvm.ContextDispose(self.pointer)  # This frees its modules too.


class Module:
    """IR parsed from bitcode or text. A failed assertion in LLVM aborts the whole process."""

    def __init__(self, data: bytes, name: str = "module", *, local_names: bool = True) -> None:
        """Drop `local_names` to use the bitcode as a key: they are stored in no fixed order."""
        self.engine = engine()
        self._context = _LlvmContext(self.engine)
        self.engine.ContextSetDiscardValueNames(self._context.pointer, not local_names)
        self.pointer = self.engine.parse(self._context.pointer, data, name)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self.pointer:
            self.engine.DisposeModule(self.pointer)
            self.pointer = 0
            del self._context

    def run(self, pipeline: str, target: Target) -> None:
        with options.applied(self.engine, target.options):
            self.engine.run_passes(self.pointer, pipeline, _machine(self.engine, target))
        self._context.raise_errors()

    def run_on(self, function: int, pipeline: str, target: Target, added: Sequence[str]) -> None:
        """Run function passes on one function, with further options. See `runs_on_functions`."""
        with options.applied(self.engine, (*target.options, *added)):
            self.engine.run_function_passes(function, pipeline, _machine(self.engine, target))
        self._context.raise_errors()

    def rename_source(self, name: bytes) -> bytes:
        """Returns the name of the source file that it had."""
        old = self.engine.GetSourceFileName(self.pointer, c_size_t())
        self.engine.SetSourceFileName(self.pointer, name, len(name))
        return old

    def instruction_count(self) -> int:
        return self.engine.count_instructions(self.pointer)

    def verify(self) -> None:
        message = c_void_p()
        broken = self.engine.VerifyModule(self.pointer, _RETURN_STATUS, message)
        text = self.engine.take_message(message.value)
        if broken:
            raise LlvmError(f"The IR is invalid: {text.strip()[:1000]}")

    def text(self, *, with_use_order: bool = False) -> str:
        if with_use_order and self.engine.prints_use_order:
            with options.applied(self.engine, ("-preserve-ll-uselistorder",)):
                return self.text()
        return self.engine.take_message(self.engine.PrintModuleToString(self.pointer))

    def bitcode(self) -> bytes:
        return self.engine.take_buffer(self.engine.WriteBitcodeToMemoryBuffer(self.pointer))

    def link(self, data: bytes) -> None:
        """Link another module's bitcode or text into this one."""
        self.engine.LinkModules2(
            self.pointer, self.engine.parse(self._context.pointer, data, "linked")
        )
        self._context.raise_errors()

    def can_emit(self, target: Target) -> bool:
        """False if the module holds inline assembly that only clang can read for this target."""
        return self.engine.assembles(target.triple) or not _ASSEMBLY.search(self.text())

    def emit_object(self, target: Target) -> bytes:
        """An object for measuring only, as its C++ constructors would never run.

        Generating code changes the module, so call this last.
        """
        llvm, message, buffer = self.engine, c_void_p(), c_void_p()
        kind = _ASSEMBLY_FILE if target.is_gpu else _OBJECT_FILE
        with options.applied(llvm, target.options):
            # A machine reads some options when it is made, so one is made under these.
            machine = _new_machine(llvm, target)
            failed = llvm.TargetMachineEmitToMemoryBuffer(
                machine, self.pointer, kind, message, buffer
            )
            llvm.DisposeTargetMachine(machine)
        if failed:
            raise LlvmError(llvm.take_message(message.value))
        data = llvm.take_buffer(buffer.value)
        self._context.raise_errors()
        return data

    @property
    def triple(self) -> str:
        return self.engine.GetTarget(self.pointer).decode()

    def default_to(self, target: Target) -> None:
        """Fill in the triple and data layout if the module has none."""
        llvm = self.engine
        if not self.triple:
            llvm.SetTarget(self.pointer, target.triple.encode())
        if not llvm.GetDataLayoutStr(self.pointer):
            layout = llvm.CreateTargetDataLayout(_machine(llvm, target))
            llvm.SetModuleDataLayout(self.pointer, layout)
            llvm.DisposeTargetData(layout)

    def exported_symbols(self) -> frozenset[str]:
        return frozenset(
            self.name(value)
            for kind in ("Function", "Global", "GlobalAlias")
            for value in self.each(kind)
            if not self.engine.IsDeclaration(value)
            and self.engine.GetLinkage(value) in _EXPORTED_LINKAGES
        )

    def imported_functions(self) -> frozenset[str]:
        return frozenset(map(self.name, filter(self.engine.IsDeclaration, self.each("Function"))))

    def allow_optimisation(self) -> None:
        """Drop debug information, `optnone`, and the `noinline` that -O0 adds with it."""
        self.engine.StripModuleDebugInfo(self.pointer)
        for function in self.each("Function"):
            if self.has_attribute(function, "optnone"):
                self.remove_attribute(function, "optnone")
                self.remove_attribute(function, "noinline")

    def prefer_size(self) -> None:
        """Add `minsize` and `optsize` to functions, as clang -Oz does."""
        for function in self.each("Function"):
            if not self.name(function).startswith("llvm."):
                self.add_attribute(function, "minsize")
                self.add_attribute(function, "optsize")

    def each(self, kind: str) -> Iterator[int]:
        """The module's values of one kind: `Function`, `Global` or `GlobalAlias`."""
        value: Any = getattr(self.engine, f"GetFirst{kind}")(self.pointer)
        while value:
            yield value
            value = getattr(self.engine, f"GetNext{kind}")(value)

    def name(self, value: int) -> str:
        return (self.engine.GetValueName2(value, c_size_t()) or b"").decode(errors="replace")

    def attribute(self, name: str) -> int:
        return self.engine.GetEnumAttributeKindForName(name.encode(), len(name))

    def new_attribute(self, name: str) -> int:
        return self.engine.CreateEnumAttribute(self._context.pointer, self.attribute(name), 0)

    def has_attribute(self, function: int, name: str) -> bool:
        kind = self.attribute(name)
        return bool(self.engine.GetEnumAttributeAtIndex(function, FUNCTION_INDEX, kind))

    def add_attribute(self, function: int, name: str) -> None:
        self.engine.AddAttributeAtIndex(function, FUNCTION_INDEX, self.new_attribute(name))

    def remove_attribute(self, function: int, name: str) -> None:
        self.engine.RemoveEnumAttributeAtIndex(function, FUNCTION_INDEX, self.attribute(name))

    def string_attribute(self, function: int, key: str) -> int | None:
        """A handle to a function's string attribute. Equal values have equal handles."""
        return self.engine.GetStringAttributeAtIndex(
            function, FUNCTION_INDEX, key.encode(), len(key)
        )

    def string_attribute_value(self, function: int, key: str) -> str:
        if not (attribute := self.string_attribute(function, key)):
            return ""
        return (self.engine.GetStringAttributeValue(attribute, c_uint()) or b"").decode()

    def set_string_attribute(self, function: int, key: str, value: str) -> None:
        made = self.engine.CreateStringAttribute(
            self._context.pointer, key.encode(), len(key), value.encode(), len(value)
        )
        self.engine.AddAttributeAtIndex(function, FUNCTION_INDEX, made)


@functools.cache
def _machine(llvm: Engine, target: Target) -> int:
    """The TargetMachine for a target's passes. It is kept for the life of the process."""
    return _new_machine(llvm, target)


def _new_machine(llvm: Engine, target: Target) -> int:
    triple, found, message = target.triple.encode(), c_void_p(), c_void_p()
    if llvm.GetTargetFromTriple(triple, found, message):
        raise LlvmError(llvm.take_message(message.value))
    settings = llvm.CreateTargetMachineOptions()
    llvm.TargetMachineOptionsSetCPU(settings, target.cpu.encode())
    llvm.TargetMachineOptionsSetFeatures(settings, target.features.encode())
    llvm.TargetMachineOptionsSetABI(settings, target.abi.encode())
    llvm.TargetMachineOptionsSetRelocMode(settings, _RELOCATIONS[target.relocation])
    llvm.TargetMachineOptionsSetCodeGenOptLevel(settings, target.effort)
    made = llvm.CreateTargetMachineWithOptions(found, triple, settings)
    llvm.DisposeTargetMachineOptions(settings)
    return made
