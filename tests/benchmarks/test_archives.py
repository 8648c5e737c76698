"""Published datasets and local archives. The only server contacted is the test's own."""

import io
import re
import shutil
import tarfile
from pathlib import Path

import pytest

from cgray.base import downloads
from cgray.base.downloads import DownloadError, fetch, sha256_of
from cgray.base.errors import UsageError
from cgray.checks.run import Reference, Verdict
from cgray.datasets import Datasets, find_sources, published, registry, unpacking
from cgray.datasets.user_files import as_benchmark
from cgray.llvm.module import Module
from cgray.toolchain.execution import execute
from search.cli.benchmarks import main

LLVM10 = Path(__file__).with_name("fixtures") / "llvm10.tar.bz2"
REAL = published.descriptions()


def pack(path, files):
    with tarfile.open(path, "w:gz") as tar:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            if isinstance(content, Path):
                entry.type, entry.linkname, content = tarfile.SYMTYPE, str(content), ""
            entry.size = len(content)
            tar.addfile(entry, io.BytesIO(content.encode()))
    return path


@pytest.fixture(autouse=True)
def offer(server, tmp_path, monkeypatch):
    """Forgets every real address. Offers a dataset, as described, from archives of our own."""
    offered = {}
    monkeypatch.setattr(published, "descriptions", lambda: offered)
    monkeypatch.setattr(registry, "cache_folder", lambda: tmp_path / "cache")

    def served(part, path):
        shutil.copy(path, server.folder)
        return {**part, "url": f"{server.url}/{path.name}", "sha256": sha256_of(path)}

    def offer(key, archive, inputs=None):
        offered[key] = served(REAL[key], archive)
        if inputs:
            offered[key]["inputs"] = served(REAL[key]["inputs"], inputs)
        else:
            offered[key].pop("inputs", None)

    return offer


def test_every_published_archive_is_pinned():
    parts = [*REAL.values(), REAL["cbench-v1"]["inputs"]]
    assert all(re.fullmatch("[0-9a-f]{64}", part["sha256"]) for part in parts)
    assert all(part["url"].startswith("https://") for part in parts)
    assert len({part["sha256"] for part in parts}) == len(parts)


def test_nothing_is_downloaded_until_it_is_asked_for(offer, server, tmp_path):
    offer("cbench-v1", LLVM10)
    site = tmp_path / "site"
    dataset = Datasets(site)["benchmark://cbench-v1"]
    for use in (len, list, lambda _: as_benchmark("benchmark://cbench-v1/crc32", site)):
        with pytest.raises(UsageError, match="cgray benchmarks --install cbench-v1"):
            use(dataset)
    assert (server.requests, dataset.installed) == ([], False)
    dataset.install()
    dataset.install()
    assert server.requests == ["/llvm10.tar.bz2"]
    assert [benchmark.name for benchmark in Datasets(site)["cBench-v1"]] == [
        "benchmark://cbench-v1/crc32",
        "benchmark://cbench-v1/sudoku",
    ]
    assert not Datasets()["cbench"].installed
    dataset.uninstall()
    assert not list(site.glob("[!.]*"))


def test_llvm_10_bitcode_is_optimised_and_checked_on_its_inputs(offer, tmp_path):
    files = {f"runtime_data/telecom_data/{n}.pcm": "samples" for n in (1, 2)}
    offer("cbench-v1", LLVM10, pack(tmp_path / "inputs.tar.gz", files))
    Datasets()["cbench-v1"].install()
    benchmark = as_benchmark("cbench-v1/crc32")
    assert benchmark.execution.inputs == {"1.pcm": b"samples", "_finfo_dataset": b"1\n"}
    assert [path.name for path in tmp_path.rglob("*.pcm")] == ["1.pcm"]
    with Module(benchmark.bitcode) as module:
        before = module.instruction_count()
        module.run(benchmark.pipeline(["Oz"]), benchmark.target)
        assert module.instruction_count() < before
        code = benchmark.to_object(module.bitcode())
    assert Reference(benchmark).check(code) == Verdict("passed")


@pytest.mark.parametrize(
    ("key", "member", "file", "text"),
    [
        ("anghabench-v1", "git/extr_a.c_f", "git/extr_a.c_f.c", "main() { return abs(-5); }"),
        ("chstone-v0", "sha", "sha/sha_driver.c", '#include "sha.c"\nint main() { return five; }'),
        ("jotaibench-v0", "f", "f.c", "int main(int n, char **v) { return *v[1] - 43; }"),
        ("poj104-v1", "1/7", "1/7.txt", "void main() { exit(min(MAX, 5)); }"),
    ],
)
def test_each_layout_of_sources_compiles_and_runs(offer, tmp_path, key, member, file, text):
    root = REAL[key]["root"]
    files = {f"{root}/{file}": text, f"{root}/sha/sha.c": "int five = 5;", "elsewhere.c": "?"}
    offer(key, pack(tmp_path / "sources.tar.gz", files))
    Datasets()[key].install()
    assert "elsewhere" not in Datasets()[key]
    benchmark = as_benchmark(f"benchmark://{key}/{member}")
    program = benchmark.link(benchmark.to_object(benchmark.bitcode))
    assert execute(program, benchmark.execution, 60).status == 5


