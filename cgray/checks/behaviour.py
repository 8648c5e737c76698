"""Running a candidate's program, and comparing what it does with a trusted one."""

import time
from collections.abc import Callable

from cgray.toolchain.execution import Behaviour, Execution, execute

# What the shell and the loader return for a scratch folder mounted noexec, or a missing library.
_NOT_STARTED = (126, 127)


class LinkedProgram:
    def __init__(self, program: bytes, execution: Execution) -> None:
        self._program, self._execution = program, execution
        self.has_finished = False
        """Whether any run of it has come to its end."""

    def run(self, timeout: float) -> Behaviour:
        seen = execute(self._program, self._execution, timeout)
        self.has_finished |= seen.finished
        return seen


class Expectation:
    """What a trusted program does, and which of its outputs vary from run to run."""

    def __init__(self, name: str, first: Behaviour) -> None:
        self._name, self.first = name, first
        self.varying: set[str] = set()

    def observe(self, again: Behaviour) -> None:
        """Take in another run of the trusted program."""
        self.varying |= self.first.differences(again)

    def difference(self, seen: Behaviour, run_again: Callable[[], object]) -> str:
        """How a candidate's run differs, or nothing. `run_again` must lead to `observe`."""
        if seen.failed_write or self.first.differences(seen) - self.varying:
            run_again()  # The trusted program may vary only now and then, or the disk be full.
        if seen.failed_write:
            return f"it {seen.ending}"
        # What is steady in a varying program still catches miscompiles.
        changed = self.first.differences(seen) - self.varying
        if "exit status" in changed:
            return f"it {seen.ending}, but {self._name} {self.first.ending}"
        return f"its {listed(changed)} changed" if changed else ""


def why_not_run(seen: Behaviour) -> str:
    """Empty if the program started, and came to its end."""
    if seen.status in _NOT_STARTED:
        return f"{seen.ending}, as if it could not start"
    return "" if seen.finished else seen.ending


def wait_for_next_second() -> None:
    """So that a program that prints the time in whole seconds is seen to vary."""
    time.sleep(1.02 - time.time() % 1)


def listed(names: set[str]) -> str:
    return " and ".join(sorted(names))
