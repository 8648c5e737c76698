"""ProGraML graphs (Cummins et al., 2021), from the walker's tables."""

import contextlib
import gc
import struct
from collections.abc import Iterator
from typing import Any

import networkx as nx

from cgray.llvm.walker import Graph
from cgray.observations.probes import ObservedModule
from cgray.observations.spec import Instance, ObservationSpec


def observations() -> Iterator[ObservationSpec]:
    probe = (ObservedModule.graph,)
    yield ObservationSpec("Programl", Instance(nx.MultiDiGraph), nx.MultiDiGraph(), probe, _network)
    empty = _document({"function": [], "module": []}, [], [])
    yield ObservationSpec("ProgramlJson", Instance(dict), empty, probe, _node_link)


@contextlib.contextmanager
def _no_collection() -> Iterator[None]:
    """Pause garbage collection, which would keep rescanning a graph's millions of dictionaries."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_no_collection()
def _network(tables: Graph) -> nx.MultiDiGraph:
    nodes = _nodes(tables)
    outgoing: list[dict[int, Any]] = [{} for _ in nodes]
    incoming: list[dict[int, Any]] = [{} for _ in nodes]
    for source, target, flow, position in struct.iter_unpack("4i", tables.edges):
        if target in (known := outgoing[source]):
            known[target][len(known[target])] = {"flow": flow, "position": position}
        else:
            known[target] = incoming[target][source] = {0: {"flow": flow, "position": position}}
    graph = nx.MultiDiGraph(**_attributes(tables))
    # Fill the dictionaries that networkx documents for subclasses: `add_edge` is six times slower.
    graph._node.update(enumerate(nodes))
    graph._succ.update(enumerate(outgoing))
    graph._pred.update(enumerate(incoming))
    return graph


@_no_collection()
def _node_link(tables: Graph) -> dict[str, Any]:
    nodes, links = _nodes(tables), []
    for number, node in enumerate(nodes):
        node["id"] = number
    keys: dict[tuple[int, int], int] = {}
    for source, target, flow, position in struct.iter_unpack("4i", tables.edges):
        key = keys[source, target] = keys.get((source, target), -1) + 1
        links.append(
            {"flow": flow, "key": key, "position": position, "source": source, "target": target}
        )
    return _document(_attributes(tables), nodes, links)


def _document(graph: dict[str, Any], nodes: list[Any], links: list[Any]) -> dict[str, Any]:
    return {"directed": True, "multigraph": True, "graph": graph, "nodes": nodes, "links": links}


def _nodes(tables: Graph) -> list[dict[str, Any]]:
    labels = _strings(tables.labels)
    rows = zip(struct.iter_unpack("3i", tables.nodes), labels[::2], labels[1::2], strict=True)
    nodes = [
        {
            "block": block,
            "features": {"full_text": [full_text]},
            "function": function,
            "text": text,
            "type": kind,
        }
        for (kind, function, block), text, full_text in rows
    ]
    del nodes[0]["features"]  # The root stands for no text.
    return nodes


def _attributes(tables: Graph) -> dict[str, Any]:
    triple, layout, *functions = _strings(tables.names)
    features = {"llvm_data_layout": [layout], "llvm_target_triple": [triple]}
    return {
        "function": [{"module": 0, "name": name} for name in functions],
        "module": [{"features": features, "name": "-"}],
    }


def _strings(table: bytes) -> list[str]:
    return table.decode(errors="replace").split("\0")[:-1]
