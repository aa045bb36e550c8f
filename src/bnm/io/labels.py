"""A user's label values as class codes."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from bnm.errors import InputError, first_few

NO_LABEL = -1

# Typed where the class is not known yet. They may be real classes too, so they are only pointed out.
PLACEHOLDER = re.compile(
    r"[?.…_]+|-{2,}|tbd|tbc|todo|to do|n/?a|#n/a|none|null|unknown|unsure|not sure|unlabell?ed"
    r"|待定|未知|未标注|不确定"
)
# How R, databases and spreadsheets write an empty cell. Among numbers they cannot be the names of classes.
EMPTY_NUMBER = frozenset({"na", "n/a", "#n/a", "<na>", "null"})
# What people put between two classes in one cell.
JOINER = re.compile(r"\s*(?:[,;|/+&、]| and | or )\s*")
# `1`, `+1` and `1.0` are one class; `01` and `1.10` are codes, and keep their spelling.
WHOLE_NUMBER = re.compile(r"([+-]?(?:0|[1-9][0-9]{0,17}))(?:\.0*|,00?)?")
# Half-star ratings are classes, but more distinct fractions than this are measurements.
MOST_FRACTIONS = 20
# Five times ImageNet-21k's. More distinct labels are ids or texts.
MOST_CLASSES = 100_000
# In characters. An array of labels gives every row the room of the longest.
LONGEST_LABEL = 1_000


@dataclass(frozen=True)
class Labels:
    """`codes` (n,) are positions in the sorted `classes`, or -1 for no label. `notes` say how values were read."""

    codes: np.ndarray
    classes: np.ndarray
    notes: tuple[str, ...] = ()


def label_key(value: object) -> Hashable:
    """What all spellings of one class share, or None for an empty cell."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) and math.isnan(value):
        return None
    if not isinstance(value, str):
        return value
    text = " ".join(unicodedata.normalize("NFKC", value).replace("−", "-").replace("\0", " ").casefold().split())
    whole = WHOLE_NUMBER.fullmatch(text)
    return int(whole[1]) if whole else text or None


def parse_labels(
    y: Any,
    *,
    classes: Iterable[Any] | None = None,
    no_label: Iterable[Any] = (),
    minus_one_is_class: bool | None = None,
    name: str = "y",
    from_text: bool = False,
) -> Labels:
    """Code the labels `y`: a list, array, series or one-column frame.

    None, NaN, empty text and the values in `no_label` mean no label. So does -1, unless `minus_one_is_class`; left as
    None, that is true where -1 is declared in `classes`, or where all labels are numbers and some rows are empty.
    With `from_text`, the values came from a file's cells, and classes that all spell whole numbers become integers.
    """
    values, inverse = _distinct(y, name)
    _refuse_texts(values, inverse, name)
    counts = np.bincount(inverse, minlength=len(values))
    declared = [] if classes is None else list(dict.fromkeys(_plain(value, "classes") for value in classes))
    keys, notes = _set_aside(values, counts, declared, no_label, minus_one_is_class)

    spellings: dict[Hashable, Counter[Any]] = {}
    for value, key, count in zip(values, keys, counts, strict=True):
        if key is not None:
            spellings.setdefault(key, Counter())[value] += count
    usual = {key: max(seen, key=lambda v: (str(v) == str(v).strip(), seen[v])) for key, seen in spellings.items()}
    if classes is not None:
        usual = {label_key(value): value for value in declared}
    elif from_text and all(isinstance(key, int) for key in usual):
        usual = {key: key for key in usual}

    # A declared spelling is matched first, so declaring 'a' and 'A' keeps them apart.
    exact = {value: value for value in declared}
    targets = [None if key is None else exact.get(v, usual.get(key)) for v, key in zip(values, keys, strict=True)]
    unknown = [i for i, key in enumerate(keys) if key is not None and targets[i] is None]
    if unknown:
        raise InputError(
            f"{name} holds {first_few(values[i] for i in unknown)} (rows {_rows(inverse, unknown)}), but the declared "
            f"classes are {first_few(declared)}. Declare them too, or set them aside with --no-label."
        )
    found = sorted(declared or usual.values(), key=lambda v: (0, v) if _is_number(v) else (1, str(v)))
    _refuse_measurements(found, values, inverse, name)
    position = {value: code for code, value in enumerate(found)}
    codes = np.array([position.get(target, NO_LABEL) for target in targets], dtype=np.int64)

    for key, seen in spellings.items():
        if len(seen) > 1 and sum(value in exact for value in seen) < 2:
            notes.append(f"The labels {first_few(seen)} were read as one class, {usual[key]!r}.")
    if classes is None:
        notes += _doubts(usual)
    return Labels(codes[inverse], _class_array(found), tuple(notes))


