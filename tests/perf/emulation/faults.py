"""The faults that a compiler might make in one instruction of x86-64, Thumb or RISC-V assembly."""

import re
from typing import NamedTuple


def families(text):
    """Each word, with the others between the same commas."""
    others = {}
    for family in map(str.split, text.split(",")):
        for word in family:
            others.setdefault(word, []).extend(x for x in family if x != word)
    return others


class Machine(NamedTuple):
    comment: str
    number: str
    """Matches an immediate or an offset."""
    registers: dict[str, list[str]]
    mnemonics: dict[str, tuple[str, str, dict[str, list[str]]]]
    """By kind of fault: patterns for what comes before and after a word, and its replacements."""


ARM_INVERSES = families("eq ne, lt ge, gt le, lo hs, hi ls, mi pl, vs vc, cc cs")
ARM_CONDITION = f"(?:{'|'.join(ARM_INVERSES)})"
ARM_SUFFIX = rf"s?{ARM_CONDITION}?(?:\.\w+)*"
ARM_BRANCH = "b|cb|it[te]*", r"(?:\.[nw])?"
X86_BRANCH = "j|set|cmov", "[wlq]?"

MACHINES = {
    "x86-64": Machine(
        "#",
        r"(?<=\$)-?\d+\b|(?<![\w.$+-])-?\d+(?=[(+])|(?<=\w\+)\d+(?=\()|(?<=[\s*])(?=\(%)",
        families(
            "rax rbx rcx rdx rsi rdi rbp r8 r9 r10 r11 r12 r13 r14 r15,"
            "eax ebx ecx edx esi edi ebp r8d r9d r10d r11d r12d r13d r14d r15d,"
            "ax bx cx dx si di bp r8w r9w r10w r11w r12w r13w r14w r15w,"
            "al bl cl dl sil dil bpl r8b r9b r10b r11b r12b r13b r14b r15b,"
            + " ".join(f"xmm{x}" for x in range(16))
        ),
        {
            "inverted condition": (
                *X86_BRANCH,
                families("e ne, l ge, g le, b ae, a be, s ns, p np, nb b, c nc, o no"),
            ),
            "off-by-one condition": (*X86_BRANCH, families("l le, g ge, b be, a ae, nb a")),
            "signedness of condition": (*X86_BRANCH, families("l b, le be, g a, ge ae, nb ge")),
            "operation": (
                "p?",
                "[bwlqd]?|[sp][sd]",
                families(
                    "add sub, adc sbb, and or xor, shr sar, shl shr, sal sar, rol ror, inc dec,"
                    "neg not, div idiv, mul div, min max"
                ),
            ),
            "width": (
                "mov|cmp|test|add|sub|and|or|inc|dec",
                "",
                families(
                    "zbl sbl, zwl swl, zbl zwl, sbl swl, zbq sbq, zwq swq, slq swq, b w, w l, l q,"
                    "ss sd"
                ),
            ),
        },
    ),
    "cortex-m4": Machine(
        "@",
        r"(?<=#)-?\d+\b(?!\.)",
        families(
            "r0 r1 r2 r3 r4 r5 r6 r7 r8 r9 r10 r11 r12 fp ip lr,"
            + ",".join(" ".join(f"{x}{n}" for n in range(16)) for x in "sd")
        ),
        {
            "inverted condition": (*ARM_BRANCH, ARM_INVERSES | families("z nz")),
            "off-by-one condition": (
                *ARM_BRANCH,
                families("lt le, gt ge, lo ls, hi hs, cc ls, hi cs"),
            ),
            "signedness of condition": (
                *ARM_BRANCH,
                families("lt lo, le ls, gt hi, ge hs, lt cc, ge cs"),
            ),
            "operation": (
                "v?",
                ARM_SUFFIX,
                families(
                    "add sub, addw subw, sub rsb, adc sbc, and orr eor, and bic, lsr asr, lsl lsr,"
                    "mov mvn, cmp cmn, mla mls, udiv sdiv, umull smull, mul div"
                ),
            ),
            "width": (
                "",
                ARM_SUFFIX,
                families(
                    "ldr ldrh ldrb, ldrb ldrsb, ldrh ldrsh, str strh strb, uxtb sxtb, uxth sxth,"
                    "uxtb uxth, ubfx sbfx"
                ),
            ),
        },
    ),
    "rv32": Machine(
        "#",
        r"(?<=[\s,])-?\d+(?=\(|$)",
        families(
            " ".join(
                f"{x}{n}" for x, count in zip("ast", (8, 12, 7), strict=True) for n in range(count)
            )
        ),
        {
            "inverted condition": ("b|s", "[uz]?", families("eq ne, lt ge, gt le")),
            "off-by-one condition": ("b", "[uz]?", families("lt le, gt ge")),
            "signedness of condition": (
                "b|s",
                "",
                families("lt ltu, le leu, gt gtu, ge geu, lti ltiu"),
            ),
            "operation": (
                "",
                "i?",
                families(
                    "add sub, and or xor, srl sra, sll srl, neg not, div divu, rem remu,mulh mulhu"
                ),
            ),
            "width": ("", "", families("lw lhu lbu, lb lbu, lh lhu, lb lh, sw sh sb")),
        },
    ),
}


