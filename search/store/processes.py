"""Naming the process that writes a run, so that another on its machine can tell if it has ended."""

import contextlib
import os
import socket
from pathlib import Path
from typing import NamedTuple, Self

import psutil


class Process(NamedTuple):
    host: str
    pid: int
    machine: str
    """The same only for processes that can see each other. Empty if that is unknown."""

    @classmethod
    def current(cls) -> Self:
        machine = ""
        with contextlib.suppress(OSError):
            boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
            machine = f"{boot}/{Path('/proc/self/ns/pid').stat().st_ino}"
        return cls(socket.gethostname(), os.getpid(), machine)

    def __str__(self) -> str:
        return f"process {self.pid} on {self.host}"

    @property
    def is_alive(self) -> bool | None:
        """None if it is on another machine."""
        if not self.machine or self.current()._replace(pid=self.pid) != self:
            return None
        try:
            return psutil.Process(self.pid).status() != psutil.STATUS_ZOMBIE
        except (psutil.NoSuchProcess, OverflowError):
            return False
