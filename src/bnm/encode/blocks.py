"""Lays a table's columns out as blocks of features, and joins the blocks into one vector a row."""

from dataclasses import dataclass, fields, replace
from typing import Any, Literal, Protocol

import numpy as np

from bnm.encode.balance import Squash, Weigh
from bnm.encode.inputs import Table
from bnm.encode.options import TFIDF, EncodeOptions, Job
from bnm.encode.parts import RICH, own_blocks
from bnm.encode.pictures import Pictures
from bnm.encode.plain import Category, Date, Features, Gaps, Numbers, Vectors
from bnm.encode.roles import ASKED, BY_NAME, ColumnUse
from bnm.encode.sentences import Sentences
from bnm.encode.tfidf import Tfidf

# A text, picture or vector column that is named, or at least this full, is what the rows are about. An emptier one,
# such as optional comments, is one column among the rest.
SUBJECT_SHARE = 0.9
# Unless it is named, such a column weighs no more than four others: in a wide table it may well be beside the point.
UNNAMED_WEIGHT = 2

# The names are part of the saved format.
SAVED: dict[str, Any] = {
    "numbers": Numbers,
    "gaps": Gaps,
    "category": Category,
    "date": Date,
    "vectors": Vectors,
    "sentences": Sentences,
    "tfidf": Tfidf,
    "pictures": Pictures,
    "squash": Squash,
    "weigh": Weigh,
}
GAIN = "layout_gain"


class Block(Protocol):
    """A frozen dataclass whose fields are JSON values or arrays."""

    def encode(self, table: Table, job: Job) -> Features: ...


@dataclass(frozen=True)
class Layout:
    """The blocks in the order of their features, each with its scale, if any."""

    kind: Literal["embedding", "scaled"] | None
    blocks: list[Block]
    scales: list[Squash | Weigh | None]
    needed: list[int]
    """A row is usable if it has something in any of these blocks."""
    gain: np.ndarray | None = None
    """(d,) a last factor for each feature, if some part was turned down."""

    def join(self, features: list[Features]) -> Features:
        """The (n, d) vectors and the (n,) mask of usable rows."""
        usable = np.any([features[index][1] for index in self.needed], axis=0)
        if self.kind == "scaled":
            pairs = zip(self.scales, features, strict=True)
            vectors = np.hstack([scale.apply(*part) if scale else part[0] for scale, part in pairs], dtype=np.float32)
            if self.gain is not None:
                vectors *= self.gain
        else:
            vectors = features[0][0]
        if not usable.all():
            vectors[~usable] = 0
        return vectors, usable

    def state(self, arrays: dict[str, np.ndarray]) -> dict[str, Any]:
        """The JSON part of the state. The arrays are added to `arrays`."""

        def saved(part: Any) -> dict[str, Any]:
            entry: dict[str, Any] = {"type": next(name for name, cls in SAVED.items() if cls is type(part))}
            for field in fields(part):
                value = getattr(part, field.name)
                entry[field.name] = value
                if isinstance(value, np.ndarray):
                    key = f"{entry['type']}_{field.name}_{len(arrays)}"
                    arrays[key], entry[field.name] = value, {"array": key}
            return entry

        if self.gain is not None:
            arrays[GAIN] = self.gain
        return {
            "kind": self.kind,
            "blocks": [saved(block) for block in self.blocks],
            "scales": [saved(scale) if scale else None for scale in self.scales],
            "needed": self.needed,
            "gain": self.gain is not None,
        }

    @classmethod
    def restore(cls, state: dict[str, Any], arrays: dict[str, np.ndarray]) -> "Layout":
        def restored(entry: dict[str, Any]) -> Any:
            values = {key: arrays[value["array"]] if isinstance(value, dict) else value for key, value in entry.items()}
            del values["type"]
            return SAVED[entry["type"]](**values)

        scales = [restored(entry) if entry else None for entry in state["scales"]]
        gain = arrays[GAIN] if state.get("gain") else None
        return cls(state["kind"], [restored(entry) for entry in state["blocks"]], scales, state["needed"], gain)


def fit_layout(
    table: Table, uses: list[ColumnUse], options: EncodeOptions, job: Job
) -> tuple[Layout, list[Features], list[ColumnUse]]:
    """The layout, each block's unscaled features, and `uses` with what was learned about each column."""
    numbers = [use.name for use in uses if use.role == "number"]
    others = own_blocks(uses)
    blocks: list[Block] = []
    features: list[Features] = []
    details = {}
    for use in others:
        block, encoded, details[use.name] = _fit_column(table, use, uses, options, job)
        blocks.append(block)
        features.append(encoded)
    uses = [replace(use, detail=details.get(use.name) or use.detail) for use in uses]
    if numbers:
        blocks.append(Numbers.fit(table, numbers))
        features.append(blocks[-1].encode(table, job))
    rich = [index for index, use in enumerate(others) if use.role in RICH]
    if not others or (rich and len(blocks) == 1):
        return Layout("embedding" if rich else None, blocks, [None], [0]), features, uses

    named = [index for index in rich if others[index].detail in (ASKED, BY_NAME)]
    subjects = [index for index in rich if index in named or features[index][1].mean() >= SUBJECT_SHARE]
    # Independent columns add up to the root of their number, so this weighs as much as all the rest together.
    rest = max(1, len(numbers) + len(others) - len(subjects)) ** 0.5
    weights = {index: rest if index in named else min(rest, UNNAMED_WEIGHT) for index in subjects}
    scales: list[Squash | Weigh | None] = [
        # Two rows of different categories are already as far apart as two random standardised numbers.
        None if use.role == "category" else Weigh.fit(*features[index], weights.get(index, 1), index in rich)
        for index, use in enumerate(others)
    ]
    if numbers:
        scales.append(Squash.fit(features[-1][0]))
    if holed := [name for name in numbers if np.isnan(table[name].numbers()).any()]:
        blocks.append(Gaps(holed))
        features.append(blocks[-1].encode(table, job))
        scales.append(None)
    return Layout("scaled", blocks, scales, subjects or list(range(len(blocks)))), features, uses


def _fit_column(
    table: Table, use: ColumnUse, uses: list[ColumnUse], options: EncodeOptions, job: Job
) -> tuple[Block, Features, str]:
    column = table[use.name]
    if use.role == "vector":
        vectors = column.vectors()
        return Vectors(use.name, vectors.shape[1]), Vectors.features(vectors), f"{vectors.shape[1]} numbers"
    if use.role == "category":
        category = Category.fit(column)
        return category, category.encode(table, job), f"{len(category.levels)} values"
    if use.role == "date":
        date = Date.fit(column)
        return date, date.encode(table, job), ""
    if use.role == "image":
        has_text = any(other.role == "text" for other in uses)
        pictures, features = Pictures.fit(column, options.image_encoder or (None if has_text else options.encoder), job)
        return pictures, features, pictures.model
    if options.encoder == TFIDF:
        return *Tfidf.fit(column, job), TFIDF
    sentences, features = Sentences.fit(column, options.encoder, job)
    return sentences, features, sentences.model
