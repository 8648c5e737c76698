"""A whole run: refuse what is wrong, claim a folder, then search."""

import contextlib
import datetime
import errno
import itertools
import sys
from collections.abc import Callable, Generator, Iterator, Mapping
from pathlib import Path
from typing import Any

from cgray.base.errors import CgrayError, UsageError
from cgray.base.files import NO_ROOM, cache_problem, is_about_cache
from cgray.base.places import Place
from cgray.programs.program import Program
from search.driver import description, provenance
from search.driver.preflight import require_searchable
from search.driver.reporter import Reporter
from search.driver.settings import Settings
from search.driver.sources import ProgramSource, SourceFactory
from search.driver.submitter import Submitter
from search.store import schema
from search.store.claim import claim
from search.store.log import SearchKey
from search.store.ranking import Ranking
from search.store.status import StatusFile
from search.store.writer import RunWriter, read_manifest

Begun = Callable[[Place, Path], object]
"""Gets where a run is, and the local folder that is written for it."""


class Run:
    """Making one refuses what is wrong, and writes nothing."""

    def __init__(self, settings: Settings, make_source: SourceFactory) -> None:
        self.settings = settings
        self._sources = [provenance.source_of(x.algorithm) for x in settings.algorithms]
        if out := self.settings.out:  # Refuse a wrong folder or resume before anything is compiled.
            require_free(out, self.settings.resume)
            earlier = read_manifest(out)
            self.settings = description.with_stored_names(self.settings, earlier)
            description.describe(self.settings, earlier, {}, self._sources)
        self.source: ProgramSource = make_source(self.settings)
        self.source.require_parameters()
        self._program: Program | None = self.source.only_program()
        if self._program:
            benchmark = self._program.compile()
            benchmark.prepare_linker()
            require_searchable(benchmark, self.settings)

    def steps(self, begun: Begun) -> Generator[Submitter | None, None, Place]:
        """Each step is a submitter for the caller to run, or None once no more workers are needed.

        What interrupts a step must be thrown in. `begun` is called once the run can be resumed.
        """
        out = self.settings.out or new_folder()
        read = {schema.EVALUATIONS, *self.source.reads}
        with (
            explaining_writes(out),
            claim(out, schema.MANIFEST, read, {schema.ARTIFACTS} - read) as folder,
            (status := StatusFile(folder)).kept_current(),
        ):
            require_free(out, self.settings.resume)  # Again, now that the folder is claimed.
            manifest = self._describe(folder)
            self.source.begin(folder)
            try:
                writer = yield from self._search(out, folder, manifest, status, begun)
                yield None
            except KeyboardInterrupt:
                if self.source.ships_when_stopped and (folder / schema.MANIFEST).exists():
                    with contextlib.closing(RunWriter(folder, manifest)) as writer:
                        self.source.finish(writer)
                raise
            if not (any(writer.results.rows()) or self.source.is_idle):
                raise _without_results(writer)
            status.change(activity="finishing", stalls_at=None)
            self.source.finish(writer)
            # Shipping may have replaced a winner that failed the project's check.
            status.change(leaderboard=Ranking.of(writer.results.rows("ratio")).ranks())
        return out

    def _describe(self, folder: Path) -> dict[str, Any]:
        earlier = read_manifest(folder)
        compilers = self.source.compilers
        manifest = description.describe(self.settings, earlier, compilers, self._sources)
        for name in description.changed_sources(earlier, manifest):
            note = "Each result's source_hash says which version made it."
            print(f"cgray: The source or weights of {name} have changed. {note}", file=sys.stderr)
        for source in self._sources:
            provenance.store(folder, source)
        return manifest

    def _search(
        self,
        out: Place,
        folder: Path,
        manifest: Mapping[str, Any],
        status: StatusFile,
        begun: Begun,
    ) -> Generator[Submitter, None, RunWriter]:
        """Each round opens the folder as a resumed run would. Returns the last round's writer."""
        advised: set[str] = set()
        for total, programs, noun in self.source.rounds(folder):
            with contextlib.closing(RunWriter(folder, manifest)) as writer:
                for note in writer.notes:
                    print(f"cgray: {note.replace(str(folder), str(out))}", file=sys.stderr)
                reporter = Reporter(self.settings, writer, status, total, noun)
                reporter.advised = advised
                submitter = Submitter(self.settings, writer, reporter, programs)
                if self._program:
                    submitter.require_unchanged(self._program)
                begun(out, folder)
                try:
                    yield submitter
                finally:
                    reporter.save()
            if restarted := submitter.restarted:
                others = f", and so did {len(restarted) - 1:,} more" * (len(restarted) > 1)
                note = f"{restarted[0]} was begun by another version of cgray"
                print(f"cgray: {note}. It went on from its logged best{others}.", file=sys.stderr)
        return writer


def _without_results(writer: RunWriter) -> CgrayError:
    if writer.errors:
        first = SearchKey(*(writer.errors[0][name] for name in schema.SEARCH_KEY))
        return CgrayError(f"No search finished. {first}: {writer.errors[0]['error']}")
    errors = [row["error"] for row in writer.benchmarks.read("error")]
    return CgrayError("\n".join(["No benchmark could be searched.", *errors[:1]]))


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


def require_free(folder: Place, resume: bool) -> None:
    if folder.is_file():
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
def explaining_writes(folder: Place) -> Iterator[None]:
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
