"""Building cgray's own C files into shared libraries for this machine, on first use."""

import sys
from collections.abc import Sequence
from pathlib import Path

from cgray.base import scratch
from cgray.base.files import cached, digest
from cgray.toolchain import installations, triples, zig


def library(name: str, source: bytes, flags: Sequence[str]) -> Path:
    """Its undefined symbols are left for the process that loads it."""

    def build() -> bytes:
        with scratch.folder() as folder:
            code, shared = folder / "code.o", folder / "code.so"
            code.write_bytes(zig.compile_c(source, ["-O2", "-fPIC", *flags], f"compile {name}"))
            linker: list[str | Path] = ["ld.lld"]
            if sys.platform == "darwin":
                linker = [installations.find("system").clang, "-Wl,-undefined,dynamic_lookup"]
            zig.run([*linker, "-shared", code, "-o", shared], doing=f"link {name}")
            return shared.read_bytes()

    return cached("runtime", f"{name}-{digest(source, triples.host())}.so", build)
