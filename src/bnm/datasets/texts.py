"""Texts that are the same but for letter case, spacing, punctuation or a small edit."""

import numpy as np
import polars as pl

from bnm.datasets.buckets import SEED, SKETCH_BYTES, similar_pairs
from bnm.graph.threads import blocks, in_parallel

# The share of their four-byte pieces that two texts must have in common: about one changed word in twenty.
OVERLAP = 0.8
PIECE = 4
# Sketches of texts at that overlap differ in 26 of 256 bits on average, give or take 10.
MOST_BITS = 52
TEXTS_A_BLOCK = 2048


def plain(texts: pl.Series) -> pl.Series:
    """The texts in lower case, with one space for any run of spaces and punctuation. Null where there is no text."""
    folded = texts.str.normalize("NFKC").str.to_lowercase().str.strip_chars()
    words = folded.str.replace_all(r"[\s\p{P}\p{Cf}]+", " ").str.strip_chars()
    return words.replace("", None).fill_null(folded).replace("", None)


def text_pairs(texts: list[str]) -> np.ndarray:
    """Pairs (p, 2) among distinct `plain` texts whose pieces overlap enough, found by MinHash and then counted."""
    if len(texts) < 2:
        return np.empty((0, 2), np.int64)
    encoded = [f" {text} ".encode().ljust(PIECE) for text in texts]
    factors = np.random.PCG64(SEED).random_raw(SKETCH_BYTES).astype(np.uint32) | 1

    def sketch(block: slice) -> np.ndarray:
        pieces, owners = _pieces(encoded[block])
        starts = np.flatnonzero(np.diff(owners, prepend=-1))
        # Mixed first, or pieces that share their last letter would be ordered alike by every factor.
        pieces = pieces * factors[0]
        pieces ^= pieces >> 15
        return np.column_stack([np.minimum.reduceat(pieces * factor, starts) >> 8 for factor in factors])

    def overlapping(pairs: np.ndarray) -> np.ndarray:
        # Each distinct piece of each pair as one number, so that sorting finds those that both texts hold.
        sides = [_pieces([encoded[row] for row in rows]) for rows in pairs.T.tolist()]
        first, second = (_distinct(owners << 32 | pieces) for pieces, owners in sides)
        either = np.bincount(_distinct(np.concatenate([first, second])) >> 32)
        return pairs[np.bincount(first >> 32) + np.bincount(second >> 32) - either >= OVERLAP * either]

    sketches = np.concatenate(in_parallel(sketch, blocks(len(texts), TEXTS_A_BLOCK))).astype(np.uint8)
    pairs = similar_pairs(sketches, MOST_BITS)
    return np.concatenate([pairs[:0], *in_parallel(lambda some: overlapping(pairs[some]), blocks(len(pairs), 512))])


def _pieces(texts: list[bytes]) -> tuple[np.ndarray, np.ndarray]:
    """Every run of PIECE bytes as a uint32, and the text that it is in."""
    joined = b"".join(texts)
    owners = np.repeat(np.arange(len(texts)), [len(text) for text in texts])
    pieces = np.ndarray(len(joined) - PIECE + 1, "<u4", joined, strides=(1,))
    inside = owners[: len(pieces)] == owners[PIECE - 1 :]
    return pieces[inside], owners[: len(pieces)][inside]


def _distinct(values: np.ndarray) -> np.ndarray:
    ordered = np.sort(values)
    return ordered[np.diff(ordered, prepend=-1) != 0]
