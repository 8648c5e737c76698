import itertools

import numpy as np
import pytest
from llvmlite import ir

from cgray import kernels
from cgray.base.errors import UsageError

I1, I8, I32, I64 = map(ir.IntType, (1, 8, 32, 64))


def test_buffers_are_indexed_in_c_order(function):
    f, values = function(3), np.arange(24, dtype="c8").reshape(2, 3, 4) * (1 + 2j)
    index = [f.load(1, "i4", axis) for axis in range(2)]
    element = kernels.element_pointer(f.builder, f.args[0], "c8", [*index, 3], values.shape)
    f.store(f.builder.load(element), 2, "c8")
    run, out = f.compile(), np.zeros(1, "c8")
    for place in itertools.product(range(2), range(3)):
        run(values, np.int32(place), out)
        assert out[0] == values[(*place, 3)]


@pytest.mark.parametrize("optimise", [False, True])
def test_an_alloca_in_a_long_loop_is_reserved_once_and_aligned(function, optimise):
    f = function(1)
    with kernels.counted_loop(f.builder, 100_000):
        slot = kernels.entry_alloca(f.builder, I64, 1000, align=256)
        address = f.builder.ptrtoint(slot, I64)
        f.store(f.builder.or_(address, f.load(0, "i8")), 0, "i8")
        f.store(address, 0, "i8", 1)
    out = np.zeros(2, "i8")
    f.compile(optimise)(out)
    assert out[0] == out[1] != 0
    assert out[0] % 256 == 0


def test_an_alloca_leaves_the_insert_point_in_the_entry_block_alone(function):
    f = function(1)
    first = f.load(0, "i4")
    last = f.store(I32(0), 0, "i4", 1)
    f.builder.position_before(last)
    slot = kernels.entry_alloca(f.builder, I32, 4)
    f.builder.store(first, kernels.element_pointer(f.builder, slot, "i4", 3))
    f.store(f.builder.load(kernels.element_pointer(f.builder, slot, "i4", 3)), 0, "i4", 2)
    assert f.builder.block.instructions[0] is slot
    assert f.builder.block.instructions[-1] is last
    f.builder.position_at_end(f.builder.block)
    data = np.int32([7, 8, 9])
    f.compile(False)(data)
    assert data.tolist() == [7, 0, 7]


def test_the_global_address_space_follows_the_target():
    module, spaces = ir.Module(), []
    for module.triple in ("x86_64-unknown-linux-gnu", "nvptx64-nvidia-cuda", "amdgcn-amd-amdhsa"):
        spaces.append(kernels.global_address_space(module))
    assert spaces == [0, 1, 1]


@pytest.mark.parametrize("optimise", [False, True])
def test_loops_are_pythons_ranges_even_at_the_edge_of_overflow(function, optimise):
    f, steps = function(2), [1, -1, 2, 7, -3, 127, -128, None]
    start, stop, stride = (f.load(0, "i1", i) for i in range(3))
    for slot, step in enumerate(steps):
        with kernels.counted_loop(f.builder, stop, start=start, step=step or stride) as index:
            total = f.builder.mul(f.load(1, "u8", slot), I64(1000003))
            term = f.builder.add(f.builder.sext(index, I64), I64(129))
            f.store(f.builder.add(total, term), 1, "u8", slot)
    run = f.compile(optimise)
    for a, b in itertools.product([-128, -127, -5, 0, 1, 100, 126, 127], repeat=2):
        seen, expected = np.zeros(len(steps), "u8"), [0] * len(steps)
        run(np.int8([a, b, 50]), seen)
        for slot, step in enumerate(steps):
            for index in range(a, b, step or 50):
                expected[slot] = (expected[slot] * 1000003 + index + 129) % 2**64
        assert seen.tolist() == expected


