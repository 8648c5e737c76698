"""`cgray-cc` and `cgray-c++`: the project's compiler, except for what has a recipe."""

import gc
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from cgray.base.errors import CgrayError, UsageError
from cgray.base.files import write_whole
from cgray.base.terminal import printable
from cgray.cc import dependencies, listing, recipes, stack, underlying
from cgray.cc.image import watching
from cgray.cc.recipes import Recipes, Unit
from cgray.toolchain.command_line import Command, Input, could_be_compiler, parse

if TYPE_CHECKING:
    from cgray.cc.builder import Made

# File systems round the times of files down by up to this much.
_CLOCK_SECONDS = 2.0


def cc() -> NoReturn:
    _run("cc")


def cxx() -> NoReturn:
    _run("c++")


def _run(driver: str) -> NoReturn:
    # A build starts this process once for each file, so it neither collects garbage nor tidies up.
    gc.disable()
    try:
        os._exit(_main(driver, sys.argv[1:]))
    except (CgrayError, OSError) as error:
        sys.exit(printable(f"cgray-{driver}: error: {error}"))
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)


def _main(driver: str, argv: list[str]) -> int:
    path = _recipes_file(os.environ.get("CGRAY_RUN", ""))
    known = recipes.read(path) if path else None
    if argv and could_be_compiler(argv[0]) and shutil.which(argv[0]):
        compiler, args = underlying.launched(argv)
    else:
        compiler, args = underlying.stood_for(driver, known.units if known else [], argv), argv
    if path and known:
        command = parse(args, Path.cwd())
        if known.image and watching.takes_part(command):
            started = time.time()
            if not (status := _run_plain(compiler, args)):
                watching.follow(compiler, command, started, known, path)
            return status
        if _compiles(command):
            return _TunedCommand(driver, compiler, command, known, path).run(args)
    words = compiler.command(args)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, which the compiler inherits.
    return os.execvp(words[0], words)


def _run_plain(compiler: underlying.Compiler, args: list[str]) -> int:
    # Make's jobserver may be among the open files.
    status = subprocess.call(compiler.command(args), close_fds=False)
    return status if status >= 0 else 128 - status


def _recipes_file(named: str) -> Path | None:
    if not named:
        return None
    if "://" in named:  # Each compilation would have to contact the store.
        raise UsageError("CGRAY_RUN can't be a URI. Name the file from `cgray export URI -o FILE`.")
    # Builds change folder as they go, so a relative path is looked for in each one above.
    for folder in (Path.cwd(), *Path.cwd().parents):
        if (path := folder / named).exists():
            return recipes.locate(path.resolve())
    advice = "" if named.startswith("/") else " Give its absolute path."
    raise UsageError(f"CGRAY_RUN is {named}, which does not exist.{advice}")


def _compiles(command: Command) -> bool:
    inputs, stages = list(command.inputs()), set(command.words("stage"))
    outputs = command.values("-o")
    if stages - {"-c"} or "-" in outputs or (stages and outputs and len(inputs) > 1):
        return False
    return any(source.language and source.path != "-" for source in inputs)


