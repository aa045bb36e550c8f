"""Rows in any of the containers that users pass: counting, taking and stacking them, and their id and label columns."""

import sys
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from bnm.encode import inputs
from bnm.errors import InputError, first_few
from bnm.io.header import matching, name_key, usual_columns


@dataclass(frozen=True)
class Columns:
    """A frame's features, without its ids and labels. Anything else is all features."""

    features: Any
    y: Any
    ids: np.ndarray | None = None


def as_frame(X: Any) -> Any:
    """`X` as a narwhals frame, or None if it is no data frame."""
    if X is None or isinstance(X, np.ndarray | list | tuple) or sp.issparse(X):
        return None
    frame = inputs.as_frame(X, "X")
    return frame if hasattr(frame, "columns") else None


def split_frame(X: Any, y: Any, keep: Iterable[str] = (), *, need_y: bool = False) -> Columns:
    """Set a frame's id and label columns aside, and the one that `y` names or is, so that none is learned from.

    They are found as in a file. Those in `keep` are features, whatever their names.
    """
    frame = as_frame(X)
    if frame is None:
        if isinstance(y, str):
            raise InputError(f"y is the name {y!r}, but X has no columns. Pass one label for each row.")
        return Columns(X, y)
    names, kept = [column for column in frame.columns if isinstance(column, str)], set(map(name_key, map(str, keep)))
    keys, labels = (usual_columns(names, role) for role in ("id", "label"))
    features = [column for column in (*keys, *labels) if name_key(column) in kept]
    labels = [column for column in labels if column not in features]
    if y is None and need_y and len(labels) > 1:
        raise InputError(f"X has several label columns: {first_few(labels)}. Pass the name of one as y.")
    if isinstance(y, str):
        if len(named := matching(names, y)) != 1:
            raise InputError(f"y is {y!r}, but X has no such column. It has {first_few(frame.columns)}.")
        labels, y = [*named, *labels], None
    elif isinstance(own := getattr(y, "name", None), str) and own in names:
        labels.append(own)
    if y is None and labels:
        y = frame.get_column(labels[0]).to_native()
    keys = [column for column in keys if column not in features]
    ids = np.array([str(value) for value in frame.get_column(keys[0]).to_list()]) if keys else None
    dropped = list(dict.fromkeys((*labels, *keys)))
    return Columns(frame.drop(dropped).to_native() if dropped else X, y, ids)


def count_rows(X: Any) -> int:
    try:
        return int(X.shape[0]) if hasattr(X, "shape") else len(X)
    except (TypeError, IndexError):
        raise InputError(f"X is a {type(X).__name__}. Pass an array, a data frame, or a list of texts.") from None


def take_rows(X: Any, rows: np.ndarray) -> Any:
    """The rows at these positions, in the same kind of container."""
    if isinstance(X, list | tuple):
        return [X[row] for row in rows]
    if sp.issparse(X):
        return X.tocsr()[rows]
    return X.iloc[rows] if hasattr(X, "iloc") else X[rows]


def stack_rows(X: Any, more: Any, name: str) -> Any:
    """`X` above `more`, which errors call `name`."""
    top, bottom = as_frame(X), as_frame(more)
    if top is not None and bottom is not None:
        if missing := [column for column in top.columns if column not in bottom.columns]:
            raise InputError(f"{name} lacks the columns {first_few(missing)}, which X has. Add or rename them.")
        if type(X) is not type(more):
            raise InputError(f"X and {name} are frames of different libraries. Convert one of them.")
        library, same = sys.modules[type(X).__module__.partition(".")[0]], bottom[:, top.columns].to_native()
        return library.concat([X, same]) if hasattr(X, "iloc") else library.concat([X, same], how="vertical_relaxed")
    parts = [part if sp.issparse(part) else np.asarray(part, None if _numeric(part) else object) for part in (X, more)]
    if parts[0].shape[1:] != parts[1].shape[1:]:
        raise InputError(f"X has the shape {parts[0].shape}, and {name} {parts[1].shape}. Pass the same columns.")
    return sp.vstack([sp.csr_array(part) for part in parts]) if any(map(sp.issparse, parts)) else np.concatenate(parts)


def _numeric(X: Any) -> bool:
    """A list of texts must not become an array of one fixed, vast width."""
    return not isinstance(X, list | tuple) or not any(isinstance(item, str) for item in X)
