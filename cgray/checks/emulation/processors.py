"""The processors that can be emulated: their registers, and Unicorn's numbers for them."""

import io
from collections.abc import Iterable
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

import unicorn
from elftools.elf.elffile import ELFFile
from unicorn import arm64_const, arm_const, riscv_const, x86_const

from cgray.checks.emulation.report import CannotCompare
from cgray.checks.emulation.tables import Processor, RegisterRow, Role
from cgray.toolchain import elf

AARCH64, RISCV = 183, 243
_ARM_HARD_FLOAT, _ARM_V8_M = 1, (16, 17, 21)
_RISCV_EMBEDDED = 8


def _numbered(prefix: str, numbers: Iterable[int]) -> tuple[str, ...]:
    return tuple(f"{prefix}{number}" for number in numbers)


@dataclass(frozen=True)
class Family:
    """A processor and its calling convention. Registers have the names that Unicorn gives them."""

    name: str
    machine: int
    word: int
    constants: ModuleType = field(compare=False)
    prefix: str
    unicorn: tuple[int, int, int] = field(compare=False)
    """Its architecture, mode and model."""
    integer_arguments: tuple[str, ...]
    float_arguments: tuple[str, ...]
    float_bytes: int
    """The widest number that is passed in a floating-point register."""
    preserved: tuple[str, ...]
    scratch: tuple[str, ...]
    """Besides those for arguments."""
    special: dict[str, str] = field(compare=False)
    """Registers, by their fields in `Processor`."""
    set_up: dict[str, int] = field(compare=False)
    filler: int
    debug_registers: dict[int, str] = field(compare=False)
    """Those that a frame's variables may be counted from, by their numbers in DWARF."""

    def number(self, register: str) -> int:
        """0 if there is none of that name."""
        return getattr(self.constants, f"{self.prefix}{register.upper()}", 0)

    @property
    def code_bit(self) -> int:
        return int(self.machine == elf.ARM)

    @property
    def processor(self) -> Processor:
        names = "stack_pointer", "link", "thread_pointer", "global_pointer", "alternate_link"
        counter = self.number("rip" if self.machine == elf.X86_64 else "pc")
        special = (counter, *(self.number(self.special.get(name, "")) for name in names))
        alignment = (
            8
            if self.machine == elf.ARM
            else 16
            if len(self.integer_arguments) > 6 or self.word == 8
            else 4
        )
        extends = self.machine in (elf.ARM, RISCV)
        return Processor._make(
            (*self.unicorn, self.word, *special, alignment, self.code_bit, self.filler, extends)
        )

    @property
    def registers(self) -> dict[str, RegisterRow]:
        in_floats = Role.FLOAT_ARGUMENT if self.machine in (elf.X86_64, AARCH64) else Role(0)
        roles = {
            **dict.fromkeys(self.integer_arguments, Role.INTEGER_ARGUMENT | Role.SCRATCH),
            **dict.fromkeys(self.float_arguments, in_floats | Role.SCRATCH),
            **dict.fromkeys(self.preserved, Role.PRESERVED),
            **dict.fromkeys(self.scratch, Role.SCRATCH),
            **dict.fromkeys(self.set_up, Role.SET_UP),
        }
        return {
            x: RegisterRow(self.number(x), role, self.set_up.get(x, 0)) for x, role in roles.items()
        }


def family_of(binary: bytes) -> Family:
    file = ELFFile(io.BytesIO(binary))
    machine, word = elf.Elf(binary).machine, file.elfclass // 8
    if file.little_endian and machine == elf.ARM:
        return _thumb(file)
    if file.little_endian and machine == RISCV:
        return _riscv(word, file["e_flags"])
    if file.little_endian and word == 8 and machine in (elf.X86_64, AARCH64):
        return _X86_64 if machine == elf.X86_64 else _AARCH64
    order = "" if file.little_endian else "big-endian "
    kind = f"{file.elfclass}-bit {order}{file.get_machine_arch()}"
    raise CannotCompare(
        f"it is for {kind}, and only x86-64, Thumb, AArch64 and RISC-V are emulated"
    )


