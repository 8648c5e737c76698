"""Features from one native walk of a module. The same loop in Python takes 100 times as long."""

import ctypes
import functools
from ctypes import c_char_p, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any, NamedTuple

from cgray.llvm.engine import Engine
from cgray.toolchain import native, zig

# In the order of the C API's LLVMOpcode. Numbers 0 and 6 are unused.
OPCODES = """
    unknown ret br switch indirectbr invoke unknown unreachable add fadd sub fsub mul fmul udiv
    sdiv fdiv urem srem frem shl lshr ashr and or xor alloca load store getelementptr trunc zext
    sext fptoui fptosi uitofp sitofp fptrunc fpext ptrtoint inttoptr bitcast icmp fcmp phi call
    select userop1 userop2 va_arg extractelement insertelement shufflevector extractvalue
    insertvalue fence cmpxchg atomicrmw resume landingpad addrspacecast cleanupret catchret
    catchpad cleanuppad catchswitch fneg callbr freeze ptrtoaddr
""".split()  # noqa: SIM905
_SLOTS = (*OPCODES, *["unknown"] * (128 - len(OPCODES)))
_OPCODE_NAMES = (c_char_p * len(_SLOTS))(*map(str.encode, _SLOTS))


class Graph(NamedTuple):
    """ProGraML's graph as flat tables, which cross a socket far faster than objects."""

    nodes: bytes
    """Three int32 a node: type, function and block."""
    edges: bytes
    """Four int32 an edge: source, target, flow and position."""
    labels: bytes
    """Two NUL-ended strings a node: text and full text."""
    names: bytes
    """NUL-ended strings: the triple, the data layout, then each function's name."""


class _Buffer(ctypes.Structure):
    _fields_ = (("data", c_void_p), ("size", c_size_t), ("capacity", c_size_t))


@functools.cache
def count_names() -> tuple[str, ...]:
    """What each number from `count` means: an opcode, or the name of a feature."""
    return (*_SLOTS, *_library().tally_names().decode().split())


def count(llvm: Engine, module: int, *, detailed: bool) -> bytes:
    """An int64 for each of `count_names`. Without `detailed`, only opcodes and totals are set."""
    counts = (c_int64 * len(count_names()))()
    _library().count(_table(llvm), module, detailed, llvm.has_known_layout, counts)
    return bytes(counts)


def instructions(llvm: Engine, module: int) -> int:
    """Count a module's instructions, which LLVM's C API has no function for."""
    counts = (c_int64 * len(count_names()))()
    _library().count(_table(llvm), module, False, llvm.has_known_layout, counts)
    return counts[count_names().index("TotalInsts", len(_SLOTS))]


def graph(llvm: Engine, module: int) -> Graph:
    buffers = (_Buffer * len(Graph._fields))()
    _library().build_graph(_table(llvm), module, _OPCODE_NAMES, buffers)
    try:
        return Graph(*(ctypes.string_at(buffer.data, buffer.size) for buffer in buffers))
    finally:
        _library().free_graph(buffers)


@functools.cache
def _table(llvm: Engine) -> Any:
    """The addresses of the C API's functions that walker.c calls."""
    names = _library().api_names().decode().split()
    # Before LLVM 22 a switch's case values are operands, and this function does not exist.
    absent = () if int(llvm.version.split(".")[0]) >= 22 else ("GetSwitchCaseValue",)
    addresses = [None if name in absent else llvm.address(f"LLVM{name}") for name in names]
    return (c_void_p * len(addresses))(*addresses)


@functools.cache
def _library() -> ctypes.CDLL:
    source = Path(__file__).with_suffix(".c").read_bytes()
    flags = ["-nostdinc", f"-isystem{zig.home() / 'lib/include'}"]
    library = ctypes.CDLL(str(native.library("walker", source, flags)))
    library.api_names.restype = library.tally_names.restype = c_char_p
    library.count.argtypes = (c_void_p, c_void_p, c_int, c_int, c_void_p)
    library.build_graph.argtypes = (c_void_p,) * 4
    return library
