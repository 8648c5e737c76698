"""A whole run: refuse what is wrong, claim a folder, then search."""

import contextlib
import datetime
import errno
import itertools
import sys
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from cgray.base.errors import CgrayError, UsageError
from cgray.base.files import NO_ROOM, cache_problem, is_about_cache
from cgray.programs.program import Program
from search.driver import description, provenance
from search.driver.background import in_background, open_pool
from search.driver.preflight import require_searchable
from search.driver.progress import display
from search.driver.settings import Cluster, Settings
from search.driver.sources import ProgramSource, SourceFactory
from search.driver.submitter import Submitter
from search.loop.worker import Worker
from search.store import schema
from search.store.log import SearchKey
from search.store.writer import RunWriter, lock, read_manifest


def run(
    settings: Settings,
    make_source: SourceFactory = ProgramSource,
    *,
    progress: bool = True,
    begun: Callable[[Path], object] = str,
) -> Path:
    """Returns the run's folder. `begun` is called with it once there is something to resume."""
    with settings.compiling.using_engine():
        if settings.out:  # Refuse a wrong folder or resume before anything is compiled.
            _require_free(settings.out, settings.resume)
            earlier = read_manifest(settings.out)
            settings = description.with_stored_names(settings, earlier)
            description.describe(settings, earlier, {})
        return _run(settings, make_source(settings), progress, begun)


def _run(
    settings: Settings, source: ProgramSource, progress: bool, begun: Callable[[Path], object]
) -> Path:
    source.require_parameters()
    if program := source.only_program():
        benchmark = program.compile()
        benchmark.prepare_linker()
        require_searchable(benchmark, settings)

    folder = settings.out or new_folder()
    with explaining_writes(folder), lock(folder):
        _require_free(folder, settings.resume)  # Again, now that the folder is locked.
        earlier = read_manifest(folder)
        manifest = description.describe(settings, earlier, source.compilers)
        for name in description.changed_sources(earlier, manifest):
            note = "Each result's source_hash says which version made it."
            print(f"cgray: The source or weights of {name} have changed. {note}", file=sys.stderr)
        for variant in settings.algorithms:
            provenance.store(folder, provenance.source_of(variant.algorithm))
        source.begin(folder)
        try:
            writer = _search(settings, source, folder, manifest, program, progress, begun)
        except KeyboardInterrupt:
            if source.ships_when_stopped and (folder / schema.MANIFEST).exists():
                with contextlib.closing(RunWriter(folder, manifest)) as writer:
                    source.finish(writer)
            raise
        if not (writer.results.read() or source.is_idle):
            if writer.errors:
                first = SearchKey(*(writer.errors[0][name] for name in schema.SEARCH_KEY))
                raise CgrayError(f"No search finished. {first}: {writer.errors[0]['error']}")
            errors = [row["error"] for row in writer.benchmarks.read("error")]
            raise CgrayError("\n".join(["No benchmark could be searched.", *errors[:1]]))
        source.finish(writer)
    return folder


def _search(
    settings: Settings,
    source: ProgramSource,
    folder: Path,
    manifest: Mapping[str, Any],
    only_program: Program | None,
    progress: bool,
    begun: Callable[[Path], object],
) -> RunWriter:
    """Each round opens the folder as a resumed run would. Returns the last round's writer."""
    goal, cluster = settings.goal, Cluster(0) if source.is_idle else settings.cluster
    plugins: list[object] = [
        goal.objective,
        goal.check,
        *(x.algorithm for x in settings.algorithms),
    ]
    plugins += [code for x in settings.algorithms for code in x.algorithm._cgray_code]
    pool, has_advised = None, False
    with contextlib.ExitStack() as stack:
        for total, programs, noun in source.rounds(folder):
            with contextlib.closing(RunWriter(folder, manifest)) as writer:
                for note in writer.notes:
                    print(f"cgray: {note}", file=sys.stderr)
                submitter = Submitter(settings, writer, total, noun)
                submitter.has_advised = has_advised
                if only_program:
                    submitter.require_unchanged(only_program)
                begun(folder)
                with display(progress) as show:
                    pool = pool or stack.enter_context(
                        open_pool(Worker, cluster, plugins, list(source.compilers))
                    )
                    with in_background(partial(submitter.run, pool, programs, show)) as outcome:
                        outcome.result()
            has_advised = submitter.has_advised
            if restarted := submitter.restarted:
                others = f", and so did {len(restarted) - 1:,} more" * (len(restarted) > 1)
                note = f"{restarted[0]} was begun by another version of cgray"
                print(f"cgray: {note}. It went on from its logged best{others}.", file=sys.stderr)
    return writer


def new_folder() -> Path:
    stamp = datetime.datetime.now().strftime("%Y-%m-%d_%H-%M-%S")
    for suffix in itertools.chain([""], (f"_{count}" for count in itertools.count(2))):
        folder = Path("runs", stamp + suffix)
        with explaining_writes(folder):
            folder.parent.mkdir(exist_ok=True)
            with contextlib.suppress(FileExistsError):
                folder.mkdir()
                break
    return folder


def _require_free(folder: Path, resume: bool) -> None:
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"out={folder} is a file, not a folder.")
    if (folder / schema.MANIFEST).exists():
        if not resume:
            raise UsageError(
                f"{folder} already holds a run. Add resume=true to continue it, "
                "or choose another out=."
            )
        return
    for name in (schema.RESULTS, schema.BENCHMARKS, schema.EVALUATIONS, schema.ARTIFACTS):
        if (folder / name).exists():
            raise UsageError(f"{folder} already holds {name}. Choose another out=.")


@contextlib.contextmanager
def explaining_writes(folder: Path) -> Iterator[None]:
    """Turn a full disk, or a folder that can't be written, into a message that names the fix."""
    try:
        yield
    except OSError as error:
        if is_about_cache(error):
            raise CgrayError(cache_problem(error)) from None
        if error.errno in NO_ROOM:
            advice = "Free some space, then continue with resume=true."
            raise CgrayError(f"Could not write to {folder}: {error.strerror}. {advice}") from None
        if error.errno in (errno.EACCES, errno.EROFS, errno.ENOTDIR, errno.ENAMETOOLONG):
            raise CgrayError(f"Could not write {error.filename}: {error.strerror}.") from None
        raise
