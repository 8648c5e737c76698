"""No file imports itself by way of others. `lint-imports` holds the order of the folders."""

import grimp
import networkx as nx


def test_no_files_import_each_other_in_a_cycle():
    """Imports inside functions and under `TYPE_CHECKING` count too."""
    found = grimp.build_graph("cgray", "search", cache_dir=None)
    graph = nx.DiGraph({x: found.find_modules_directly_imported_by(x) for x in found.modules})
    # `python -m search.greedy` starts the command from its `__main__` guard.
    guarded = ("auto", "evolutionary", "greedy", "random", "nevergrad_peer", "optuna_peer", "sweep")
    graph.remove_edges_from((f"search.{name}", "search.cli.main") for name in guarded)
    assert next(nx.simple_cycles(graph), None) is None
