"""Finding compile commands that differ from one build to the next, and so match no recipe."""

import datetime
import re
from collections.abc import Iterator, Sequence

from cgray.cc import flags
from cgray.cc.compilation import REPEATABLE, Compilation
from cgray.cc.database import SUBSTITUTION

_DEFINITION = re.compile(r"(?:-Wp,)?-D ?(\w+)=(.*)", re.DOTALL)
_CLOCK = re.compile(r"\d\d:\d\d:\d\d|\b20\d\d\b.*\d\d:\d\d")
_EPOCH = re.compile(r"(?<!\d)(\d{10})(?:\d{3}){0,3}(?!\d)")
_DATES = (
    "%Y-%m-%d",
    "%Y%m%d",
    "%Y/%m/%d",
    "%d.%m.%Y",
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%m/%d/%y",
    "%b %d %Y",
)
_DAY = datetime.timedelta(days=1)


def objections(own: Compilation, recorded: float, harmless: Sequence[str]) -> Iterator[str]:
    """The ways in which a command changes. `recorded` is when the database was written."""
    for option in own.command.options("search", "input", "code", "system"):
        if flags.is_declared(option, harmless):
            continue
        if not (macro := _DEFINITION.fullmatch(option)):
            if SUBSTITUTION.search(option):
                yield f"the shell fills in {option} at each build"
        elif SUBSTITUTION.search(macro[2]) or _is_time(macro[2], recorded):
            name = macro[1]
            texts = {own.preprocess(*REPEATABLE, f"-U{name}", f"-D{name}={x}") for x in (0, 1)}
            if len(texts) > 1:
                yield f"it uses -D{name}, which looks as if it changes with each build"


def _is_time(value: str, recorded: float) -> bool:
    """Whether a macro's value looks like the date or time of the recorded build."""
    then = datetime.datetime.fromtimestamp(recorded)
    dates = {(then - n * _DAY).strftime(form) for form in _DATES for n in (-1, 0, 1)}
    is_now = any(abs(int(x) - recorded) < 2 * _DAY.total_seconds() for x in _EPOCH.findall(value))
    return is_now or bool(_CLOCK.search(value)) or any(date in value for date in dates)
