"""Applying a recipe to clean input: first its changes to the IR, then code generation."""

import dataclasses
from collections.abc import Iterable

from cgray.compilers.artifact import Artifact
from cgray.compilers.llvm import codegen, function_choices, options, profiling
from cgray.compilers.recipe import Inlining, Recipe, plain
from cgray.llvm import functions
from cgray.llvm.module import Module
from cgray.llvm.passes import function_pipeline
from cgray.programs.benchmark import Benchmark
from cgray.toolchain.objects import sizes


def build(benchmark: Benchmark, recipe: Recipe) -> Artifact:
    with optimise(benchmark, recipe) as module:
        return generate(benchmark, recipe, module.bitcode(), module.instruction_count())


def baseline_object(benchmark: Benchmark) -> bytes:
    return build(benchmark, Recipe((benchmark.level,))).code


def generate(benchmark: Benchmark, recipe: Recipe, bitcode: bytes, instructions: int) -> Artifact:
    """Generate code for a module that `recipe` has already optimised, and measure its size."""
    code = to_object(benchmark, recipe, bitcode)
    metrics = {"instructions": instructions, "size": sizes(code).total}
    return Artifact(benchmark, recipe, bitcode, code, metrics)


def optimise(benchmark: Benchmark, recipe: Recipe) -> Module:
    """The module that a recipe gives. Its actions run as one pipeline, exactly as in `opt`."""
    if recipe.profile:
        benchmark = profiling.annotated(benchmark, recipe.profile)
    module = Module(benchmark.bitcode)
    mark_calls(module, recipe.inlining)
    target = benchmark.target.with_options(optimiser_options(recipe))
    passes = benchmark.pipeline(recipe.actions)
    module.run(profiling.with_one_call_graph(passes) if recipe.profile else passes, target)
    finish(benchmark, module, recipe)
    module.verify()
    return module


def finish(benchmark: Benchmark, module: Module, recipe: Recipe) -> None:
    """All that follows the module's own actions: each function's, and settings for its code."""
    triple, unit = benchmark.target.triple, options.for_optimiser(recipe.parameters)
    chosen = {name: function_choices.read(name, x, triple) for name, x in recipe.functions}
    runs = (
        functions.Run(
            name,
            function_pipeline(x.actions, benchmark.pipelines),
            options.llvm_options({**unit, **x.parameters}),
        )
        for name, x in chosen.items()
        if x.actions
    )
    functions.run_on_each(module, runs, benchmark.target)
    shared = dict(codegen.SETTINGS[x] for x in recipe.codegen if x in codegen.SETTINGS)
    features = options.features(recipe.parameters)
    for function in module.each("Function") if chosen or shared or features else ():
        if not module.engine.IsDeclaration(function):
            own = chosen.get(module.name(function), function_choices.Choices())
            function_choices.apply(module, function, {**shared, **own.settings}, own.shuffles)
            if features:
                functions.add_features(module, function, features)
        elif "minsize" in shared:  # It changes no code, but stored runs have this bitcode.
            module.remove_attribute(function, "minsize")


def ir_part(recipe: Recipe) -> Recipe:
    """The recipe without the code generation options that leave the IR unchanged."""
    kept = tuple(name for name in recipe.codegen if name in codegen.SETTINGS)
    return dataclasses.replace(plain(recipe), codegen=kept)


def optimiser_options(recipe: Recipe) -> tuple[str, ...]:
    return options.llvm_options(options.for_optimiser(recipe.parameters))


def generator_flags(recipe: Recipe) -> tuple[str, ...]:
    """Some of the optimiser's passes run again in the generator, so it gets every parameter."""
    return (*codegen.flags(recipe.codegen), *options.clang_flags(recipe.parameters))


def generator_options(recipe: Recipe) -> tuple[str, ...]:
    """`generator_flags` as LLVM itself takes them."""
    return (*codegen.flags(recipe.codegen)[1::2], *options.llvm_options(recipe.parameters))


def to_object(benchmark: Benchmark, recipe: Recipe, bitcode: bytes) -> bytes:
    flags = (*benchmark.flags, *generator_flags(recipe))
    return dataclasses.replace(benchmark, flags=flags).to_object(bitcode)


def mark_calls(module: Module, inlining: Iterable[Inlining]) -> None:
    if decisions := {functions.CallSite(x.caller, x.callee, x.call): x.inline for x in inlining}:
        functions.decide_inlining(module, decisions)
