import os

import pytest

import cgray
from cgray.cluster.launch import connect

THROWS = """
extern "C" int puts(const char *);
__attribute__((noinline)) void risky(int n) { if (n > 0) throw n; }
int main(int argc, char **) {
  try { risky(argc); } catch (int) { puts("caught"); }
}
"""


@pytest.fixture(scope="session")
def crc32():
    return cgray.make(benchmark="crc32").benchmark


@pytest.fixture(scope="session")
def throws(tmp_path_factory):
    """A program that `lower-invoke` miscompiles."""
    path = tmp_path_factory.mktemp("throws") / "throws.cpp"
    path.write_text(THROWS)
    return cgray.make_benchmark(path)


@pytest.fixture(scope="session")
def crash():
    return "module(trigger-crash-module)"


@pytest.fixture(scope="session")
def hang(tmp_path_factory):
    """A pass that waits for ever to open its profile."""
    fifo = tmp_path_factory.mktemp("hang") / "fifo"
    os.mkfifo(fifo)
    return f"memprof-use<profile-filename={fifo}>"


@pytest.fixture(scope="module")
def cluster():
    with connect(cpus=2):
        yield


@pytest.fixture
def make(crc32):
    """`cgray.make`, on a small program, closing what it made."""
    made = []

    def make(**options):
        made.append(cgray.make(**{"benchmark": crc32, **options}))
        return made[-1]

    yield make
    for env in made:
        env.close()
