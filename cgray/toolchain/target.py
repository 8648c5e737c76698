"""The machine that code is optimised and generated for."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self


@dataclass(frozen=True)
class Target:
    """What clang's driver chooses for a set of flags."""

    triple: str
    cpu: str = ""
    features: str = ""
    abi: str = ""
    relocation: str = "pic"
    effort: int = 2
    """The code generator's level: 3 for -O3, and 2 for -Oz."""
    options: tuple[str, ...] = ()
    """LLVM's options, from `-mllvm`. They apply whenever passes run or code is generated."""

    def with_options(self, added: Sequence[str]) -> Self:
        return dataclasses.replace(self, options=(*self.options, *added)) if added else self

    @property
    def is_gpu(self) -> bool:
        """Whether the target is an NVIDIA GPU, whose code is PTX text and not an object."""
        return self.triple.startswith("nvptx")

    @property
    def is_elf(self) -> bool:
        return not any(x in self.triple for x in ("nvptx", "wasm", "apple", "darwin", "macos"))

    @property
    def object_suffix(self) -> str:
        return ".ptx" if self.is_gpu else ".o"
