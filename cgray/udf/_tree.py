"""Clang's syntax tree as JSON. Nearly all of it is from headers, so parts are parsed on demand."""

import json
import mmap
import re
from collections.abc import Iterator
from typing import Any

from cgray.base.errors import CompileError

Node = dict[str, Any]

# Clang indents its output, so these bound each declaration at the top level.
_OPEN, _CLOSE = b"\n    {\n", b"\n    }"
_NOT_A_DECLARATION = re.compile(rb'\n  ( +)"kind": "(?!\w*Decl"|TemplateArgument")\w+"')


class Tree:
    def __init__(self, text: mmap.mmap) -> None:
        self._text = text

    @property
    def root_id(self) -> str:
        return self._text[:100].split(b'"')[3].decode()

    def own_declarations(self) -> Iterator[Node]:
        """The declarations at the top level of the main file."""
        text, start = self._text, 0
        while (start := text.find(_OPEN, start + 1)) >= 0:
            place = text[start : text.find(b'"range"', start)].rpartition(b'"expansionLoc"')[2]
            if b'"offset"' in place and b'"includedFrom"' not in place:
                yield self._parse(start)

    def declarations_that_mention(self, identity: str) -> Iterator[Node]:
        text, start = self._text, 0
        while (found := text.find(f'"id": "{identity}"'.encode(), start)) >= 0:
            yield self._parse(text.rfind(_OPEN, 0, found))
            start = text.find(_CLOSE, found)

    def alias_targets(self, name: str) -> set[str]:
        """The types that typedefs of this name, in any scope, stand for."""
        pattern = rb'"name": "%s",\s+"type": \{\s+"\w*[qQ]ualType": "(.*)"' % name.encode()
        text, targets = self._text, set()
        for match in re.finditer(pattern, text):
            kind = text[text.rfind(b'"kind"', 0, match.start()) : match.start()]
            if kind.startswith((b'"kind": "TypedefDecl"', b'"kind": "TypeAliasDecl"')):
                targets.add(match[1].decode(errors="replace"))
        return targets

    def _parse(self, start: int) -> Node:
        """Parse one declaration, skipping its statements, which can nest too deeply for Python."""
        text, kept = self._text, []
        end = text.find(_CLOSE, start) + len(_CLOSE)
        while found := _NOT_A_DECLARATION.search(text, start, end):
            kept.append(text[start : found.end()])
            start = text.find(b"\n%s}" % found[1], found.end())
        try:
            return json.loads(b"".join([*kept, text[start:end]]).decode(errors="replace"))
        except RecursionError:
            raise CompileError("Declarations nest too deeply to list.") from None


def is_own(node: Node) -> bool:
    """Whether a declaration is written in the main file, or comes from a macro used there."""
    place = node.get("loc", {})
    place = place.get("expansionLoc", place)
    return "offset" in place and "includedFrom" not in place
