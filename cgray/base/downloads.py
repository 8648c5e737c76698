"""Files from the network. Call this only when the user has asked for the download."""

import hashlib
import http.client
import urllib.request
import uuid
from pathlib import Path

from cgray.base.errors import CgrayError

MAX_BYTES = 16 << 30
STALL_SECONDS = 60.0


class DownloadError(CgrayError, OSError):
    """A file could not be fetched, or is not the one expected."""


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def fetch(url: str, sha256: str, destination: Path) -> Path:
    """Make `destination` the file with this hash. It appears whole and checked, or not at all."""
    if destination.is_file() and sha256_of(destination) == sha256:
        return destination
    destination.parent.mkdir(parents=True, exist_ok=True)
    partial = destination.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        try:
            _copy(url, partial)
        except (OSError, ValueError, http.client.HTTPException) as error:
            raise DownloadError(f"Could not download {url}: {error}") from None
        if (found := sha256_of(partial)) != sha256:
            raise DownloadError(f"{url} has the SHA-256 hash {found}, not {sha256}.")
        return partial.replace(destination)
    finally:
        partial.unlink(missing_ok=True)


def _copy(url: str, path: Path) -> None:
    with urllib.request.urlopen(url, timeout=STALL_SECONDS) as reply, path.open("wb") as file:
        promised = int(reply.headers.get("Content-Length", 0))
        while max(promised, file.tell()) <= MAX_BYTES:
            if not (block := reply.read(1 << 20)):
                return
            file.write(block)
    raise OSError(f"it is over the limit of {MAX_BYTES >> 30} GiB")
