"""Checks of the public functions' small arguments."""

from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np

from bnm.errors import InputError, first_few
from bnm.io.labels import label_key
from bnm.learn.gates import GATES, Gates
from bnm.learn.selection import STRATEGIES, Selection

Threshold = float | Mapping[Any, float] | None


def whole_number(value: Any, name: str, least: int) -> int:
    if not isinstance(value, Integral) or value < least:
        raise InputError(f"{name} is {value!r}. Pass a whole number, {least} or more.")
    return int(value)


def share(value: Any, name: str, ends: bool = True) -> float:
    """A number from 0 to 1; strictly between them unless `ends`."""
    if not isinstance(value, Real) or not 0 <= float(value) <= 1 or (not ends and value in (0, 1)):
        raise InputError(f"{name} is {value!r}. Pass a number between 0 and 1, such as 0.9.")
    return float(value)


def one_of(value: Any, name: str, choices: tuple[str, ...]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} is {value!r}. Choose one of {', '.join(map(repr, choices))}.")
    return value


def positions(names: Any, classes: np.ndarray, name: str) -> np.ndarray:
    """Where each of the class `names` is in `classes`, in any spelling."""
    known = {label_key(value): place for place, value in enumerate(classes.tolist())}
    keys = [label_key(value.item() if isinstance(value, np.generic) else value) for value in names]
    if unknown := [value for value, key in zip(names, keys, strict=True) if key not in known]:
        raise InputError(f"{name} names {first_few(unknown)}, but the classes are {first_few(classes.tolist())}.")
    return np.array([known[key] for key in keys], int)


def by_class(values: Any, classes: np.ndarray, name: str) -> np.ndarray:
    """One number for each class, from a mapping, with NaN for the classes left out, or from a list in their order."""
    if hasattr(values, "items"):
        numbers = np.full(len(classes), np.nan)
        pairs = dict(values.items())
        numbers[positions(list(pairs), classes, name)] = _numbers(list(pairs.values()), name)
        return numbers
    numbers = _numbers(values, name)
    if numbers.shape != classes.shape:
        raise InputError(f"{name} has {numbers.size} values for {len(classes)} classes. Pass one each, or a dict.")
    return numbers


def _numbers(values: Any, name: str) -> np.ndarray:
    try:
        numbers = np.array(values, float)
    except (TypeError, ValueError):
        numbers = np.array([np.nan])
    if not (np.isfinite(numbers) & (numbers >= 0)).all():
        raise InputError(f"{name} is {values!r}. Pass finite numbers, 0 or more.")
    return numbers


def class_shares(priors: Any, classes: np.ndarray) -> np.ndarray | None:
    """`priors` as shares that sum to 1. Classes that a mapping leaves out share what is left."""
    if priors is None:
        return None
    shares = by_class(priors, classes, "priors")
    if (left := np.isnan(shares)).any():
        if np.nansum(shares) >= 1:
            raise InputError(
                f"priors leaves nothing for {first_few(classes[left].tolist())}. Give every class a share."
            )
        shares[left] = (1 - np.nansum(shares)) / left.sum()
    if not shares.any():
        raise InputError("priors is all zeros. Pass each class's share of the rows.")
    return shares / shares.sum()


def chosen_gates(classes: np.ndarray, *thresholds: Threshold) -> Gates:
    """The user's least confidence, margin and stability for each class, and NaN where there is none."""
    columns = []
    for gate, value in zip(GATES, thresholds, strict=True):
        name = f"min_{gate}"
        if value is None or isinstance(value, Real):
            columns.append(np.full(len(classes), np.nan if value is None else share(value, name)))
        else:
            columns.append(by_class(value, classes, name))
            share(np.nanmax(columns[-1], initial=0), name)
    return Gates(*columns)


def chosen_selection(selection: str | Selection | None) -> Selection | None:
    if selection is None:
        return None
    chosen = selection if isinstance(selection, Selection) else Selection(selection)
    one_of(chosen.strategy, "selection", STRATEGIES)
    share(chosen.p_initial, "p_initial")
    share(chosen.increase_rate, "increase_rate")
    return chosen
