"""Where a file or folder is: on this machine, or in a store that pyarrow reaches by a URI."""

import contextlib
import dataclasses
import fnmatch
import os
import posixpath
import re
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any, Self
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

from cgray.base.errors import CgrayError, UsageError
from cgray.base.files import write_whole
from cgray.base.terminal import without_passwords

_URI = re.compile(r"[a-zA-Z][a-zA-Z0-9+.-]+://")
_FLATTENED = re.compile(r"(s3|gs|gcs|hdfs|abfss?):/(?!/)")
_HARMLESS_OPTIONS = ("region", "scheme", "endpoint_override")
# These show a file only once all of it has arrived. Any other store must be able to rename one.
_ATOMIC = ("s3", "gcs")
_SILENT_SECONDS = 5
_DENIED = " Check the credentials, such as AWS_ACCESS_KEY_ID, and what they may do in this bucket."


class StoreError(CgrayError):
    """A store could not be reached, or refused. That says nothing about the files in it."""


@dataclass(frozen=True, order=True)
class StorePath:
    """The part of `Path` that reading a run needs. Its text holds no credentials."""

    uri: str
    options: str
    """The query of the URI, less anything that may be secret."""
    key: str = field(compare=False)
    """Its path in the store."""
    store: Any = field(compare=False, repr=False)
    """A `pyarrow.fs.FileSystem`."""

    def __str__(self) -> str:
        return f"{self.uri}?{self.options}" if self.options else self.uri

    def __truediv__(self, name: str | PurePosixPath) -> Self:
        key = posixpath.normpath(posixpath.join(self.key, name))
        return dataclasses.replace(self, uri=f"{self.uri}/{name}", key=key)

    @property
    def name(self) -> str:
        return posixpath.basename(self.key)

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.key).suffix

    def resolve(self) -> Self:
        return self

    def exists(self) -> bool:
        return self._info().type.name != "NotFound"

    def is_file(self) -> bool:
        return self._info().is_file

    def is_dir(self) -> bool:
        return self._info().type.name == "Directory"

    def files(self, *, recursive: bool = False) -> dict[str, Any]:
        """The `pyarrow.fs.FileInfo` of each file in this folder, by its path from here."""
        return {posixpath.relpath(x.path, self.key): x for x in self._list(recursive) if x.is_file}

    def iterdir(self) -> list[Self]:
        return [self / x.base_name for x in self._list(False)]

    def glob(self, pattern: str) -> list[Self]:
        """Only the files of this very folder."""
        return [self / name for name in fnmatch.filter(self.files(), pattern)]

    def read_bytes(self) -> bytes:
        with self._explaining("read"), self.store.open_input_stream(self.key, None) as file:
            return file.read()

    def write_bytes(self, data: bytes) -> None:
        """A reader sees all of it, or what was there before."""
        folder, is_atomic = posixpath.dirname(self.key), self.store.type_name in _ATOMIC
        first = self.key if is_atomic else f"{folder}/.{uuid.uuid4().hex}.partial"
        with self._explaining("write", FileNotFoundError):
            if not is_atomic:
                self.store.create_dir(folder)
            with self.store.open_output_stream(first, None) as file:
                file.write(data)
            if not is_atomic:
                self.store.move(first, self.key)

    def unlink(self) -> None:
        """It need not exist."""
        with contextlib.suppress(FileNotFoundError), self._explaining("delete"):
            self.store.delete_file(self.key)

    def _list(self, recursive: bool) -> list[Any]:
        from pyarrow.fs import FileSelector

        with self._explaining("list"):
            return self.store.get_file_info(FileSelector(self.key, True, recursive))

    def _info(self) -> Any:
        with self._explaining("look for"):
            return self.store.get_file_info(self.key)

    @contextlib.contextmanager
    def _explaining(self, doing: str, *also: type[OSError]) -> Iterator[None]:
        """A missing file is the caller's to explain, unless `also` lists that error."""
        try:
            yield
        except (OSError, ValueError, NotImplementedError) as error:
            if isinstance(error, FileNotFoundError) and not isinstance(error, also):
                raise
            reason = " ".join(str(error).split()).rstrip(".")
            advice = _DENIED * ("ACCESS_DENIED" in reason)
            raise StoreError(f"Could not {doing} {self}. {reason}.{advice}") from None


