"""The stack that a linked image's deepest chain of calls needs, from its disassembly.

Each instruction is visited once, along its function's branches, with the registers whose values are
known. That gives the stack's depth at every call, however the frame was made. The calls then form
a graph, in which the longest path is taken.
"""

import re

from cgray.base import bounded, scratch
from cgray.toolchain import elf
from cgray.toolchain.stack_depth.calls import longest_chain
from cgray.toolchain.stack_depth.machines import MACHINES
from cgray.toolchain.stack_depth.program import Program
from cgray.toolchain.stack_depth.walk import Walk

_OBJDUMP_SECONDS = 120.0
_LINE = re.compile(r"^ *([0-9a-f]+):\t(.*)$", re.MULTILINE)


def deepest(image: bytes, objdump: str) -> int | None:
    """In bytes. None without symbols, for another processor, or if `objdump` can't read it."""
    binary = elf.Elf(image)
    if not (machine := MACHINES.get(binary.machine)):
        return None
    if binary.machine == elf.X86_64 and not binary.is_wide:
        return None
    if not (listing := _disassemble(image, objdump, machine.options)):
        return None
    program = Program(image, binary, machine, listing)
    if not (roots := program.roots()):
        return None
    for function in program.functions.values():
        Walk(program, function).run()
    return longest_chain(program, roots) + machine.call_bytes


def _disassemble(image: bytes, objdump: str, options: tuple[str, ...]) -> list[tuple[str, str]]:
    """Each instruction's address and text."""
    with scratch.folder() as folder:
        (folder / "image").write_bytes(image)
        command = [objdump, "-d", "-z", "--no-show-raw-insn", *options, str(folder / "image")]
        try:
            done = bounded.run(command, timeout=_OBJDUMP_SECONDS)
        except (OSError, bounded.OverLimit):
            return []
    return [] if done.returncode else _LINE.findall(done.stdout.decode(errors="replace"))
