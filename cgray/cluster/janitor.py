"""A script that waits for its owner to end, then removes what a private cluster left behind."""

import contextlib
import shutil
import sys
import time

import psutil


def _kill_processes(scratch: str) -> int:
    """Only processes of this cluster have its folder in their environment."""
    killed = 0
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if process.environ().get("CGRAY_CLUSTER") == scratch:
                process.kill()
                killed += 1
    return killed


def main(scratch: str) -> None:
    sys.stdin.read()
    for _ in range(100):  # One process may start another as it is being killed.
        if not _kill_processes(scratch):
            break
        time.sleep(0.05)
    shutil.rmtree(scratch, ignore_errors=True)


if __name__ == "__main__":
    main(sys.argv[1])
