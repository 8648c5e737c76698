"""Files that give each source its flags, to include from CMake or from Make."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from cgray.base.errors import UsageError

HEADING = "# Compiler flags from `cgray export --flags`."

# Make has no way to quote a name, and CMake splits one at a semicolon.
_FOR_MAKE = re.compile(r"[^\s%$#,()\\:]+")
_FOR_CMAKE = re.compile(r'[^\x00-\x1f;"$\\\[\]]+')

_MAKE = """\
# Include this anywhere in a Makefile whose rules use CFLAGS or CXXFLAGS, and build from clean.
# The last -O flag wins. If a rule adds one after those, end its command with $(CGRAY_FLAGS).
cgray_sources = $(filter %.c %.cc %.cpp %.cxx %.c++ %.C,$^)
cgray_source = $(if $(or $(filter %.o %.obj,$@),$(filter 1,$(words $(cgray_sources)))),\\
  $(abspath $(firstword $(cgray_sources))))
CGRAY_FLAGS =
{lines}
%: private override CFLAGS += $(CGRAY_FLAGS)
%: private override CXXFLAGS += $(CGRAY_FLAGS)
"""
_CMAKE = """\
# Include this anywhere in a project. It needs CMake 3.19.
function(cgray_flags_for path result)
  set(flags "")
{lines}
  set(${{result}} "${{flags}}" PARENT_SCOPE)
endfunction()

function(cgray_add_flags directory)
  get_property(targets DIRECTORY "${{directory}}" PROPERTY BUILDSYSTEM_TARGETS)
  foreach(target IN LISTS targets)
    get_property(sources TARGET ${{target}} PROPERTY SOURCES)
    foreach(source IN LISTS sources)
      get_filename_component(path "${{source}}" ABSOLUTE BASE_DIR "${{directory}}")
      cgray_flags_for("${{path}}" flags)
      if(flags)
        set_property(SOURCE "${{path}}" TARGET_DIRECTORY ${{target}}
          APPEND PROPERTY COMPILE_OPTIONS ${{flags}})
      endif()
    endforeach()
  endforeach()
  get_property(children DIRECTORY "${{directory}}" PROPERTY SUBDIRECTORIES)
  foreach(child IN LISTS children)
    cgray_add_flags("${{child}}")
  endforeach()
endfunction()

cmake_language(DEFER DIRECTORY "${{CMAKE_SOURCE_DIR}}" CALL cgray_add_flags "${{CMAKE_SOURCE_DIR}}")
"""


class Ending(NamedTuple):
    """A source by the end of its path, which is the same in any checkout."""

    path: str
    others: tuple[str, ...] = ()
    """The longer endings of other sources that end in the same way."""

    def can_be_named(self, *, cmake: bool) -> bool:
        return all(map((_FOR_CMAKE if cmake else _FOR_MAKE).fullmatch, (self.path, *self.others)))


def is_for_cmake(path: Path) -> bool:
    if path.suffix.lower() not in (".cmake", ".mk", ".make", ".mak"):
        raise UsageError(f"{path} must end in .cmake, for CMake, or in .mk, for Make.")
    return path.suffix.lower() == ".cmake"


def for_sources(flags: Mapping[Ending, Sequence[str]], *, cmake: bool) -> str:
    rule = _cmake_rule if cmake else _make_rule
    lines = "\n".join(rule(source, added) for source, added in sorted(flags.items()))
    return f"{HEADING}\n" + (_CMAKE if cmake else _MAKE).format(lines=lines)


def _cmake_rule(source: Ending, flags: Sequence[str]) -> str:
    escaped = (re.sub(r"[.+*?^()|]", r"\\\g<0>", x) for x in (source.path, *source.others))
    condition = " AND NOT ".join(f"path MATCHES [[/{x}$]]" for x in escaped)
    return f"  if({condition})\n    set(flags {' '.join(flags)})\n  endif()"


def _make_rule(source: Ending, flags: Sequence[str]) -> str:
    path = "$(cgray_source)"
    if source.others:
        path = f"$(filter-out {' '.join(f'%/{x}' for x in source.others)},{path})"
    return f"CGRAY_FLAGS += $(if $(filter %/{source.path},{path}),{' '.join(flags)})"


def as_variable(flags: Sequence[str], *, cmake: bool) -> str:
    """For an image, or a program that is no file of the user's."""
    line = " ".join(flags)
    return f"{HEADING}\n" + (f'set(CGRAY_FLAGS "{line}")\n' if cmake else f"CGRAY_FLAGS = {line}\n")
