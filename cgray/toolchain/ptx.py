"""NVIDIA GPUs as a target. Their "object" is PTX, which is text, and needs no CUDA toolkit."""

import os
import re

from cgray.base.errors import UsageError

TRIPLE = "nvptx64-nvidia-cuda"
DEFAULT_ARCH = "sm_75"

# Finding a toolkit would change the PTX version from one machine to the next. With none, clang
# asks for 4.2; cancelling that leaves the oldest version that the architecture allows.
NO_TOOLKIT = (f"--cuda-path={os.devnull}", "-Xclang", "-target-feature", "-Xclang", "-ptx42")

_ARCH = r"sm_\d{2,3}[a-z]?"
_HEADER = re.compile(rb"(//.*\n|\n)*\.version \d")


def require_arch(arch: str) -> str:
    if not re.fullmatch(_ARCH, arch):
        raise UsageError(f"{arch!r} is not a GPU architecture, such as {DEFAULT_ARCH} or sm_90.")
    return arch


def arch_of(module_text: str) -> str:
    """The architecture that a module's functions were compiled for, or else the default."""
    found = re.search(f'"target-cpu"="({_ARCH})"', module_text)
    return found[1] if found else DEFAULT_ARCH


def flags(arch: str) -> tuple[str, ...]:
    """Clang's flags for turning NVVM IR into PTX. `-S` wins over a later `-c`."""
    return (f"--target={TRIPLE}", f"-march={arch}", *NO_TOOLKIT, "-S", "-fno-verbose-asm")


def is_ptx(code: bytes) -> bool:
    return _HEADER.match(code) is not None
