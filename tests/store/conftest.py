import pytest

SOURCE = """
#include <stdio.h>
static int digits(int n) { int c = 0; do { c++; n /= 10; } while (n); return c; }
int main(int argc, char **argv) {
    int total = 0;
    for (int i = argc; i < 500; i += 7) total += i % 3 ? digits(i) : digits(i * i);
    printf("%d\\n", total);
}
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    """The working folder, with two small programs."""
    (tmp_path / "a.c").write_text(SOURCE)
    (tmp_path / "b.c").write_text(SOURCE.replace("i * i", "i * argc + 5"))
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture(scope="session")
def contents():
    def read(folder):
        files = (x for x in folder.rglob("*") if x.is_file())
        return {str(x.relative_to(folder)): x.read_bytes() for x in files}

    return read
