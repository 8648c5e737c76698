"""Chooses a run's source of programs, so that only a user's code needs `search.tune`. Private."""

import itertools

from cgray.cc.database import is_database
from cgray.datasets import find_sources
from search.driver.programs import own_file
from search.driver.settings import Settings
from search.driver.sources import ProgramSource


def program_source(settings: Settings, *, quiet: bool = False) -> ProgramSource:
    if settings.build or settings.image or settings.start_from:
        from search.tune.image.source import ImageSource

        return ImageSource(settings, quiet=quiet)
    if settings.start != "baseline":  # A result may be worse than the baseline, so none ships.
        return ProgramSource(settings)
    specs = (spec for spec in settings.benchmark if isinstance(spec, str))
    if not (settings.needs_all_units or any(map(_has_own_code, specs))):
        return ProgramSource(settings)
    from search.tune.project import Project

    return Project(settings, quiet=quiet)


def _has_own_code(spec: str) -> bool:
    if is_database(spec):
        return True
    # A named dataset, whose benchmarks have URIs, may be endless and holds none of the user's code.
    return any(
        map(own_file, itertools.takewhile(lambda x: "://" not in x.name, find_sources(spec)))
    )
