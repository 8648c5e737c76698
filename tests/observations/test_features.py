"""InstCount, Autophase and ProGraML. The JSON in cases/ is what CompilerGym 0.2.5 computed."""

import gc
import json
import random
import re
from collections import Counter
from pathlib import Path

import networkx as nx
import numpy as np
import pytest

CASES = sorted(Path(__file__).with_name("cases").glob("*.ll"))
ODD = r"""
%pair = type { i32, ptr }
@"a b" = global i32 7
@other = alias i32, ptr @"a b"
declare i32 @f(i32)
define i128 @"odd name"(i128 %"the x", %pair %p, i32 %0, <2 x i32> %1, <vscale x 2 x i32> %s) {
  %"a = b" = add i128 %"the x", 1
  %wide = mul i128 %"a = b", 18446744073709551617
  %zero = or i128 %wide, 0
  %splat = add <2 x i32> %1, splat (i32 1)
  %same = shufflevector <2 x i32> %splat, <2 x i32> %1, <2 x i32> <i32 1, i32 1>
  %all = shufflevector <vscale x 2 x i32> %s, <vscale x 2 x i32> %s, <vscale x 2 x i32> zeroinitializer
  %field = extractvalue %pair %p, 0
  %frozen = freeze i32 %0
  %address = ptrtoaddr ptr @"a b" to i64
  %loaded = load i32, ptr @other
  %mismatched = call i64 @f()
  call void asm "nop", ""()
  indirectbr ptr blockaddress(@"odd name", %end), [label %end]
end:
  ret i128 %zero
}
"""  # noqa: E501


@pytest.mark.parametrize("case", CASES, ids=lambda path: path.stem)
def test_a_recorded_case_matches(env, case):
    expected = json.loads(case.with_suffix(".json").read_text())
    env.reset(benchmark=case)
    for name in ("InstCount", "Autophase"):
        assert list(env.observation[f"{name}Dict"].items()) == list(expected[f"{name}Dict"].items())
        assert env.observation[name].tolist() == list(expected[f"{name}Dict"].values())
    graph = env.observation["ProgramlJson"]
    for part, key in (("nodes", "type"), ("links", "flow")):
        kinds = Counter(item[key] for item in graph[part])
        assert [kinds[kind] for kind in range(3)] == list(expected["Programl"][part].values())


def test_densities(env):
    env.reset(benchmark="crc32")
    counts, densities = env.observation["InstCount"], env.observation["InstCountNorm"]
    assert densities.dtype == np.float32 and densities == pytest.approx(counts[1:] / counts[0])
    named = env.observation["InstCountNormDict"]
    assert next(iter(named)) == "TotalBlocksDensity" and list(named.values()) == densities.tolist()


def test_modules_without_instructions(load):
    observation = load("declare void @a()\ndeclare void @b()")
    assert observation["InstCount"].tolist() == [0, 0, 2] + [0] * 67
    assert observation["InstCountNorm"] in observation.spaces["InstCountNorm"].space
    assert list(load("@x = global i32 0")["Programl"].nodes(data="text")) == [(0, "[external]")]


def test_counts_of_unusual_ir(load):
    observation = load(ODD)
    counts, features = observation["InstCount"], observation["AutophaseDict"]
    assert (counts[0], counts[3:].sum()) == (14, 13)  # ptrtoaddr is newer than the list.
    expected = {
        **{"numConstOnes": 1, "numConstZeroes": 1, "const32Bit": 0, "binaryConstArg": 4},
        **{"returnInt": 0, "onePred": 1, "twoPred": 0, "testUnary": 3},
    }
    assert {name: features[name] for name in expected} == expected


@pytest.mark.parametrize(("size", "low", "mid"), [(14, 1, 0), (15, 0, 1), (500, 0, 1), (501, 0, 0)])
def test_blocks_by_size(load, size, low, mid):
    features = load("define void @f() {\n" + "fence seq_cst\n" * (size - 1) + "ret void\n}")
    assert [features["AutophaseDict"][name] for name in ("BlockLow", "BlockMid")] == [low, mid]


def test_the_graphs_text_for_unusual_ir(load):
    nodes = load(ODD)["ProgramlJson"]["nodes"][1:]
    texts = {(x["type"], x["text"], *x["features"]["full_text"]) for x in nodes}
    assert texts >= {
        (0, "ptrtoaddr", '%address = ptrtoaddr ptr @"a b" to i64'),
        (1, "i128", 'i128 %"the x"'),
        (1, "i128", 'i128 %"a = b"'),
        (1, "struct", "struct %p"),
        (1, "<2 x i32>", "<2 x i32> %1"),
        (2, "ptr", '@"a b" = global i32 7'),
        (2, "ptr", '@other = alias i32, ptr @"a b"'),
        (2, "<vscale x 2 x i32>", "<vscale x 2 x i32> zeroinitializer"),
    }
    # The mask is the same constant as the splat.
    assert sum(x["type"] == 2 and x["text"] == "<2 x i32>" for x in nodes) == 1


def test_a_whole_graph(load):
    graph = load("""
declare void @g(i8)
define void @f(i8 %x, i8 %unused) {
  %y = add i8 %x, %x
  switch i8 %y, label %end [i8 3, label %end]
end:
  call void @g(i8 3)
  ret void
}""")["Programl"]
    root, g, add, switch, y, call, ret, x, three = range(9)
    assert [text for _, text in graph.nodes(data="text")] == [
        *("[external]", "; undefined function", "add", "switch", "i8", "call", "ret", "i8", "i8")
    ]
    control = [(add, switch), (switch, call), (switch, call), (call, ret)]
    data = [(x, add, 0), (x, add, 1), (add, y, 0), (y, switch, 0)]
    data += [(three, switch, 2), (three, call, 0)]
    calls = [(root, g), (g, root), (root, add), (ret, root), (call, g), (g, call)]
    assert Counter(
        (x["flow"], source, target, x["position"]) for source, target, x in graph.edges(data=True)
    ) == Counter(
        [(0, *x, 0) for x in control] + [(1, *x) for x in data] + [(2, *x, 0) for x in calls]
    )
    assert [function["name"] for function in graph.graph["function"]] == ["g", "f"]
    assert gc.isenabled()


def test_dead_blocks_lead_nowhere_as_in_compilergym(load):
    dead = "define void @f() {\n ret void\na:\n br label %b\nb:\n unreachable\n}"
    graph = load(dead)["Programl"]
    assert (len(graph), sorted(graph.edges())) == (4, [(0, 1), (1, 0)])


@pytest.mark.parametrize(("seed", "benchmark"), list(enumerate([*CASES, "qsort", "sudoku"])))
def test_the_walks_agree_with_each_other_after_random_passes(env, seed, benchmark):
    env.reset(benchmark=benchmark)
    env.multistep(random.Random(seed).choices(range(env.action_space.n), k=15))
    graph, document = env.observation["Programl"], env.observation["ProgramlJson"]
    rebuilt = nx.node_link_graph(document, edges="links")
    assert nx.utils.graphs_equal(graph, rebuilt) and graph.pred == rebuilt.pred
    opcodes = Counter()
    for node in document["nodes"][1:]:
        if node["type"] == 0 and node["text"] != "; undefined function":
            (text,) = node["features"]["full_text"]
            assert re.match(rf"(%\S+ = )?(\w*tail )?{node['text']}\b", text)
            opcodes[node["text"]] += 1
    counts = env.observation["InstCountDict"]
    assert opcodes.total() == counts["TotalInstsCount"] == env.observation["IrInstructionCount"]
    assert (opcodes["phi"], opcodes["br"]) == (counts["PHICount"], counts["BrCount"])
