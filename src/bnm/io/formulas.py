"""Keeps a spreadsheet from running a CSV cell as a formula, by a leading apostrophe that reading takes off again."""

import re

import polars as pl

# `=` always starts a formula. `+`, `-` and `@` can only call something with one of `(|!=+` after them, so classes
# such as `-ve` and `@home` are left as they are. Apostrophes before a formula are matched, so that it can be undone.
FORMULA = r"'*(?:=|[+\-@](?s:.*)[(|!=+])"


def escape(frame: pl.DataFrame) -> pl.DataFrame:
    """Put an apostrophe before every text and header that would run as a formula."""
    text = pl.col(pl.String)
    runs = text.str.contains(f"^{FORMULA}") & text.cast(pl.Float64, strict=False).is_null()
    escaped = frame.with_columns(pl.when(runs).then(text.str.replace("^", "'")).otherwise(text))
    return escaped.rename(lambda name: f"'{name}" if re.match(FORMULA, name) else name)


def unescape(frame: pl.DataFrame) -> pl.DataFrame:
    """Undo `escape`."""
    plain = frame.with_columns(pl.col(pl.String).str.replace(f"^'({FORMULA})", "$1"))
    plain.columns = [re.sub(f"^'({FORMULA})", r"\1", name) for name in plain.columns]
    return plain
