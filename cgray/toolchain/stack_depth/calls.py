"""The longest path in the graph of calls."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from cgray.toolchain.stack_depth.program import Program


class _Need(NamedTuple):
    """The stack that a function needs, with the functions that it calls by name."""

    depth: float
    indirect: float
    """The greatest depth at a call through a pointer, or minus infinity."""

    def given(self, callee: float) -> float:
        """The depth, if a call through a pointer needs `callee` bytes."""
        return max(self.depth, self.indirect + callee)


def longest_chain(program: Program, roots: set[int]) -> int:
    needs = _needs(program)
    taken = [needs[x] for x in program.taken - roots]
    # A function that is reached through a pointer and calls through one could reach itself. So
    # that this cycle counts once, its own such calls reach only the functions that make none.
    innermost = max((x.depth for x in taken if x.indirect == -math.inf), default=0)
    callee = max((x.given(innermost) for x in taken), default=0)
    return int(max(callee, *(needs[x].given(callee) for x in roots)))


def _needs(program: Program) -> dict[int, _Need]:
    edges: dict[int, list[tuple[int, int]]] = {start: [] for start in program.functions}
    for start, function in program.functions.items():
        for depth, address in function.calls:
            if callee := program.function_at(address):
                # A jump into the middle of a function skips the frame that is made before there.
                skipped = program.depths.get(program.index.get(address, -1), 0)
                edges[start].append((depth - skipped, callee.start))
    needs: dict[int, _Need] = {}
    for cycle in _components({start: [x for _, x in calls] for start, calls in edges.items()}):
        # A chain passes through each function of a cycle once, and leaves from one of them.
        around = 0
        ends: list[tuple[int, _Need]] = []
        for start in cycle:
            function = program.functions[start]
            inner = max([0, *(at for at, callee in edges[start] if callee not in needs)])
            ends += [(at - inner, needs[x]) for at, x in edges[start] if x in needs]
            ends.append((-inner, _Need(function.frame, function.indirect)))
            around += inner
        deepest_end = max(at + x.depth for at, x in ends)
        indirect = max(at + x.indirect for at, x in ends)
        needs |= dict.fromkeys(cycle, _Need(around + deepest_end, around + indirect))
    return needs


def _components(graph: dict[int, list[int]]) -> Iterator[list[int]]:
    """Tarjan's strongly connected components, each after those that it reaches."""
    low: dict[int, int] = {}
    open_nodes: list[int] = []
    for root in graph:
        if root in low:
            continue
        low[root] = 0
        open_nodes.append(root)
        path = [(root, 0, iter(graph[root]))]
        while path:
            node, position, successors = path[-1]
            if (fresh := next((x for x in successors if x not in low), None)) is not None:
                low[fresh] = len(open_nodes)
                path.append((fresh, len(open_nodes), iter(graph[fresh])))
                open_nodes.append(fresh)
                continue
            path.pop()
            low[node] = min([low[node], *(low[x] for x in graph[node])])
            if low[node] == position:
                component = open_nodes[position:]
                del open_nodes[position:]
                low |= dict.fromkeys(component, len(graph))
                yield component
