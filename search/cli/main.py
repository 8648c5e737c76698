"""The `cgray` command. Each subcommand is a module with `main(argv)`, imported only if used."""

import importlib
import os
import signal
import subprocess
import sys
from types import FrameType
from typing import NoReturn

from cgray.base.errors import CgrayError, unknown
from cgray.base.terminal import escaped_output, escaping

_COMMANDS = {
    "tune": "Make your own code smaller: cgray tune build/compile_commands.json",
    "export": "Write a run's recipes as one file for cgray-cc, or as plain flags",
    "search": "Search with one algorithm: cgray search greedy benchmark=qsort",
    "sweep": "Search with many benchmarks, algorithms, seeds and parameters",
    "evaluate": "Score given pairs of program and passes",
    "collect": "Write transitions to Parquet, to train a model on",
    "play": "Step through passes by hand",
    "mine": "Mine starting points for search.auto from your own programs",
    "status": "Say how a run is getting on, from its folder alone",
    "merge": "Join runs into one that can be resumed and extended",
    "report": "Write a run as one HTML page",
    "validate": "Replay and check a run's winners again",
    "compare": "Run two objects' functions side by side in an emulator",
    "udf": "Compile C++ functions for the CPU and the GPU",
    "benchmarks": "List datasets and their benchmarks",
    "passes": "List the actions",
    "doctor": "Say what is installed, and what to install",
}


class _Terminated(KeyboardInterrupt):
    """SIGTERM unwinds as Ctrl-C does, so that the log is saved and the cluster ends."""


def _terminate(_number: int, _frame: FrameType | None) -> None:
    raise _Terminated


def _usage() -> str:
    rows = [f"  {name:<11} {summary}" for name, summary in _COMMANDS.items()]
    return "\n".join(["usage: cgray COMMAND [--help] ...", "", *rows])


def _dispatch(argv: list[str]) -> int:
    if not argv or argv[0] in ("-h", "--help"):
        print(_usage())
        return 0 if argv else 2
    if argv[0] == "--version":
        from importlib.metadata import version

        print(f"cgray {version('cgray')}")
        return 0
    if argv[0] not in _COMMANDS:
        raise unknown("command", argv[0], _COMMANDS, "`cgray --help` lists them.")
    return importlib.import_module(f"search.cli.{argv[0]}").main(argv[1:])


@escaped_output()
def main(argv: list[str]) -> int:
    try:
        status = _dispatch(argv)
        sys.stdout.flush()
        return status
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except (CgrayError, subprocess.TimeoutExpired) as error:
        print(f"cgray: {error}", file=sys.stderr)
        return 2
    except OSError as error:
        from cgray.base.files import explain

        print(f"cgray: {explain(error)}", file=sys.stderr)
        return 2
    except KeyboardInterrupt as stop:
        print("\n".join(["cgray: Stopped.", *getattr(stop, "__notes__", ())]), file=sys.stderr)
        return 128 + (signal.SIGTERM if isinstance(stop, _Terminated) else signal.SIGINT)


def run(*prefix: str) -> NoReturn:
    """The entry point of the console script, and of each `python -m`."""
    signal.signal(signal.SIGTERM, _terminate)
    sys.stderr = escaping(sys.stderr)  # Also escape what Python prints after `main` has ended.
    sys.exit(main([*prefix, *sys.argv[1:]]))
