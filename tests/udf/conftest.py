import pytest


@pytest.fixture
def source(tmp_path):
    def write(text, name="udf.cpp"):
        path = tmp_path / name
        path.write_text(text, encoding="utf-8")
        return path

    return write
