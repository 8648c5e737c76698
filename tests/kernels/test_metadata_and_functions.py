"""Each piece of metadata is shown by an optimisation that happens with it and not without."""

import ctypes

import numpy as np
import pytest
from llvmlite import ir

from cgray import kernels
from cgray.base.errors import UsageError
from cgray.kernels import Options

I32, I64, PTR = ir.IntType(32), ir.IntType(64), ir.PointerType()


@pytest.mark.parametrize(
    ("within", "folded"),
    [(range(10), True), (range(-5, 10), True), (range(11), False), (range(2**32), False)],
)
def test_a_range_decides_a_comparison(function, within, folded):
    f = function(2)
    value = kernels.annotate_load(f.load(0, "i4"), within=within)
    f.store(kernels.compare(f.builder, "<", value, I32(10)), 1, "?")
    assert ("icmp" not in f.optimised()) == folded
    f.compile()(np.int32([9]), out := np.zeros(1, "?"))
    assert out[0]


@pytest.mark.parametrize(("align", "folded"), [(64, True), (16, False), (None, False)])
def test_alignment_decides_an_addresss_low_bits(function, align, folded):
    f = function(2)
    pointer = kernels.annotate_load(f.builder.load(f.args[0], typ=PTR), align=align)
    f.store(f.builder.and_(f.builder.ptrtoint(pointer, I64), I64(63)), 1, "i8")
    assert ("store i64 0" in f.optimised()) == folded
    f.compile()(np.int64([128]), out := np.int64([1]))
    assert out[0] == 0


@pytest.mark.parametrize(("size", "speculated"), [(8, True), (4, False), (None, False)])
def test_dereferenceable_memory_is_read_without_a_branch(function, size, speculated):
    f = function(2)
    builder, slot = f.builder, kernels.entry_alloca(f.builder, I64)
    pointer = kernels.annotate_load(builder.load(f.args[0], typ=PTR), dereferenceable=size)
    builder.store(I64(-1), slot)
    with kernels.if_then(builder, builder.icmp_signed(">", f.load(1, "i8"), I64(0))):
        builder.store(builder.load(pointer, typ=I64, align=1), slot)
    f.store(builder.load(slot), 1, "i8")
    assert ("br i1" not in f.optimised("function(mem2reg,simplifycfg)")) == speculated
    target, out = np.int64([42]), np.int64([1])
    f.compile()(np.int64([target.ctypes.data]), out)
    assert out[0] == 42


@pytest.mark.parametrize(
    ("a", "b", "load", "forwarded"),
    [
        ({"noalias": "x y"}, {"noalias": "x z"}, {"alias.scope": "x"}, True),
        ({"noalias": "x y"}, {"noalias": "x z"}, {"alias.scope": "y"}, False),
        ({"noalias": "x"}, {}, {"alias.scope": "x"}, False),
        ({"alias.scope": "x"}, {"alias.scope": "y"}, {"noalias": "x y"}, True),
        ({"alias.scope": "x"}, {"alias.scope": "y"}, {"noalias": "x"}, False),
        ({"alias.scope": "x"}, {}, {"noalias": "x"}, False),
        ({"alias.scope": "x Y"}, {"alias.scope": "x"}, {"noalias": "Y"}, False),
        ({"alias.scope": "x Y"}, {"alias.scope": "x"}, {"noalias": "x"}, True),
    ],
)
def test_merged_aliasing_promises_only_what_both_did(function, a, b, load, forwarded):
    f = function(3)

    def scoped(instruction, kinds):
        for kind, names in kinds.items():
            scopes = [[name, [f"domain {name.isupper()}"]] for name in names.split()]
            instruction.set_metadata(kind, f.module.add_metadata(scopes))
        return instruction

    first = scoped(f.load(0, "i4"), load)
    merged, other = scoped(f.store(I32(7), 1, "i4"), a), scoped(f.store(I32(7), 1, "i4"), b)
    f.builder.remove(other)
    kernels.merge_aliasing(merged, merged, other)
    f.store(f.builder.sub(scoped(f.load(0, "i4"), load), first), 2, "i4")
    assert ("store i32 0" in f.optimised()) == forwarded
    source, out = np.int32([5]), np.int32([-1])
    f.compile()(source, source.copy() if forwarded else source, out)
    assert out[0] == (0 if forwarded else 2)


