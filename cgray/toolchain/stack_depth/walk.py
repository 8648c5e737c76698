"""The depth of the stack within one function."""

import bisect

from cgray.toolchain.stack_depth.instructions import PADDING, REACH, STOP, TOP, Flow, Instruction
from cgray.toolchain.stack_depth.machines import POPPED
from cgray.toolchain.stack_depth.program import Function, Program, Registers

_MILLICODE_INSTRUCTIONS = 64


class Walk:
    """Visits a function's instructions, and fills in its frame and its calls."""

    def __init__(self, program: Program, function: Function) -> None:
        self._program, self._function = program, function
        self._first = program.index[function.start]
        self._last = bisect.bisect_left(program.addresses, function.end)
        self._branches: list[tuple[int, Registers]] = [(self._first, {"sp": TOP})]
        # The code after a call waits for the branches, as the call may be one that never returns.
        self._returns: list[tuple[int, Registers]] = []
        self._body: Registers = {"sp": TOP}
        """The registers at the deepest call or switch, for code that no branch leads to."""
        self._jumps: list[int] = []
        """The depth at each jump through a register, which is a tail call or a switch."""
        self._formed: dict[int, int] = {}
        """By instruction, the function whose address it puts in a register."""
        self._sources: dict[int, list[int]] = {}
        """By instruction, the branches that lead to it."""
        self._resolved: dict[tuple[str, int], dict[int, int]] = {}
        """By register and the function that it held, the calls through it and their depths."""

    def run(self) -> None:
        program, function = self._program, self._function
        self._drain()
        # Code that no branch leads to is a switch's cases, so the jumps before it were not calls.
        early_jumps = len(self._jumps)
        for place in range(self._first, self._last):
            if place not in program.depths and program.instruction(place) not in (PADDING, STOP):
                del self._jumps[:early_jumps]
                early_jumps = 0
                self._branches.append((place, dict(self._body)))
                self._drain()
        # To save bytes, clang loads a function's address once and calls it through the register.
        only_called: set[int] = set()
        for (register, callee), calls in self._resolved.items():
            loads = self._writers(register, list(calls))
            if loads and all(self._formed.get(x) == callee for x in loads):
                only_called |= loads
            else:
                function.indirect = max(function.indirect, *calls.values())
        function.indirect = max([function.indirect, *self._jumps])
        program.taken.update(x for place, x in self._formed.items() if place not in only_called)

    def _writers(self, register: str, uses: list[int]) -> set[int]:
        """The instructions whose write to `register` can reach one of `uses`."""
        program, found, seen, waiting = self._program, set(), set(uses), list(uses)
        while waiting:
            sources = list(self._sources.get(place := waiting.pop(), ()))
            if place == self._first:
                return set()  # The value may be the caller's.
            before = program.instruction(place - 1)
            if before.condition or before.flow not in (Flow.JUMP, Flow.SWITCH, Flow.STOP):
                sources.append(place - 1)
            for source in sources:
                if any(x.register == register for x in program.instruction(source).steps):
                    found.add(source)
                elif source not in seen:
                    seen.add(source)
                    waiting.append(source)
        return found

    def _drain(self) -> None:
        while waiting := self._branches or self._returns:
            self._follow(*waiting.pop())

    def _follow(self, place: int, registers: Registers) -> None:
        """Visit instructions in a row, up to one that has been visited or that leaves the row."""
        program, depths = self._program, self._program.depths
        condition, guarded = "", registers
        while place < self._last:
            if place in depths:
                return
            depths[place] = _depth(registers)
            instruction = program.instruction(place)
            if instruction.condition:
                # Arm's conditional instructions act on a copy, as in `popeq {lr}; beq f`.
                if instruction.condition != condition:
                    condition, guarded = instruction.condition, dict(registers)
                self._apply(instruction, place, guarded)
                self._leave(instruction, place, guarded)
                for step in instruction.steps:
                    if step.register != "sp":
                        registers.pop(step.register, None)
                if instruction.flow is not Flow.NEXT:
                    condition = ""
            else:
                condition = ""
                self._apply(instruction, place, registers)
                if instruction.flow is not Flow.NEXT and not self._leave(
                    instruction, place, registers
                ):
                    return
            place += 1
        if self._function.runs_on:
            self._function.calls.append((_depth(registers), self._function.end))

    def _apply(self, instruction: Instruction, place: int, registers: Registers) -> None:
        program = self._program
        if instruction.literal is not None:
            registers["literal"] = program.word(instruction.literal) or 0
        for register, left, right, operation, may_be_address in instruction.steps:
            if left == "pc" or right == "pc":
                registers["pc"] = program.program_counter(place)
            first = registers.get(left) if isinstance(left, str) else left
            second = registers.get(right) if isinstance(right, str) else right
            if first is None or second is None:
                if register != "sp":  # So `alloca` is not counted.
                    registers.pop(register, None)
                continue
            value = operation(first, second)
            if register in ("sp", "red zone"):
                if self._function.frame < TOP - value < REACH:
                    self._function.frame = TOP - value
            elif may_be_address and (start := program.pointed_at(value)) is not None:
                self._formed[place] = start
            if register:
                registers[register] = value

    def _leave(self, instruction: Instruction, place: int, registers: Registers) -> bool:
        """Note where control goes. Gives whether the row goes on at the next instruction."""
        program, function, flow = self._program, self._function, instruction.flow
        if flow in (Flow.NEXT, Flow.PADDING, Flow.STOP):
            return flow is not Flow.STOP
        depth, target = _depth(registers), instruction.target
        registers["sp"] = TOP - depth  # Start-up code has set it to a constant.
        if flow is Flow.MILLICODE and isinstance(target, int):
            self._inline(target, registers)
            return True
        is_call = flow in (Flow.CALL, Flow.MILLICODE)
        if (is_call or isinstance(target, str)) and depth >= _depth(self._body):
            self._body = self._preserved(registers)
        depth += program.machine.call_bytes * is_call
        if isinstance(target, int):
            # Thumb's `bl` is also the long branch within a function.
            if function.start + is_call <= target < function.end:
                if target in program.index:
                    self._branches.append((program.index[target], dict(registers)))
                    self._sources.setdefault(program.index[target], []).append(place)
            else:
                function.calls.append((depth, target))
        elif (start := program.pointed_at(value := registers.get(target, 0))) is not None:
            function.calls.append((depth, start))
            self._resolved.setdefault((target, start), {})[place] = depth
        elif is_call:
            function.indirect = max(function.indirect, depth)
        elif flow is Flow.JUMP and value != POPPED and depth <= 0:
            self._jumps.append(depth)
        if is_call and not instruction.condition and not self._ends_after(place):
            self._returns.append((place + 1, self._preserved(registers)))
        return False

    def _inline(self, address: int, registers: Registers) -> None:
        """Run `__riscv_save_N` or an outlined sequence as part of its caller."""
        program = self._program
        place = program.index.get(address, len(program.addresses))
        for _ in range(_MILLICODE_INSTRUCTIONS):
            if place >= len(program.addresses):
                return
            instruction = program.instruction(place)
            self._apply(instruction, place, registers)
            if instruction.flow is Flow.JUMP and isinstance(instruction.target, int):
                place = program.index.get(instruction.target, len(program.addresses))
            elif instruction.flow in (Flow.NEXT, Flow.PADDING):
                place += 1
            else:
                return

    def _ends_after(self, place: int) -> bool:
        following = range(place + 1, self._last)
        return all(self._program.instruction(x).flow is Flow.PADDING for x in following)

    def _preserved(self, registers: Registers) -> Registers:
        kept = self._program.machine.preserved
        return {name: value for name, value in registers.items() if name in kept}


def _depth(registers: Registers) -> int:
    depth = TOP - registers["sp"]
    return depth if -REACH < depth < REACH else 0
