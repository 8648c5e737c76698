"""Reading the table of programs and passes that `cgray evaluate` is given."""

import csv
import io
import itertools
import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from cgray.base.errors import UsageError, unknown
from cgray.programs.source import require_file

# The columns that may hold the passes, in order of preference. cgray's own tables use the last
# three, and leave `recipe` null in some rows.
_PASSES = ("passes", "recipe", "actions", "pipeline")
_WANTED = ("id", "benchmark", *_PASSES, "seed")
_DELIMITERS = ",;\t|"
_TITLE_LINES = 50
_END = "\0end of file"

_Columns = dict[str, list[Any]]


class Pairs(NamedTuple):
    ids: pa.Array
    benchmarks: list[str | None]
    passes: list[Any]
    """Each is as `to_recipe` takes it."""
    seeds: list[Any] | None = None
    """As they were written, if there is such a column."""


def read_pairs(path: Path) -> Pairs:
    readers = {".parquet": _parquet, ".csv": _delimited, ".tsv": _delimited, ".jsonl": _json_lines}
    if path.suffix.lower() not in readers:
        raise UsageError(f"{path} is not a .parquet, .csv, .tsv or .jsonl file.")
    try:
        columns, id_type = readers[path.suffix.lower()](require_file(path))
    except UnicodeError:
        raise UsageError(f"{path} is not UTF-8 text. Save it with that encoding.") from None
    except (pa.ArrowException, csv.Error) as error:
        raise UsageError(f"Could not read {path}: {error}") from None
    try:
        ids = pa.array(columns["id"], id_type)
        counts = Counter(columns["id"])
    except (pa.ArrowException, TypeError, OverflowError, UnicodeError):
        raise UsageError(f"The ids in {path} must be all text, or all 64-bit numbers.") from None
    if repeated := [x for x, count in counts.items() if count > 1]:
        raise UsageError(f"{path} has the id {repeated[0]!r:.200} more than once.")
    benchmarks = [None if x is None else _text(x) for x in columns["benchmark"]]
    names = ["passes"] if "passes" in columns else [x for x in _PASSES if x in columns]
    passes = list(map(_first, *(columns[name] for name in names)))
    return Pairs(ids, benchmarks, passes, columns.get("seed"))


def _text(value: object) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def _first(*values: Any) -> Any:
    """A row's passes. An empty cell stands for no passes only if no other column has any."""
    given = [value for value in values if value is not None]
    return next((value for value in given if value != ""), given[0] if given else None)


def _column_indices(path: Path, header: list[str]) -> dict[str, int]:
    """The index in the header of each column that is read."""
    names = [name.strip().lower() for name in header]
    passes = next((name for name in _PASSES if name in names), "passes")
    for name in ("id", "benchmark", passes):
        if names.count(name) != 1:
            have = f"{path} needs one of that name, and has: {', '.join(names):.300}."
            raise unknown("column", name, (), have)
    return {name: names.index(name) for name in _WANTED if name in names}


def _parquet(path: Path) -> tuple[_Columns, pa.DataType | None]:
    table = pq.read_table(path)
    indices = _column_indices(path, table.column_names)
    kind = table.field(indices["id"]).type
    return {name: table[index].to_pylist() for name, index in indices.items()}, kind


def _json_lines(path: Path) -> tuple[_Columns, pa.DataType | None]:
    rows = []
    with path.open(encoding="utf-8-sig") as file:
        for number, line in enumerate(file, 1):
            if not line.strip():
                continue
            try:
                rows.append({key.strip().lower(): x for key, x in json.loads(line).items()})
            except (ValueError, AttributeError, RecursionError):
                raise UsageError(
                    f"Line {number} of {path} is not one JSON object: {line.strip()!r:.80}."
                ) from None
    if not rows:
        raise UsageError(f"{path} is empty.")
    indices = _column_indices(path, list(dict.fromkeys(itertools.chain.from_iterable(rows))))
    return {name: [row.get(name) for row in rows] for name in indices}, None


def _delimited(path: Path) -> tuple[_Columns, pa.DataType | None]:
    lines = list(io.StringIO(path.read_bytes().decode("utf-8-sig"), newline=""))
    if not any(map(str.strip, lines)):
        raise UsageError(f"Empty CSV: {path} has no header and no pairs.")
    allow_long_cells()
    start, delimiter = _find_header(lines)
    rows = _rows(path, lines, start, delimiter)
    header = next(rows)[1]
    indices = _column_indices(path, header)
    needed = 1 + max(index for name, index in indices.items() if name != "seed")
    columns: _Columns = {name: [] for name in indices}
    for number, cells in rows:
        if not any(cells) or cells == header:
            continue
        if any(cells[len(header) :]) or len(cells) < needed:
            raise UsageError(
                f"Expected {len(header)} columns in line {number} of {path}, and found "
                f"{len(cells)}. Give each column a cell, and quote any that holds {delimiter!r}."
            )
        if cells[indices["id"]] or cells[indices["benchmark"]]:
            for name, index in indices.items():
                columns[name].append(cells[index] if index < len(cells) else "")
    return columns, pa.string()


def allow_long_cells() -> None:
    csv.field_size_limit(2**31 - 1)


def _find_header(lines: list[str]) -> tuple[int, str]:
    """The header's line and delimiter: those that give the most of the expected column names."""

    def known(choice: tuple[int, str]) -> tuple[int, int]:
        line = lines[choice[0]]
        cells = next(csv.reader([line], delimiter=choice[1], skipinitialspace=True))
        names = {cell.strip().lower() for cell in cells}
        return len(names.intersection(_WANTED)), bool(line.strip())

    return max(itertools.product(range(min(len(lines), _TITLE_LINES)), _DELIMITERS), key=known)


def _rows(
    path: Path, lines: list[str], start: int, delimiter: str
) -> Iterator[tuple[int, list[str]]]:
    """Each row's line number and trimmed cells. `_END` reveals a quote that is never closed."""
    reader = csv.reader([*lines[start:], _END], delimiter=delimiter, skipinitialspace=True)
    number = start + 1
    for cells in reader:
        if cells == [_END]:
            return
        if cells and cells[-1].endswith(_END):
            raise UsageError(f"Line {number} of {path} opens a quote that is never closed.")
        yield number, [cell.strip() for cell in cells]
        number = start + reader.line_num + 1
