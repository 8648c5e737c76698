"""PTX is checked by NVIDIA's assembler everywhere, and is run where there is a GPU."""

import ctypes
import importlib.metadata
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Barrier, local

import numpy as np
import pytest
from llvmlite import ir

from cgray import kernels
from cgray.datasets import Datasets
from cgray.kernels._loading import load_file, load_text
from cgray.udf import compile_udf
from search.results import load
from search.sweep import sweep

I32, I64 = ir.IntType(32), ir.IntType(64)
TILE = 4
MATRIX = np.arange(70, dtype="f4").reshape(7, 10)
GRID = (3, 2)
UDF = """
#include <math.h>
extern "C" double fare(double km, int zone) {
    double total = 0;
    for (int i = 0; i < zone; i++)
        total += exp(-km / (i + 1)) + sqrt(km);
    return fmod(total, 100);
}
#ifdef __CUDACC__
extern "C" __global__ void apply(const double *km, double *out) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    out[i] = fare(km[i], i % 7);
}
#endif
"""


@pytest.fixture(scope="module")
def toolkit():
    try:
        package = importlib.metadata.distribution("nvidia-cuda-nvcc-cu12")
    except importlib.metadata.PackageNotFoundError:
        pytest.skip("ptxas comes from the package nvidia-cuda-nvcc-cu12, which is not installed")
    return Path(package.locate_file("nvidia/cuda_nvcc"))


@pytest.fixture(scope="module")
def udf(tmp_path_factory):
    path = tmp_path_factory.mktemp("udf") / "fare.cpp"
    path.write_text(UDF)
    return path


@pytest.fixture(scope="module")
def tuned_udf(udf, toolkit):
    settings = {"objective": "size", "evaluations": 8, "workers": 0, "progress": False}
    copt = f"'--cuda-path={toolkit}'"
    out = sweep(f"udf:gpu:{udf}", "random", copt=copt, out=udf.parent / "run", **settings)
    return (out / load(out).results.object_file[0]).read_bytes()


@pytest.fixture(scope="module")
def transpose_ptx(tmp_path_factory):
    folder = tmp_path_factory.mktemp("transpose")
    benchmark = Datasets().benchmark(kernels.write_dump(transpose(), "transpose", folder=folder))
    return benchmark.to_object(benchmark.bitcode)


def transpose():
    """Each block reads a tile by rows, and then writes it by columns."""
    module = ir.Module()
    module.triple = "nvptx64-nvidia-cuda"
    pointer = ir.PointerType(addrspace=kernels.global_address_space(module))
    function = ir.Function(module, ir.FunctionType(ir.VoidType(), [pointer] * 2), "transpose")
    function.calling_convention = "ptx_kernel"
    builder = ir.IRBuilder(function.append_basic_block())
    tile = kernels.shared_tile(module, "f4", (TILE, TILE + 1))

    def register(name):
        value = kernels.call_intrinsic(builder, f"nvvm.read.ptx.sreg.{name}", [], result=I32)
        return builder.zext(value, I64)

    x, y, left, top = map(register, ["tid.x", "tid.y", "ctaid.x", "ctaid.y"])

    def copy(buffer, shape, corner, cell, inwards):
        place = [
            builder.add(builder.mul(a, I64(TILE)), b) for a, b in zip(corner, (y, x), strict=True)
        ]
        inside = [builder.icmp_signed("<", a, I64(b)) for a, b in zip(place, shape, strict=True)]
        with kernels.if_then(builder, builder.and_(*inside)):
            outer = kernels.element_pointer(builder, buffer, "f4", place, shape)
            inner = kernels.element_pointer(builder, tile, "f4", cell, (TILE, TILE + 1))
            source, target = (outer, inner) if inwards else (inner, outer)
            builder.store(builder.load(source), target)

    copy(function.args[0], MATRIX.shape, (top, left), (y, x), inwards=True)
    barrier = "nvvm.barrier.cta.sync.aligned.all"
    kernels.call_intrinsic(builder, barrier, [I32(0)], overloads=[], result=ir.VoidType())
    copy(function.args[1], MATRIX.shape[::-1], (left, top), (x, y), inwards=False)
    builder.ret_void()
    return module


