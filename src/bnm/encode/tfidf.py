"""A column of free text as TF-IDF reduced by SVD: no download, and any language."""

import re
import unicodedata
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bnm.encode.balance import unit_rows
from bnm.encode.cells import Column
from bnm.encode.inputs import Table
from bnm.encode.language import UNSPACED
from bnm.encode.options import Job
from bnm.encode.plain import Features
from bnm.encode.sentences import note_empty
from bnm.errors import first_few

# As many as the feature space keeps.
DIMENSIONS = 128
# Bounds the saved model at 15 MB.
MOST_TERMS = 30_000
# Texts that the terms and axes are learned from; more change them little.
FIT_SAMPLE = 30_000
# Texts counted at a time, to bound memory and report progress.
CHUNK = 5_000
# Longer runs of letters are links and codes. Cutting them bounds the width of the saved array of terms.
LONGEST_WORD = 24
# Pieces of this many letters match a word with its inflections and misspellings.
PIECE = 4

# Python's \w leaves out combining marks, which Indic scripts write their vowels with.
_RUNS = re.compile(rf"([{UNSPACED}]+)|((?:[^\W{UNSPACED}]|[\u0300-\u036f\u0900-\u0963\u0966-\u0dff])+)|(\S)")


def terms_of(text: str) -> list[str]:
    """Words and their pieces; single characters and pairs where a script has no spaces; each sign or emoji.

    Saved models depend on this rule, which is why it is ours and not a library's.
    """
    terms: list[str] = []
    for unspaced, word, sign in _RUNS.findall(unicodedata.normalize("NFKC", text).casefold()):
        if word:
            marked = f"<{word[:LONGEST_WORD]}>"
            terms.append(marked)
            if len(marked) > PIECE:
                terms += [marked[start : start + PIECE] for start in range(len(marked) - PIECE + 1)]
        elif unspaced:
            terms += [*unspaced, *(unspaced[start : start + 2] for start in range(len(unspaced) - 1))]
        else:
            # NumPy drops a NUL from the end of a string.
            terms.append(sign.replace("\0", " "))
    return terms


@dataclass(frozen=True)
class Tfidf:
    """x = unit(unit((1 + log count) idf) axes), with idf = 1 + log((1 + texts) / (1 + texts with the term))."""

    name: str
    terms: np.ndarray
    idf: np.ndarray
    axes: np.ndarray
    """(terms, d)"""

    @classmethod
    def fit(cls, column: Column, job: Job) -> tuple["Tfidf", Features]:
        from sklearn.feature_extraction.text import CountVectorizer
        from sklearn.utils.extmath import randomized_svd

        texts = column.texts()
        sample = sorted({text for text in texts if text})
        if len(sample) > FIT_SAMPLE:
            sample = [sample[row] for row in np.random.default_rng(0).choice(len(sample), FIT_SAMPLE, replace=False)]
        counter = CountVectorizer(analyzer=terms_of, dtype=np.float32)
        counts = counter.fit_transform(sample)
        spread = np.bincount(counts.indices)
        kept = np.sort(np.argsort(-spread, kind="stable")[:MOST_TERMS])
        idf = (1 + np.log((1 + len(sample)) / (1 + spread[kept]))).astype(np.float32)
        weighted = _weighted(counts[:, kept], idf)
        _, _, axes = randomized_svd(weighted, min(DIMENSIONS, *weighted.shape), random_state=0)
        terms = counter.get_feature_names_out()[kept].astype(str)
        block = cls(column.name, terms, idf, np.ascontiguousarray(axes.T))
        return block, block._features(texts, column.where, job)

    def encode(self, table: Table, job: Job) -> Features:
        column = table[self.name]
        return self._features(column.strings(), column.where, job)

    @cached_property
    def _counter(self) -> Any:
        """Kept, since indexing the terms takes longer than counting one text's."""
        from sklearn.feature_extraction.text import CountVectorizer

        return CountVectorizer(analyzer=terms_of, vocabulary=self.terms.tolist(), dtype=np.float32)

    def _features(self, texts: list[str], where: str, job: Job) -> Features:
        vectors = np.empty((len(texts), self.axes.shape[1]), np.float32)
        for start in range(0, len(texts), CHUNK):
            counts = self._counter.transform(texts[start : start + CHUNK])
            vectors[start : start + CHUNK] = unit_rows(_weighted(counts, self.idf) @ self.axes)
            job.progress("Encoding text", min(start + CHUNK, len(texts)), len(texts))
        filled = np.abs(vectors).sum(axis=1) > 0
        note_empty(texts, where, job)
        if unknown := [row for row in np.flatnonzero(~filled).tolist() if texts[row]]:
            job.notes.append(f"{where} has texts with no known word, which count as empty (rows {first_few(unknown)}).")
        return vectors, filled


def _weighted(counts: Any, idf: np.ndarray) -> Any:
    from sklearn.preprocessing import normalize

    counts.data = (1 + np.log(counts.data)) * idf[counts.indices]
    return normalize(counts, copy=False)
