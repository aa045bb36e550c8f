"""The error that a user can mend, and the way its messages list offenders."""

from collections.abc import Iterable
from itertools import islice

# Enough offenders to see the pattern, few enough to keep a message on one or two lines.
SHOWN = 5


class InputError(ValueError):
    """Bad input. The message names the argument or column, the value received and the mend."""


def install(extra: str) -> str:
    """The mend for a missing extra."""
    return f'In the BNM folder, run: pip install ".[{extra}]"'


def first_few(values: Iterable[object], total: int | None = None) -> str:
    """The first values as `'a', 'b' and 3 more`. `total` is their number, if `values` is only their start."""
    items = list(values) if total is None else list(islice(values, SHOWN))
    hidden = (len(items) if total is None else total) - SHOWN
    shown = ", ".join(repr(str(item)) if isinstance(item, str) else str(item) for item in items[:SHOWN])
    return f"{shown} and {hidden:,} more" if hidden > 0 else shown
