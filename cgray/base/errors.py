"""Exceptions for mistakes in set-up. A candidate that fails is an `Evaluation` instead."""

import difflib
from collections.abc import Iterable
from typing import Self


class CgrayError(Exception):
    """A mistake that the user can put right. The message names the cause."""


class UsageError(CgrayError, ValueError):
    """An argument, key or name is wrong."""


class CompileError(CgrayError, OSError):
    """A compiler or linker refused its input. The message holds the diagnostics."""

    def __init__(self, message: str = "", reason: str = "") -> None:
        super().__init__(message)
        self.reason = reason or message
        """The cause alone, to quote within another message."""

    @classmethod
    def could_not(cls, doing: str, *diagnostics: str) -> Self:
        """The error "Could not `doing`", whose reason is the first error among a tool's lines."""
        errors = [line.rpartition("error: ")[2] for line in diagnostics if "error: " in line]
        message = "\n".join([f"Could not {doing}:", *diagnostics])
        return cls(message, reason=[*errors, *diagnostics, ""][0])


class BenchmarkInitError(CgrayError, OSError):
    """LLVM can't load a benchmark."""


def unknown(kind: str, name: str, known: Iterable[str], advice: str = "") -> UsageError:
    """The error for a name that is not one of `known`, which suggests the nearest matches."""
    folded = {candidate.lower(): candidate for candidate in known}
    near = [folded[match] for match in difflib.get_close_matches(name.lower(), folded)]
    guess = f"Did you mean {' or '.join(near)}?" if near else ""
    return UsageError(" ".join(filter(None, [f"Unknown {kind} {name!r}.", guess, advice])))
