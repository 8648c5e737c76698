"""Reading run folders, and the tables and plots made from them. See docs/results.md.

Only the names in `__all__` are public. They load on first use, because writers import this too.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from search.results import plots
    from search.results.ablation import contributions
    from search.results.comparison import compare
    from search.results.convergence import curves, improvements, time_to_target
    from search.results.export import to_csv, to_latex, to_markdown
    from search.results.faults import failures
    from search.results.notes import ResultsWarning
    from search.results.ranking import by_benchmark, leaderboard
    from search.results.run import Run, load
    from search.results.scoring import scores
    from search.results.validation import validate
    from search.store.folder import DamagedRunError

__all__ = [
    "DamagedRunError",
    "ResultsWarning",
    "Run",
    "by_benchmark",
    "compare",
    "contributions",
    "curves",
    "failures",
    "improvements",
    "leaderboard",
    "load",
    "plots",
    "scores",
    "time_to_target",
    "to_csv",
    "to_latex",
    "to_markdown",
    "validate",
]

_MODULES = {
    "ablation": ("contributions",),
    "comparison": ("compare",),
    "convergence": ("curves", "improvements", "time_to_target"),
    "export": ("to_csv", "to_latex", "to_markdown"),
    "faults": ("failures",),
    "notes": ("ResultsWarning",),
    "ranking": ("by_benchmark", "leaderboard"),
    "run": ("DamagedRunError", "Run", "load"),
    "scoring": ("scores",),
    "validation": ("validate",),
}


def __getattr__(name: str) -> Any:
    if name == "plots":
        return importlib.import_module(f"{__name__}.plots")
    for module, names in _MODULES.items():
        if name in names:
            return getattr(importlib.import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