def test_fast_math_drops_only_the_guarantees_that_are_not_honoured(elementwise):
    def results(**options):
        flags = kernels.fast_math_flags(Options(**options))

        def emit(builder, nan, infinity, x):
            return [
                builder.fsub(nan, nan, flags=flags),
                builder.uitofp(
                    builder.fcmp_ordered("==", infinity, x.type(np.inf), flags=flags), x.type
                ),
                builder.fdiv(x, x.type(49.0), flags=flags),
            ]

        values = [np.array([x]) for x in (np.nan, np.inf, 49.0)]
        return [str(x[0]) for x in elementwise(emit, values, ["f8"] * 3)]

    exact = ["nan", "1.0", "1.0"]
    assert results() == exact
    assert [results(fast_math=True)[i] for i in (0, 2)] == ["0.0", str(49 * (1 / 49))]
    for index, kept in enumerate(["honour_nans", "honour_infinities", "honour_division"]):
        assert results(fast_math=True, **{kept: True})[index] == exact[index]
    everything = set(kernels.fast_math_flags(Options(fast_math=True)))
    for kept, flag in {"honour_functions": "afn", "honour_infinities": "ninf"}.items():
        assert everything - set(
            kernels.fast_math_flags(Options(fast_math=True, **{kept: True}))
        ) == {flag}


def test_options_become_attributes_that_the_optimiser_obeys(function):
    def optimised(**options):
        f = function(1, Options(**options))
        with kernels.counted_loop(f.builder, 1001) as i:
            f.store(f.builder.mul(f.load(0, "i4", i), I32(3)), 0, "i4", i)
        tiny = ir.FloatType()(1e-40)
        f.store(f.builder.fadd(tiny, tiny), 0, "f4", 2000)
        return f.optimised()

    plain = optimised()
    assert "store float 0.0" in optimised(flush_denormals=True)
    assert "store float 0.0" not in plain
    assert optimised(optimise_for_size=True).count("\n") < plain.count("\n")
    if "x86_64" in plain:
        assert "<8 x i32>" not in plain
        assert "<8 x i32>" in optimised(cpu="haswell")
        assert "<8 x i32>" in optimised(features="+avx2")


def test_the_random_state_is_shared_by_a_module_and_carries_and_wraps():
    module = ir.Module()
    kernels.random_state(module).initializer = ir.IntType(128)(2**128 - 2**64 - 1)
    for name in ("some", "one"):
        builder = kernels.cpu_function(module, name, [PTR, I64])
        out, count = builder.function.args
        before = kernels.advance_random_state(builder, count if name == "some" else 1)
        builder.store(before, out, align=1)
        builder.ret_void()
    library, out = kernels.load_module(module), ctypes.create_string_buffer(16)
    expected = 2**128 - 2**64 - 1
    for name, count in [("one", 1), ("some", 2**64 - 1), ("some", 5), ("one", 1)]:
        library[name](out, ctypes.c_uint64(count))
        assert int.from_bytes(out.raw, "little") == expected
        expected = (expected + count) % 2**128


def test_values_are_logged_under_any_tag(function, capfd):
    f = function(1)
    with kernels.counted_loop(f.builder, 2) as i:
        kernels.log_i64(f.builder, "100%s größe", f.load(0, "i8", i))
    kernels.log_i64(f.builder, "end", I64(0))
    f.compile()(np.int64([-(2**63), 7]))
    assert capfd.readouterr().err == f"100%s größe: {-(2**63)}\n100%s größe: 7\nend: 0\n"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda f: kernels.annotate_load(f.load(0, "i4"), align=8), "describe a pointer"),
        (lambda f: kernels.annotate_load(f.load(0, "f4"), within=range(2)), "an integer"),
        (lambda f: kernels.annotate_load(f.load(0, "i1"), within=range(257)), "fit i8"),
        (lambda f: kernels.annotate_load(f.load(0, "i1"), within=range(3, 3)), "hold a value"),
        (lambda f: kernels.annotate_load(f.args[0], align=8), "Only a load"),
        (lambda f: kernels.cpu_function(f.module, "f", []), "already has"),
        (lambda f: kernels.cpu_function(f.module, "g", [], None, Options(cpu='"')), "CPU's name"),
        (lambda f: kernels.log_i64(f.builder, "x", I32(1)), "takes an i64"),
    ],
)
def test_mistakes_are_named(function, call, message):
    with pytest.raises(UsageError, match=message):
        call(function(1))
