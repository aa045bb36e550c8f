"""Rough vectors of a source's rows, enough to find scenes and to see a shift. By default no model is downloaded."""

from dataclasses import replace

import numpy as np
import polars as pl
from scipy import sparse

from bnm.datasets.source import Source
from bnm.datasets.thumbnails import read_thumbnails, shapes
from bnm.encode import fit_encoder
from bnm.encode.options import TFIDF
from bnm.errors import InputError

AXES = 48
# Mean colour and contrast are four features beside a shape's 55. At this scale they count about as much together.
TONE_SCALE = 100.0


def rough_vectors(source: Source, encoder: str | None = None) -> np.ndarray:
    """(n, d <= 64), centred, with a mean squared length of 1: thumbnails, TF-IDF or scaled columns, or `encoder`'s."""
    if not encoder and (pictures := source.pictures()):
        thumbnails = read_thumbnails(pictures)
        if not thumbnails.readable.any():
            raise InputError("None of the pictures can be read.")
        shape, contrast = shapes(thumbnails.grey)
        vectors = np.column_stack([shape, np.column_stack([thumbnails.colour, contrast]) / TONE_SCALE])
    else:
        from sklearn.decomposition import TruncatedSVD
        from sklearn.preprocessing import StandardScaler

        features, options = source.features()
        if isinstance(features, np.ndarray):
            features = features.reshape(len(features), -1)
        elif isinstance(features, pl.DataFrame):
            features = features.select(name for name, kind in features.schema.items() if kind != pl.Struct)
        encoded = fit_encoder(features, replace(options, encoder=encoder or TFIDF))[1]
        vectors = encoded.vectors
        if encoded.kind is None and not sparse.issparse(vectors):
            vectors = StandardScaler().fit_transform(vectors)
        if min(vectors.shape) > AXES:
            vectors = TruncatedSVD(AXES, random_state=0).fit_transform(vectors)
        vectors = vectors.toarray() if sparse.issparse(vectors) else vectors
    vectors = np.asarray(vectors - vectors.mean(axis=0), np.float32)
    return vectors / (np.sqrt((vectors**2).sum(axis=1).mean()) or 1)
