"""Compile a file of C++ user-defined functions into bitcode for a CPU and for an NVIDIA GPU."""

import os
import shlex
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from cgray.base.errors import CompileError, UsageError
from cgray.base.files import write_whole
from cgray.programs.source import read_file
from cgray.toolchain import ptx, zig
from cgray.toolchain.clang import to_object
from cgray.udf._clang import Clang, find_libdevice, require_suffix
from cgray.udf._signatures import Signature, read_definitions

__all__ = ["CompiledUdf", "Signature", "UdfWarning", "compile_udf"]

_Path = str | os.PathLike[str]


class UdfWarning(UserWarning):
    """Clang warned, or could not compile for the GPU."""


@dataclass(frozen=True)
class CompiledUdf:
    cpu: Path
    gpu: Path | None
    """None if the compilation for the GPU failed."""
    ast: Path
    signatures: tuple[Signature, ...]


def compile_udf(
    path: _Path,
    *,
    options: str | Sequence[str] = (),
    arch: str = ptx.DEFAULT_ARCH,
    cuda_path: _Path | None = None,
    clang: _Path | None = None,
    out: _Path | None = None,
) -> CompiledUdf:
    """Write FILE_cpu.bc, FILE_gpu.bc and FILE.ast, beside the source or in the folder `out`.

    `options` are for clang, as a list or as a shell would split them. `cuda_path` is a toolkit
    whose maths library to link in. `clang` replaces the bundled compiler.
    """
    source = Path(path).expanduser()
    read_file(source)
    require_suffix(source)
    ptx.require_arch(arch)
    flags = _split(options) if isinstance(options, str) else list(options)
    libdevice = None if cuda_path is None else find_libdevice(cuda_path)
    compiler = Clang.of_engine() if clang is None else Clang.installed(clang)

    for_cpu, remarks = compiler.cpu_bitcode(source, flags)
    if not for_cpu.startswith(b"BC"):
        raise UsageError(f"With the options {shlex.join(flags)}, clang does not write bitcode.")
    with read_definitions(compiler, source, flags) as definitions:
        signatures = tuple(definition.signature for definition in definitions)
    for_gpu, failure = None, ""
    try:
        bitcode = compiler.gpu_bitcode(source, flags, arch, libdevice)
        to_object(bitcode, ptx.flags(arch), "O3")  # Some IR has no PTX.
        for_gpu = bitcode
    except (CompileError, zig.TookTooLong) as error:
        failure = f"There is no GPU bitcode, only the CPU's. {error}"

    folder = source.parent if out is None else Path(out).expanduser()
    cpu, gpu, ast = (folder / f"{source.stem}{end}" for end in ("_cpu.bc", "_gpu.bc", ".ast"))
    try:
        gpu.unlink(missing_ok=True)
        write_whole(cpu, for_cpu)
        write_whole(ast, "".join(f"{signature}\n" for signature in signatures).encode())
        if for_gpu:
            write_whole(gpu, for_gpu)
    except OSError as error:
        raise UsageError(f"Could not write the results in {folder}: {error.strerror}.") from None
    # Warn last, so that the files are written even where warnings are errors.
    for message in filter(None, (remarks, failure)):
        warnings.warn(message, UdfWarning, stacklevel=2)
    return CompiledUdf(cpu, gpu if for_gpu else None, ast, signatures)


def _split(options: str) -> list[str]:
    try:
        return shlex.split(options)
    except ValueError as error:
        raise UsageError(f"Could not split the options as a shell would: {error}.") from None
