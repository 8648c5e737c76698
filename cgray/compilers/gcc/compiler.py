"""Recipes of a level, flags and parameters, each built by one run of an installed GCC."""

import functools
import re
import shlex
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from cachetools import LRUCache

from cgray.base.errors import CompileError, UsageError
from cgray.base.files import cached, digest
from cgray.compilers import profiles
from cgray.compilers.artifact import Artifact
from cgray.compilers.compiler import Commands, Compiler, Screened, Space
from cgray.compilers.gcc import functions, profiling
from cgray.compilers.gcc.functions import Definition
from cgray.compilers.gcc.options import Options
from cgray.compilers.parameters import Parameter, Value, read_setting
from cgray.compilers.profiles import Profile
from cgray.compilers.recipe import Recipe
from cgray.programs.gcc import GccBenchmark
from cgray.toolchain.front_end import PREPROCESSED
from cgray.toolchain.objects import sizes

_REMEMBERED_BYTES = 32 << 20
HANDLER = re.compile(
    rb"__attribute(__)?\s*\(\([^;{]*\b_*(interrupt|isr|naked)|gnu::(interrupt|naked)"
)
_FIRST_WITH_ZEN_3 = 11
_NO_IDIOMS = "-fno-tree-loop-distribute-patterns"


class GccCompiler(Compiler):
    benchmark: GccBenchmark

    def __init__(self, benchmark: GccBenchmark) -> None:
        super().__init__(benchmark)
        self._gcc, self._text = benchmark.gcc, benchmark.source
        self._objects: LRUCache[str, bytes] = LRUCache(_REMEMBERED_BYTES, getsizeof=len)

    @property
    def parameters(self) -> Mapping[str, Parameter]:
        return self._options.offered

    def parameter(self, name: str) -> Parameter:
        return self._options.widest(name)

    @property
    def function_parameters(self) -> tuple[str, ...]:
        return self._options.local

    @property
    def open_functions(self) -> Collection[str]:
        """Those that can be given parameters of their own, which stops their being inlined."""
        return () if self._attribute_refusal else self._definitions.keys()

    def space(self, *, is_run: bool) -> Space:
        if self._attribute_refusal or not self._definitions:
            return Space()
        # GCC stops inlining a function that has its own flags, so its callers would change too.
        remarks = self._gcc.run(
            [*self._arguments(self.baseline), "-fopt-info-inline-optimized", "-S", "-o", "-"],
            doing=f"compile {self.benchmark}",
            stdin=self._text,
        )[1]
        code, copied = self.build(self.baseline).code, functions.inlined(remarks)
        found, known = functions.sizes(code), self._definitions
        free = [x for x in known if x not in found or not copied & {x, known[x].label}]
        # An attribute that asks for nothing new must change nothing.
        idle = {known[name].offset: self._idle_flags for name in free if name in found}
        try:
            same = self._compile(self.baseline, functions.with_attributes(self._text, idle)) == code
        except CompileError:
            same = False
        if not same:
            return Space()
        weights = {name: found.get(name, 0) for name in free}
        return Space(functions=weights, function_parameters=self._options.local)

    def build(self, recipe: Recipe) -> Artifact:
        text = self.text(recipe)
        key = digest(self._arguments(recipe), text, recipe.profile)
        if (code := self._objects.get(key)) is None:
            code = self._compile(recipe, text)
            if len(code) <= _REMEMBERED_BYTES:
                self._objects[key] = code
        return Artifact(self.benchmark, recipe, b"", code, {"size": sizes(code).total})

    def screen(self, recipe: Recipe, metric: str) -> Screened:
        """It is exact, as GCC has no quicker way. The metric is always the size."""
        built = self.build(recipe)
        parts = functions.sizes(built.code) if recipe.itemised else None
        return Screened(built.metrics["size"], digest(built.code)[:16], parts)

    def profile(self) -> Profile:
        return profiling.collect(self.benchmark, self._arguments(self.baseline))

    def instrumented(self, folder: Path) -> profiling.Instrumented:
        return profiling.Instrumented(self.benchmark, self._arguments(self.baseline), folder)

    def unoptimised(self) -> bytes:
        return self.build(Recipe()).code

    def flags(self, recipe: Recipe) -> tuple[str, ...] | None:
        return None if recipe.functions or recipe.profile else self.unit_flags(recipe)

    def commands(self, recipe: Recipe, stem: str) -> Commands:
        name, files = self.benchmark.input_file[0], {}
        if recipe.functions:
            files[suffix := Path(name).suffix] = self.text(recipe)
            name = f"{stem}{suffix}"
        copying = ""
        if recipe.profile:
            files[".gcda"] = profiles.unpacked(recipe.profile)
            copying = f'cp "$(dirname "$0")/{stem}.gcda" {profiling.FILE}\n'
        script = f"""\
#!/bin/sh
# Makes winner.o in the current folder, with the GCC that benchmark.json names.
set -e
{copying}gcc={shlex.quote(self._gcc.name)}
"${{GCC:-$gcc}}" {shlex.join(self._arguments(recipe))} -c -o winner.o <"$(dirname "$0")/{name}"
"""
        return Commands(files | {".sh": script.encode()})

    def outputs(self, recipe: Recipe, added: Sequence[str], folder: Path) -> dict[str, bytes]:
        """The object and its side files, by suffix, under further flags such as `-g`."""
        args = self._with_own_flags(*self.unit_flags(recipe), *added)
        doing, text = f"compile {self.benchmark}", self.text(recipe)
        return self._gcc.outputs(args, doing=doing, stdin=text, cwd=folder, beside=_files(recipe))

    def unit_flags(self, recipe: Recipe) -> tuple[str, ...]:
        """The recipe's level and parameters, to follow the benchmark's own flags."""
        if recipe.inlining or recipe.codegen or recipe.actions not in ((), self.baseline.actions):
            raise UsageError(
                f"A recipe for GCC has the one action {self.benchmark.baseline}, and parameters. "
                "It has no passes, inlining decisions or code generation options."
            )
        if not recipe.actions:
            if recipe.parameters or recipe.functions or recipe.profile:
                raise UsageError(f"GCC's parameters need the action {self.benchmark.baseline}.")
            return (self._lowest_level,)
        chosen = [self._options.flag(name, value) for name, value in recipe.parameters.items()]
        levels = [f"-{self.benchmark.baseline}", *(x for x in chosen if x.startswith("-O"))]
        guided = profiling.USE if recipe.profile else ()
        return (levels[-1], *guided, *self._guards, *(x for x in chosen if x not in levels))

    def text(self, recipe: Recipe) -> bytes:
        """The preprocessed source, with an attribute on each function that has its own flags."""
        if not recipe.functions:
            return self._text
        if self._attribute_refusal:
            raise UsageError(
                f"No function can have flags of its own, as {self._attribute_refusal}."
            )
        chosen = {}
        for name, settings in recipe.functions:
            if name not in self._definitions:
                raise UsageError(
                    f"{self.benchmark} has no function {name} that can have its own flags."
                )
            values = dict(map(read_setting, settings))
            if others := sorted(values.keys() - self._options.local):
                raise UsageError(f"{others[0]} is no parameter that one function can set.")
            if values:
                chosen[self._definitions[name].offset] = self._attribute(values)
        return functions.with_attributes(self._text, chosen)

    def _arguments(self, recipe: Recipe) -> list[str]:
        return self._with_own_flags(*self.unit_flags(recipe))

    def _with_own_flags(self, *added: str) -> list[str]:
        return [
            *self.benchmark.flags,
            *added,
            "-w",
            "-x",
            PREPROCESSED[self.benchmark.language],
            "-",
        ]

    def _compile(self, recipe: Recipe, text: bytes) -> bytes:
        args, doing = self._arguments(recipe), f"compile {self.benchmark}"
        return self._gcc.outputs(args, doing=doing, stdin=text, beside=_files(recipe))[".o"]

    @functools.cached_property
    def _options(self) -> Options:
        withheld: dict[str, str] = (
            {"ipa-icf": "it may make one handler call its twin"} if self._has_handlers else {}
        )
        if (
            not self.benchmark.target.triple.startswith("x86_64")
            or self._gcc.major < _FIRST_WITH_ZEN_3
        ):
            withheld["tune"] = "its choices are for x86-64, and need GCC 11"
        own = [*self.benchmark.flags, *(x for x in self._guards if x == _NO_IDIOMS)]
        if any(name.startswith("__FP_FAST_FMA") for name in self._gcc.macros(own)):
            fusing = ("expensive-optimizations", "tune")
            withheld |= dict.fromkeys(fusing, "it decides which products are fused")
        return Options(self._gcc, self.benchmark.baseline, own, withheld)

    @functools.cached_property
    def _has_handlers(self) -> bool:
        return bool(HANDLER.search(self._text))

    @functools.cached_property
    def _guards(self) -> tuple[str, ...]:
        """Flags that every optimised build gets."""
        given = self.benchmark.flags
        # These imply the flag, but GCC forgets that in a function with an `optimize` attribute.
        no_library = {"-ffreestanding", "-fno-hosted", "-fno-builtin"}.intersection(given)
        wanted = [_NO_IDIOMS] * bool(no_library) + ["-fno-ipa-icf"] * self._has_handlers
        return tuple(x for x in wanted if not {x, x.replace("no-", "", 1)}.intersection(given))

    @functools.cached_property
    def _lowest_level(self) -> str:
        """Some inline assembly compiles only once constants are propagated."""
        try:
            self._gcc.outputs(self._with_own_flags("-O0"), doing="compile", stdin=self._text)
        except CompileError:
            return f"-{self.benchmark.baseline}"
        return "-O0"

    @functools.cached_property
    def _definitions(self) -> dict[str, Definition]:
        def call_graph(level: str) -> bytes:
            args, text = (
                self._with_own_flags(level, "-fcallgraph-info"),
                functions.renumbered(self._text),
            )
            return self._gcc.outputs(args, doing=f"compile {self.benchmark}", stdin=text)[".ci"]

        def ask() -> bytes:
            try:
                return call_graph("-O0")  # Nothing is inlined at that level, so none is missed.
            except CompileError:
                return call_graph(f"-{self.benchmark.baseline}")

        return functions.definitions(
            self._text, cached("functions", self.benchmark.key, ask).read_bytes()
        )

    @functools.cached_property
    def _idle_flags(self) -> list[str]:
        """For an attribute that asks only for what the baseline already has."""
        name = self._options.local[0]
        return self._attribute({name: self.parameters[name].default or False})

    def _attribute(self, values: Mapping[str, Value]) -> list[str]:
        return [*self._options.kept_off, *(self._options.flag(*x) for x in values.items())]

    @functools.cached_property
    def _attribute_refusal(self) -> str:
        if functions.OWN_ATTRIBUTE.search(self._text):
            return "the source uses the optimize attribute or pragma itself"
        if not self._options.local:
            return "the program's own flags set them all"
        flags = (*self.benchmark.flags, *self.unit_flags(self.baseline), "-w")
        canary = Path(__file__).with_name("canary.c").read_bytes()

        def compiled(mark: str) -> bytes:
            args = [*flags, f"-DMARK={mark}", "-x", self.benchmark.language, "-"]
            return self._gcc.outputs(args, doing="try the optimize attribute", stdin=canary)[".o"]

        def ask() -> bytes:
            try:
                return b"kept" * (compiled(functions.attribute(self._idle_flags)) == compiled(""))
            except CompileError:
                return b""

        key = digest(str(self._gcc), flags, self._idle_flags, self.benchmark.language, canary)
        is_kept = cached("options", key, ask).read_bytes()
        return (
            ""
            if is_kept
            else f"{self._gcc}'s optimize attribute forgets some of the program's flags"
        )


def _files(recipe: Recipe) -> dict[str, bytes]:
    return {profiling.FILE: profiles.unpacked(recipe.profile)} if recipe.profile else {}
