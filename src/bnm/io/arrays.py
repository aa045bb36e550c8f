"""NumPy's `.npy` and `.npz` files. Pickled objects are never loaded."""

import math
import sys
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from bnm.errors import InputError, first_few
from bnm.io.header import name_key
from bnm.io.limits import check_fits
from bnm.io.options import ReadOptions
from bnm.io.tables import reading

# The usual names of an .npz file's arrays, by the column that each becomes.
ARRAY_NAMES = {"id": ("id", "ids"), "label": ("y", "label", "labels")}
FEATURE_NAMES = ("x", "features", "embeddings", "vectors")
NUMERIC_KINDS = "biuf"
# The least that a row takes once it is read, even with no value in it: its id and its label.
ROW_BYTES = 32


def load_npy(path: Path) -> np.ndarray:
    """The array, mapped read-only."""
    with reading(path):
        try:
            return np.lib.format.open_memmap(path, mode="r")
        except ValueError as error:
            if "Python objects" not in str(error):
                raise
            raise InputError("it holds pickled objects, which could run code. Save plain numbers or text") from None


def read_arrays(path: Path, options: ReadOptions) -> tuple[Any, pl.DataFrame]:
    """The matrix of features (None if the file holds text or records), and a frame of the file's other columns."""
    array, columns = _read_npz(path, options) if path.suffix.lower() == ".npz" else (load_npy(path), {})
    if not array.shape or 0 in array.shape:
        raise InputError(f"{path} holds no rows of features: its shape is {array.shape}.")
    for name, values in columns.items():
        if values.shape not in (array.shape[:1], (array.shape[0], 1)):
            raise InputError(f"{path} has {array.shape[0]:,} rows, but its {name} array has shape {values.shape}.")
    columns = {name: values.ravel() for name, values in columns.items()}
    if array.dtype.kind in NUMERIC_KINDS:
        return array if array.ndim == 2 else array.reshape(array.shape[0], -1), as_columns(columns, path)
    if array.ndim == 1 and (array.dtype.names or array.dtype.kind == "U"):
        cells = {name: array[name] for name in array.dtype.names} if array.dtype.names else {"text": array}
        return None, as_columns(cells | columns, path)
    raise InputError(f"{path} must hold real numbers or one column of text, not {array.dtype} of shape {array.shape}.")


def as_columns(arrays: dict[str, Any], path: Path) -> pl.DataFrame:
    """A file's arrays as the columns of a frame."""
    with reading(path):
        for values in map(np.array, arrays.values()):
            if values.dtype.kind not in f"{NUMERIC_KINDS}USMm":
                raise InputError(f"it must hold real numbers or text, not {values.dtype}")
            if values.dtype.kind == "U" and (values.view(f"{values.dtype.str[0]}u4") > sys.maxunicode).any():
                raise ValueError("its text is not Unicode")
        return pl.DataFrame({name: np.array(values) for name, values in arrays.items()})


def _read_npz(path: Path, options: ReadOptions) -> tuple[Any, dict[str, np.ndarray]]:
    with reading(path), path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
        assert archive.zip is not None
        _check_headers(archive.zip)
        names = {name_key(name): name for name in archive.files}
        columns = {}
        for role, flagged in (("id", options.id), ("label", options.label), ("group", options.group)):
            candidates = [name_key(flagged)] if flagged else ARRAY_NAMES.get(role, ())
            if found := next((names.pop(key) for key in candidates if key in names), None):
                columns[flagged or role] = archive[found]
        if {"format", "data", "shape"} <= names.keys():
            return _read_sparse(path), columns
        features = [names[key] for key in FEATURE_NAMES if key in names] or list(names.values())
        if len(features) != 1:
            raise InputError(f"it holds the arrays {first_few(archive.files)}. Name the one of features X")
        return archive[features[0]], columns


def _check_headers(archive: zipfile.ZipFile) -> None:
    """NumPy takes the memory that a header asks for before it finds that the data is not there."""
    check_fits(sum(part.file_size for part in archive.infolist()))
    for part in archive.infolist():
        with archive.open(part) as file:
            first = np.lib.format.read_magic(file) == (1, 0)
            read_header = np.lib.format.read_array_header_1_0 if first else np.lib.format.read_array_header_2_0
            shape, _, dtype = read_header(file)
        if math.prod(shape) * max(dtype.itemsize, 1) > part.file_size and not dtype.hasobject:
            raise ValueError(f"{part.filename} is too short for its shape, {shape}")


def _read_sparse(path: Path) -> Any:
    from scipy import sparse

    try:
        matrix = sparse.load_npz(path)
    except (KeyError, TypeError, AttributeError) as error:
        raise ValueError(error) from None
    check_fits(matrix.shape[0] * ROW_BYTES)
    if hasattr(matrix, "check_format"):
        # SciPy's kernels trust the indices, and would crash on one that is out of range.
        matrix.check_format(full_check=True)
    return matrix.tocsr()
