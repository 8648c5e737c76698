import pytest

from cgray.base.errors import CgrayError
from cgray.toolchain import installations


@pytest.fixture
def prefix(tmp_path, monkeypatch):
    """An installation whose clang only says where it is."""

    def make(version, library=None):
        (tmp_path / "bin").mkdir()
        (tmp_path / "lib").mkdir()
        (tmp_path / "bin/clang").write_text(f"#!/bin/sh\necho '{tmp_path}/lib/clang/{version}'\n")
        (tmp_path / "bin/clang").chmod(0o700)
        if library:
            (tmp_path / "lib" / library).touch()
        monkeypatch.setenv("CGRAY_LLVM", str(tmp_path))
        return tmp_path

    return make


def test_a_bare_machine_is_ready_and_is_told_what_it_could_add(command, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("CGRAY_LLVM", str(tmp_path))
    done = command("doctor")
    assert done.returncode == 0
    for text in ("linked and ran", "install qemu-user", "install clang-22", "Ready to search"):
        assert text in done.stdout


def test_an_installed_engine_is_tried(command):
    try:
        found = installations.find("system")
    except CgrayError as error:
        pytest.skip(str(error))
    done = command("doctor", "engine=system")
    assert done.returncode == 0
    assert f"LLVM {found.major}." in done.stdout
    assert str(found.library) in done.stdout


@pytest.mark.parametrize(
    ("version", "library", "cause"),
    [
        ("14.0.6", "libLLVM-14.so", "is version 14, not 19 to 22"),
        ("22", None, "has no shared libLLVM"),
        ("21", "libLLVM.so.21.1", "Could not load"),
    ],
)
def test_an_unusable_installation_is_explained(command, prefix, version, library, cause):
    prefix(version, library)
    done = command("doctor", "engine=system")
    assert done.returncode == 1
    assert cause in next(line for line in done.stdout.splitlines() if line.startswith("PROBLEM"))


@pytest.mark.parametrize("library", ["libLLVM.so.20.1", "libLLVM-20.so", "libLLVM.dylib"])
def test_the_library_is_found_beside_clang(prefix, library):
    folder = prefix("20", library)
    found = installations.find("system")
    assert (found.name, found.library) == ("system-20", folder / "lib" / library)
    with pytest.raises(CgrayError, match="is version 20"):
        installations.find("system-19")


def test_a_cache_that_cannot_be_written_is_a_problem(command, monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setenv("CGRAY_CACHE", str(tmp_path / "file/cache"))
    done = command("doctor")
    assert done.returncode == 1
    assert "Set CGRAY_CACHE" in done.stdout


def test_an_unknown_engine_is_a_mistake(command):
    done = command("doctor", "engine=sytem")
    assert done.returncode == 2
    assert "Did you mean system" in done.stderr
