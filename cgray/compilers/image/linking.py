"""Linking a candidate's objects as the project does, and the options that both compilers share."""

import functools
import socket
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from cgray.base.errors import CgrayError, CompileError, UsageError
from cgray.compilers.image.contract import LinkContract
from cgray.compilers.parameters import Flag, Value, require_within
from cgray.programs.image import Image
from cgray.toolchain import elf
from cgray.toolchain.link_map import Linked

LTO, DEBUG = "lto", "debug"
FUNCTION_SECTIONS, DATA_SECTIONS = "function-sections", "data-sections"
COLLECT, SORT = "gc-sections", "sort-section"


class Layout(NamedTuple):
    """A recipe's parameters that shape the link, and not the optimiser."""

    lto: bool = True
    function_sections: bool = True
    data_sections: bool = True
    gc_sections: bool = True
    sort_section: bool = False
    debug: bool = False

    @property
    def section_flags(self) -> tuple[str, ...]:
        chosen = {FUNCTION_SECTIONS: self.function_sections, DATA_SECTIONS: self.data_sections}
        return tuple(f"-f{'no-' * (not is_on)}{name}" for name, is_on in chosen.items())

    def flag(self, name: str) -> Flag:
        return Flag(getattr(self, name.replace("-", "_")))

    def changed(self, values: Mapping[str, Value]) -> tuple["Layout", dict[str, Value]]:
        """With a recipe's values, and the rest of those."""
        own = {name: x for name, x in values.items() if name in NAMES}
        for name, value in own.items():
            require_within(name, value, Flag())
        changed = self._replace(**{name.replace("-", "_"): bool(x) for name, x in own.items()})
        return changed, {name: x for name, x in values.items() if name not in own}


NAMES = tuple(name.replace("_", "-") for name in Layout._fields)


class Linker:
    def __init__(self, image: Image) -> None:
        self._image, self._link = image, image.link

    @functools.cached_property
    def reference(self) -> Linked:
        """The project's image without LTO, which need not fit the memory."""
        flags = ["-Wl,--noinhibit-exec"] * bool(self._image.without_lto)
        return self._link.run(self._image.without_lto, (), flags, with_symbols=True)

    @property
    def options(self) -> tuple[str, ...]:
        """Those of `NAMES` that are worth searching."""
        # Sorting could put the end mark of the unwind tables before some of them.
        may_sort = ".eh_frame" not in self.reference.loaded or not self._has_unwind_tables
        return (FUNCTION_SECTIONS, DATA_SECTIONS, *[SORT] * may_sort)

    @functools.cached_property
    def against_collecting(self) -> str:
        """What --gc-sections would drop, if the project's link lacks it and its script a KEEP."""
        if self._link.collects:
            return ""
        flags = [*self.roots, "-Wl,--gc-sections,--noinhibit-exec"]
        try:
            linked = self._link.run(self._image.without_lto, (), flags, with_symbols=True)
        except CompileError as error:
            return error.reason
        return self._contract.breaches(linked)

    def as_built(self) -> Linked:
        if (
            linked := self._link.run(with_relink=self._image.is_timed)
        ).content != self._image.built:
            raise CgrayError(
                f"On {socket.gethostname()} the project's own objects link to another image. The "
                "toolchain's linker and libraries must be the same on every machine."
            )
        return linked

    def link(
        self,
        layout: Layout,
        replaced: Mapping[str, bytes | None],
        added: Sequence[bytes] = (),
        flags: Sequence[str] = (),
    ) -> Linked:
        """Raises `UsageError` if the image breaks the contract."""
        image = self._image
        if layout.sort_section and SORT not in self.options:
            raise UsageError("sorting its sections would put its unwind tables out of order")
        objects, run = self._objects(replaced), self._link.run
        flags = [
            *flags,
            *self.roots,
            *["-Wl,--gc-sections"] * (layout.gc_sections and not self.against_collecting),
            *["-Wl,--sort-section=alignment"] * layout.sort_section,
        ]
        linked = run(objects, added, flags, with_symbols=True, with_relink=image.is_timed)
        if breaches := self._contract.breaches(linked):
            raise UsageError(breaches)
        if self._link.strips:
            return run(objects, added, flags, with_relink=image.is_timed)
        return linked

    def instrumented(
        self, replaced: Mapping[str, bytes | None], added: Sequence[bytes], flags: Sequence[str]
    ) -> bytes:
        """Its counters have sections of their own, so it is not held to the contract."""
        return self._link.run(self._objects(replaced), added, [*flags, *self.roots]).image

    def _objects(self, replaced: Mapping[str, bytes | None]) -> dict[str, bytes | None]:
        unused = {unit.place: None for unit in self._image.units if unit.role == "unused"}
        return {**self._image.without_lto, **unused, **replaced}

    @property
    def roots(self) -> list[str]:
        """The flags that make the linker take and keep what nothing may use any more."""
        promises = self._image.promises
        return [
            f"-Wl,-u,{x}"
            for x in (*promises.kept, *promises.pulled)
            if x in self.reference.mentions
        ]

    @functools.cached_property
    def _contract(self) -> LinkContract:
        return LinkContract(self._image, self.reference)

    @property
    def _has_unwind_tables(self) -> bool:
        names = {x.name for x in self.reference.symbols if x.kind == elf.FUNCTION}
        return "_Unwind_Resume" in names or ".dynamic" in self.reference.loaded
