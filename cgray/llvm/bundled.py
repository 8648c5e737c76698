"""The LLVM inside llvmlite's wheel. This is the one file that touches private symbols.

llvmlite's own API lacks mem2reg, gvn, inline and the pipeline parser. Its Linux wheel holds them
all and keeps its symbol table, so we call them by address. Hence the exact pin on llvmlite.
"""

import ctypes
import importlib.util
import json
import platform
import struct
from ctypes import CFUNCTYPE, c_char_p, c_size_t, c_uint, c_void_p
from pathlib import Path
from typing import Any, NamedTuple

from cgray.base.errors import CgrayError
from cgray.base.files import cached, digest
from cgray.llvm.engine import RESET_OPTIONS, Engine
from cgray.toolchain.installations import require_bundled_platform

_ANCHOR = "LLVMPY_GetVersionInfo"
_PARSE_PIPELINE = (
    "_ZN4llvm11PassBuilder17parsePassPipelineERNS_11PassManagerINS_6ModuleENS_"
    "15AnalysisManagerIS2_JEEEJEEENS_9StringRefE"
)
_PARSE_FUNCTION_PIPELINE = _PARSE_PIPELINE.replace("6Module", "8Function")
_COUNT = "_ZNK4llvm6Module19getInstructionCountEv"
_CALLBACKS = "_ZNK4llvm11PassBuilder31getPassInstrumentationCallbacksEv"
_PRIVATE = (_PARSE_PIPELINE, _PARSE_FUNCTION_PIPELINE, _COUNT, _CALLBACKS, RESET_OPTIONS)
# The order of uses sways code generation, by over 1% at times, so bitcode must keep it.
_OWN_OPTIONS = ("-preserve-bc-uselistorder",)
_INITIALISERS = (
    "AllTargetInfos",
    "AllTargets",
    "AllTargetMCs",
    "AllAsmPrinters",
    "NativeAsmParser",
)
_SELF_TEST = b"define i32 @f() {\n %p = alloca i32\n %v = load i32, ptr %p\n ret i32 %v\n}"


class _Error(ctypes.Structure):
    """An llvm::Error, padded so that the C ABI returns it through a hidden pointer, as C++ does."""

    _fields_ = (("payload", c_size_t), ("padding", c_size_t * 3))


class _PassManager(NamedTuple):
    """The functions of llvmlite's pass manager for modules, or of that for functions."""

    create: Any
    parse: Any
    run: Any
    dispose: Any


class BundledEngine(Engine):
    has_known_layout = True

    def __init__(self) -> None:
        require_bundled_platform()
        # Importing llvmlite.binding would double a child's start-up, and none of it is needed.
        spec = importlib.util.find_spec("llvmlite")
        assert spec and spec.origin
        path = Path(spec.origin).with_name("binding") / "libllvmlite.so"
        library = ctypes.CDLL(str(path))
        key = digest(str(path), path.stat().st_size, path.stat().st_mtime_ns, _PRIVATE)
        self._offsets = json.loads(cached("symbols", key, lambda: _read_offsets(path)).read_bytes())
        self._base = (ctypes.cast(library[_ANCHOR], c_void_p).value or 0) - self._offsets[_ANCHOR]

        for name in _INITIALISERS:
            self._bind(f"LLVMPY_Initialize{name}", None, 0)()
        self.set_options(_OWN_OPTIONS)
        self._tuning = self._bind("LLVMPY_CreatePipelineTuningOptions", c_void_p, 0)()
        self._new_builder = self._bind("LLVMPY_CreatePassBuilder", c_void_p, 2)
        self._free_builder = self._bind("LLVMPY_DisposePassBuilder", None, 1)
        self._for_modules = self._manager("Module", _PARSE_PIPELINE)
        self._for_functions = self._manager("Function", _PARSE_FUNCTION_PIPELINE)
        self._callbacks = self._bind(_CALLBACKS, c_void_p, 1)
        self._count = self._bind(_COUNT, c_uint, 1)
        self._delete = CFUNCTYPE(None, c_void_p)(("_ZdlPv", library))
        self._self_test()

    def address(self, symbol: str) -> int:
        return self._base + self._offsets[symbol]

    def reset_options(self) -> None:
        super().reset_options()
        self.set_options(_OWN_OPTIONS)

    def run_passes(self, module: int, pipeline: str, machine: int) -> None:
        self._run(self._for_modules, module, pipeline, machine)

    def run_function_passes(self, function: int, pipeline: str, machine: int) -> None:
        self._run(self._for_functions, function, pipeline, machine)

    def _run(self, kind: _PassManager, unit: int, pipeline: str, machine: int) -> None:
        # A builder keeps dangling callbacks after a run, so it is never used twice.
        builder, manager = self._new_builder(machine, self._tuning), kind.create()
        try:
            text = pipeline.encode()
            if error := kind.parse(builder, manager, text, len(text)).payload & ~1:
                raise self.take_error(error)
            kind.run(manager, unit, builder)
        finally:
            callbacks = self._callbacks(builder)
            kind.dispose(manager)
            self._free_builder(builder)
            self._delete(callbacks)  # llvmlite allocates these 1.5 KB and never frees them.

    def count_instructions(self, module: int) -> int:
        return self._count(module)

    def assembles(self, triple: str) -> bool:
        return triple.startswith(f"{platform.machine()}-")  # The wheel parses only this machine's.

    def _manager(self, unit: str, parser: str) -> _PassManager:
        return _PassManager(
            self._bind(f"LLVMPY_CreateNew{unit}PassManager", c_void_p, 0),
            CFUNCTYPE(_Error, c_void_p, c_void_p, c_char_p, c_size_t)(self.address(parser)),
            self._bind(f"LLVMPY_RunNew{unit}PassManager", None, 3),
            self._bind(f"LLVMPY_DisposeNew{unit}PassManger", None, 1),
        )

    def _bind(self, symbol: str, result: Any, pointers: int) -> Any:
        return CFUNCTYPE(result, *[c_void_p] * pointers)(self.address(symbol))

    def _self_test(self) -> None:
        context = self.ContextCreate()
        module = self.parse(context, _SELF_TEST, "self-test")
        before = self.count_instructions(module)
        self.run_passes(module, "function(mem2reg)", 0)
        after = self.count_instructions(module)
        self.ContextDispose(context)
        if (before, after) != (3, 1):
            raise CgrayError("This build of llvmlite failed cgray's self-test. Reinstall it.")


def _read_offsets(path: Path) -> bytes:
    from elftools.elf.elffile import ELFFile

    offsets = {}
    with path.open("rb") as file:
        elf = ELFFile(file)
        if (table := elf.get_section_by_name(".symtab")) is not None:
            names = elf.get_section(table["sh_link"]).data()
            prefixes = (b"LLVM", *(name.encode() for name in _PRIVATE))
            # pyelftools takes many seconds to decode each of the 200,000 entries in full.
            for start, offset in struct.iter_unpack("<I4xQ8x", table.data()):
                if names.startswith(prefixes, start):
                    offsets[names[start : names.index(0, start)].decode()] = offset
    if not offsets.keys() >= {_ANCHOR, *_PRIVATE}:
        raise CgrayError(
            f"{path} lacks LLVM's pass pipeline parser. cgray needs llvmlite's own wheel, at the "
            "version that it pins: a stripped, conda or distribution build does not work."
        )
    return json.dumps(offsets).encode()
