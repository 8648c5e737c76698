import shutil
import subprocess
import time
from typing import NamedTuple

import pytest

from cgray.toolchain import footprint, zig


class Target(NamedTuple):
    prefix: str
    gcc: str
    clang: str
    qemu: str


def _arm(cpu):
    return Target("arm-none-eabi-", cpu, f"--target=arm-none-eabi {cpu} -fshort-enums", "qemu-arm")


def _riscv(bits, flags):
    clang = f"--target=riscv{bits}-unknown-elf {flags}"
    return Target("riscv64-unknown-elf-", f"{flags} -Wl,--no-relax", clang, f"qemu-riscv{bits}")


TARGETS = {
    "m0": _arm("-mcpu=cortex-m0plus -mthumb"),
    "m4": _arm("-mcpu=cortex-m4 -mthumb -mfpu=fpv4-sp-d16 -mfloat-abi=hard"),
    "arm": _arm("-mcpu=cortex-a7 -marm -mfloat-abi=soft"),
    "rv32": _riscv(32, "-march=rv32imac -mabi=ilp32"),
    "rv32-save": _riscv(32, "-march=rv32imac -mabi=ilp32 -msave-restore"),
    "rv64-save": _riscv(64, "-march=rv64imac -mabi=lp64 -msave-restore"),
    "x86-64": Target("x86_64-linux-gnu-", "-no-pie", "--target=x86_64-linux-gnu", "qemu-x86_64"),
    "aarch64": Target("aarch64-linux-gnu-", "", "--target=aarch64-linux-gnu", "qemu-aarch64"),
}
BUILDS = [
    (name, compiler)
    for name, target in TARGETS.items()
    for compiler in ("gcc -Os", "gcc -O0", "clang -Oz", "clang -O2")
    if target.gcc or compiler.startswith("clang")
]

PRELUDE = """
#define KEPT __attribute__((noinline))
#define FRAME(n) volatile char bytes[n]; bytes[zero] = 1
volatile int zero, sink;
"""
# It paints the stack below its own frame, runs `work`, and writes how much was overwritten.
PAINTER = r"""
#if defined __arm__
#define SP "mov %0, sp"
#define CALL(n, a, b, c) { register long r0 asm("r0") = a, r1 asm("r1") = b, r2 asm("r2") = c; \
  asm volatile("movs r7, %3; svc 0" : "+r"(r0) : "r"(r1), "r"(r2), "i"(n) : "memory"); }
enum { WRITE = 4, EXIT = 1 };
#elif defined __x86_64__
#define SP "mov %%rsp, %0"
#define CALL(n, a, b, c) { long r = n; \
  asm volatile("syscall" : "+a"(r) : "D"(a), "S"(b), "d"(c) : "rcx", "r11", "memory"); }
enum { WRITE = 1, EXIT = 60 };
#else
#ifdef __riscv
#define SP "mv %0, sp"
#define CALL(n, a, b, c) SYSTEM("ecall", "a7", "a0", "a1", "a2", n, a, b, c)
#else
#define SP "mov %0, sp"
#define CALL(n, a, b, c) SYSTEM("svc 0", "x8", "x0", "x1", "x2", n, a, b, c)
#endif
#define SYSTEM(text, N, A, B, C, n, a, b, c) { \
  register long k asm(N) = n, x asm(A) = a, y asm(B) = b, z asm(C) = c; \
  asm volatile(text : "+r"(x) : "r"(k), "r"(y), "r"(z) : "memory"); }
enum { WRITE = 64, EXIT = 93 };
#endif
static int used;
static KEPT void finish(void) { CALL(WRITE, 1, (long)&used, 4) CALL(EXIT, 0, 0, 0) }
void _start(void) {
  volatile char *top, *at;
  asm volatile(SP : "=r"(top));
  for (at = top - 100000; at < top; at++) *at = 0x5a;
  work();
  for (at = top - 100000; *at == 0x5a; at++) {}
  used = top - at;
  finish();
}
"""
CHAIN = """
KEPT void large(void) { FRAME(70000); }
KEPT void medium(void) { FRAME(3000); large(); sink = 1; }
KEPT void small(void) { FRAME(40); }
KEPT void work(void) { FRAME(200); small(); medium(); small(); sink = 2; }
"""
# Every function is on the deepest chain, or makes no difference to it.
MIXED = """
volatile float real = 3;
volatile long long wide = 1000000007;
KEPT int last(int x) { FRAME(600); return x + 1; }
KEPT int shallow(int x) { return x + 2; }
KEPT int variadic(int count, ...) {
  __builtin_va_list list;
  __builtin_va_start(list, count);
  int x = __builtin_va_arg(list, int);
  __builtin_va_end(list);
  return last(x) + count;
}
KEPT int by_pointer(int x) { FRAME(900); return variadic(1, x) + 1; }
int (*volatile pointers[])(int) = {by_pointer, shallow};
KEPT int tail_by_pointer(int x) { return pointers[zero](x); }
KEPT int chooses(int x) {
  FRAME(300);
  switch (x) {
  case 0: return shallow(4) * 3;
  case 1: sink = 7; return 1;
  case 2: return shallow(sink) - 9;
  case 3: return tail_by_pointer(x) + 5;
  case 4: sink += 2; return 8;
  case 5: return sink * 5;
  case 6: return sink ^ 77;
  }
  return 0;
}
KEPT int tail(int x) { sink = shallow(x); return chooses(zero + 3); }
KEPT void work(void) {
  float a = real, b = real, c = real;
  int d = sink, e = sink, f = sink, g = sink, h = sink;
  sink = tail(0);
  real = a * b + c;
  sink = d, sink = e, sink = f, sink = g, sink = h;
}
"""


