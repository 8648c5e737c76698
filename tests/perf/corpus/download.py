"""Source archives from the package index that pip is configured to use. None is ever built."""

from pathlib import Path

from cgray.base.downloads import DownloadError, sha256_of
from cgray.base.files import cache_folder, write_whole
from cgray.datasets.unpacking import is_unpacked, unpack

_SOURCES = (".c", ".h", ".cc", ".cpp", ".hpp", ".inc")


def sources(archive: str, sha256: str) -> Path:
    """The folder of C and C++ files from an archive named PACKAGE-VERSION.tar.gz."""
    stem = archive.removesuffix(".tar.gz")
    folder = cache_folder() / "corpus" / f"{stem}-{sha256[:8]}"
    if not is_unpacked(folder):
        path = folder.with_name(archive)
        if not path.is_file():
            write_whole(path, _download(stem.rpartition("-")[0], archive))
        if (found := sha256_of(path)) != sha256:
            path.unlink()
            raise DownloadError(f"{archive} has the SHA-256 hash {found}, not {sha256}.")
        unpack(path, folder, stem, lambda name: name.endswith(_SOURCES))
    return folder


def _download(package: str, archive: str) -> bytes:
    # `pip download` would run the package's setup.py, so only its finder and session are used.
    try:
        from pip._internal.commands import create_command
    except ImportError:
        raise DownloadError("Fetching the corpus needs pip: uv pip install pip") from None

    command = create_command("download")
    options, _ = command.parse_args(["--no-binary", ":all:"])
    with command._build_session(options) as session:  # type: ignore[attr-defined]
        finder = command._build_package_finder(options, session)  # type: ignore[attr-defined]
        for candidate in finder.find_all_candidates(package):
            if candidate.link.filename == archive:
                reply = session.get(candidate.link.url, headers={"Accept-Encoding": "identity"})
                if not reply.ok:
                    raise DownloadError(f"Could not download {archive}: {reply.reason}.")
                return reply.content
    raise DownloadError(f"pip's package index can't be reached, or does not have {archive}.")