class Assembly:
    def __init__(self, text, target):
        self.lines, self.machine = text.splitlines(), MACHINES[target]
        self.functions = {}
        """For the number of each line that is an instruction, the function that holds it."""
        declared = set(re.findall(r"\.type\s+([^\s,]+),\s*[@%]function", text))
        function = None
        for at, line in enumerate(self.lines):
            if (label := line.partition(":")[0]) in declared:
                function = label
            elif function and re.match(r"\s+[a-z]", line):
                self.functions[at] = function

    def instruction(self, at):
        return " ".join(self.lines[at].partition(self.machine.comment)[0].split())

    def faults(self, at):
        """By kind, what the instruction might wrongly have been."""
        text, machine = self.instruction(at), self.machine
        mnemonic, _, operands = text.partition(" ")
        found = {"deletion": [""], "immediate or offset": [], "register": []}
        for kind, (before, after, words) in machine.mnemonics.items():
            if match := re.fullmatch(f"({before})({'|'.join(words)})({after})", mnemonic):
                found[kind] = [f"{match[1]}{x}{match[3]} {operands}" for x in words[match[2]]]
        for match in re.finditer(machine.number, text):
            values = (int(match[0] or 0) + x for x in (-8, -4, -2, -1, 1, 2, 4, 8))
            found["immediate or offset"] += [replaced(match, x) for x in values]
        own = (
            self.instruction(x) for x, name in self.functions.items() if name == self.functions[at]
        )
        in_use = set(re.findall(r"\w+", " ".join(own)))
        for match in re.compile(r"\w+").finditer(text, len(mnemonic)):
            others = machine.registers.get(match[0], ())
            found["register"] += [replaced(match, x) for x in others if x in in_use]
        return {kind: choices for kind, choices in found.items() if choices}

    def changed(self, at, after):
        lines = list(self.lines)
        lines[at] = f"\t{after}"
        # Thumb's assembly repeats an IT's condition on what it governs, but its encoding does not.
        if block := re.fullmatch(r"i(t[te]*) (\w+)", after):
            governed = [x for x in self.functions if x > at]
            for letter, line in zip(block[1], governed, strict=False):
                condition = block[2] if letter == "t" else ARM_INVERSES[block[2]][0]
                lines[line] = re.sub(rf"{ARM_CONDITION}(?=[.\s])", condition, lines[line], count=1)
        return "\n".join([*lines, ""])


def replaced(match, value):
    return f"{match.string[: match.start()]}{value}{match.string[match.end() :]}"
