"""Whether a commit's author is a person named in an issue, though git and the tracker spell names differently."""

import numpy as np
import polars as pl

from bnm.trace.texts import Cosine, counts


def same_person(authors: pl.Series, people: pl.Series) -> Cosine:
    """Above 0 where the author shares a name, a login or the start of an email address with one of the `people`."""
    parts = pl.col("text").list.join(";").str.normalize("NFKD").str.to_lowercase()
    # GitHub's private addresses are NUMBER+LOGIN@users.noreply.github.com.
    parts = parts.str.replace_all(r"@[^;>]*|\d+\+|[\u0300-\u036f]|[ ._\-]", "").str.extract_all("[^;<>]+")
    return Cosine(*counts(parts, authors.reshape((-1, 1)).cast(pl.List(pl.String)), people))


def codes(names: pl.Series) -> np.ndarray:
    """One whole number (n,) from 1 for each distinct name."""
    return names.rank("dense").to_numpy().astype(np.int64)