class _TunedCommand:
    """One command, which may compile several sources and link them.

    The plain command always runs first. So its errors, warnings and side files are the project's
    own, and its objects are the reference for those that replace them.
    """

    def __init__(
        self,
        driver: str,
        compiler: underlying.Compiler,
        command: Command,
        known: Recipes,
        path: Path,
    ) -> None:
        self._driver, self._compiler, self._command = driver, compiler, command
        self._known, self._path = known, path
        self._links = not command.words("stage")

    def run(self, args: list[str]) -> int:
        command, started = self._command, time.time()
        if status := _run_plain(self._compiler, args):
            return status
        sources = [source for source in command.inputs() if source.language]
        try:
            made = {source: found for source in sources if (found := self._make(source))}
            if made and self._links and not self._link(made, args):
                made = {}
            for source, found in made.items():
                self._install(source, found, started)
        except BaseException:
            # Or the next build would take the plain output for up to date.
            for output in {Path(self._output(source)) for source in sources}:
                if output.is_file():
                    output.unlink()
            raise
        for name in {dependencies.file(command, self._output(x)) for x in sources}:
            if name and Path(name).is_file():
                dependencies.add(Path(name), self._path)
        return 0

    def _output(self, source: Input) -> str:
        default = "a.out" if self._links else f"{Path(source.path).stem}.o"
        return [default, *self._command.values("-o")][-1]

    def _make(self, source: Input) -> "Made | None":
        """None if the plain build's object stands."""
        name, known, output = Path(source.path).name, self._known, Path(self._output(source))
        units = [unit for unit in known.units if unit.source.rpartition("/")[2] == name]
        if not (output.is_file() and any(known.trial or unit.is_tuned for unit in units)):
            return None
        # Imported here, as most commands need none of the toolchain.
        from cgray.cc.application import Application, using_engine
        from cgray.cc.builder import NotApplied, Request

        application = Application(Request(self._command, source, self._compiler, known, self._path))
        unit = made = None
        try:
            with using_engine(known.engine):
                if (unit := application.identify(units)) and unit.is_tuned:
                    plain = application.plain_object() if self._links else output.read_bytes()
                    made = application.make(unit, plain)
        except NotApplied as reason:
            meant = [unit] if unit else list(filter(application.may_be, units))
            if not self._was_left_alone(meant):
                self._note(meant, str(reason))
                if any(x.is_tuned for x in meant):
                    self._complain(source.path, str(reason))
            return None
        self._note([unit] if unit else [], "")
        return made

    def _was_left_alone(self, units: Sequence[Unit]) -> bool:
        """Whether this is another way to build a tuned file, for which no recipe was promised."""
        mark = recipes.signature(self._command)
        return any([unit.source, mark] in self._known.left_alone for unit in units)

    def _link(self, made: "Mapping[Input, Made]", args: list[str]) -> bool:
        """Again, with the tuned objects. The plain command has written the side files."""
        command = self._command
        words = [() if x.kind in ("dependency", "listing") else x.words for x in command.arguments]
        with tempfile.TemporaryDirectory(prefix="cgray-") as scratch:
            for source, found in made.items():
                (target := Path(scratch, f"{source.place}.o")).write_bytes(found.code)
                chosen = [x for x in command.arguments[: source.place] if x.kind == "language"]
                resumed = chosen[-1].words if chosen else ()
                words[source.place] = (*["-xnone"] * bool(chosen), str(target), *resumed)
            again = self._compiler.command([*(word for option in words for word in option), "-w"])
            done = subprocess.run(again, capture_output=True, close_fds=False)
        if done.returncode:
            said = done.stderr.decode(errors="replace").strip().partition("\n")[0]
            self._complain(next(iter(made)).path, f"its tuned object does not link: {said}")
            subprocess.run(self._compiler.command(args), capture_output=True, close_fds=False)
        return not done.returncode

    def _install(self, source: Input, made: "Made", started: float) -> None:
        if not self._links:  # By renaming, as ccache may have linked the file to its own copy.
            write_whole(Path(self._output(source)), made.code, durable=False)
        if made.listing and (listed := listing.file(self._command)) and listed.is_file():
            write_whole(listed, made.listing, durable=False)
        for path in stack.files(self._command, source.path, self._output(source)):
            if path.is_file() and path.stat().st_mtime > started - _CLOCK_SECONDS:
                usage = stack.located(made.stack_usage, path.read_bytes(), source.path)
                write_whole(path, usage, durable=False)
                break

    def _note(self, units: Sequence[Unit], reason: str) -> None:
        """For a check in progress: these were compiled, or could not be for this reason."""
        if self._known.trial:
            listed = bool(dependencies.file(self._command, "unit.o"))
            with recipes.receipts(self._path).open("a") as log:
                log.writelines(json.dumps([unit.name, listed, reason]) + "\n" for unit in units)

    def _complain(self, path: str, reason: str) -> None:
        if self._known.is_strict:
            raise UsageError(f"CGRAY_STRICT is set, and {path} can't have its recipe, as {reason}.")
        message = f"cgray-{self._driver}: warning: {path} is compiled normally, as {reason}."
        print(printable(message), file=sys.stderr, flush=True)