def test_the_command_installs_from_a_local_copy_with_the_right_hash(
    offer, server, tmp_path, capsys
):
    offer("cbench-v1", LLVM10)
    other = pack(tmp_path / "other.tar.gz", {"cBench-v1/a.bc": "?"})
    with pytest.raises(UsageError, match="is not an archive of cbench-v1"):
        main(["--install", "cbench-v1", "--archive", str(other)])
    assert main(["--install", "cbench-v1", "--archive", str(LLVM10)]) == 0
    assert "Benchmarks: 2" in capsys.readouterr().out
    assert (server.requests, len(Datasets()["cbench-v1"])) == ([], 2)
    assert main(["--uninstall", "cbench-v1"]) == 0
    assert not Datasets()["cbench-v1"].installed


def test_a_folder_in_the_way_is_left_alone(offer, write):
    offer("cbench-v1", LLVM10)
    mine = Path(write("site/cbench-v1/mine.c", "int n;"))
    dataset = Datasets("site")["cbench-v1"]
    with pytest.raises(UsageError, match="was not made by cgray"):
        dataset.install(LLVM10)
    dataset.uninstall()
    assert mine.exists()


def test_any_local_archive_is_a_dataset():
    listed = [source.name for source in find_sources(str(LLVM10))]
    assert listed == [f"{LLVM10}/cBench-v1/{name}.bc" for name in ("crc32", "sudoku")]
    assert "main" in Module(as_benchmark(listed[1]).bitcode).exported_symbols()


@pytest.mark.parametrize("name", ["../escaped.c", "a/../../escaped.c", "{tmp}/escaped.c"])
def test_an_entry_outside_the_folder_is_refused(tmp_path, name):
    archive = pack(tmp_path / "a.tar.gz", {"ok.c": "int n;", name.format(tmp=tmp_path): "int n;"})
    with pytest.raises(UsageError, match="leads outside the folder"):
        Datasets()[archive]
    assert not list(tmp_path.rglob("*.c"))


def test_links_are_not_followed(tmp_path):
    archive = pack(tmp_path / "a.tar.gz", {"out": tmp_path, "out/a.c": "int n;"})
    assert len(Datasets()[archive]) == 1
    assert not (tmp_path / "a.c").exists()


def test_a_damaged_or_huge_archive_leaves_nothing(tmp_path, monkeypatch):
    torn, junk = tmp_path / "torn.tar.bz2", tmp_path / "junk.tar"
    torn.write_bytes(LLVM10.read_bytes()[:2000])
    junk.write_text("not an archive")
    monkeypatch.setattr(unpacking, "MAX_BYTES", 10_000)
    for archive, message in ((torn, "torn"), (junk, "junk"), (LLVM10, "over the limit")):
        with pytest.raises(UsageError, match=f"Could not unpack .*{message}"):
            Datasets()[archive]
    assert {path.suffix for path in (tmp_path / "cache/datasets/local").iterdir()} <= {".lock"}


def test_a_download_is_kept_and_repaired(server, tmp_path):
    shutil.copy(LLVM10, server.folder / "a")
    arguments = (f"{server.url}/a", sha256_of(LLVM10), tmp_path / "new/a")
    assert fetch(*arguments) == fetch(*arguments) == tmp_path / "new/a"
    assert len(server.requests) == 1
    (tmp_path / "new/a").write_text("damaged")
    assert fetch(*arguments).read_bytes() == LLVM10.read_bytes()


@pytest.mark.parametrize(
    ("name", "message"), [("changed", "SHA-256 hash"), ("absent", "404"), ("big", "over the limit")]
)
def test_a_failed_download_leaves_nothing(server, tmp_path, monkeypatch, name, message):
    monkeypatch.setattr(downloads, "MAX_BYTES", 100)
    (server.folder / "changed").write_text("other")
    (server.folder / "big").write_bytes(bytes(101))
    with pytest.raises(DownloadError, match=message):
        fetch(f"{server.url}/{name}", sha256_of(LLVM10), tmp_path / "new/a")
    assert not list((tmp_path / "new").iterdir())