def assemble(toolkit, ptx, arch, folder, *options):
    (folder / "in.ptx").write_bytes(ptx)
    command = [toolkit / "bin/ptxas", f"-arch={arch}", "-v", *options, "in.ptx"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stderr


def test_ptxas_accepts_a_tuned_udf_and_the_transpose(toolkit, tuned_udf, transpose_ptx, tmp_path):
    assert b".extern" not in tuned_udf
    assert "entry function 'apply'" in assemble(toolkit, tuned_udf, "sm_75", tmp_path)
    report = assemble(toolkit, transpose_ptx, "sm_75", tmp_path)
    assert f"{4 * TILE * (TILE + 1)} bytes smem" in report


@pytest.mark.parametrize("arch", ["sm_52", "sm_120"])
def test_ptxas_accepts_a_udf_that_was_compiled_with_no_toolkit(toolkit, udf, arch, tmp_path):
    benchmark = Datasets().benchmark(f"udf:{arch}:{udf}")
    ptx = benchmark.to_object(benchmark.bitcode)
    assert b"__nv_exp" in ptx
    assert f"'apply' for '{arch}'" in assemble(toolkit, ptx, arch, tmp_path, "--compile-only")


def test_the_shared_tile_transposes_when_cpu_threads_play_a_block():
    module, me, barrier = transpose(), local(), Barrier(TILE * TILE, timeout=60)
    module.triple, module.globals["transpose"].calling_convention = "", ""

    @ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int)
    def hardware(index):
        return me.registers[index] if index < 4 else barrier.wait()

    # The intrinsics, in the order of their first use, become calls to `hardware`.
    address = I64(ctypes.cast(hardware, ctypes.c_void_p).value)
    for index, intrinsic in enumerate(module.functions[1:]):
        builder = ir.IRBuilder(intrinsic.append_basic_block())
        callee = builder.inttoptr(address, ir.FunctionType(I32, [I32]).as_pointer())
        value = builder.call(callee, [I32(index)])
        builder.ret(value) if index < 4 else builder.ret_void()
    library = load_text("transpose", kernels.dump(module).replace("llvm.nvvm", "played"), True)
    out = np.zeros(MATRIX.shape[::-1], "f4")

    def thread(place):
        for block in np.ndindex(GRID):
            me.registers = (*place, *block)
            library.transpose(*(ctypes.c_void_p(x.ctypes.data) for x in (MATRIX, out)))
            barrier.wait()

    with ThreadPoolExecutor(TILE * TILE) as pool:
        list(pool.map(thread, np.ndindex(TILE, TILE)))
    assert out.tolist() == MATRIX.T.tolist()


class Gpu:
    """Enough of CUDA's driver API to run `kernel(input, output)`."""

    def __init__(self, driver):
        self._driver = driver
        device, context = ctypes.c_int(), ctypes.c_void_p()
        self._call("cuDeviceGet", ctypes.byref(device), 0)
        self._call("cuDevicePrimaryCtxRetain", ctypes.byref(context), device)
        self._call("cuCtxSetCurrent", context)

    def run(self, ptx, name, grid, block, values):
        module, function, out = ctypes.c_void_p(), ctypes.c_void_p(), np.zeros_like(values)
        self._call("cuModuleLoadData", ctypes.byref(module), ptx)
        self._call("cuModuleGetFunction", ctypes.byref(function), module, name)
        size, buffers = ctypes.c_size_t(values.nbytes), [ctypes.c_uint64(), ctypes.c_uint64()]
        for buffer in buffers:
            self._call("cuMemAlloc_v2", ctypes.byref(buffer), size)
        self._call("cuMemcpyHtoD_v2", buffers[0], ctypes.c_void_p(values.ctypes.data), size)
        args = (ctypes.c_void_p * 2)(*map(ctypes.addressof, buffers))
        self._call("cuLaunchKernel", function, *grid, 1, *block, 1, 0, None, args, None)
        self._call("cuCtxSynchronize")
        self._call("cuMemcpyDtoH_v2", ctypes.c_void_p(out.ctypes.data), buffers[1], size)
        return out

    def _call(self, name, *args):
        assert self._driver[name](*args) == 0, name


@pytest.fixture(scope="module")
def gpu():
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        pytest.skip("there is no NVIDIA driver (libcuda.so.1)")
    if status := driver.cuInit(0):
        pytest.skip(f"there is no usable NVIDIA GPU (cuInit gave {status})")
    return Gpu(driver)


def test_a_gpu_agrees_with_the_cpu(gpu, udf, tuned_udf, transpose_ptx):
    fare = load_file(compile_udf(udf).cpu).fare
    fare.restype, fare.argtypes = ctypes.c_double, [ctypes.c_double, ctypes.c_int]
    km = np.random.default_rng(0).uniform(0, 50, 256)
    expected = [fare(x, i % 7) for i, x in enumerate(km)]
    np.testing.assert_allclose(gpu.run(tuned_udf, b"apply", (4, 1), (64, 1), km), expected, 1e-12)
    seen = gpu.run(transpose_ptx, b"transpose", GRID, (TILE, TILE), MATRIX)
    on_cpu = kernels.builtin_kernel("transpose", MATRIX.shape).load()(MATRIX)
    assert seen.reshape(on_cpu.shape).tolist() == on_cpu.tolist()
