"""The assembler's listing, for the object that is shipped. It is that object's disassembly."""

import os
import re
import tempfile
from pathlib import Path

from cgray.cc import compiler
from cgray.cc.compilation import Compilation
from cgray.toolchain.command_line import Command

_TO_FILE = re.compile(r"(?:-Wa,(?:.*,)?|-Xassembler )-a[a-z]*=([^,]+).*")


def file(command: Command) -> Path | None:
    named = [match[1] for x in command.options("listing") if (match := _TO_FILE.fullmatch(x))]
    return Path(named[-1]) if named else None


def of(code: bytes, own: Compilation) -> bytes:
    """With its symbols, and with its source if it has debug information."""
    objdump = own.run("-print-prog-name=objdump").strip()
    with tempfile.TemporaryDirectory(prefix="cgray-") as scratch:
        Path(scratch, "unit.o").write_bytes(code)
        args = ["--syms", "--disassemble", "--reloc", "--source", f"{scratch}/unit.o"]
        text = compiler.run(objdump, args, own.command.directory, "write its listing")[0]
    return os.fsencode(text.replace(f"{scratch}/unit.o", own.path))
