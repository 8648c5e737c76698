"""`cgray compare`: run two objects' functions side by side in an emulator."""

import argparse
from collections.abc import Iterator
from pathlib import Path

from cgray.base.errors import UsageError
from cgray.base.terminal import printable
from cgray.checks.emulation import process
from cgray.checks.emulation.report import (
    QUICK,
    THOROUGH,
    CannotCompare,
    Material,
    Mismatch,
    Report,
    UnfitReference,
)

_MOST_BYTES = 256 << 20
_MOST_DIFFERENCES = 20
_SECONDS = 600.0


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="cgray compare",
        description="Run each function of two builds on the same generated inputs, in an emulator. "
        "It exits with 0 if they agree, 1 if they differ and 2 if they can't be compared.",
    )
    parser.add_argument("reference", type=Path, metavar="A.o", help="the reference, built with -g")
    parser.add_argument("candidate", type=Path, metavar="B.o", help="another build of its source")
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="chooses other inputs")
    parser.add_argument("--quick", action="store_true", help="try only as long as a search does")
    parser.add_argument("--functions", action="store_true", help="list each function's coverage")
    options = parser.parse_args(argv)
    material, code = Material(_read(options.reference)), _read(options.candidate)
    try:
        report = process.compare(
            material,
            code,
            QUICK if options.quick else THOROUGH,
            seconds=_SECONDS,
            most=_MOST_DIFFERENCES,
            seed=options.seed % 2**64,
        )
    except CannotCompare as reason:
        path = options.reference if isinstance(reason, UnfitReference) else options.candidate
        raise UsageError(f"Can't compare {path}: {reason}.") from None
    for mismatch in report.mismatches:
        _print(_difference(mismatch, options.reference, options.candidate))
    _print(_coverage(report, is_full=options.functions))
    if report.shortfall and not report.mismatches:
        raise UsageError(f"Can't compare {options.reference}: {report.shortfall}.")
    print(_conclusion(report))
    return int(bool(report.mismatches))


def _read(path: Path) -> bytes:
    with path.open("rb") as file:
        if len(data := file.read(_MOST_BYTES + 1)) > _MOST_BYTES:
            raise UsageError(f"Can't compare {path}: it is over {_MOST_BYTES >> 20} MiB.")
    return data


def _print(lines: Iterator[str]) -> None:
    for line in lines:
        print(printable(line))


def _difference(mismatch: Mismatch, reference: Path, candidate: Path) -> Iterator[str]:
    yield f"{mismatch.function} differs."
    yield from (f"  {'     ' if i else 'Given'} {x}" for i, x in enumerate(mismatch.input))
    yield f"  {reference} {mismatch.reference}."
    yield f"  {candidate} {mismatch.candidate}."
    yield ""


def _coverage(report: Report, *, is_full: bool) -> Iterator[str]:
    differing = {x.function for x in report.mismatches}
    for name, reach in report.functions.items():
        if name in differing:
            continue
        if not reach.reached:
            yield f"{name} was not reached: {reach.reason}."
        elif is_full:
            yield f"{name}: {reach.reached:,} of {reach.blocks:,} blocks"


def _conclusion(report: Report) -> str:
    if count := len(report.mismatches):
        more = "" if report.functions else ", and looked no further"
        return f"Found {count} difference{'s' * (count > 1)}{more}."
    total, blocks = len(report.functions), sum(x.blocks for x in report.functions.values())
    return (
        f"Found no difference. Reached {total - len(report.unreached):,} of {total:,} functions, "
        f"and {report.coverage:.0%} of {blocks:,} blocks."
    )
