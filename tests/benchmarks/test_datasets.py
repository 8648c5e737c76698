import itertools
import pickle
import random
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cgray.base.errors import CgrayError, UsageError
from cgray.checks.run import Reference, Verdict
from cgray.datasets import Datasets, count_sources, find_sources, is_collection
from cgray.datasets.user_files import as_benchmark
from cgray.llvm.module import Module
from cgray.toolchain import zig
from search.cli.benchmarks import main

needs_csmith = pytest.mark.skipif(not Datasets()["csmith"].installed, reason="needs csmith")


def names(spec):
    return [source.name for source in find_sources(spec)]


@pytest.mark.parametrize(
    ("spec", "at_least"),
    [
        ("builtin", 12),
        ("musl", 1000),
        ("libcxx", 50),
        pytest.param("csmith:5", 5, marks=needs_csmith),
    ],
)
def test_each_name_is_unique_and_finds_its_source_again(spec, at_least):
    listed = names(spec)
    assert is_collection(spec)
    assert count_sources(spec) == len(Datasets()[spec]) == len(set(listed)) >= at_least
    for name in random.Random(0).sample(listed, 5):
        assert (names(name), count_sources(name), is_collection(name)) == ([name], 1, False)
        assert name in Datasets()[spec]


@pytest.mark.parametrize(("name", "count"), [("musl", 12), ("libcxx", 2)])
def test_library_sources_compile_the_same_on_any_machine(name, count):
    generator = np.random.default_rng(0)
    for _ in range(count):
        benchmark = Datasets()[name].random_benchmark(generator)
        Module(benchmark.bitcode).verify()
        assert benchmark.name.startswith(f"benchmark://{name}/")
        assert str(zig.home()) not in benchmark.to_json() + Module(benchmark.bitcode).text()


@pytest.mark.parametrize("uri", ["crc32", "builtin/crc32", "benchmark://builtin/crc32"])
def test_a_benchmark_has_several_spellings(uri):
    assert Datasets().benchmark(uri) == Datasets()["builtin"][uri] == as_benchmark("crc32")


def test_a_slice_is_the_first_members_or_a_range():
    assert names("musl:3") == names("musl")[:3]
    assert names("benchmark://musl:10:13") == names("musl")[10:13]
    assert names("builtin:1000") == names("builtin")
    assert [benchmark.name for benchmark in Datasets()["builtin:2"]] == ["qsort", "crc32"]


def test_a_seed_decides_the_random_choice():
    datasets = Datasets()
    chosen = [datasets["musl"].random_benchmark(seed).name for seed in (1, 1, 2)]
    assert chosen[0] == chosen[1] != chosen[2]
    assert datasets.random_benchmark(11) == datasets.random_benchmark(np.random.default_rng(11))


@settings(derandomize=True, deadline=None, max_examples=20, database=None)
@given(st.lists(st.integers(1, 9), min_size=1, max_size=4), st.integers(0, 1 << 32))
def test_a_split_covers_the_dataset_in_proportion(weights, seed):
    dataset = Datasets()["libcxx"]
    fractions = [weight / sum(weights) for weight in weights]
    parts = [list(part.benchmark_uris()) for part in dataset.split(*fractions, seed=seed)]
    assert sorted(itertools.chain(*parts)) == sorted(dataset.benchmark_uris())
    assert all(
        abs(len(x) - share * len(dataset)) <= 1 for x, share in zip(parts, fractions, strict=True)
    )
    assert parts == [list(part.benchmark_uris()) for part in dataset.split(*fractions, seed=seed)]


def test_splits_differ_by_seed_and_keep_their_members_apart():
    dataset = Datasets()["musl"]
    train, test = pickle.loads(pickle.dumps(dataset.split(0.9, 0.1)))
    assert set(test.benchmark_uris()) != set(dataset.split(0.9, 0.1, seed=1)[1].benchmark_uris())
    held_out = test.random_benchmark(0)
    assert held_out in test
    assert held_out not in train
    with pytest.raises(UsageError, match="add up to 1"):
        dataset.split(0.8)


def test_all_benchmarks_take_turns_among_installed_datasets(tmp_path):
    first = [uri.split("/")[2] for uri in itertools.islice(Datasets(tmp_path).benchmark_uris(), 3)]
    assert first == ["builtin", "musl", "libcxx"]


def test_a_folder_holds_its_visible_sources(write):
    for name in ("src/b.c", "src/deep/a.cpp", "src/a.h", "src/.venv/c.c", "src/._b.c", "src/d.c/e"):
        write(name, "int n;")
    assert names("src") == names("./src/") == ["src/b.c", "src/deep/a.cpp"]
    assert names("src:1") == ["src/b.c"]
    assert [str(benchmark) for benchmark in Datasets()[Path("src")]] == names("src")
    assert Datasets()["src"]["src/b.c"] == as_benchmark("file://src/b.c")


def test_a_name_wins_over_a_folder_unless_it_is_spelt_as_a_path(write):
    write("musl/a.c", "int n;")
    write("qsort/a.c", "int n;")
    assert count_sources("musl") > 1000
    assert names("qsort") == ["qsort"]
    assert names("./musl") == names("musl/") == names("musl/a.c") == ["musl/a.c"]


@needs_csmith
def test_csmith_is_endless_and_its_programs_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert count_sources("csmith") is None
    assert next(find_sources("csmith")).name == "generator://csmith-v0/0"
    benchmark = as_benchmark("generator://csmith-v0/2")
    assert benchmark == as_benchmark("csmith/2") != as_benchmark("csmith/3")
    assert Reference(benchmark).check(benchmark.to_object(benchmark.bitcode)) == Verdict("passed")
    assert not list(tmp_path.iterdir())
    with pytest.raises(UsageError, match="Split a slice"):
        Datasets()["csmith"].split(0.5, 0.5)


def test_without_csmith_the_error_says_how_to_get_it(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert not Datasets()["csmith"].installed
    with pytest.raises(UsageError, match="apt install csmith"):
        as_benchmark("csmith/1")


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("qsrot", "Did you mean qsort"),
        ("", "Unknown benchmark ''"),
        ("~nobody-at-all/a.c", "No such file"),
        ("x" * 300, "name too long"),
        ("musl/stdio/prinft", "Did you mean stdio/printf"),
        ("musl/../../x", "Unknown benchmark"),
        ("benchmark://cbnech-v1/crc32", "Did you mean cbench-v1"),
        ("csmith/x", "seed is a number"),
        ("builtin:0", "empty slice"),
        ("notes", "holds no .c"),
        ("absent.tar.gz", "No such file"),
    ],
)
def test_a_wrong_name_is_explained(write, spec, message):
    write("notes/a.txt", "")
    for find in (count_sources, names):
        with pytest.raises(CgrayError, match=message):
            find(spec)


def test_a_dataset_is_not_one_benchmark():
    with pytest.raises(LookupError, match="is a dataset, not one benchmark"):
        as_benchmark("benchmark://builtin")


def test_the_command_lists_datasets_and_members(capsys):
    assert main([]) == 0
    listed = [line.split()[0] for line in capsys.readouterr().out.splitlines() if line.strip()]
    assert {"qsort", "builtin", "musl", "libcxx", "csmith-v0", "cbench-v1"} <= set(listed)
    assert main(["musl:4"]) == 0
    assert capsys.readouterr().out.split() == names("musl:4")
