"""LLVM's command-line options, as clang's `-mllvm` gives them. LLVM keeps one set a process."""

import contextlib
import os
import threading
from collections.abc import Iterator

from cgray.llvm.engine import Engine

_change = threading.Condition()
_current: tuple[Engine, tuple[str, ...]] | None = None
_users = 0


@contextlib.contextmanager
def applied(llvm: Engine, options: tuple[str, ...]) -> Iterator[None]:
    """Apply exactly these options in the block. Threads that want different options wait."""
    global _current, _users
    wanted = (llvm, options) if options else None
    with _change:
        _change.wait_for(lambda: not _users or _current == wanted)
        if options and not _users:
            llvm.set_options(options)
        _current, _users = wanted, _users + 1
    try:
        yield
    finally:
        with _change:
            _users -= 1
            if not _users:
                if options:
                    llvm.reset_options()
                _change.notify_all()


def _forget_other_threads() -> None:
    global _change, _users
    if _users and _current:
        _current[0].reset_options()
    _change, _users = threading.Condition(), 0


os.register_at_fork(after_in_child=_forget_other_threads)
