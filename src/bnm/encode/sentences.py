"""A column of free text, through a sentence encoder that suits its language."""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from bnm.encode.cache import Batches, cached_vectors
from bnm.encode.cells import Column
from bnm.encode.hub import is_accelerator, locate
from bnm.encode.inputs import Table
from bnm.encode.language import in_other_script, why_not_english
from bnm.encode.options import Job
from bnm.encode.plain import Features
from bnm.encode.sentence_model import MEND, load_sentence_model, reads_other_scripts
from bnm.errors import InputError, first_few

ENGLISH = "Xenova/all-MiniLM-L6-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
# Bytes of text between writes to the cache and reports of progress: a second or two of work. A GPU needs more, to fill
# a batch with texts of each length.
CHUNK_BYTES, DEVICE_CHUNK_BYTES = 100_000, 2_000_000


@dataclass(frozen=True)
class Sentences:
    """Unit vectors from a hub model or a folder, at a fixed revision."""

    name: str
    model: str
    revision: str
    width: int

    @classmethod
    def fit(cls, column: Column, model: str | Path | None, job: Job) -> tuple["Sentences", Features]:
        texts = column.texts()
        filled = [text for text in texts if text]
        reason = "" if model else why_not_english(filled)
        block = cls(column.name, *locate(model or (MULTILINGUAL if reason else ENGLISH), MEND), width=0)
        if reason:
            job.notes.append(f"{column.where} takes the multilingual model: {reason}.")
        foreign = block._foreign(texts)
        if len(foreign) > len(filled) / 2:
            raise InputError(
                f"{column.where} is mostly not in Latin letters (rows {first_few(foreign)}), which the encoder "
                f"{block.model} cannot read. Leave out --encoder to get a multilingual one, or use --encoder tfidf."
            )
        features = block._features(texts, foreign, column.where, job)
        return replace(block, width=features[0].shape[1]), features

    def encode(self, table: Table, job: Job) -> Features:
        column = table[self.name]
        texts = column.strings()
        return self._features(texts, self._foreign(texts), column.where, job)

    def _foreign(self, texts: list[str]) -> list[int]:
        """The rows in a script that this model cannot read."""
        if self.model == MULTILINGUAL:
            return []
        rows = [row for row, text in enumerate(texts) if in_other_script(text)]
        return rows if rows and not reads_other_scripts(self.model, self.revision) else []

    def _features(self, texts: list[str], foreign: list[int], where: str, job: Job) -> Features:
        # A lone surrogate, as from a cut emoji, is not valid UTF-8, and the tokenizer refuses it.
        contents = [text.encode(errors="replace") for text in texts]
        keys = [hashlib.sha256(content).digest() if content else None for content in contents]
        note_empty(texts, where, job)
        for row in foreign:
            keys[row] = None
        if foreign:
            job.notes.append(
                f"{where} has texts that are not in Latin letters, which {self.model} cannot read, so they count as "
                f"empty (rows {first_few(foreign)}). To read them, fit with --encoder {MULTILINGUAL}."
            )

        def compute(rows: list[int]) -> Batches:
            model = load_sentence_model(self.model, self.revision, job.device)
            if job.device and model.onnx:
                job.notes.append(f"{self.model} has only ONNX weights, so it ran on the CPU, not on --device.")
            step = DEVICE_CHUNK_BYTES if not model.onnx and is_accelerator(job.device) else CHUNK_BYTES
            # Texts of like size fill each other's batches.
            rows = sorted(rows, key=lambda row: len(contents[row]))
            ends = np.cumsum([len(contents[row]) for row in rows]) // step
            for chunk in np.split(np.array(rows), np.flatnonzero(np.diff(ends)) + 1):
                yield chunk.tolist(), model.embed([contents[row].decode() for row in chunk])

        identity = f"text {self.revision}"
        vectors = cached_vectors(identity, keys, compute, self.width, job, "Encoding text")
        return vectors, np.array([key is not None for key in keys])


def note_empty(texts: list[str], where: str, job: Job) -> None:
    """Count the empty texts for the summary."""
    if empty := [row for row, text in enumerate(texts) if not text]:
        job.notes.append(f"{where} has no text in {len(empty):,} of {len(texts):,} rows ({first_few(empty)}).")
