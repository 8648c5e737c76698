"""What a linked ELF image takes of flash, RAM and stack."""

from cgray.toolchain import elf, objects, stack_depth


def metrics(image: bytes, objdump: str) -> dict[str, float]:
    """`size`, `ram` and, where it can be had, `stack`. `objdump` is the toolchain's, from GNU."""
    found: dict[str, float] = {"size": objects.sizes(image).total, "ram": ram(image)}
    if (stack := stack_depth.deepest(image, objdump)) is not None:
        found["stack"] = stack
    return found


def ram(image: bytes) -> int:
    """Data and bss, as `size` prints them. It counts code that runs from RAM as text."""
    flags, wanted = elf.ALLOCATED | elf.WRITABLE | elf.EXECUTABLE, elf.ALLOCATED | elf.WRITABLE
    return sum(x.size for x in elf.Elf(image).sections if x.flags & flags == wanted)
