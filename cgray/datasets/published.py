"""The datasets that CompilerGym published, which `published.toml` describes."""

import functools
import os
import re
import shutil
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cgray.base import downloads
from cgray.base.errors import UsageError
from cgray.datasets import unpacking
from cgray.datasets.dataset import Dataset
from cgray.programs.source import Source, SourceFile, require_file
from cgray.toolchain.execution import Execution

# What clang 10, for which these sources were collected, accepted with a warning.
_OLD_C = (
    "-fcommon",
    "-Wno-implicit-function-declaration",
    "-Wno-implicit-int",
    "-Wno-incompatible-pointer-types",
    "-Wno-int-conversion",
    "-Wno-return-mismatch",
)
_BARE_MAIN = re.compile(rb"^[ \t]*(void\s+)?main\b", re.MULTILINE)


@functools.cache
def descriptions() -> Mapping[str, Mapping[str, Any]]:
    return tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))


class Published(Dataset):
    def __init__(self, key: str, entry: Mapping[str, Any], site: Path) -> None:
        self.name = f"benchmark://{key}"
        self.description, self.license = entry["description"], entry["license"]
        self._key, self._entry, self._site = key, entry, site
        self._folder, self._inputs = site / key, site / f"{key}.inputs"

    @property
    def installed(self) -> bool:
        return unpacking.is_unpacked(self._folder)

    def install(self, *archives: str | os.PathLike[str]) -> None:
        """Download the dataset, or read local copies of its archives. Hashes must match."""
        parts = {self._entry["sha256"]: (self._entry, self._folder)}
        if inputs := self._entry.get("inputs"):
            parts[inputs["sha256"]] = (inputs, self._inputs)
        for archive in archives:
            path = require_file(Path(archive).expanduser())
            if (found := downloads.sha256_of(path)) not in parts:
                raise UsageError(
                    f"{path} is not an archive of {self._key}: its SHA-256 hash is {found}, not "
                    f"{' or '.join(parts)}. To use it anyway, give its path as the benchmark."
                )
            self._unpack(path, *parts[found])
        for sha256, (part, folder) in parts.items():
            if not archives and not unpacking.is_unpacked(folder):
                path = downloads.fetch(part["url"], sha256, self._site / f"{sha256}.download")
                self._unpack(path, part, folder)
                path.unlink(missing_ok=True)

    def uninstall(self) -> None:
        for folder in filter(unpacking.is_unpacked, (self._folder, self._inputs)):
            shutil.rmtree(folder)

    def _unpack(self, archive: Path, part: Mapping[str, Any], folder: Path) -> None:
        if folder == self._inputs:
            used = {name for run in self._entry["runs"].values() for name in run.get("inputs", ())}
            unpacking.unpack(archive, folder, part["root"], used.__contains__)
        else:
            unpacking.unpack(archive, folder, part["root"])

    def _members(self) -> list[str]:
        if not self.installed:
            raise UsageError(
                f"The dataset {self._key} is not installed in {self._site}. Download it with "
                f"`cgray benchmarks --install {self._key}` or "
                f"`env.datasets[{self._key!r}].install()`."
            )
        if "files" in self._entry:
            return list(self._entry["files"])
        return unpacking.stems_in(self._folder, self._entry["suffix"])

    def _source(self, member: str) -> Source:
        entry = self._entry
        path = Path(entry["files"][member] if "files" in entry else member + entry["suffix"])
        if "prelude" in entry:
            complete = functools.partial(_complete, entry["prelude"], self._folder / path)
            file = SourceFile(path, ("-std=c++11",), language="c++", generate=complete)
        else:
            file = SourceFile(path, _OLD_C if path.suffix == ".c" else (), directory=self._folder)
        return Source(self._uri(member), (file,), self._execution(member))

    def _execution(self, member: str) -> Execution:
        run = self._entry.get("runs", {}).get(member)
        if not run or not unpacking.is_unpacked(self._inputs):
            return Execution(args=tuple(self._entry.get("args", ())))
        inputs = {Path(x).name: (self._inputs / x).read_bytes() for x in run.get("inputs", ())}
        inputs |= {name: text.encode() for name, text in self._entry["inputs"]["extra"].items()}
        return Execution(tuple(run["args"].split()), b"", inputs, tuple(run.get("outputs", ())))


def _complete(prelude: str, path: Path) -> bytes:
    """Add the headers and `main`'s result type, which POJ-104's files were published without."""
    return prelude.encode() + _BARE_MAIN.sub(b"int main", path.read_bytes())
