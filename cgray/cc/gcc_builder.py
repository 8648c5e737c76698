"""Applying the recipes that were found with the project's own GCC."""

import json

from cgray.base.errors import CgrayError
from cgray.cc import own_gcc, recipes, stack
from cgray.cc.builder import Builder, Made, Request
from cgray.cc.compilation import Compilation
from cgray.cc.recipes import Unit
from cgray.compilers.gcc.compiler import GccCompiler
from cgray.compilers.recipe import Recipe
from cgray.programs.gcc import GccProgram


class GccBuilder(Builder):
    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self._programs: dict[tuple[str, ...], GccProgram] = {}

    def other_compiler(self, unit: Unit) -> str:
        try:
            now = str(own_gcc.find(self.request.own)) if self.request.own else "clang"
        except CgrayError:
            now = self.request.compiler.name
        return f"it was tuned with {unit.gcc}, and this is {now}" * (now != unit.gcc)

    def identity(self, unit: Unit) -> list[str]:
        return recipes.shaping(self.request.command.words("code"))

    def read(self, unit: Unit) -> GccProgram:
        if (key := tuple(unit.copt)) not in self._programs:
            level = self.request.known.level
            self._programs[key] = own_gcc.read(self._own, self.request.source.path, key, level)
        return self._programs[key]

    def objections(self, unit: Unit) -> list[str]:
        harmless = self.request.known.harmless
        if unit.vetted == own_gcc.stamp(self._own, harmless):
            return []
        return list(own_gcc.objections(self._own, self.read(unit), unit.copt, harmless))

    def build(self, unit: Unit) -> Made:
        request, program = self.request, self.read(unit)
        if code := request.stored(unit, program):
            return Made(code)
        moved = [x for x in request.debug_flags if x.startswith("-ffile-")]
        asked = [*request.command.words("debug"), *moved]
        asked += [stack.FLAG] * stack.is_wanted(request.command)
        recipe = Recipe.from_json(json.dumps(unit.recipe))
        outputs = GccCompiler(program.compile()).outputs(recipe, asked, request.command.directory)
        return Made(outputs[".o"], outputs.get(".su", b""))

    def target_flags(self, unit: Unit) -> tuple[str, ...]:
        return (f"--target={self._own.defaults.triple}", *self.read(unit).units[0].flags)

    @property
    def _own(self) -> Compilation:
        assert self.request.own
        return self.request.own
