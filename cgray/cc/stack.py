"""`-fstack-usage` and the limits on stack frames, for the object that is shipped."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from cgray.toolchain import elf
from cgray.toolchain.command_line import Command

FLAG = "-fstack-usage"
_LIMIT = re.compile(r"-W(?:error=)?(?:stack-usage|frame-larger-than)=(\d+)")
_ROW = re.compile(r"^(.*):([^:\t]*)\t(\d+)\t(.*)$", re.MULTILINE)
_X86 = (3, elf.X86_64)
# Around a call of outlined code, the caller and the callee may each push the return address.
_OUTLINED_BYTES = {elf.ARM: 16, 183: 32, elf.X86_64: 16}


def is_wanted(command: Command) -> bool:
    return any(x == FLAG or _LIMIT.fullmatch(x) for x in command.words("report"))


def limits(command: Command) -> Iterator[str]:
    """The flags that bound a function's frame."""
    return filter(_LIMIT.fullmatch, command.words("report"))


def files(command: Command, source: str, output: str) -> list[Path]:
    """Where compilers write the figures. For a command that links, that varies by version."""
    if FLAG not in command.words("report"):
        return []
    stem, beside = Path(source).stem, Path(output).with_suffix(".su")
    if command.words("stage"):
        return [beside]
    return [Path(f"{output}-{stem}.su"), Path(f"a-{stem}.su"), Path(f"{stem}.su"), beside]


def from_clang(printed: bytes, code: bytes) -> bytes:
    """Clang's figures, with the bytes that it leaves out and GCC counts."""
    file, rows = elf.Elf(code), []
    for _, name, size, kind in _ROW.findall(os.fsdecode(printed)):
        extra = (4 << file.is_wide) * (file.machine in _X86)  # The return address.
        if name.startswith("OUTLINED_FUNCTION_"):
            extra = _OUTLINED_BYTES.get(file.machine, 0)
        rows.append(f":{name}\t{int(size) + extra}\t{kind}\n")
    return os.fsencode("".join(rows))


def located(usage: bytes, plain: bytes, source: str) -> bytes:
    """With each function's place in the source, as the plain build's file gives it."""
    places = {name: place for place, name, *_ in _ROW.findall(os.fsdecode(plain))}
    return os.fsencode(
        "".join(
            f"{places.get(name) or place or f'{source}:0:0'}:{name}\t{size}\t{kind}\n"
            for place, name, size, kind in _ROW.findall(os.fsdecode(usage))
        )
    )


def objections(command: Command, usage: bytes) -> Iterator[str]:
    for limit in filter(None, map(_LIMIT.fullmatch, command.words("report"))):
        for _, name, size, _ in _ROW.findall(os.fsdecode(usage)):
            if int(size) > int(limit[1]):
                yield f"{name} would use {size} bytes of stack, which is over {limit[0]}"
