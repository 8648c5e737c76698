"""`cgray udf`: bitcode for the CPU and the GPU, and signatures."""

import argparse
import sys
import warnings

from cgray.toolchain.ptx import DEFAULT_ARCH


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="cgray udf",
        usage="%(prog)s [options] FILE.cpp [-- CLANG_OPTION ...]",
        description="Compile C++17 functions into FILE_cpu.bc and FILE_gpu.bc, and list their "
        "signatures in FILE.ast. Whatever follows -- goes to clang.",
        allow_abbrev=False,
    )
    parser.add_argument("file", metavar="FILE.cpp")
    parser.add_argument("--arch", default=DEFAULT_ARCH, help="the GPU (default: %(default)s)")
    parser.add_argument("--cuda-path", metavar="DIR", help="link in this toolkit's maths library")
    parser.add_argument("--clang", metavar="PROGRAM", help="use this clang, not the bundled one")
    parser.add_argument("-o", "--out", metavar="DIR", help="write here, not beside the source")
    end = argv.index("--") if "--" in argv else len(argv)
    args, unknown = parser.parse_known_args(argv[:end])
    if unknown:
        parser.error(f"unknown: {' '.join(unknown)}. Give one file, and clang's options after --.")

    from cgray.udf import UdfWarning, compile_udf

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UdfWarning)
        compiled = compile_udf(
            args.file,
            options=argv[end + 1 :],
            arch=args.arch,
            cuda_path=args.cuda_path,
            clang=args.clang,
            out=args.out,
        )
    for warning in caught:
        print(f"warning: {warning.message}", file=sys.stderr)
    for path in filter(None, (compiled.cpu, compiled.gpu, compiled.ast)):
        print(path)
    return 0
