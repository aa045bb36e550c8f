"""Which rows of a source are copies of each other."""

import hashlib
from dataclasses import dataclass

import numpy as np
import polars as pl

from bnm.datasets.buckets import components
from bnm.datasets.pictures import picture_pairs
from bnm.datasets.source import Source
from bnm.datasets.subsets import DIGEST_LENGTH
from bnm.datasets.texts import plain, text_pairs
from bnm.datasets.thumbnails import read_thumbnails
from bnm.progress import Progress, silent

# How tools name the pictures that they cut or derive from one: `scan7_crop2.jpg`, `scan7_jpg.rf.0a1b.jpg` (Roboflow).
DERIVED = r"(?i)(?:[_-](?:crop|cropped|tile|patch|aug)(?:[_-]?[xy]?\d+)*|_(?:jpe?g|png)\.rf\.[0-9a-f]+)$"
FILE_NAME = r"([^/\\]*)$"


@dataclass(frozen=True)
class Copies:
    """`sets` (n,) gives each row a number from 0, which it shares with its copies."""

    sets: np.ndarray
    unreadable: np.ndarray
    """The rows whose picture is missing or damaged."""
    fingerprint: str = ""
    """Of the pictures' files, if they were read."""

    @property
    def repeated(self) -> np.ndarray:
        """(n,) whether the row has a copy."""
        return np.bincount(self.sets)[self.sets] > 1


def find_copies(source: Source, level: str, progress: Progress = silent) -> Copies:
    """Search at a `level`: "none"; "exact", for the same bytes or cells; or "near"."""
    rows, pairs = source.rows, [np.empty((0, 2), np.int64)]
    unreadable, fingerprint = np.empty(0, np.int64), ""
    if level == "none":
        return Copies(np.arange(len(source)), unreadable)
    pairs += [same_value(rows["content"]), same_value(rows["picture"])]
    if level == "near" and rows["text"].count():
        texts = plain(rows["text"])
        firsts = (texts.is_first_distinct() & texts.is_not_null()).arg_true()
        pairs += [same_value(texts), firsts.to_numpy()[text_pairs(texts.gather(firsts).to_list())]]
    elif rows["text"].count():
        pairs.append(same_value(rows["text"]))
    if pictures := source.pictures():
        thumbnails = read_thumbnails(pictures, progress)
        unreadable = np.flatnonzero(~thumbnails.readable & rows["picture"].is_not_null().to_numpy())
        fingerprint = hashlib.sha256(thumbnails.checksum.astype("<i8").tobytes()).hexdigest()[:DIGEST_LENGTH]
        # The thumbnail rules out files whose checksums agree by chance.
        files = pl.DataFrame({"checksum": thumbnails.checksum, "tone": thumbnails.colour.sum(axis=1)})
        pairs.append(same_value(files.hash_rows().set(files["checksum"] == 0, None)))
        if level == "near":
            pairs += [picture_pairs(thumbnails), same_value(_origins(rows["picture"]))]
    return Copies(components(len(source), np.concatenate(pairs).astype(np.int64)), unreadable, fingerprint)


def same_value(values: pl.Series) -> np.ndarray:
    """Pairs (p, 2) that join each row to the first with its value. Nulls join nothing."""
    frame = values.to_frame("value").with_row_index("row").drop_nulls()
    pairs = frame.select(pl.col("row").min().over("value").alias("first"), "row")
    return pairs.filter(pl.col("first") != pl.col("row")).to_numpy().astype(np.int64)


def _origins(paths: pl.Series) -> pl.Series:
    """For derived pictures and their original, a shared name; null for others.

    It holds across folders, unless folders repeat it, as when each numbers its own files from 1.
    """
    stem = pl.col("path").str.replace(r"\.\w+$", "")
    frame = paths.to_frame("path").select(stem=stem, derived=stem.str.contains(DERIVED))
    if not frame["derived"].any():
        return paths.clear()
    frame = frame.with_columns(own=pl.col("stem").str.extract(FILE_NAME), place=pl.col("stem").str.replace(DERIVED, ""))
    frame = frame.with_columns(name=pl.col("place").str.extract(FILE_NAME), repeated=pl.col("own").is_duplicated())
    frame = frame.with_columns(origin=pl.when(pl.col("repeated").any().over("name")).then("place").otherwise("name"))
    # `rust_patch_1`, `rust_patch_2` and so on are a class with a counter. An origin has a number, or is itself there.
    named = pl.col("name").str.contains(r"\d") | ~pl.col("derived").all().over("origin")
    return frame.select(pl.when(named & pl.col("derived").any().over("origin")).then("origin")).to_series()
