"""Balances the unlabelled pool by weighting its rows, so that none is dropped."""

import numpy as np
import polars as pl

from bnm.datasets.source import Source
from bnm.datasets.vectors import rough_vectors
from bnm.errors import InputError


def cluster_scenes(source: Source, rows: np.ndarray, count: int, encoder: str | None) -> pl.Series:
    """(n,) the k-means cluster of each of `rows`, as text, and null for other rows."""
    from sklearn.cluster import KMeans

    if count > len(rows):
        raise InputError(f"--scene-clusters {count:,} is more than the {len(rows):,} training rows.")
    clusters = KMeans(count, n_init=1, random_state=0).fit_predict(rough_vectors(source.take(rows), encoder))
    return pl.repeat(None, len(source), dtype=pl.String, eager=True).scatter(rows, pl.Series(clusters).cast(pl.String))


def scene_weights(ids: pl.Series, scenes: pl.Series) -> pl.DataFrame:
    """`id`, `scene` and `weight`. Each scene's weights have the same sum, and their mean is 1."""
    frame = pl.DataFrame({"id": ids, "scene": scenes})
    return frame.with_columns(weight=pl.len() / pl.col("scene").n_unique() / pl.len().over("scene"))
