"""Frozen dataclasses of arrays and numbers, as JSON beside named arrays. Reading them runs no stored code."""

from dataclasses import fields, is_dataclass
from types import UnionType
from typing import Any, get_args, get_type_hints

import numpy as np


def flatten(value: Any, name: str, arrays: dict[str, np.ndarray]) -> Any:
    """`value` as JSON. Its arrays go into `arrays`, under their paths from `name`."""
    if isinstance(value, np.ndarray):
        arrays[name] = value
        return {"array": name}
    if is_dataclass(value):
        parts = {
            field.name: flatten(getattr(value, field.name), f"{name}.{field.name}", arrays) for field in fields(value)
        }
        return {"record": type(value).__name__, **parts}
    return value.item() if isinstance(value, np.generic) else value


def rebuild(hint: Any, stored: Any, arrays: dict[str, np.ndarray]) -> Any:
    """What `flatten` was given. A record's class comes from the type `hint`, never from the file."""
    if not isinstance(stored, dict):
        return tuple(stored) if isinstance(stored, list) else stored
    if "array" in stored:
        return np.asarray(arrays[stored["array"]])
    kinds = {kind.__name__: kind for kind in (get_args(hint) if isinstance(hint, UnionType) else (hint,))}
    kind = kinds[stored["record"]]
    hints = get_type_hints(kind)
    return kind(**{field.name: rebuild(hints[field.name], stored[field.name], arrays) for field in fields(kind)})
