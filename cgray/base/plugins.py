"""Users' own classes, which a key names as `package:Class`."""

import importlib
import inspect
import re
import sys
import traceback
from pathlib import Path
from typing import TypeVar

from cgray.base.errors import CgrayError, UsageError, unknown
from cgray.base.terminal import encodable

T = TypeVar("T")

_NAME = re.compile(r"[^\W\d][\w.]*:[^\W\d]\w*")


def is_class_name(text: str) -> bool:
    return bool(_NAME.fullmatch(text))


def name_of(instance: object) -> str:
    return f"{type(instance).__module__}:{type(instance).__qualname__}"


def failure(doing: str, error: BaseException) -> str:
    """What to log for an exception from a user's code."""
    if isinstance(error, CgrayError):
        return encodable(f"{doing} failed: {error}")
    place = traceback.extract_tb(error.__traceback__)[-1]
    where = f"{place.filename}, line {place.lineno}"
    return encodable(f"{doing} raised {type(error).__name__}: {error} ({where})")


def find_class(name: str, base: type[T], shown_as: str) -> type[T]:
    """Import a subclass of `base`. Messages call the base `shown_as`, as in `search.Algorithm`."""
    module_name, _, attribute = name.partition(":")
    # The working folder goes last, so that a user's search.py or random.py hides no other module.
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.append(here)
    try:
        module = importlib.import_module(module_name)
    except (ImportError, SyntaxError) as error:
        raise UsageError(f"Could not import the {base.__name__.lower()} {name}: {error}.") from None
    if not hasattr(module, attribute):
        raise unknown(f"class of {module_name}", attribute, dir(module))
    found = getattr(module, attribute)
    if not (isinstance(found, type) and issubclass(found, base)) or inspect.isabstract(found):
        (method,) = base.__abstractmethods__  # type: ignore[attr-defined]
        raise UsageError(f"{name} must be a subclass of {shown_as} that defines {method}().")
    return found
