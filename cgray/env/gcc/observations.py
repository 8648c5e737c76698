"""What a learner sees of GCC's input, options and output."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from cgray.env.gcc.episode import GccEpisode
from cgray.env.gcc.outputs import Kind
from cgray.env.gcc.spec import ABSENT, Option
from cgray.observations.spec import Instance, ObservationSpec, Scalar
from cgray.toolchain.objects import sizes

# As in CompilerGym, directives count too, and an underscore ends the name: `.cfi_offset` is `.cfi`.
_MNEMONIC = re.compile(r"^\t([A-Za-z\d.-]+)", re.MULTILINE)


def observations(options: Sequence[Option]) -> Iterator[ObservationSpec]:
    text, md5 = Instance(str), spaces.Text(32, min_length=0, charset="0123456789abcdef")
    yield ObservationSpec("source", text, "", (GccEpisode.source,), _text, platform_dependent=True)
    yield _of_output("rtl", "rtl", text, "", _text)
    yield _of_output("asm", "asm", text, "", _text)
    yield _of_output("asm_hash", "asm", md5, "", _md5)
    yield _of_output("instruction_counts", "asm", text, "{}", _instruction_counts)
    yield _of_output("obj", "obj", Instance(bytes), b"", bytes)
    yield _of_output("obj_hash", "obj", md5, "", _md5)
    yield from _size("asm_size", "asm", len)
    yield from _size("obj_size", "obj", len)
    yield from _size("size", "obj", lambda code: sizes(code).total)
    absent = np.full(len(options), ABSENT, np.int64)
    choices = spaces.MultiDiscrete([len(option) + 1 for option in options], start=absent)
    yield ObservationSpec(
        "choices", choices, absent, (GccEpisode.choices,), lambda x: np.array(x, np.int64)
    )
    yield ObservationSpec(
        "command_line", text, "", (GccEpisode.command_line,), platform_dependent=True
    )


def _of_output(
    name: str,
    kind: Kind,
    space: spaces.Space[Any],
    default: Any,
    translate: Callable[[bytes], Any],
    at_start: bool = False,
) -> ObservationSpec:
    probe = (GccEpisode.output, kind, at_start)
    return ObservationSpec(name, space, default, probe, translate, platform_dependent=True)


def _size(name: str, kind: Kind, measure: Callable[[bytes], int]) -> Iterator[ObservationSpec]:
    yield _of_output(name, kind, Scalar(-1), -1, measure)
    yield _of_output(f"{name}_O0", kind, Scalar(-1), -1, measure, at_start=True)


def _text(data: bytes) -> str:
    return data.decode(errors="surrogateescape")  # A string literal may be in any encoding.


def _md5(data: bytes) -> str:
    return hashlib.md5(data, usedforsecurity=False).hexdigest()


def _instruction_counts(assembly: bytes) -> str:
    return json.dumps(Counter(_MNEMONIC.findall(_text(assembly))))