def test_branches_nest_and_either_arm_may_be_missing(elementwise):
    def emit(builder, x):
        slot = kernels.entry_alloca(builder, I32)
        builder.store(I32(0), slot)
        with kernels.if_else(builder, builder.icmp_signed("<", x, I32(0))) as (then, otherwise):
            with then, kernels.if_then(builder, builder.trunc(x, I1)):
                builder.store(I32(1), slot)
            with otherwise, kernels.if_else(builder, builder.trunc(x, I1)) as (_, even), even:
                builder.store(I32(2), slot)
        return [builder.load(slot)]

    (seen,) = elementwise(emit, [np.int32([-3, -2, 4, 5])], ["i4"], optimise=False)
    assert seen.tolist() == [1, 0, 2, 0]


def test_control_flow_can_be_added_in_the_middle_of_a_finished_loop(function):
    f = function(1)
    builder = f.builder
    with kernels.counted_loop(builder, 4) as index:
        body, pointer = builder.block, f.pointer(0, "i8", index)
        value = builder.load(pointer)
        builder.store(builder.mul(value, I64(10)), pointer)
    builder.ret_void()
    str(f.module)  # llvmlite now remembers the text of the phi that must change.
    builder.position_before(value)
    odd = builder.trunc(index, I1)
    with kernels.if_then(builder, odd), kernels.counted_loop(builder, index):
        builder.store(builder.add(builder.load(pointer), I64(1)), pointer)
    kernels.return_if(builder, builder.icmp_signed("<", builder.load(pointer), I64(0)))
    assert value.parent is not body
    run = f.compile(False)
    for given, expected in ([1, 1, 1, 1], [10, 20, 10, 40]), ([1, 1, -1, 1], [10, 20, -1, 1]):
        run(data := np.int64(given))
        assert data.tolist() == expected


def test_first_and_last_insert_points_skip_phis_and_terminators(function):
    f = function(1)
    builder, entry = f.builder, f.builder.block
    leave = kernels.return_block(builder.function)
    middle = kernels.block_before(leave, "middle")
    builder.branch(middle)
    kernels.position_last(builder, middle)
    phi = builder.phi(I32)
    phi.add_incoming(I32(5), entry)
    f.store(builder.mul(f.load(0, "i4"), I32(3)), 0, "i4")
    builder.branch(leave)
    kernels.position_last(builder, middle)
    f.store(builder.add(f.load(0, "i4"), I32(1)), 0, "i4")
    kernels.position_first(builder, middle)
    f.store(phi, 0, "i4")
    assert builder.function.blocks == [entry, middle, leave]
    f.compile(False)(out := np.int32([0]))
    assert out[0] == 5 * 3 + 1


def test_an_early_return_can_give_a_value():
    module = ir.Module()
    builder = kernels.cpu_function(module, "root", [I32], I32)
    (x,) = builder.function.args
    with kernels.counted_loop(builder, I32(10)) as i:
        kernels.return_if(builder, builder.icmp_signed(">=", builder.mul(i, i), x), i)
    builder.ret(I32(-1))
    root = kernels.load_module(module).root
    assert [root(x) for x in (0, 10, 81, 82)] == [0, 4, 9, -1]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda f: kernels.element_pointer(f.builder, f.args[0], "i4", [1], (2, 2)), "1 indices"),
        (lambda f: kernels.element_pointer(f.builder, f.args[0], "i4", [2], (2,)), "outside"),
        (lambda f: kernels.entry_alloca(f.builder, I8, f.load(0, "i4")), "constant or an argument"),
        (lambda f: kernels.entry_alloca(f.builder, I8, align=3), "power of two"),
        (lambda f: kernels.counted_loop(f.builder, 5, step=0).__enter__(), "zero"),
        (lambda f: kernels.counted_loop(f.builder, I8(5), start=200).__enter__(), "does not fit"),
        (lambda f: kernels.counted_loop(f.builder, I8(5), start=I32(0)).__enter__(), "one type"),
        (lambda f: kernels.return_if(f.builder, I1(1), I32(0)), "returns void"),
        (lambda f: (f.builder.ret_void(), kernels.return_if(f.builder, I1(1))), "past the end"),
    ],
)
def test_mistakes_are_named(function, call, message):
    with pytest.raises(UsageError, match=message):
        call(function(1))