def classes_to_json(classes: np.ndarray) -> dict[str, Any]:
    """`classes` as plain JSON values, from which `classes_from_json` rebuilds the same array."""
    values = classes.tolist()
    odd = [value for value in values if not isinstance(value, str | int | float)]
    if odd:
        raise InputError(f"Only text, numbers and booleans can be saved as classes, not {first_few(odd)}.")
    return {"dtype": classes.dtype.str, "values": values}


def classes_from_json(saved: dict[str, Any]) -> np.ndarray:
    """The array that `classes_to_json` was given."""
    return np.array(saved["values"], dtype=saved["dtype"])


def _distinct(y: Any, name: str) -> tuple[list[Any], np.ndarray]:
    """The distinct values of `y` as plain Python values, and each row's position among them."""
    if hasattr(y, "columns"):
        if len(y.columns) != 1:
            raise InputError(f"{name} must be one column of labels, but has the columns {first_few(y.columns)}.")
        y = y[y.columns[0]]
    if isinstance(y, pl.Series) and len(y) and y.dtype == pl.String:
        # A column read from a file: a million cells need not become Python objects.
        seen_once = y.unique(maintain_order=True)
        places = y.replace_strict(seen_once, pl.int_range(len(seen_once), eager=True), return_dtype=pl.Int64)
        return seen_once.to_list(), places.to_numpy()
    if hasattr(y, "to_list"):
        y = y.to_list()  # A series' to_numpy would turn integers beside empty cells into floats.
    array = np.asarray(y) if hasattr(y, "__array__") else np.array(y, dtype=object)
    if isinstance(y, np.ma.MaskedArray):
        array = np.array(y.tolist(), dtype=object)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        got = f"has shape {array.shape}" if array.ndim else f"is a {type(y).__name__}"
        raise InputError(f"{name} must be a list or column with one label for each row, but {got}.")
    if array.dtype.kind in "biuf":
        distinct, inverse = np.unique(array, return_inverse=True)
        return distinct.tolist(), inverse
    seen: dict[Any, int] = {}
    try:
        # Every NaN is unequal to every other, so each would count as a value of its own.
        cells = (None if isinstance(cell, float) and cell != cell else cell for cell in array.tolist())
        inverse = np.fromiter((seen.setdefault(cell, len(seen)) for cell in cells), np.int64, len(array))
    except TypeError:
        rows = first_few(row for row, cell in enumerate(array) if not isinstance(cell, Hashable))
        raise InputError(f"{name} holds lists or other collections (rows {rows}). Give one label a row.") from None
    return [_plain(value, name) for value in seen], inverse


def _plain(value: Any, name: str) -> Any:
    if type(value).__name__ in ("NAType", "NaTType"):  # pandas' empty cells, told without importing pandas
        return None
    if isinstance(value, tuple | frozenset):
        raise InputError(f"{name} holds the collection {value!r}. Give one label a row.")
    return value.item() if isinstance(value, np.generic) else value


def _is_number(value: object) -> bool:
    return isinstance(value, int | float)


def _rows(inverse: np.ndarray, positions: list[int]) -> str:
    rows = np.flatnonzero(np.isin(inverse, positions))
    return first_few(rows, len(rows))


