"""A compiled program, with all that any machine needs to optimise, build and run it."""

import base64
import dataclasses
import functools
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from cgray.base.choice import BUNDLED, using
from cgray.base.files import digest
from cgray.llvm.module import Module
from cgray.llvm.passes import join_pipeline
from cgray.toolchain import clang, foreign, linker
from cgray.toolchain.execution import Execution
from cgray.toolchain.target import Target


@dataclass(frozen=True)
class OwnBuild:
    """The object that a project's own compiler builds. Every candidate must keep its contract."""

    code: bytes = field(repr=False)
    provided: tuple[str, ...] = ()
    """Patterns of further symbols that the project's link is known to have."""
    typed: bytes = field(default=b"", repr=False, compare=False)
    """The same with debug information. It is the emulator's reference."""
    witness: bytes = field(default=b"", repr=False, compare=False)
    """The same, built to trap on undefined behaviour."""


@dataclass(frozen=True)
class Benchmark:
    """A program as unoptimised IR. Get one from `make_benchmark` or from a dataset."""

    name: str
    bitcode: bytes = field(repr=False)
    """The unoptimised module."""
    flags: tuple[str, ...] = field(repr=False)
    """Clang's flags, which also shape the objects made from the module."""
    level: clang.Level = field(repr=False)
    target: Target = field(repr=False)
    pipelines: Mapping[str, str] = field(repr=False)
    """Clang's own pipeline at each level, for these flags."""
    libcxx: bool = field(repr=False)
    execution: Execution = field(repr=False)
    engine: str = field(default=BUNDLED, repr=False)
    """The LLVM that compiled the module. Another might not read its bitcode, or its pipelines."""
    own_build: OwnBuild | None = field(default=None, repr=False)
    """The reference for the contract check. Without one, the baseline's object is the reference."""
    _sources: bytes = field(default=b"", repr=False, compare=False)
    """The preprocessed units, packed. IR has lost the types that the emulator needs."""

    def __str__(self) -> str:
        return self.name

    def __hash__(self) -> int:
        return hash(self.key)

    @property
    def uri(self) -> str:
        """CompilerGym's word for the name."""
        return self.name

    @functools.cached_property
    def key(self) -> str:
        """A hash of everything but the name."""
        engine = [self.engine] * (self.engine != BUNDLED)
        own = [self.own_build.code, self.own_build.provided] if self.own_build else []
        shared = self.bitcode, self.flags, self.level, self.libcxx, self.execution
        return digest(*shared, *engine, *own)

    @functools.cached_property
    def _types_key(self) -> str:
        """A hash of what `key` leaves out, and only the emulator reads."""
        return digest(self._sources, bool(self.own_build and self.own_build.typed))

    @property
    def compiler(self) -> str:
        return "clang"

    @property
    def baseline(self) -> str:
        """The compiler's own name for `level`."""
        return self.level

    @property
    def input_file(self) -> tuple[str, bytes]:
        """The name and content of the file that a run stores, and that `from_json` needs."""
        return "input.bc", self.bitcode

    @property
    def code_suffix(self) -> str:
        """Of the files that hold a candidate's code."""
        return self.target.object_suffix

    def pipeline(self, actions: Iterable[str]) -> str:
        """Actions as text for `opt -passes=`."""
        return join_pipeline(actions, self.pipelines)

    def to_object(self, bitcode: bytes) -> bytes:
        """Clang's object for an optimised form of this benchmark."""
        with using(self.engine):
            return clang.to_object(bitcode, self.flags, self.level)

    def screening_object(self, module: Module) -> bytes:
        """A quick object, for measuring only. Making it changes the module."""
        if module.can_emit(self.target):
            return module.emit_object(self.target)
        return self.to_object(module.bitcode())

    def has_main(self, code: bytes) -> bool:
        """Whether the code gives a program that can be run."""
        return bool(self.execution.harness or foreign.entry(code, ("main",)))

    def link(self, code: bytes, padding: int = 0) -> bytes:
        """`padding` is how many bytes to leave empty before the object's code."""
        run = self.execution
        with using(self.engine):
            return linker.link(
                code, run.link_flags, libcxx=self.libcxx, harness=run.harness, padding=padding
            )

    def link_for_target(self, code: bytes) -> bytes:
        """For the benchmark's own target, which may not be this machine."""
        if self.execution.harness:
            return self.link(code)
        return foreign.link(code, self.flags, self.execution.link_flags, libcxx=self.libcxx)

    def prepare_linker(self) -> None:
        """Build the linker's runtime now. It can take minutes, so call it where stderr is seen."""
        with using(self.engine):
            linker.prepare(self.execution.link_flags, libcxx=self.libcxx)

    def to_json(self) -> str:
        """Everything but the bitcode, which is stored as a file that LLVM's tools can read."""
        fields = dataclasses.asdict(self)
        del fields["bitcode"]
        if not self.target.options:
            del fields["target"]["options"]
        if not self.own_build:
            del fields["own_build"]
        elif not self.own_build.typed:
            del fields["own_build"]["typed"], fields["own_build"]["witness"]
        if sources := fields.pop("_sources"):
            fields["sources"] = sources
        return json.dumps(fields, indent=1, default=lambda data: base64.b64encode(data).decode())

    @classmethod
    def from_json(cls, text: str, bitcode: bytes) -> Self:
        return cls(**cls._fields(json.loads(text), bitcode))

    @classmethod
    def _fields(cls, stored: dict[str, Any], data: bytes) -> dict[str, Any]:
        fields: dict[str, Any] = stored | {"bitcode": data}
        target = fields["target"]
        fields["flags"] = tuple(fields["flags"])
        fields["target"] = Target(**target | {"options": tuple(target.get("options", ()))})
        fields["execution"] = stored_execution(fields["execution"])
        if own := fields.get("own_build"):
            code, *others = (base64.b64decode(own.get(x, "")) for x in ("code", "typed", "witness"))
            fields["own_build"] = OwnBuild(code, tuple(own["provided"]), *others)
        fields["_sources"] = base64.b64decode(fields.pop("sources", ""))
        return fields


def stored_execution(run: Mapping[str, Any]) -> Execution:
    """From its part of `Benchmark.to_json`."""
    return Execution(
        args=tuple(run["args"]),
        stdin=base64.b64decode(run["stdin"]),
        inputs={name: base64.b64decode(data) for name, data in run["inputs"].items()},
        outputs=tuple(run["outputs"]),
        link_flags=tuple(run["link_flags"]),
        harness=base64.b64decode(run["harness"]),
        caveat=run["caveat"],
    )
