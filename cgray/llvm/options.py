"""LLVM's command-line options, which hold for the whole process."""

from collections.abc import Sequence
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_int

from cgray.llvm.engine import engine


def set_options(options: Sequence[str]) -> None:
    words = [b"cgray", *(option.encode() for option in options)]
    signature = CFUNCTYPE(None, c_int, POINTER(c_char_p), c_char_p)
    parse = signature(engine().address("LLVMParseCommandLineOptions"))
    parse(len(words), (c_char_p * len(words))(*words), b"")
