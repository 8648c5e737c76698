"""Joining a Ray cluster, or starting a private one that stays on loopback."""

import contextlib
import logging
import os
import secrets
import signal
import site
import socket
import subprocess
import sys
import tempfile
import threading
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

from cgray.base.errors import CgrayError

_PACKAGES = Path(__file__).parents[2]
_IN_A_RAY_JOB = "RAY_JOB_CONFIG_JSON_ENV_VAR"
_CONNECTING_SECONDS = 15.0
_USER_HOME = "CGRAY_USER_HOME"
# Ray puts sockets about 65 characters below its folder, and their paths may have 107.
_LONGEST_TEMPORARY_FOLDER = 24


@contextlib.contextmanager
def connect(address: str | None = None, cpus: int | None = None) -> Iterator[None]:
    """Use the cluster at `address`, or a private one. Does nothing if Ray is already running."""
    with warnings.catch_warnings(action="ignore"):  # In a notebook, Ray asks for widgets.
        import ray

    if ray.is_initialized():
        yield
        return
    if _IN_A_RAY_JOB in os.environ:
        address = address or "auto"
    with contextlib.ExitStack() as stack:
        if address:
            stack.callback(ray.shutdown)
            try:
                _require_listening(address)
                _initialise(address=address)
            except (OSError, ValueError, ray.exceptions.RayError, RuntimeError) as error:
                raise CgrayError(f"Could not join the Ray cluster at {address}: {error}") from None
        else:
            scratch = stack.enter_context(_scratch_folder())
            # Ray remembers a token, which is right for one cluster only.
            forget_token = ray._raylet.AuthenticationTokenLoader.instance().reset_cache  # type: ignore[attr-defined]
            forget_token()
            stack.callback(forget_token)
            stack.callback(ray.shutdown)
            _start_private(scratch, cpus)
        yield


def is_shared(address: str | None) -> bool:
    """Whether `connect` joins a cluster that was started for more than this process."""
    return bool(address) or _IN_A_RAY_JOB in os.environ


def restore_home() -> None:
    """In an actor of a private cluster, undo the change of HOME, so that caches are shared."""
    if _USER_HOME in os.environ:
        os.environ["HOME"] = os.environ[_USER_HOME]


def _require_listening(address: str) -> None:
    """Ray itself would go on trying a wrong address for minutes."""
    if address != "auto" and "://" not in address:
        host, _, port = address.rpartition(":")
        if not (host and port.isdecimal() and int(port) < 2**16):
            raise ValueError("write it as HOST:PORT")
        socket.create_connection((host.strip("[]"), int(port)), _CONNECTING_SECONDS).close()


def _initialise(**options: Any) -> None:
    import ray

    handler = signal.getsignal(signal.SIGTERM)
    with (
        # Or `uv run` makes Ray copy the project for each worker.
        mock.patch("ray._private.ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV", False),
        # Actors import first from this folder. In the user's, a search.py would hide our package.
        contextlib.chdir(_PACKAGES),
        warnings.catch_warnings(action="ignore"),
    ):
        ray.init(logging_level=logging.ERROR, log_to_driver=False, **options)
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, handler)  # Ray's would skip the caller's own clean-up.


def _start_private(scratch: Path, cpus: int | None) -> None:
    # Unless this file is in its HOME, Ray asks cloud metadata addresses where it is running.
    (scratch / "ray_bootstrap_config.yaml").write_text("{}")
    environment = {
        _USER_HOME: str(Path.home()),
        "HOME": str(scratch),
        "PYTHONUSERBASE": site.getuserbase(),
        "TMPDIR": str(scratch),
        "CGRAY_CLUSTER": str(scratch),
        "SPT_NOENV": "1",  # Keeps the line above visible to the janitor.
        "RAY_AUTH_TOKEN": secrets.token_hex(32),  # Keeps out the machine's other users.
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Binds to loopback, on Linux too.
    }
    with (
        mock.patch.dict(os.environ, environment),
        mock.patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
    ):
        _initialise(
            address="local",
            num_cpus=cpus,
            num_gpus=0,
            include_dashboard=False,
            object_store_memory=512 << 20,
            _temp_dir=str(scratch),
            _system_config={"enable_metrics_collection": False},
        )


@contextlib.contextmanager
def _scratch_folder() -> Iterator[Path]:
    """A folder that goes, with all the cluster's processes, however this process ends."""
    usual = tempfile.gettempdir()
    parent = usual if len(os.fsencode(usual)) <= _LONGEST_TEMPORARY_FOLDER else "/tmp"
    scratch = tempfile.mkdtemp(prefix="cgray-", dir=parent)
    janitor = [sys.executable, "-P", str(Path(__file__).with_name("janitor.py")), scratch]
    with subprocess.Popen(janitor, stdin=subprocess.PIPE, start_new_session=True):
        yield Path(scratch)
