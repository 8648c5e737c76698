"""Any folder of sources or IR, one benchmark a file."""

import os
from pathlib import Path

from cgray.base.errors import UsageError
from cgray.base.terminal import encodable
from cgray.datasets.dataset import Dataset, without_scheme
from cgray.programs.source import LANGUAGES, Source, SourceFile


class FolderDataset(Dataset):
    description = "The .c, .cpp, .ll and .bc files in a folder"

    def __init__(self, path: Path, shown_as: Path | None = None) -> None:
        self.name = str(shown_as or path)
        self._path = path
        self._files: list[str] = []

    def _members(self) -> list[str]:
        if not self._files:
            self._files = sorted(self._walk())
        if not self._files:
            raise UsageError(f"{self.name} holds no .c, .cpp, .ll or .bc file.")
        return self._files

    def _walk(self) -> list[str]:
        found: list[str] = []
        for parent, folders, files in os.walk(self._path):
            # Hidden folders hold tools, such as a virtual environment with the sources of libc.
            folders[:] = [name for name in folders if not name.startswith(".")]
            inside = Path(parent).relative_to(self._path)
            paths = (inside / name for name in files if not name.startswith("."))
            found += (str(path) for path in paths if path.suffix in LANGUAGES)
        return found

    def _uri(self, member: str) -> str:
        return str(Path(self.name, member))

    def _member(self, uri: str) -> str:
        path = Path(without_scheme(uri))
        return str(path.relative_to(self.name) if path.is_relative_to(self.name) else path)

    def _source(self, member: str) -> Source:
        return Source(encodable(self._uri(member)), (SourceFile(self._path / member),))
