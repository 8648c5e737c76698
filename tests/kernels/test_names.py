import re

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from llvmlite import ir

from cgray import kernels

I32 = ir.IntType(32)


def test_name_parts_are_joined_and_reach_the_ir(function):
    assert kernels.ir_name("", "%a", "%", "b%c", 0) == "a.bc.0"
    assert kernels.ir_name() == ""
    f = function(1)
    f.store(f.builder.add(f.load(0, "i4"), I32(1), kernels.ir_name("%sum", "", 2)), 0, "i4")
    assert "%sum.2 = add" in f.optimised("no-op-module")


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.text())
def test_a_sanitised_name_is_an_identifier_and_stays_put(name):
    clean = kernels.sanitise_function_name(name)
    assert re.fullmatch(r"[A-Za-z][\w$]*|[_$][\w$]+", clean, re.ASCII)
    assert kernels.sanitise_function_name(clean) == clean


def test_functions_can_be_called_by_their_sanitised_names():
    module, names = ir.Module(), ["fusion.1-add", "9 lives", "", "_", "$", "größe"]
    for index, name in enumerate(names):
        kernels.cpu_function(module, name, [], I32).ret(I32(index))
    library = kernels.load_module(module)
    assert [library[kernels.sanitise_function_name(x)]() for x in names] == list(range(6))
    assert library.fusion_1_add() == 0


def test_values_types_and_blocks_are_dumped(function):
    f = function(1)
    assert kernels.dump(kernels.ir_type("f4", (2, 3))) == "[2 x [3 x float]]"
    assert kernels.dump(kernels.array_constant(np.int8([1, -2]))) == "[2 x i8] [i8 1, i8 -2]"
    assert kernels.dump(f.builder.add(I32(1), I32(2), "x")) == '%"x" = add i32 1, 2'
    assert kernels.dump(f.builder.block) == 'entry:\n  %"x" = add i32 1, 2\n'


def test_dumping_unfinished_ir_loses_no_later_change(function):
    f = function(1)
    total = f.builder.add(f.load(0, "i4"), I32(1))
    f.store(total, 0, "i4")
    assert "nsw" not in kernels.dump(f.module)
    total.flags.append("nsw")
    assert "add nsw" in f.optimised("no-op-module")


def test_both_dumps_are_written_only_if_a_folder_is_set(function, tmp_path, monkeypatch):
    f = function(1)
    f.store(f.builder.add(I32(40), I32(2)), 0, "i4")
    monkeypatch.delenv("CGRAY_DUMP", raising=False)
    assert kernels.write_dump(f.module, "test") is None
    monkeypatch.setenv("CGRAY_DUMP", str(tmp_path / "new"))
    f.compile()
    assert "add i32 40, 2" in (tmp_path / "new/test-no-opt.ll").read_text()
    assert "store i32 42" in (tmp_path / "new/test-with-opt.ll").read_text()
    assert kernels.write_dump("", "../x", folder=tmp_path) == tmp_path / ".._x-no-opt.ll"
