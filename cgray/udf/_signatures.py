"""The functions that a C++ file defines."""

import contextlib
import functools
import mmap
import re
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from cgray.udf._clang import Clang
from cgray.udf._tree import Node, Tree, is_own

_UNTYPED = {"CXXConstructorDecl", "CXXDestructorDecl"}
_FUNCTIONS = {"FunctionDecl", "CXXMethodDecl", "CXXConversionDecl", *_UNTYPED}
_BODIES = {"CompoundStmt", "CXXTryStmt", "CoroutineBodyStmt"}
_TEMPLATES = {"FunctionTemplateDecl", "ClassTemplateDecl"}
_GROUPS = {"LinkageSpecDecl", "FriendDecl", "ExportDecl"}
_PARTIAL = "ClassTemplatePartialSpecializationDecl"
_SCOPES = {"NamespaceDecl", "CXXRecordDecl", "ClassTemplateSpecializationDecl", _PARTIAL}
_PARAMETERS = {"TemplateTypeParmDecl", "NonTypeTemplateParmDecl", "TemplateTemplateParmDecl"}
_AFTER_PARAMETERS = r"(?=$|\)| (?:const|volatile|&|noexcept|throw|->|__))"


@dataclass(frozen=True)
class Signature:
    """One function. Its types are spelt as in the source."""

    name: str
    """The name, with its namespaces, classes and template arguments."""
    result: str
    """The result's type. Empty for a constructor or destructor."""
    parameters: tuple[str, ...]
    symbol: str | None
    """Its name in bitcode. None for a template, which has code only where it is used."""
    text: str

    def __str__(self) -> str:
        return self.text


class Definition(NamedTuple):
    signature: Signature
    types: tuple[str, ...] | None
    """The parameters' types without typedefs, or None if a call needs an object."""


class _Scope(NamedTuple):
    prefix: str = ""
    templates: str = ""


@contextlib.contextmanager
def read_definitions(clang: Clang, path: Path, options: Sequence[str]) -> Iterator["Definitions"]:
    with tempfile.TemporaryFile(prefix="cgray-") as file:
        clang.write_tree(path, options, file)
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text:
            yield Definitions(Tree(text))


class Definitions:
    """The functions that a file defines, in its order, with each template's instances after it."""

    def __init__(self, tree: Tree) -> None:
        self._alias_targets = functools.cache(tree.alias_targets)
        self._tree = tree
        self._scopes = {tree.root_id: _Scope()}
        self._static: set[str] = set()
        self._templates: dict[str, list[Node]] = {}
        self._sought: set[str] = set()
        found = (x for node in tree.own_declarations() for x in self._walk(node, _Scope(), []))
        self._all = list(dict.fromkeys(found))

    def __iter__(self) -> Iterator[Definition]:
        return iter(self._all)

    def without_typedef(self, spelling: str) -> str:
        """The type that a typedef stands for. Clang's tree gives it for parameters, not results."""
        if not re.fullmatch(r"[\w:]+", spelling):
            return spelling
        targets = self._alias_targets(spelling.rpartition(":")[2])
        return next(iter(targets)) if len(targets) == 1 else spelling

    def _walk(self, node: Node, scope: _Scope, template: list[Node]) -> Iterator[Definition]:
        """`template` holds the parameters of the template that `node` is, or is an instance of."""
        kind = node.get("kind")
        if node.get("isImplicit") or kind not in _FUNCTIONS | _TEMPLATES | _SCOPES | _GROUPS:
            return
        if parent := node.get("parentDeclContextId"):
            scope = self._find_scope(parent, scope)
        if template:
            self._templates[node["id"]] = template
        elif _children(node, {"TemplateArgument"}):  # A specialisation, apart from its template.
            template = self._templates.get(node["id"], [])
        if kind in _FUNCTIONS:
            if node.get("storageClass") == "static" or node.get("previousDecl") in self._static:
                self._static.add(node["id"])
            if is_own(node) and _children(node, _BODIES) and "explicitlyDefaulted" not in node:
                yield self._define(node, scope, template)
            return
        if kind in _SCOPES:
            scope = _enter(node, scope, template)
        if kind not in _TEMPLATES and "loc" in node:
            self._scopes.setdefault(node["id"], scope)
        template = _children(node, _PARAMETERS) if kind in _TEMPLATES else []
        for child in node.get("inner", ()):
            yield from self._walk(child, scope, template)

    def _find_scope(self, identity: str, otherwise: _Scope) -> _Scope:
        """Find the scope of a definition such as `int Box::size() {...}`, even in a header."""
        if identity not in self._scopes and identity not in self._sought:
            self._sought.add(identity)
            for node in self._tree.declarations_that_mention(identity):
                list(self._walk(node, _Scope(), []))
                if identity in self._scopes:
                    break
        return self._scopes.get(identity, otherwise)

    def _define(self, node: Node, scope: _Scope, template: list[Node]) -> Definition:
        name, templates = scope.prefix + node["name"], scope.templates
        if _children(node, {"TemplateArgument"}):
            name += _arguments(node, template)
        elif template:
            templates += _header(template)
        types = [child["type"] for child in _children(node, {"ParmVarDecl"})]
        parameters = (*(each["qualType"] for each in types), *["..."] * node.get("variadic", 0))
        before, listed, after = _divide(node["type"]["qualType"], parameters)
        result = before + after if after.startswith(")") else before.strip()
        if before == "auto " and " -> " in after:
            result = after.partition(" -> ")[2]
        if node["kind"] in _UNTYPED:
            before = result = ""
        elif node["kind"] == "CXXConversionDecl":
            before = ""
        text = f"{templates}{before}{name}{listed}{after}"
        symbol = None if templates else node.get("mangledName")
        free = node["kind"] == "FunctionDecl" or node["id"] in self._static
        plain = tuple(each.get("desugaredQualType", each["qualType"]) for each in types)
        return Definition(
            Signature(name, result, parameters, symbol, text),
            plain if free and not node.get("variadic") else None,
        )


