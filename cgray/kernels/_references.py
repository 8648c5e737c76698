"""What the built-in kernels compute, in numpy."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cgray.kernels._emitters import PHILOX_KEY_STEPS, PHILOX_MULTIPLIERS, PHILOX_ROUNDS

Array = NDArray[Any]

_WORD = 0xFFFFFFFF


def matmul(a: Array, b: Array) -> Array:
    return (_wide(a) @ _wide(b)).astype(a.dtype)


def reduction(values: Array) -> Array:
    return np.asarray(_wide(values).sum(axis=-1)).astype(values.dtype)


def softmax(values: Array) -> Array:
    weights = np.exp(_wide(values) - _wide(values).max(axis=-1, keepdims=True))
    return (weights / weights.sum(axis=-1, keepdims=True)).astype(values.dtype)


def stencil(values: Array) -> Array:
    x = np.pad(_wide(values), 1)
    around = x[:-2, 1:-1] + x[2:, 1:-1] + x[1:-1, :-2] + x[1:-1, 2:]
    return (4 * x[1:-1, 1:-1] - around).astype(values.dtype)


def random(seed: Array, first: Array, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    count = math.prod(shape)
    counter = first + np.arange(math.ceil(count * dtype.itemsize / 16), dtype=np.uint64)
    x = [counter & _WORD, counter >> 32, np.zeros_like(counter), np.zeros_like(counter)]
    key = [int(seed) & _WORD, int(seed) >> 32]
    for _ in range(PHILOX_ROUNDS):
        p, q = x[0] * PHILOX_MULTIPLIERS[0], x[2] * PHILOX_MULTIPLIERS[1]
        x = [q >> 32 ^ x[1] ^ key[0], q & _WORD, p >> 32 ^ x[3] ^ key[1], p & _WORD]
        key = [(part + step) & _WORD for part, step in zip(key, PHILOX_KEY_STEPS, strict=True)]
    words = np.stack(x, axis=1).astype(np.uint32).view(f"u{dtype.itemsize}")
    bits = words.reshape(-1)[:count].reshape(shape)
    if dtype.kind != "f":
        return bits.view(dtype)
    digits = np.finfo(dtype).nmant + 1
    return ((bits >> 8 * dtype.itemsize - digits) * 2.0**-digits).astype(dtype)


def _wide(values: Array) -> Array:
    if values.dtype.kind in "iu":
        return values
    return values.astype(np.complex128 if values.dtype.kind == "c" else np.float64)
