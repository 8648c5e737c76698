"""How an observation is declared, and the spaces that Gymnasium lacks."""

import copy
import dataclasses
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from gymnasium import spaces

from cgray.observations.probes import Probe
from cgray.observations.sharing import share_by_files

MAX_COUNT = 2**62  # Gymnasium can't sample right up to the largest int64.


@dataclass(frozen=True)
class ObservationSpec:
    """An observation. `probe` gets plain data in LLVM's process, and `translate` converts it."""

    id: str
    space: spaces.Space[Any]
    default_value: Any
    """What a step that fails returns."""
    probe: Probe
    translate: Callable[[Any], Any] = lambda value: value
    deterministic: bool = True
    platform_dependent: bool = False
    extra_seconds: float = 0
    """Time allowed beyond the environment's limit, for linking and running the program."""

    def default(self) -> Any:
        return copy.deepcopy(self.default_value)

    def derive(
        self,
        id: str,
        translate: Callable[[Any], Any],
        space: spaces.Space[Any] | None = None,
        default_value: Any = None,
        deterministic: bool | None = None,
        platform_dependent: bool | None = None,
    ) -> Self:
        """An observation that is a function of this one. What is not given is inherited."""
        flags: dict[str, Any] = {
            "deterministic": deterministic,
            "platform_dependent": platform_dependent,
        }
        return dataclasses.replace(
            self,
            id=id,
            space=self.space if space is None else space,
            default_value=translate(self.default()) if default_value is None else default_value,
            translate=lambda value: translate(self.translate(value)),
            **{name: flag for name, flag in flags.items() if flag is not None},
        )


class Instance(spaces.Space[Any]):
    """Any value of one Python type, such as text or a graph."""

    def __init__(self, kind: type) -> None:
        super().__init__()
        self.kind = kind

    def contains(self, x: Any) -> bool:
        return isinstance(x, self.kind)

    def sample(self, mask: Any = None, probability: Any = None) -> Any:
        """The empty value."""
        return self.kind()

    @property
    def is_np_flattenable(self) -> bool:
        return False

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Instance) and other.kind is self.kind

    def __repr__(self) -> str:
        return f"Instance({self.kind.__name__})"


class Scalar(spaces.Box):
    """A box of one number, which also holds Python's own numbers."""

    def __init__(self, low: float = 0, high: float = MAX_COUNT, dtype: Any = np.int64) -> None:
        super().__init__(low, high, (), dtype)

    def contains(self, x: Any) -> bool:
        return super().contains(np.asarray(x))


class Rows(spaces.Sequence):
    """An array with any number of rows. The base class would check them one at a time."""

    feature_space: spaces.Box

    def __init__(self, row: spaces.Box) -> None:
        super().__init__(row, stack=True)

    def contains(self, x: Any) -> bool:
        row = self.feature_space
        return (
            isinstance(x, np.ndarray)
            and (x.ndim, x.shape[1:]) == (len(row.shape) + 1, row.shape)
            and np.can_cast(x.dtype, row.dtype)
            and bool(np.all((x >= row.low) & (x <= row.high)))
        )


class Text(spaces.Text):
    """In an asynchronous vector, the base class would go on giving its first, empty value."""


for _space in (Instance, Rows, Text):
    share_by_files(_space)


def keyed(vector: ObservationSpec, keys: Iterable[str]) -> ObservationSpec:
    """The dictionary form of a vector observation."""
    box, names = vector.space, tuple(keys)
    assert isinstance(box, spaces.Box)
    number = np.float64 if box.dtype == np.float32 else np.int64
    # A list of pairs keeps the vector's order, where a dictionary would be sorted.
    space = spaces.Dict([(name, Scalar(0, box.high.item(0), number)) for name in names])
    return vector.derive(
        f"{vector.id}Dict", lambda values: dict(zip(names, values.tolist(), strict=True)), space
    )