def _children(node: Node, kinds: set[str]) -> list[Node]:
    return [child for child in node.get("inner", ()) if child.get("kind") in kinds]


def _divide(function_type: str, parameters: Sequence[str]) -> tuple[str, str, str]:
    """Split a function's type around its parameter list, as in `int (*` `(char)` `)(double)`."""
    exact = re.escape(", ".join(parameters))
    for inside in (exact, ".*?"):
        if found := re.search(rf"(?<![\w)])\({inside}\){_AFTER_PARAMETERS}", function_type):
            return function_type[: found.start()], found[0], function_type[found.end() :]
    return f"{function_type} ", f"({', '.join(parameters)})", ""


def _enter(node: Node, scope: _Scope, template: list[Node]) -> _Scope:
    namespace = node["kind"] == "NamespaceDecl"
    name = node.get("name") or ("(anonymous namespace)" if namespace else "(unnamed)")
    templates = scope.templates
    if _children(node, {"TemplateArgument"}):
        name += _arguments(node, template)
    elif template:
        names = (each.get("name", "") + "..." * each.get("isParameterPack", 0) for each in template)
        name += f"<{', '.join(names)}>"
        templates += _header(template)
    if node["kind"] == _PARTIAL:
        own = _children(node, _PARAMETERS)
        templates += _header(own)
        for each in own:
            spelling = rf"type-parameter-{each['depth']}-{each['index']}\b"
            name = re.sub(spelling, each.get("name", "auto"), name)
    return _Scope(f"{scope.prefix}{name}::", templates)


def _header(template: list[Node]) -> str:
    return f"template <{', '.join(map(_parameter, template))}> "


def _parameter(node: Node) -> str:
    if node["kind"] == "TemplateTemplateParmDecl":
        sort = f"{_header(_children(node, _PARAMETERS))}class"
    else:
        sort = node.get("tagUsed") or node["type"]["qualType"].removesuffix("...")
    return f"{sort}{'...' * node.get('isParameterPack', 0)} {node.get('name', '')}".strip()


def _arguments(node: Node, template: list[Node]) -> str:
    sorts = [each.get("type", {}).get("qualType") for each in template]
    words = []
    for index, argument in enumerate(_children(node, {"TemplateArgument"})):
        words += _argument(argument, sorts[index : index + 1] == ["bool"])
    return f"<{', '.join(words)}>"


def _argument(node: Node, boolean: bool) -> list[str]:
    if node.get("isPack"):
        return [word for each in node.get("inner", ()) for word in _argument(each, boolean)]
    if "value" in node:
        return [str(bool(node["value"])).lower() if boolean else str(node["value"])]
    if "type" in node:
        return [node["type"]["qualType"]]
    # The tree does not spell out an expression or a template.
    return [node.get("decl", {}).get("name", "nullptr" if node.get("isNullptr") else "?")]
