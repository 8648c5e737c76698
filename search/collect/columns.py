"""Transitions as Arrow rows."""

import json
from collections.abc import Sequence
from typing import Any

import networkx as nx
import numpy as np
import pyarrow as pa
from gymnasium import spaces

from cgray.observations.catalogue import repeatable
from cgray.observations.spec import Instance, Rows

FORMAT_VERSION = 1

_STEP = {
    "benchmark": pa.string(),
    "episode": pa.int64(),
    "step": pa.int64(),
    "action": pa.string(),
    "action_index": pa.int64(),
    "reward": pa.float64(),
    "done": pa.bool_(),
    "status": pa.string(),
}
_JSON = "json"


def schema(observations: Sequence[str]) -> pa.Schema:
    """From the spaces, so that it is the same whatever was observed."""
    kinds = {name: _type(repeatable(name).space) for name in observations}
    fields = [
        pa.field(x, y or pa.large_string(), metadata={} if y else {_JSON: ""})
        for x, y in kinds.items()
    ]
    return pa.schema([*_STEP.items(), *fields], metadata={"cgray.format": str(FORMAT_VERSION)})


def to_batch(rows: Sequence[tuple[Any, ...]], columns: pa.Schema) -> pa.RecordBatch:
    values = list(zip(*rows, strict=True)) or [()] * len(columns)
    return pa.record_batch(list(map(_column, values, columns)), schema=columns)


def _column(values: Sequence[Any], field: pa.Field) -> pa.Array:
    if field.metadata:
        values = [json.dumps(x, default=_plain) for x in values]
    elif pa.types.is_list(field.type) and pa.types.is_list(field.type.value_type):
        values = list(map(list, values))
    return pa.array(values, field.type)


def _type(space: spaces.Space[Any]) -> pa.DataType | None:
    """None for what is stored as JSON."""
    if isinstance(space, spaces.Box):
        number = pa.from_numpy_dtype(space.dtype)
        return pa.list_(number) if space.shape else number
    if isinstance(space, Rows):
        return pa.list_(_type(space.feature_space))
    if isinstance(space, spaces.Dict):
        return pa.struct({key: _type(x) for key, x in space.items()})
    kind = space.kind if isinstance(space, Instance) else str
    return pa.large_string() if kind is str else pa.large_binary() if kind is bytes else None


def _plain(value: np.ndarray | nx.MultiDiGraph) -> Any:
    return (
        value.tolist() if isinstance(value, np.ndarray) else nx.node_link_data(value, edges="links")
    )
