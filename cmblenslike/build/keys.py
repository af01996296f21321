"""Keys: plain values that stand for all that some numbers depend on, and name their records."""

import hashlib
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any, TypeAlias

import numpy as np

from cmblenslike.base.files import short_digest

Key: TypeAlias = Mapping[str, Any]
"""Names with numbers, text, lists or further keys: what JSON can hold."""


def fingerprint(value: object) -> str:
    """Return a digest of what an array or a dataclass holds, to put in a `Key`.

    Arrays count in single precision, so that another machine's rounding seldom changes it.
    """
    return short_digest(repr(_contents(value)))


def _contents(value: object) -> object:
    if isinstance(value, np.ndarray):
        single = np.ascontiguousarray(value, np.complex64 if value.dtype.kind == "c" else "f4")
        return value.shape, hashlib.sha256(single.data).hexdigest()
    if is_dataclass(value):
        return {
            own.name: _contents(getattr(value, own.name)) for own in fields(value) if own.compare
        }
    if isinstance(value, Mapping):
        return {name: _contents(own) for name, own in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_contents, value))
    if isinstance(value, float | int | np.number):
        return float(np.float32(value))
    if isinstance(value, str | None):
        return value
    raise TypeError(f"a fingerprint cannot be taken of {type(value).__name__}")
