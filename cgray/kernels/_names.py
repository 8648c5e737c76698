"""Names for values and functions, and IR as text."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from llvmlite import ir

from cgray.base.files import write_whole


def ir_name(*parts: object) -> str:
    """Join the parts that are not empty with `.`, dropping any `%`."""
    return ".".join(filter(None, (str(part).replace("%", "") for part in parts)))


def sanitise_function_name(name: str) -> str:
    """A name that C, ELF and PTX all accept. Distinct names may give the same one."""
    clean = re.sub(r"[^A-Za-z0-9_$]", "_", name)
    # PTX lets `_` and `$` start a name only if something follows.
    if clean in ("", "_", "$"):
        return f"{clean}__unnamed"
    return f"_{clean}" if clean[0].isdigit() else clean


def dump(item: ir.Value | ir.Type | ir.Module) -> str:
    """The text of a value, block, type or module. Unlike `str`, it is safe on unfinished IR."""
    if isinstance(item, ir.Constant):
        return f"{item.type} {item.get_reference()}"
    forget_text(item)
    if isinstance(item, ir.Block):
        lines: list[str] = []
        item.descr(lines)
        text = "".join(lines)
    else:
        text = str(item)
    forget_text(item)
    return text


def write_dump(
    module: ir.Module | str,
    name: str,
    *,
    optimised: bool = False,
    folder: str | os.PathLike[str] | None = None,
) -> Path | None:
    """Write NAME-no-opt.ll or NAME-with-opt.ll to `folder`, or else to $CGRAY_DUMP if it is set."""
    if not (folder := folder or os.environ.get("CGRAY_DUMP")):
        return None
    stem = re.sub(r"[^\w.+-]", "_", name)
    path = Path(folder).expanduser() / f"{stem}-{'with' if optimised else 'no'}-opt.ll"
    text = module if isinstance(module, str) else dump(module)
    write_whole(path, text.encode(), durable=False)
    return path


def forget_text(item: object) -> None:
    """Clear the text that llvmlite caches for a value, which would omit any later change."""
    for value in _contents(item):
        if isinstance(value, ir.NamedValue):
            value._clear_string_cache()


def _contents(item: object) -> Iterator[object]:
    yield item
    for attribute in ("global_values", "blocks", "instructions"):
        for part in getattr(item, attribute, ()):
            yield from _contents(part)
