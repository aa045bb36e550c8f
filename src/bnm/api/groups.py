"""The `groups` argument."""

from typing import Any

import numpy as np

from bnm.errors import InputError


def checked_groups(groups: Any, rows: int, labelled_rows: int) -> np.ndarray | None:
    """Group numbers. A row with no group is a group of its own."""
    if groups is None:
        return None
    values = groups.to_list() if hasattr(groups, "to_list") else list(groups)
    if len(values) not in (rows, labelled_rows):
        raise InputError(f"groups has {len(values):,} values for {rows:,} rows. Pass one for each row.")
    seen: dict[Any, int] = {}
    numbers = np.arange(rows)
    for row, value in enumerate(values):
        if value is not None and value == value:
            numbers[row] = seen.setdefault(value, row)
    return numbers
