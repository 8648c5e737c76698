"""The folder of a collection. Each benchmark's episodes are written in order."""

import json
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from cgray.base.errors import UsageError
from cgray.base.files import write_whole
from cgray.base.places import Place
from cgray.llvm.versions import versions
from search.collect.columns import FORMAT_VERSION
from search.store import schema
from search.store.files import write_table
from search.store.folder import reading
from search.store.writer import Ledger

MANIFEST = "collect.json"
TRANSITIONS = "transitions"

_SHARD_BYTES = 32 << 20


def read_manifest(folder: Place) -> dict[str, Any] | None:
    if not (path := folder / MANIFEST).exists():
        return None
    with reading(path):
        manifest = json.loads(path.read_bytes())
        if manifest["format"] > FORMAT_VERSION:
            raise UsageError(f"{folder} is of a newer format. Upgrade cgray.")
        if (llvm := manifest["versions"]["llvm"]) != versions()[
            "llvm"
        ] and "engine" not in manifest["keys"]:
            raise UsageError(f"Can't resume: LLVM was {llvm} and is now {versions()['llvm']}.")
        return {**manifest, "keys": {key: str(x) for key, x in dict(manifest["keys"]).items()}}


class Collection:
    """The caller holds the folder's lock."""

    def __init__(self, folder: Path, manifest: Mapping[str, Any], columns: pa.Schema) -> None:
        self._folder, self._columns = folder / TRANSITIONS, columns
        self._batches: list[pa.RecordBatch] = []
        self._bytes = self.rows = 0
        self.episodes: Counter[str] = Counter()
        """For each benchmark, how many the folder held when it was opened."""
        for partial in folder.rglob(".*.partial"):
            partial.unlink()
        shards = sorted(self._folder.glob("[0-9]*.parquet"))
        for number in range(len(shards)):
            self._count(self._path(number))
        self._shards = len(shards)
        versioned = {"format": FORMAT_VERSION, "versions": versions(), **manifest}
        write_whole(folder / MANIFEST, json.dumps(versioned, indent=1).encode())
        self.benchmarks = Ledger(
            folder / schema.BENCHMARKS,
            schema.BENCHMARK_SCHEMA,
            ["benchmark"],
            folder / schema.PENDING,
        )

    def add(self, batch: pa.RecordBatch) -> None:
        self._batches += [batch] if len(batch) else []
        self._bytes, self.rows = self._bytes + batch.nbytes, self.rows + len(batch)
        if self._bytes > _SHARD_BYTES:
            self.flush()

    def flush(self) -> None:
        self.benchmarks.flush()
        if self._batches:
            write_table(
                self._path(self._shards), pa.Table.from_batches(self._batches, self._columns)
            )
            self._batches, self._bytes, self._shards = [], 0, self._shards + 1

    def close(self) -> None:
        self.flush()
        self.benchmarks.merge()

    def _path(self, number: int) -> Path:
        return self._folder / f"{number:08}.parquet"

    def _count(self, path: Path) -> None:
        try:
            with reading(path), pq.ParquetFile(path, page_checksum_verification=True) as file:
                table = file.read(["benchmark", "episode"])
        except OSError as error:
            advice = "Restore it, or delete it and the files after it to collect those again."
            raise UsageError(f"{error} {advice}") from None
        self.rows += len(table)
        for row in table.group_by("benchmark").aggregate([("episode", "max")]).to_pylist():
            self.episodes[row["benchmark"]] = row["episode_max"] + 1
