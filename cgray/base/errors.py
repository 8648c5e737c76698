"""Mistakes in set-up. A candidate that fails is a value instead: see `Evaluation`."""

import difflib
from collections.abc import Iterable


class CgrayError(Exception):
    """A mistake that the user can put right. The message names the cause."""


class UsageError(CgrayError, ValueError):
    """An argument, key or name is wrong."""


class CompileError(CgrayError, OSError):
    """Clang or the linker refused its input. The message holds the diagnostics."""

    @property
    def reason(self) -> str:
        """The tool's first error, without its place or the heading."""
        lines = str(self).splitlines()
        errors = [line.rpartition("error: ")[2] for line in lines if "error: " in line]
        return [*errors, *lines[1:], *lines, ""][0]


class BenchmarkInitError(CgrayError, OSError):
    """LLVM can't load a benchmark."""


def unknown(kind: str, name: str, known: Iterable[str], advice: str = "") -> UsageError:
    """The error for a name that is not one of `known`, with the nearest ones."""
    folded = {candidate.lower(): candidate for candidate in known}
    near = [folded[match] for match in difflib.get_close_matches(name.lower(), folded)]
    guess = f"Did you mean {' or '.join(near)}?" if near else ""
    return UsageError(" ".join(filter(None, [f"Unknown {kind} {name!r}.", guess, advice])))
