"""Reading run folders, and the tables, plots, report and validation made from them.

Only the names in `__all__` are public. Each loads on first use, as pandas is slow to import.
"""

# ruff: noqa: F401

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
    from search.results.tradeoffs import pareto
    from search.results.validation import validate
    from search.store.folder import DamagedRunError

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
    "tradeoffs": ("pareto",),
    "validation": ("validate",),
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}

__all__ = sorted(["plots", *_HOMES])


def __getattr__(name: str) -> Any:
    if name == "plots":
        return importlib.import_module(f"{__name__}.plots")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
