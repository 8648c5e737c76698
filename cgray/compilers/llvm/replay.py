"""Applying a recipe to clean input: first its changes to the IR, then code generation."""

import dataclasses
from collections.abc import Iterable, Sequence

from cgray.base.errors import UsageError
from cgray.compilers.artifact import Artifact
from cgray.compilers.llvm import codegen, options
from cgray.compilers.recipe import Inlining, Recipe
from cgray.llvm import functions
from cgray.llvm.module import Module
from cgray.llvm.passes import is_function_action
from cgray.programs.benchmark import Benchmark
from cgray.toolchain.objects import sizes
from cgray.toolchain.target import Target


def build(benchmark: Benchmark, recipe: Recipe) -> Artifact:
    with optimise(benchmark, recipe) as module:
        return generate(benchmark, recipe, module.bitcode(), module.instruction_count())


def generate(benchmark: Benchmark, recipe: Recipe, bitcode: bytes, instructions: int) -> Artifact:
    """Generate code for a module that `recipe` has already optimised, and measure its size."""
    code = to_object(benchmark, recipe, bitcode)
    metrics = {"instructions": instructions, "size": sizes(code).total}
    return Artifact(benchmark, recipe, bitcode, code, metrics)


def optimise(benchmark: Benchmark, recipe: Recipe) -> Module:
    """The module that a recipe gives. Its actions run as one pipeline, exactly as in `opt`."""
    module = Module(benchmark.bitcode)
    mark_calls(module, recipe.inlining)
    target = with_options(benchmark.target, optimiser_options(recipe))
    module.run(benchmark.pipeline(recipe.actions), target)
    if recipe.functions:
        require_function_actions(recipe)
        pipelines = ((name, benchmark.pipeline(actions)) for name, actions in recipe.functions)
        functions.run_on_each(module, pipelines, target)
    if codegen.NO_MINSIZE in recipe.codegen:
        functions.drop_minsize(module)
    functions.add_features(module, options.features(recipe.parameters))
    module.verify()
    return module


def ir_part(recipe: Recipe) -> Recipe:
    """The recipe without the code generation options that leave the IR unchanged."""
    kept = tuple(name for name in recipe.codegen if name == codegen.NO_MINSIZE)
    return dataclasses.replace(recipe, codegen=kept, itemised=False)


def optimiser_options(recipe: Recipe) -> tuple[str, ...]:
    return options.llvm_options(options.for_optimiser(recipe.parameters))


def generator_flags(recipe: Recipe) -> tuple[str, ...]:
    """Some of the optimiser's passes run again in the generator, so it gets every parameter."""
    return (*codegen.flags(recipe.codegen), *options.clang_flags(recipe.parameters))


def with_options(target: Target, added: Sequence[str]) -> Target:
    return dataclasses.replace(target, options=(*target.options, *added)) if added else target


def to_object(benchmark: Benchmark, recipe: Recipe, bitcode: bytes) -> bytes:
    flags = (*benchmark.flags, *generator_flags(recipe))
    return dataclasses.replace(benchmark, flags=flags).to_object(bitcode)


def mark_calls(module: Module, inlining: Iterable[Inlining]) -> None:
    if decisions := {functions.CallSite(x.caller, x.callee, x.call): x.inline for x in inlining}:
        functions.decide_inlining(module, decisions)


def require_function_actions(recipe: Recipe) -> None:
    for name, actions in recipe.functions:
        for action in actions:
            if not is_function_action(action):
                raise UsageError(f"{action} works on a whole module, so not on {name} alone.")