def require(*tools):
    for tool in tools:
        if not shutil.which(tool):
            pytest.skip(f"{tool} is not installed")


def build(folder, target, compiler, text, *extra):
    """The path of an image of `text`, with -fstack-usage's figures beside it."""
    target, (name, level) = TARGETS[target], compiler.split()
    require(f"{target.prefix}objdump", *([f"{target.prefix}gcc"] if target.gcc else []))
    (folder / "a.c").write_text(PRELUDE + text)
    gcc = [f"{target.prefix}gcc", *target.gcc.split()]
    driver = gcc if name == "gcc" else [zig.home() / "zig", "clang", *target.clang.split()]
    flags = [level, "-ffreestanding", "-fno-stack-protector", "-fstack-usage", *extra]
    subprocess.run([*driver, *flags, "-c", "a.c", "-o", "a.o"], cwd=folder, check=True)
    link = [zig.home() / "zig", "ld.lld", "a.o"]
    if target.gcc:
        link = [*gcc, "-nostdlib", "-static", "a.o", "-lgcc"]
    subprocess.run([*link, "-o", "a.elf"], cwd=folder, check=True, capture_output=True)
    return folder / "a.elf"


def measured(image, target):
    return footprint.metrics(image.read_bytes(), shutil.which(f"{TARGETS[target].prefix}objdump"))


def stack(folder, text, target="m4", compiler="gcc -Os", *extra):
    text += "void _start(void) { work(); for (;;) {} }"
    return measured(build(folder, target, compiler, text, *extra), target)["stack"]


def frames(folder):
    rows = (line.split("\t") for line in (folder / "a.su").read_text().splitlines())
    return {place.rpartition(":")[2]: int(size) for place, size, _ in rows}


def painted(image, target):
    require(TARGETS[target].qemu)
    done = subprocess.run([TARGETS[target].qemu, image], capture_output=True, check=True)
    return int.from_bytes(done.stdout, "little")


@pytest.mark.parametrize(("target", "compiler"), BUILDS)
def test_a_chain_is_the_sum_of_the_compilers_own_figures(tmp_path, target, compiler):
    found = stack(tmp_path, CHAIN, target, compiler)
    expected = sum(frames(tmp_path)[x] for x in ("_start", "work", "medium", "large"))
    # The compilers' figures for x86-64 leave out the red zone, and clang's the return addresses.
    assert 0 <= found - expected <= (160 if target == "x86-64" else 0)


@pytest.mark.parametrize(("target", "compiler"), BUILDS)
def test_the_stack_is_what_a_run_uses(tmp_path, target, compiler):
    image = build(tmp_path, target, compiler, MIXED + PAINTER)
    static = measured(image, target)["stack"] - frames(tmp_path)["_start"]
    assert 0 <= static - painted(image, target) <= 32


@pytest.mark.parametrize("target", ["m0", "m4", "arm", "rv32"])
def test_library_code_counts(tmp_path, target):
    text = """
    volatile long long wide = 1000000007;
    volatile double real = 3;
    KEPT void work(void) { wide = wide * wide / (wide + 5); real = real / sink - wide; }
    """
    image = build(tmp_path, target, "gcc -Os", text + PAINTER)
    static, used = measured(image, target)["stack"], painted(image, target)
    assert frames(tmp_path)["work"] < used <= static - frames(tmp_path)["_start"] <= used + 64


@pytest.mark.parametrize("target", ["m4", "rv32", "aarch64"])
def test_outlined_code_counts(tmp_path, target):
    text = "KEPT void f0(int a, int b, int c) { FRAME(500); sink = a + b + c; }"
    for n in range(1, 9):
        body = f"FRAME(96); sink = sink * 5 + 3; sink ^= 99; f{n - 1}(11, 22, 33); sink = a + b + c"
        text += f"KEPT void f{n}(int a, int b, int c) {{ {body}; }}"
    text += "KEPT void work(void) { f8(1, 2, 3); }"
    image = build(tmp_path, target, "clang -Oz", text + PAINTER, "-mllvm=-enable-machine-outliner")
    assert b"OUTLINED_FUNCTION_" in image.read_bytes()
    static = measured(image, target)["stack"] - frames(tmp_path)["_start"]
    assert 0 <= static - painted(image, target) <= 32


