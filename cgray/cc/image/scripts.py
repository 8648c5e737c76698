"""What a linker script singles out. Its words are compared with names, so nothing is missed."""

import fnmatch
import functools
import re

from cgray.programs.link import ADDED, file_of

_COMMENT = re.compile(r"/\*.*?\*/", re.DOTALL)
_WORD = re.compile(r'[^\s(){};,=>"]+')
_IDENTIFIER = re.compile(r"[A-Za-z_$][\w$]*")
_OWN_SECTION = re.compile(
    r"(\.(?:text|[slt]?(?:rodata|data|bss))"
    r"(?:\.(?:startup|unlikely|hot|exit|rel\.ro\.local|rel\.ro|rel\.local|rel)(?![^.]))?+)"
    r"\.(?!str\d|cst\d).+"
)


class Script:
    def __init__(self, text: str) -> None:
        # A pattern of files such as */drivers/* holds the marks of a comment.
        self._text = _COMMENT.sub(" ", re.sub(r"(?<=[\w.*])/\*(?!\s)", "/?*", text))
        self.words = tuple(sorted(set(_WORD.findall(self._text))))

    @functools.cached_property
    def identifiers(self) -> frozenset[str]:
        return frozenset(_IDENTIFIER.findall(self._text))

    @property
    def sections(self) -> tuple[str, ...]:
        """Words that may name an output section."""
        return tuple(sorted({word.rstrip(":") for word in self.words}))

    def naming_file(self, place: str) -> str:
        """A pattern that takes this object, and not any other as well."""
        fitting = (word for word in self.words if _fits(word, place))
        return next((word for word in fitting if not _fits(word, f"{ADDED}/0.o")), "")

    def naming_section(self, section: str) -> str:
        """A pattern that takes the section of this function or variable, and not any other's."""
        if not (own := _OWN_SECTION.fullmatch(section)):
            return ""
        fitting = (word for word in self.words if fnmatch.fnmatchcase(section, word))
        return next((x for x in fitting if not fnmatch.fnmatchcase(f"{own[1]}.cgray0", x)), "")


def _fits(pattern: str, place: str) -> bool:
    file = file_of(place)
    member = place[len(file) + 1 : -1]

    def matches(name: str, part: str) -> bool:
        return any(fnmatch.fnmatchcase(x, part) for x in (name, f"./{name}", name.split("/")[-1]))

    archive, has_colon, name = pattern.partition(":")
    if not has_colon:
        return matches(file, pattern) or bool(member and matches(member, pattern))
    if not archive:
        return bool(name) and not member and matches(file, name)
    return bool(member) and matches(file, archive) and (not name or matches(member, name))
