"""`cgray-cc` and `cgray-c++`: the project's compiler, except for the units that have a recipe."""

import gc
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NoReturn

from cgray.errors import CgrayError, UsageError
from cgray.project import dependencies, recipes, usual
from cgray.project.command import Command, Input, could_be_compiler, parse
from cgray.project.recipes import Recipes


def cc() -> NoReturn:
    _run("cc")


def cxx() -> NoReturn:
    _run("c++")


def _run(driver: str) -> NoReturn:
    # A build pays for this process once a file. It neither collects garbage nor tidies up.
    gc.disable()
    try:
        os._exit(_main(driver, sys.argv[1:]))
    except (CgrayError, OSError) as error:
        sys.exit(f"cgray-{driver}: error: {error}")
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)


def _main(driver: str, argv: list[str]) -> int:
    path = _recipes_file(os.environ.get("CGRAY_RUN", ""))
    known = recipes.read(path) if path else None
    if argv and could_be_compiler(argv[0]) and shutil.which(argv[0]):
        compiler, args = usual.launched(argv)
    else:
        compiler, args = usual.stood_for(driver, known.units if known else [], argv), argv
    if path and known:
        command = parse(args, Path.cwd())
        if _compiles(command):
            return _Build(driver, compiler, command, known, path).run(args)
    words = compiler.command(args)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, which the compiler inherits.
    return os.execvp(words[0], words)


def _recipes_file(named: str) -> Path | None:
    if not named:
        return None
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


class _Build:
    """One command, which may compile several sources and link them."""

    def __init__(
        self, driver: str, compiler: usual.Compiler, command: Command, known: Recipes, path: Path
    ) -> None:
        self._driver, self._compiler, self._command = driver, compiler, command
        self._known, self._path = known, path
        self._links = not command.words("stage")

    def run(self, args: list[str]) -> int:
        command, status = self._command, 0
        sources = [source for source in command.inputs() if source.language]
        words = [x.words for x in command.arguments]
        with tempfile.TemporaryDirectory(prefix="cgray-") as scratch:
            made = 0
            for source in sources:
                target = self._output(source)
                if self._links:
                    target = f"{scratch}/{source.place}.o"
                if self._make(source, target):
                    made += 1
                    words[source.place] = self._as_input(source, target) if self._links else ()
            if self._links or made < len(list(command.inputs())):
                rest = [word for option in words for word in option] if made else args
                # Make's jobserver may be among the open files.
                status = subprocess.call(self._compiler.command(rest), close_fds=False)
        for name in {dependencies.file(command, self._output(x)) for x in sources if not status}:
            if name and Path(name).is_file():
                dependencies.add(Path(name), self._path)
        return status if status >= 0 else 128 - status

    def _output(self, source: Input) -> str:
        return [f"{Path(source.path).stem}.o", *self._command.values("-o")][-1]

    def _as_input(self, source: Input, target: str) -> tuple[str, ...]:
        chosen = [x for x in self._command.arguments[: source.place] if x.kind == "language"]
        return ("-xnone", target, *chosen[-1].words) if chosen else (target,)

    def _make(self, source: Input, target: str) -> bool:
        """Whether a recipe made it. If not, it is for the usual compiler."""
        name, known = Path(source.path).name, self._known
        units = [unit for unit in known.units if unit.source.rpartition("/")[2] == name]
        if not units:
            return False
        # Only now, as most commands need none of the toolchain.
        from cgray.project.applying import Application, NotApplied, using_engine

        output = self._output(source)
        application = Application(
            self._command, source, self._compiler, known, self._path, self._warn
        )
        try:
            with using_engine(known.engine):
                unit = application.identify(units, dependencies.flags(self._command, output))
                if unit and unit.is_tuned:
                    application.make(unit, target)
        except NotApplied as reason:
            self._warn(f"{source.path} is compiled normally, as {reason}.")
            return False
        if unit and known.trial:
            listed = bool(dependencies.file(self._command, output))
            with recipes.receipts(self._path).open("a") as log:
                log.write(json.dumps([unit.name, listed]) + "\n")
        return bool(unit and unit.is_tuned)

    def _warn(self, message: str) -> None:
        print(f"cgray-{self._driver}: warning: {message}", file=sys.stderr, flush=True)
