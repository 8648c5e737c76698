"""The clang that compiles a UDF, which may be the user's own, and its commands for each device."""

import os
import re
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, NamedTuple, Self

from cgray.base import bounded
from cgray.base.errors import CompileError, UsageError
from cgray.toolchain import clang, front_end, headers, installations, ptx, triples, zig

SUFFIXES = (".cpp", ".cc", ".cxx", ".c++", ".C", ".cu")
FLAGS = ("-std=c++17", "-DUDF_COMPILED", "-DNO_BOOST")
CPU_FLAGS = (
    *FLAGS,
    *(f"-D__{word}__=" for word in ("host", "device", "global", "constant")),
    "-D__forceinline__=inline",
)
OLDEST_CLANG = 19
MAX_OUTPUT_BYTES = 2 << 30

_INCLUDE = Path(__file__).with_name("include")
_QUESTION_SECONDS = 20.0
_DIAGNOSTIC_LINES = 20


class Output(NamedTuple):
    data: bytes
    warnings: str


@dataclass(frozen=True)
class Clang:
    program: tuple[str, ...]
    major: int
    includes: tuple[str, ...] = ()
    """Flags that locate the headers. An installed clang needs none."""
    timeout: float = zig.TIMEOUT_SECONDS

    @classmethod
    def of_engine(cls, timeout: float = zig.TIMEOUT_SECONDS) -> Self:
        """The clang that compiles benchmarks, which by default is the bundled one."""
        major = int(clang.version().partition(".")[0])
        if installed := installations.current():
            return cls((str(installed.clang),), major, (), timeout)
        includes = (f"--target={triples.host()}", *headers.include_flags(cxx=True))
        return cls((str(zig.home() / "zig"), "clang"), major, includes, timeout)

    @classmethod
    def installed(cls, name: str | os.PathLike[str]) -> Self:
        """A clang by path, or by its name on PATH, once it has proved usable."""
        path = _locate(Path(name).expanduser() if str(name).startswith("~") else name)
        asked = cls((path,), 0, timeout=_QUESTION_SECONDS)
        banner = asked.run(["--version"], f"ask {name} for its version").data
        if not (found := re.search(rb"clang version (\d+)", banner)):
            first = banner.decode(errors="replace").partition("\n")[0][:200]
            raise UsageError(f"{name} is not clang. Its --version says {first!r}.")
        major, newest = int(found[1]), cls.of_engine().major
        if not OLDEST_CLANG <= major <= newest:
            raise UsageError(
                f"{name} is clang {major}. cgray needs {OLDEST_CLANG} to {newest}, as its own LLVM "
                "reads no newer bitcode. Without a choice of clang, it uses the bundled one."
            )
        answer = asked.run(["-print-resource-dir"], f"ask {name} for its resource folder").data
        folder = Path(os.fsdecode(answer.strip()))
        if not (folder / "include/stddef.h").is_file():
            raise UsageError(
                f"The resource folder of {name}, {folder}, lacks include/stddef.h. Reinstall it."
            )
        return cls((path,), major)

    def cpu_bitcode(self, path: Path, options: Sequence[str]) -> Output:
        args = [*self._cpu(path, options), "-emit-llvm", "-c", "-o", "-"]
        return self.run(self._for_file(args, path), f"compile {path}")

    def write_tree(self, path: Path, options: Sequence[str], file: IO[bytes]) -> None:
        """Write the syntax tree as JSON. With the headers, it can take hundreds of megabytes."""
        args = [*self._cpu(path, options), "-w", "-fsyntax-only", "-Xclang", "-ast-dump=json"]
        self._run_into(file, self._for_file(args, path), f"list the functions of {path}")

    def gpu_bitcode(
        self, path: Path, options: Sequence[str], arch: str, libdevice: Path | None
    ) -> bytes:
        args = ["-O2", *FLAGS, "-fmath-errno", *options, "-w", "-Qunused-arguments"]
        args += ["-include", str(_INCLUDE / "cgray_gpu.h"), f"-I{_INCLUDE}", *self.includes]
        args += ["--cuda-device-only", f"--cuda-gpu-arch={arch}", "-nocudainc", "-nocudalib"]
        if self.major < 22:  # The standard library declares variadic functions.
            args += ["-Xclang", "-fcuda-allow-variadic-functions"]
        if libdevice:
            args += ["-Xclang", "-mlink-builtin-bitcode", "-Xclang", clang.as_argument(libdevice)]
        args += [*ptx.NO_TOOLKIT, "-emit-llvm", "-c", "-x", "cuda", clang.as_argument(path)]
        return self.run(self._for_file([*args, "-o", "-"], path), f"compile {path} for {arch}").data

    def run(self, args: Sequence[str], doing: str) -> Output:
        with tempfile.TemporaryFile(prefix="cgray-") as file:
            warnings = self._run_into(file, args, doing)
            file.seek(0)
            return Output(file.read(), warnings)

    def _cpu(self, path: Path, options: Sequence[str]) -> list[str]:
        return ["-O2", *CPU_FLAGS, *options, *self.includes, "-x", "c++", clang.as_argument(path)]

    def _for_file(self, args: Sequence[str], path: Path) -> list[str]:
        front_end.require_size(path, front_end.MAX_SOURCE_BYTES)
        return clang.for_file([*self.program, *args], path)[len(self.program) :]

    def _run_into(self, file: IO[bytes], args: Sequence[str], doing: str) -> str:
        limit = f'ulimit -c 0; ulimit -f {MAX_OUTPUT_BYTES // 512} 2>/dev/null; exec "$@"'
        command = ["/bin/sh", "-c", limit, "sh", *self.program, *args]
        timeout, memory = front_end.limits(self.timeout)
        try:
            done = bounded.run(command, stdout=file, timeout=timeout, memory=memory)
        except bounded.OverLimit as over:
            raise zig.refusal(over, doing, timeout, memory, None) from None
        lines = done.stderr.decode(errors="replace").strip().splitlines()
        shown = [line[:300] for line in lines[:_DIAGNOSTIC_LINES]]
        if done.returncode and os.fstat(file.fileno()).st_size >= MAX_OUTPUT_BYTES:
            raise CompileError(f"Could not {doing}: clang wrote over {MAX_OUTPUT_BYTES >> 20} MiB.")
        if done.returncode:
            raise CompileError.could_not(doing, *(shown or [f"It ended with {done.returncode}."]))
        return "\n".join(shown)


def find_libdevice(cuda_path: str | os.PathLike[str]) -> Path:
    """NVIDIA's maths library, which is all that cgray takes from a CUDA toolkit."""
    path = Path(cuda_path).expanduser() / "nvvm/libdevice/libdevice.10.bc"
    if not path.is_file():
        raise UsageError(f"{cuda_path} is not a CUDA toolkit: there is no {path}.")
    return path


def require_suffix(path: Path) -> None:
    if path.suffix not in SUFFIXES:
        raise UsageError(f"{path} is not a C++ file: it must end in one of {' '.join(SUFFIXES)}.")


def _locate(name: str | os.PathLike[str]) -> str:
    if found := shutil.which(name):
        return os.fspath(Path(found).absolute())
    if Path(name).is_dir():
        raise UsageError(f"The compiler {name} is a folder. Name the program, such as bin/clang.")
    if Path(name).exists():
        raise UsageError(f"The compiler {name} is not executable, or needs ./ before its name.")
    raise UsageError(f"The compiler {name} does not exist, and is not on PATH.")
