"""Choosing calls to a UDF's scalar functions, and the harness that makes them."""

import dataclasses
import itertools
import math
import random
import re
import struct
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from cgray.base.errors import CompileError
from cgray.programs.benchmark import Benchmark
from cgray.programs.harness import c_string, compile_harness, trial_object
from cgray.programs.unit import TranslationUnit
from cgray.toolchain.execution import execute

CALLS_PER_FUNCTION = 256
MAX_FUNCTIONS = 500
SCREEN_SECONDS = 60.0

_HARNESS = Path(__file__).with_name("harness")
_SIGNED = {"signed char": 8, "short": 16, "int": 32, "long": 64, "long long": 64}
_RANGES = {
    **{name: (-(1 << bits - 1), (1 << bits - 1) - 1) for name, bits in _SIGNED.items()},
    **{f"unsigned {x.removeprefix('signed ')}": (0, (1 << n) - 1) for x, n in _SIGNED.items()},
    "char": (-128, 127),
    "bool": (0, 1),
}
_LARGEST = {"float": 3.4028234663852886e38, "double": 1.7976931348623157e308}
SCALARS = frozenset({*_RANGES, *_LARGEST})

_NUMBER = re.compile(rb"(?<![\w.])(?:0[xX][0-9a-fA-F]{1,16}|\d{1,20}(?:\.\d{1,20})?)")
_SANITISE = (
    "-O0",
    "-fsanitize=undefined,float-cast-overflow",
    "-fno-sanitize=vptr,function",
    "-fsanitize-trap=all",
    "-fsanitize-coverage=trace-pc,no-prune",
)


class ScalarFunction(NamedTuple):
    name: str
    symbol: str
    result: str
    parameters: tuple[str, ...]


class UdfCall(NamedTuple):
    function: ScalarFunction
    arguments: tuple[float, ...]


def generate_calls(functions: Sequence[ScalarFunction], source: bytes) -> list[UdfCall]:
    """Calls with seeded arguments. They include the source's numbers, which branches often test."""
    numbers = sorted({_number(text) for text in _NUMBER.findall(source)}) or [0]
    calls = []
    for function in functions[:MAX_FUNCTIONS]:
        rng = random.Random(function.symbol)
        for _ in range(CALLS_PER_FUNCTION if function.parameters else 2):
            # Half the time one style serves every argument, or all would rarely be small at once.
            style = rng.randrange(5) if rng.random() < 0.5 else None
            values = (
                _argument(rng, kind, rng.randrange(5) if style is None else style, numbers)
                for kind in function.parameters
            )
            calls.append(UdfCall(function, tuple(values)))
    return calls


def well_defined(
    calls: Sequence[UdfCall], unit: TranslationUnit, benchmark: Benchmark
) -> list[UdfCall]:
    """The calls that soon return, with no trap, exception or undefined behaviour."""
    code = trial_object(unit.data, "c++-cpp-output", [*unit.flags, *_SANITISE])
    execution = dataclasses.replace(benchmark.execution, harness=harness(calls, "udf_screen.c"))
    program = dataclasses.replace(benchmark, execution=execution).link(code)
    run = execute(program, execution, SCREEN_SECONDS)
    if run.status != 0 or len(run.last_line) != len(calls):
        raise CompileError.could_not("choose arguments", f"the trial run {run.ending}")
    return list(itertools.compress(calls, map(int, run.last_line)))


def harness(calls: Sequence[UdfCall], source: str = "udf.c") -> bytes:
    functions = {each: index for index, each in enumerate(dict.fromkeys(x.function for x in calls))}
    width = max(1, *(len(function.parameters) for function in functions))
    table = ", ".join(f"{{{c_string(each.name)}, call{i}}}" for each, i in functions.items())
    lines = [f"#define WIDTH {width}", f"#define CALLS {len(calls)}"]
    lines += itertools.starmap(_caller, functions.items())
    lines.append(f"static const struct function functions[] = {{{table}}};")
    records = (
        b"".join(map(_pack, (functions[function], *arguments))).ljust(8 + 8 * width, b"\0")
        for function, arguments in calls
    )
    return compile_harness(_HARNESS / source, "\n".join(lines), b"".join(records))


def _caller(function: ScalarFunction, index: int) -> str:
    arguments = ", ".join(
        f"x[{i}].{_union_field(kind)}" for i, kind in enumerate(function.parameters)
    )
    return (
        f"{function.result} udf{index}({', '.join(function.parameters)}) "
        f"__asm__({c_string(function.symbol)});\n"
        f"static unsigned long long call{index}(const union argument *x) "
        f"{{ return from_{_union_field(function.result)}(udf{index}({arguments})); }}"
    )


def _union_field(kind: str) -> str:
    return "real" if kind in _LARGEST else "integer"


def _pack(value: float) -> bytes:
    return (
        struct.pack("Q", value % (1 << 64)) if isinstance(value, int) else struct.pack("d", value)
    )


def _number(text: bytes) -> float:
    return int(text, 16) if text[:2].lower() == b"0x" else (float if b"." in text else int)(text)


def _argument(rng: random.Random, kind: str, style: int, numbers: Sequence[float]) -> float:
    sign = rng.choice((1, 1, -1))
    near = sign * (rng.choice(numbers) + rng.choice((-1, 0, 0, 1)))
    if largest := _LARGEST.get(kind):
        edges = (0.0, 0.5, 1.0, 1 / largest, largest, math.inf, math.nan)
        scales = (2.0, 1000.0, 10 ** rng.uniform(-30, 30))
        choices = [*(x * rng.random() for x in scales), abs(near), rng.choice(edges)]
        return sign * float(choices[style])
    low, high = _RANGES[kind]
    if kind == "bool":
        return rng.randint(low, high)
    any_size = sign * rng.getrandbits(rng.randint(1, high.bit_length()))
    edge = rng.choice((low, low + 1, -1, 0, 1, high - 1, high))
    whole = (rng.randint(-2, 12), sign * rng.randint(0, 1000), any_size, int(near), edge)
    return (whole[style] - low) % (high - low + 1) + low