Place = Path | StorePath


def is_uri(text: str) -> bool:
    return bool(_URI.match(text))


def without_credentials(text: str) -> str:
    """A URI as it may be shown or stored. Any other text stays as it is."""
    if not is_uri(text):
        return text
    uri, _, query = without_passwords(text).partition("?")
    kept = urlencode([x for x in parse_qsl(query) if x[0] in _HARMLESS_OPTIONS], safe=":/")
    return f"{uri}?{kept}" if kept else uri


def place(given: "str | os.PathLike[str] | StorePath") -> Place:
    """What a user's path or URI stands for."""
    if isinstance(given, StorePath):
        return given
    if _FLATTENED.match(text := os.fspath(given)):
        raise UsageError(
            f"A URI needs two slashes after {text.partition('/')[0]}. In Python, give it as a "
            "string, as a Path drops one."
        )
    if not is_uri(text):
        return Path(text).expanduser()
    if text.startswith("file:///"):
        return Path(unquote(urlsplit(text).path))
    from pyarrow import ArrowException
    from pyarrow.fs import FileSystem

    uri, _, options = without_credentials(text).partition("?")
    try:
        if "#" in text:
            raise ValueError("# would end it there")
        store, key = FileSystem.from_uri(text)
    except (OSError, ImportError, ValueError, ArrowException) as error:
        # The library's message may quote any part of the URI.
        reason = "it is not valid" if without_credentials(text) != text else str(error)
        advice = "In a name or a password, percent-encode all but letters, digits and -._~"
        raise UsageError(f"Could not open {uri}: {reason.rstrip('.')}. {advice}") from None
    return StorePath(uri.rstrip("/"), options, key.rstrip("/"), _impatient(store))


def _impatient(store: Any) -> Any:
    """A URI can't set these. By default, one call to a server that hangs takes minutes to fail."""
    if store.type_name != "s3":
        return store
    from pyarrow.fs import AwsStandardS3RetryStrategy, S3FileSystem

    (options,) = store.__reduce__()[1]
    own = {
        "connect_timeout": _SILENT_SECONDS,
        "request_timeout": _SILENT_SECONDS,
        "retry_strategy": AwsStandardS3RetryStrategy(max_attempts=2),
        "allow_delayed_open": True,  # A small file then takes one request, and not three.
    }
    return S3FileSystem(**options | own)


def lies_in(path: Place, folder: Place) -> bool:
    """Or is that folder. Both must be resolved."""
    if isinstance(path, Path) or isinstance(folder, Path):
        return isinstance(path, Path) and isinstance(folder, Path) and path.is_relative_to(folder)
    is_same = path.store is folder.store or path.store.equals(folder.store)
    return is_same and PurePosixPath(path.key).is_relative_to(folder.key)


def files_in(folder: Place) -> list[str]:
    """At any depth, by their paths from it. It leaves out links, and what is not yet whole."""
    if isinstance(folder, Path):
        found = (x for x in folder.rglob("*") if x.is_file() and not x.is_symlink())
        names = [x.relative_to(folder).as_posix() for x in found]
    else:  # A store's keys may hold anything, and must not lead out of a copy of the folder.
        names = [x for x in folder.files(recursive=True) if ".." not in x.split("/")]
    return [name for name in names if not name.endswith(".partial")]


def write_to(path: Place, data: bytes) -> None:
    """Whole, or not at all."""
    if isinstance(path, Path):
        write_whole(path, data)
    else:
        path.write_bytes(data)
