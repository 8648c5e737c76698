"""`status.json`: how a run is getting on, in a file whose size does not depend on the log's."""

import contextlib
import dataclasses
import json
import threading
import time
import typing
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from cgray.base.errors import CgrayError, UsageError
from cgray.base.files import write_whole
from cgray.base.places import Place, StorePath
from search.store import schema
from search.store.folder import (
    count_rows,
    ledger_files,
    list_shards,
    open_manifest,
    read_table,
    rows_of,
)
from search.store.lease import last_renewed
from search.store.processes import Process
from search.store.ranking import Rank, Ranking

_BEAT_SECONDS = 5.0
# How long a writer may be silent. It allows for slow storage, and for clocks that differ a little.
_SILENT_SECONDS = 45.0
_RESULTS = pa.schema(
    schema.RESULT_SCHEMA.field(x) for x in (*schema.SEARCH_KEY, "ratio", "evaluations")
)


@dataclass(frozen=True)
class Status:
    """docs/format.md describes the fields."""

    state: str
    searches: int
    finished: int
    evaluations: int
    running: int = 0
    failed: int = 0
    skipped: int = 0
    leaderboard: Sequence[Rank] = ()
    activity: str = ""
    workers: int = 0
    busy: float | None = None
    evaluations_per_second: float | None = None
    seconds_left: float | None = None
    updated: float | None = None
    stalls_at: float | None = None
    writer: Process | None = None

    def to_json(self) -> str:
        ranks = [rank._asdict() for rank in self.leaderboard]
        named = {"leaderboard": ranks, "writer": self.writer and self.writer._asdict()}
        return json.dumps(vars(self) | named)

    def ended(self, state: str, activity: str = "") -> "Status":
        return dataclasses.replace(
            self, state=state, activity=activity, running=0, seconds_left=None, stalls_at=None
        )


def read(run: Place) -> Status:
    """As it stands now, which for a run that has stalled or died is not what its file says."""
    manifest = open_manifest(run)
    if not (status := _stored(run)):
        return _from_tables(run, manifest["config"])
    if status.state != "running":
        return status
    if isinstance(run, StorePath):  # The status may wait its turn behind many other files.
        status = dataclasses.replace(status, updated=max(status.updated or 0, last_renewed(run)))
    now, is_alive = time.time(), status.writer and status.writer.is_alive
    is_silent = now - (status.updated or 0) > _SILENT_SECONDS
    if is_alive is False or (is_silent and not is_alive):
        return status.ended("died")
    if is_silent or now > (status.stalls_at or now):
        return dataclasses.replace(status, state="stalled", seconds_left=None)
    return status


def _stored(run: Place) -> Status | None:
    """None also if it is damaged, as a power cut may leave it."""
    try:
        stored = json.loads((run / schema.STATUS).read_bytes())
        values = {x.name: stored[x.name] for x in dataclasses.fields(Status)}
        values["leaderboard"] = [Rank(*map(x.get, Rank._fields)) for x in stored["leaderboard"]]
        values["writer"] = stored["writer"] and Process(**stored["writer"])
        status = Status(**values)
        return status if all(map(_is_sound, (status, *status.leaderboard, status.writer))) else None
    except (FileNotFoundError, ValueError, KeyError, TypeError, AttributeError):
        return None


def _is_sound(record: Any) -> bool:
    """Whether each field has its declared type, and no number is negative or endless."""
    for name, kind in typing.get_type_hints(type(record)).items() if record else ():
        value = getattr(record, name)
        if isinstance(value, int | float) and not 0 <= value < 2**63:
            return False
        # JSON may write a whole number for a float.
        if name != "leaderboard" and not (
            isinstance(value, kind) or (type(value) is int and isinstance(0.0, kind))
        ):
            return False
    return True


def _from_tables(run: Place, config: dict[str, Any]) -> Status:
    """For a run that was merged, or written by a release that kept no status."""
    tables = (read_table(x, _RESULTS) for x in ledger_files(run, schema.RESULTS))
    rows = (row for table in tables for row in rows_of(table))
    results = {tuple(row[x] for x in schema.SEARCH_KEY): row for row in rows}.values()
    errors, listed = (
        read_table(run / name)["error"] if (run / name).exists() else pa.nulls(0)
        for name in (schema.ERRORS, schema.BENCHMARKS)
    )
    each = len(config.get("algorithms", ())) * len(config.get("seeds", ()))
    searches = max(listed.null_count * each, len(results) + len(errors))
    # Only the rows of unfinished searches make it worth opening every shard.
    is_whole = len(results) == searches
    counts = (x["evaluations"] or 0 for x in results) if is_whole else _shard_rows(run)
    return Status(
        "unknown",
        searches,
        len(results),
        sum(counts),
        failed=len(errors),
        skipped=len(listed) - listed.null_count,
        leaderboard=Ranking.of(results).ranks(),
    )


def _shard_rows(run: Place) -> Iterator[int]:
    return map(count_rows, list_shards(run))


class StatusFile:
    """The writer's side. The caller holds the folder's lock."""

    def __init__(self, folder: Path) -> None:
        self._path, self._earlier = folder / schema.STATUS, _stored(folder)
        self._writing, self._has_ended = threading.RLock(), threading.Event()
        self.status: Status | None = None

    @contextlib.contextmanager
    def kept_current(self) -> Iterator[None]:
        """The file shows signs of life however long a step takes, and in the end how that came."""
        threading.Thread(target=self._beat, daemon=True).start()
        try:
            yield
        except (KeyboardInterrupt, GeneratorExit):
            self._end("stopped")
            raise
        except Exception as error:
            self._end("failed", str(error), is_refused=isinstance(error, UsageError))
            raise
        self._end("finished")

    def write(self, status: Status) -> None:
        with self._writing:
            if not self._has_ended.is_set():
                now = {"updated": time.time(), "writer": Process.current()}
                self._save(dataclasses.replace(status, **now))  # type: ignore[arg-type]

    def change(self, **fields: Any) -> None:
        with self._writing:
            if self.status:
                self.write(dataclasses.replace(self.status, **fields))

    def _save(self, status: Status) -> None:
        self.status = status
        write_whole(self._path, status.to_json().encode(), durable=False)

    def _beat(self) -> None:
        while not self._has_ended.wait(_BEAT_SECONDS):
            # The run's own next write meets any trouble too, and reports it.
            with self._writing, contextlib.suppress(OSError, CgrayError):
                if self.status and time.time() - (self.status.updated or 0) > _BEAT_SECONDS:
                    self.write(self.status)

    def _end(self, state: str, why: str = "", *, is_refused: bool = False) -> None:
        with self._writing, contextlib.suppress(OSError, CgrayError):
            self._has_ended.set()
            if not self.status:
                return
            last, earlier = self.status.ended(state, why), self._earlier
            # A command that added nothing to the run leaves its status as it was.
            if earlier and earlier.evaluations == last.evaluations:
                same = ("state", "searches", "finished", "failed", "skipped", "leaderboard")
                if is_refused or all(getattr(earlier, x) == getattr(last, x) for x in same):
                    last = earlier
            self._save(last)
