"""Files from the network. Call this only when the user has asked for the download."""

import hashlib
import http.client
import urllib.request
from pathlib import Path
from typing import BinaryIO

from cgray.base.errors import CgrayError
from cgray.base.files import replacing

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
    with replacing(destination) as file:
        try:
            found = _copy(url, file)
        except (OSError, ValueError, http.client.HTTPException) as error:
            raise DownloadError(f"Could not download {url}: {error}") from None
        if found != sha256:
            raise DownloadError(f"{url} has the SHA-256 hash {found}, not {sha256}.")
    return destination


def _copy(url: str, file: BinaryIO) -> str:
    """Download into `file`, and return the hash of what came."""
    total = hashlib.sha256()
    with urllib.request.urlopen(url, timeout=STALL_SECONDS) as reply:
        promised = int(reply.headers.get("Content-Length", 0))
        while max(promised, file.tell()) <= MAX_BYTES:
            if not (block := reply.read(1 << 20)):
                return total.hexdigest()
            total.update(block)
            file.write(block)
    raise OSError(f"it is over the limit of {MAX_BYTES >> 30} GiB")
