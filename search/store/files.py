"""Putting one file into a run folder, and moving a damaged one out of the way."""

import time
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from cgray.base.files import remove, replacing, write_whole
from search.store import schema

OPTIONS = {"compression": "zstd", "write_page_checksum": True}


def write_table(path: Path, table: pa.Table, group_rows: int | None = None) -> None:
    with replacing(path) as file:
        pq.write_table(table, file, row_group_size=group_rows, **OPTIONS)


def set_aside(run: Path, path: Path, error: Exception) -> str:
    """Move a damaged file to where no reader looks. Returns what to tell the user."""
    kept = run / schema.DAMAGED / f"{path.name}.{time.time_ns()}"
    write_whole(kept, path.read_bytes())
    remove(path)
    return f"{error} It is moved to {kept.parent}, and what it held is made again."