def _thumb(file: ELFFile) -> Family:
    section: Any = file.get_section_by_name(".ARM.attributes")
    attributes = {
        attribute.tag: attribute.value
        for vendor in (section.iter_subsections("aeabi") if section else ())
        for scope in vendor.iter_subsubsections()
        for attribute in scope.iter_attributes()
    }
    is_hard = attributes.get("TAG_ABI_VFP_ARGS") == _ARM_HARD_FLOAT
    mode, set_up = unicorn.UC_MODE_THUMB, {}
    if attributes.get("TAG_CPU_ARCH_PROFILE") != ord("M"):
        model, set_up = arm_const.UC_CPU_ARM_MAX, {"c1_c0_2": 0xF << 20, "fpexc": 1 << 30}
    elif attributes.get("TAG_CPU_ARCH") in _ARM_V8_M:
        model = arm_const.UC_CPU_ARM_CORTEX_M33
    else:
        model = arm_const.UC_CPU_ARM_CORTEX_M7  # It runs all that the smaller cores do.
    return Family(
        f"Thumb with {'hard' if is_hard else 'soft'} floats",
        *(elf.ARM, 4, arm_const, "UC_ARM_REG_", (unicorn.UC_ARCH_ARM, mode, model)),
        integer_arguments=_numbered("r", range(4)),
        float_arguments=_numbered("d", range(8 * is_hard)),
        float_bytes=8 * is_hard,
        preserved=(*_numbered("r", range(4, 12)), *_numbered("d", range(8, 16))),
        scratch=("r12",),
        special={"stack_pointer": "sp", "link": "lr", "thread_pointer": "c13_c0_3"},
        set_up=set_up,
        filler=0xBE00_BE00,
        debug_registers={7: "r7", 11: "r11", 13: "sp"},
    )


def _riscv(word: int, flags: int) -> Family:
    float_bytes, is_small = (0, 4, 8, 16)[flags >> 1 & 3], flags & _RISCV_EMBEDDED
    mode, model = (
        (unicorn.UC_MODE_RISCV32, riscv_const.UC_CPU_RISCV32_ANY)
        if word == 4
        else (unicorn.UC_MODE_RISCV64, riscv_const.UC_CPU_RISCV64_ANY)
    )
    abi = f"{'ilp32' if word == 4 else 'lp64'}{'e' * bool(is_small)}{' fd q'[float_bytes // 4]}"
    return Family(
        f"RISC-V with {abi.strip()}",
        *(RISCV, word, riscv_const, "UC_RISCV_REG_", (unicorn.UC_ARCH_RISCV, mode, model)),
        integer_arguments=_numbered("a", range(6 if is_small else 8)),
        float_arguments=_numbered("fa", range(8 if float_bytes else 0)),
        float_bytes=float_bytes,
        # A core that saves only half of each floating-point register does not give it back whole.
        preserved=(*_numbered("s", range(12)), *_numbered("fs", range(12 * (float_bytes == 8)))),
        scratch=_numbered("t", range(7)),
        special={
            "stack_pointer": "sp",
            "link": "ra",
            "thread_pointer": "tp",
            "global_pointer": "gp",
            "alternate_link": "t0",
        },
        set_up={"mstatus": 0x6000},
        filler=0x0000_0073,
        debug_registers={2: "sp", 8: "s0"},
    )


_X86_64 = Family(
    *("x86-64", elf.X86_64, 8, x86_const, "UC_X86_REG_"),
    unicorn=(unicorn.UC_ARCH_X86, unicorn.UC_MODE_64, x86_const.UC_CPU_X86_HASWELL),
    integer_arguments=("rdi", "rsi", "rdx", "rcx", "r8", "r9"),
    float_arguments=_numbered("xmm", range(8)),
    float_bytes=8,
    preserved=("rbx", "rbp", *_numbered("r", range(12, 16))),
    scratch=("rax", "r10", "r11", *_numbered("xmm", range(8, 16))),
    special={"stack_pointer": "rsp", "thread_pointer": "fs_base"},
    set_up={"mxcsr": 0x1F80, "fpcw": 0x37F},
    filler=0xCCCC_CCCC,
    debug_registers={6: "rbp", 7: "rsp"},
)
_AARCH64 = Family(
    *("AArch64", AARCH64, 8, arm64_const, "UC_ARM64_REG_"),
    unicorn=(unicorn.UC_ARCH_ARM64, unicorn.UC_MODE_ARM, arm64_const.UC_CPU_ARM64_MAX),
    integer_arguments=_numbered("x", range(8)),
    float_arguments=_numbered("q", range(8)),
    float_bytes=8,
    preserved=(*_numbered("x", range(19, 30)), *_numbered("d", range(8, 16))),
    scratch=_numbered("x", range(8, 18)),
    special={"stack_pointer": "sp", "link": "lr", "thread_pointer": "tpidr_el0"},
    set_up={"cpacr_el1": 3 << 20},
    filler=0xD420_0000,
    debug_registers={29: "x29", 31: "sp"},
)
