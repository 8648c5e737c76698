"""Each case of cases.toml, on each processor, with an object alone and with its source."""

import re
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest

from cgray.checks.emulation import process
from cgray.checks.emulation.material import with_source, witness_for
from cgray.checks.emulation.report import QUICK, Material
from cgray.toolchain import clang

CASES = tomllib.loads(Path(__file__).with_name("cases.toml").read_text())
RISCV = "riscv64-unknown-elf-gcc"
# The reference's compiler, the flags for both, clang's target, and an instruction that spoils a
# register which a function must preserve.
TARGETS = {
    "x86-64": ("gcc", "-fPIC", "x86_64-linux-gnu", "incq %rbx"),
    "m0": ("arm-none-eabi-gcc", "-mcpu=cortex-m0 -mthumb", "thumbv6m-none-eabi", "mov r8, r0"),
    "m4": (
        "arm-none-eabi-gcc",
        "-mcpu=cortex-m4 -mthumb -mfloat-abi=hard -mfpu=fpv4-sp-d16",
        "thumbv7em-none-eabihf",
        "mov r8, r0",
    ),
    "aarch64": ("", "", "aarch64-linux-gnu", "mov x20, x0"),
    "rv32": (RISCV, "-march=rv32imac -mabi=ilp32", "riscv32-unknown-elf", "mv s3, a0"),
    "rv64": (RISCV, "-march=rv64gc -mabi=lp64d", "riscv64-unknown-elf", "mv s3, a0"),
}


def build(target, source, flags, *, is_reference):
    gcc, shared, triple, spoil = TARGETS[target]
    source = source.replace("SPOIL", f'"{spoil}"')
    if gcc and is_reference:
        if not shutil.which(gcc):
            pytest.skip(f"{gcc} is not installed")
        command = [gcc, *shared.split(), "-w", *flags, "-c", "-xc", "-", "-o", "unit.o"]
        subprocess.run(command, input=source.encode(), check=True)
        return Path("unit.o").read_bytes()
    command = [f"--target={triple}", *shared.split()]
    text = clang.preprocess(
        Path("unit.c"), "c", command, "Oz", text=source.encode(), system_includes=False
    )
    plain = ["-Xclang", "-fexperimental-assignment-tracking=disabled"]
    return clang.with_flags(text, "c", command, [*flags, *plain])


@pytest.mark.parametrize(
    ("name", "target"),
    [(name, target) for name, case in CASES.items() for target in case.get("only", TARGETS)],
)
def test_a_case(name, target, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    case = CASES[name]
    first, second = (f"#define EITHER(a, b) {x}\n{case['source']}" for x in "ab")

    def reference(flags):
        return build(target, first, flags, is_reference=True)

    def compare(material, source):
        candidate = build(target, source, ["-Oz"], is_reference=False)
        return process.compare(material, candidate, QUICK, seconds=120)

    code = reference(["-Os", "-g"])
    materials = [
        with_source(code, witness_for(code, reference, (), first.encode()), first.encode())
    ]
    for material in materials + [Material(code)] * (not case.get("needs_source")):
        report = compare(material, second)
        if "differs" in case:
            said = "".join(map(str, report.mismatches))
            assert re.search(case["differs"], said), said
            report = compare(material, first)
        assert not report.mismatches, str(report.mismatches[0])
        if "unreached" in case:
            assert case["unreached"] in report.unreached["g"]
        else:
            assert not report.unreached or case.get("may_miss")