def _set_aside(
    values: list[Any], counts: np.ndarray, declared: list[Any], no_label: Iterable[Any], keep_minus_one: bool | None
) -> tuple[list[Hashable], list[str]]:
    """Each value's key, None where it means no label, and the sentences that say so."""
    keys = [label_key(value) for value in values]
    wanted = {label_key(value) for value in declared}
    aside = {label_key(value) for value in ([no_label] if isinstance(no_label, str) else no_label)}
    aside |= {"nan"} - wanted
    rest = {key for key in keys if key is not None} - aside - (EMPTY_NUMBER - wanted)
    numeric = bool(rest) and all(_is_number(key) or re.fullmatch(r"-?\d*\.\d+", str(key)) for key in rest)
    if numeric:
        aside |= EMPTY_NUMBER - wanted

    notes = []
    dropped = [i for i, key in enumerate(keys) if key is not None and key in aside]
    if dropped:
        notes.append(f"{first_few(values[i] for i in dropped)} was read as no label ({counts[dropped].sum():,} rows).")
    keys = [None if key in aside else key for key in keys]
    if NO_LABEL in keys:
        if keep_minus_one is None:
            keep_minus_one = NO_LABEL in wanted or (numeric and None in keys)
        if keep_minus_one:
            notes.append(
                "-1 was read as a class, since unlabelled rows are marked another way. "
                "If it means no label, pass --no-label=-1."
            )
        else:
            notes.append("-1 was read as no label. If it is a class, leave the unlabelled rows empty.")
            keys = [None if key == NO_LABEL else key for key in keys]
    return keys, notes


def _refuse_texts(values: list[Any], inverse: np.ndarray, name: str) -> None:
    mend = "Check that it is the right column (--label)"
    if len(values) > MOST_CLASSES:
        raise InputError(
            f"{name} has {len(values):,} distinct values, and the limit is {MOST_CLASSES:,} classes. {mend}, or merge "
            "classes."
        )
    if long := [i for i, value in enumerate(values) if isinstance(value, str) and len(value) > LONGEST_LABEL]:
        raise InputError(
            f"{name} has labels of more than {LONGEST_LABEL:,} characters, which is the limit (rows "
            f"{_rows(inverse, long)}). {mend}, or shorten them."
        )


def _refuse_measurements(classes: list[Any], values: list[Any], inverse: np.ndarray, name: str) -> None:
    infinite = [i for i, value in enumerate(values) if isinstance(value, float) and math.isinf(value)]
    if infinite:
        raise InputError(f"{name} is infinite in rows {_rows(inverse, infinite)}. Leave unlabelled rows empty.")
    fractions = [value for value in classes if isinstance(value, float) and not value.is_integer()]
    if len(fractions) > MOST_FRACTIONS:
        raise InputError(f"{name} holds continuous values ({first_few(fractions)}), not classes. Bin them first.")


def _doubts(usual: dict[Hashable, Any]) -> list[str]:
    """Sentences on classes that may not be classes."""
    names = {key: value for key, value in usual.items() if isinstance(key, str)}
    placeholders = [value for key, value in names.items() if PLACEHOLDER.fullmatch(key)]
    parts = {key: JOINER.split(key) for key in names}
    several = [
        names[key]
        for key, split in parts.items()
        if len(split) > 1 and all(split) and (any(label_key(part) in usual for part in split) or set(key) & set(";|、"))
    ]
    slips = [value for key, value in names.items() if key[-1] in ".。," and label_key(key[:-1]) in usual]
    kinds = {"a placeholder": placeholders, "several classes in one cell": several}
    return [
        f"Kept as a class, though it looks like {kind}: {first_few(odd)}. --no-label VALUE sets such rows aside."
        for kind, odd in kinds.items()
        if odd
    ] + [f"Kept as a class, though only its last sign sets it apart from another: {first_few(slips)}."] * bool(slips)


def _class_array(classes: Sequence[Any]) -> np.ndarray:
    kinds = {type(value) for value in classes}
    natural = kinds in ({str}, {bool}) or kinds <= {int, float}
    return np.array(classes, dtype=None if natural else object)
