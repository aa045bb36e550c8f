"""Vectors kept by content and encoder, so that only new rows are encoded and an interrupted run resumes.

Format: for each encoder, one SQLite file `v1/HASH.sqlite` with the table `vectors(key, vector)`. A key is the SHA-256
of a text or of a picture's file, and a vector is little-endian float32.
"""

import hashlib
import os
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np

from bnm.encode.options import Job

# Raise this when the layout changes, or when the same content and model would give another vector.
CACHE_VERSION = 1
# Under SQLite's oldest limit of 999 parameters.
KEYS_A_QUERY = 900
# How long to wait for another process's write, which takes milliseconds.
LOCK_SECONDS = 30

Batches = Iterator[tuple[list[int], np.ndarray]]


def cached_vectors(
    encoder: str,
    keys: Sequence[bytes | None],
    compute: Callable[[list[int]], Batches],
    width: int,
    job: Job,
    stage: str,
) -> np.ndarray:
    """(n, d) vectors, zero where the key is None. `width` is d, or 0 if that is not yet known.

    `compute(rows)` gets one row for each key that is not cached, and yields (rows, vectors) batches, each stored
    at once. Rows that it leaves out stay zero.
    """
    first: dict[bytes, int] = {}
    source = np.array([row if key is None else first.setdefault(key, row) for row, key in enumerate(keys)])
    out = np.zeros((len(keys), width), np.float32)

    def put(rows: list[int], vectors: np.ndarray) -> None:
        nonlocal out
        if not out.shape[1]:
            out = np.zeros((len(keys), vectors.shape[1]), np.float32)
        out[rows] = vectors

    store = _Store(encoder, job)
    for found, vectors in store.read(list(first)):
        put([first.pop(key) for key in found], vectors)
    if first:
        done = 0
        job.progress(stage, done, len(first))
        for rows, vectors in compute(list(first.values())):
            put(rows, vectors)
            store.write([keys[row] for row in rows], vectors)
            done += len(rows)
            job.progress(stage, done, len(first))
        if done < len(first):
            job.progress(stage, len(first), len(first))
    copies = np.flatnonzero(source != np.arange(len(keys)))
    out[copies] = out[source[copies]]
    return out


def cache_folder(choice: bool | str | Path) -> Path | None:
    """The folder that `EncodeOptions.cache` stands for."""
    if not isinstance(choice, bool):
        return Path(choice).expanduser()
    from platformdirs import user_cache_path

    return Path(os.environ.get("BNM_CACHE") or user_cache_path("bnm")).expanduser() if choice else None


class _Store:
    """One encoder's file. A cache that cannot be used costs a note, never the run."""

    def __init__(self, encoder: str, job: Job) -> None:
        folder = cache_folder(job.cache)
        name = hashlib.sha256(encoder.encode()).hexdigest()[:32]
        self.path = folder and folder / f"v{CACHE_VERSION}" / f"{name}.sqlite"
        self.job = job

    def read(self, keys: list[bytes]) -> Iterator[tuple[list[bytes], np.ndarray]]:
        if self.path is None:
            return
        with self._noting_faults(), closing(_connect(self.path)) as db:
            for start in range(0, len(keys), KEYS_A_QUERY):
                some = keys[start : start + KEYS_A_QUERY]
                query = f"SELECT key, vector FROM vectors WHERE key IN ({','.join('?' * len(some))})"
                if found := db.execute(query, some).fetchall():
                    yield [key for key, _ in found], np.stack([np.frombuffer(blob, "<f4") for _, blob in found])

    def write(self, keys: list[bytes | None], vectors: np.ndarray) -> None:
        if self.path is None:
            return
        with self._noting_faults(), closing(_connect(self.path)) as db, db:
            blobs = (vector.tobytes() for vector in vectors.astype("<f4"))
            db.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?)", zip(keys, blobs, strict=True))

    @contextmanager
    def _noting_faults(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError, ValueError) as error:
            self.job.notes.append(
                f"The vector cache {self.path} could not be used ({error}). Delete it, or set BNM_CACHE elsewhere."
            )
            self.path = None


def _connect(path: Path) -> sqlite3.Connection:
    # Vectors say much about their texts, so other users of the machine may not read them.
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    db = sqlite3.connect(path, timeout=LOCK_SECONDS)
    try:
        db.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB NOT NULL)")
        # SQLite reads the lost end of a last page as zeros, which would pass for a vector's values.
        if path.stat().st_size % db.execute("PRAGMA page_size").fetchone()[0]:
            raise sqlite3.DatabaseError("it is cut short")
    except sqlite3.Error:
        db.close()
        raise
    return db