def test_a_cycle_counts_once(tmp_path):
    text = """
    void odd(int);
    KEPT void leaf(void) { FRAME(400); }
    KEPT void even(int n) { FRAME(1000); if (n) odd(n - 1); sink = 1; }
    KEPT void odd(int n) { FRAME(2000); if (n) even(n - 1); leaf(); sink = 2; }
    KEPT void work(void) { FRAME(100); if (sink) work(); even(sink); sink = 3; }
    """
    assert stack(tmp_path, text) == sum(frames(tmp_path).values())


@pytest.mark.parametrize(("target", "compiler"), BUILDS)
def test_a_pointer_reaches_only_functions_whose_address_is_taken(tmp_path, target, compiler):
    text = """
    void (*volatile pointer)(void);
    KEPT void by_name(void) { FRAME(3000); }
    KEPT void unused(void) { FRAME(9000); }
    KEPT void taken(void) { FRAME(2000); }
    KEPT void calls(void) { FRAME(2000); pointer(); sink = 1; }
    KEPT void work(void) {
      by_name(), by_name(), by_name(), by_name(), by_name();
      pointer = taken;
      calls();
    }
    """
    assert 4000 < stack(tmp_path, text, target, compiler) < 4200


@pytest.mark.parametrize(("target", "compiler"), BUILDS)
@pytest.mark.parametrize("choice", ["deep : shallow", "shallow : deep"])
def test_a_choice_of_two_functions_reaches_the_deeper(tmp_path, target, compiler, choice):
    text = f"""
    KEPT void deep(void) {{ FRAME(2000); }}
    KEPT void shallow(void) {{ FRAME(8); }}
    KEPT void work(void) {{ FRAME(1000); void (*f)(void) = sink ? {choice}; f(); sink = 1; }}
    """
    assert 3000 < stack(tmp_path, text, target, compiler) < 3200


@pytest.mark.parametrize("target", ["m0", "m4", "rv32", "x86-64"])
def test_alloca_is_not_counted(tmp_path, target):
    text = """
    KEPT void leaf(void) { FRAME(400); }
    KEPT void work(void) { FRAME(sink + 5000); leaf(); sink = 1; }
    """
    assert 400 < stack(tmp_path, text, target) < 500


def test_a_handler_that_never_returns_does_not_run_on_into_the_next_function(tmp_path):
    text = r"""
    asm(".text; .align 2; .global handler; .thumb_func; handler: movs r0, #9; bl halt;"
        ".inst.n 0; .global after; .thumb_func; after: sub sp, #400; add sp, #400; bx lr;"
        ".thumb_func; halt: b halt");
    void handler(void), (*volatile pointer)(void) = handler;
    KEPT void work(void) { pointer(); sink = 1; }
    """
    assert stack(tmp_path, text, "m0") < 400


def test_a_probed_frame_counts_in_full(tmp_path):
    plain = stack(tmp_path, CHAIN, "x86-64")
    assert abs(stack(tmp_path, CHAIN, "x86-64", "gcc -Os", "-fstack-clash-protection") - plain) < 32


def test_a_long_chain_takes_linear_time(tmp_path):
    text = "KEPT void f0(void) { sink = 0; }"
    text += "".join(f"KEPT void f{n + 1}(void) {{ f{n}(); sink = {n}; }}" for n in range(3000))
    image = build(tmp_path, "m4", "gcc -O0", text + "void _start(void) { f3000(); }")
    start = time.process_time()
    assert measured(image, "m4")["stack"] == sum(frames(tmp_path).values())
    assert time.process_time() - start < 3


def test_size_and_ram_are_what_size_prints(tmp_path):
    text = "int data[5] = {1}, zeros[70]; const int table[9] = {2}; void _start(void) {}"
    image = build(tmp_path, "m4", "gcc -Os", text)
    printed = subprocess.check_output(["arm-none-eabi-size", image], text=True)
    code, data, bss = map(int, printed.splitlines()[1].split()[:3])
    assert measured(image, "m4") == {"size": code + data, "ram": data + bss, "stack": 0}


def test_the_stack_is_left_out_where_it_cannot_be_had(tmp_path):
    image = build(tmp_path, "m4", "gcc -Os", "void _start(void) {}")
    for objdump in ("", str(tmp_path / "missing"), "false"):
        assert footprint.metrics(image.read_bytes(), objdump).keys() == {"size", "ram"}
    subprocess.run(["arm-none-eabi-strip", image], check=True)
    assert measured(image, "m4").keys() == {"size", "ram"}
