"""The machine that code is optimised and generated for."""

from dataclasses import dataclass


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

    @property
    def is_gpu(self) -> bool:
        """Whether the target is an NVIDIA GPU, whose code is PTX text and not an object."""
        return self.triple.startswith("nvptx")

    @property
    def object_suffix(self) -> str:
        return ".ptx" if self.is_gpu else ".o"
