"""Fits an encoder to a user's rows, applies it to new ones, and saves it as JSON and arrays."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from bnm.encode.arrays import checked_matrix
from bnm.encode.blocks import Layout, fit_layout
from bnm.encode.inputs import Table, matrix_table, read_input
from bnm.encode.options import EncodeOptions, Job
from bnm.encode.parts import Parts
from bnm.encode.plain import Numbers
from bnm.encode.roles import TEXT_NAMES, ColumnUse, choose_roles, find_column, guess_role
from bnm.errors import InputError, first_few
from bnm.progress import Progress, silent

STATE_VERSION = 1


@dataclass(frozen=True)
class Encoded:
    """Rows as vectors, in the order given."""

    vectors: Any
    """(n, d): an array, or a CSR matrix if the input was sparse. It may be the input itself, so never write to it."""
    usable: np.ndarray
    """(n,) False for an empty text, an unreadable picture or a row with nothing in it. Such a row's vector is zero."""
    kind: Literal["embedding", "scaled"] | None = None
    """"embedding": compare by cosine. "scaled": blocks already weighed against each other. None: bare numbers."""
    notes: tuple[str, ...] = ()
    columns: tuple[ColumnUse, ...] = ()
    parts: Parts | None = None
    """Of the rows that were fitted, if they have several."""


@dataclass(frozen=True, eq=False)
class Encoder:
    """What `fit_encoder` learned. It holds plain data only: models are loaded by name when they are needed."""

    width: int
    """The number of features in a vector."""
    columns: tuple[ColumnUse, ...] = ()
    layout: Layout | None = None
    """None if it was fitted on bare numbers."""
    bare: bool = False
    """Whether it was fitted on a plain list, and so knows no column's name."""
    cache: bool | str | Path = True
    device: str | None = None

    def encode(self, X: Any, progress: Progress = silent, name: str = "X", root: str | Path | None = None) -> Encoded:
        """Encode new rows. Columns are matched by name; `root` is where relative picture paths start."""
        data = read_input(X, name)
        job = Job(progress, self.cache, root, self.device)
        if self.layout is None:
            if isinstance(data, Table):
                data = _as_matrix(data, job)
            matrix = checked_matrix(data, name)
            _check_width(matrix.shape[1], self.width, name)
            return Encoded(matrix, np.ones(matrix.shape[0], bool))
        if isinstance(data, Table):
            table = self._match(data, job)
        else:
            table = self._name_columns(checked_matrix(data, name), name)
        return self._finish([block.encode(table, job) for block in self.layout.blocks], job)

    def state(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """Everything that `restore_encoder` needs, as JSON and plain arrays whose names are safe as file names."""
        arrays: dict[str, np.ndarray] = {}
        return {
            "version": STATE_VERSION,
            "width": self.width,
            "bare": self.bare,
            "columns": [asdict(use) for use in self.columns],
            "layout": self.layout.state(arrays) if self.layout else None,
        }, arrays

    @property
    def features(self) -> list[str]:
        """The columns that new rows need."""
        return [use.name for use in self._used]

    @property
    def _used(self) -> list[ColumnUse]:
        return [use for use in self.columns if use.role != "ignore"]

    def _finish(self, features: list[tuple[np.ndarray, np.ndarray]], job: Job) -> Encoded:
        assert self.layout is not None
        vectors, usable = self.layout.join(features)
        if len(empty := np.flatnonzero(~usable)):
            job.notes.append(
                f"{len(empty):,} of {len(usable):,} rows have nothing to go by (rows {first_few(empty.tolist())})."
            )
        return Encoded(vectors, usable, self.layout.kind, tuple(job.notes), self.columns)

    def _match(self, table: Table, job: Job) -> Table:
        """`table` with its columns under the names that were fitted."""
        found = {use.name: find_column(use.name, table) for use in self._used}
        if len(found) == 1 and (table.bare or self.bare):
            named = [column for column in table.columns if column.strip().lower() in (*TEXT_NAMES, "image", "path")]
            if len(candidates := named or list(table.columns)) > 1:
                raise InputError(
                    f"The model was fitted on a plain list, but {table.name} has the columns "
                    f"{first_few(table.columns)}. Pass only the one that holds its {self._used[0].role}."
                )
            found = {self._used[0].name: candidates[0]}
        elif list(found.values()) == [None] and (only := self._used[0]).role in ("text", "image"):
            # A model of a folder of pictures also takes a table of paths, and one of 内容 a column named text.
            alike = [column for column in table.columns if guess_role(table[column], job.root)[0] == only.role]
            if len(alike) == 1:
                job.notes.append(f"Column {alike[0]!r} stands in for {only.name!r}, which the model was fitted on.")
                found = {only.name: alike[0]}
        if missing := [name for name, column in found.items() if column is None]:
            has = "is a plain list" if table.bare else f"has {first_few(table.columns)}"
            raise InputError(
                f"{table.name} lacks the columns {first_few(missing)}, which the model was fitted on. "
                f"It {has}. Add or rename them."
            )
        if all(name == column for name, column in found.items()):
            return table
        columns = {name: table.columns[column] for name, column in found.items() if column is not None}
        return replace(table, columns=columns, matrix=None)

    def _name_columns(self, matrix: Any, name: str) -> Table:
        """An array in place of the frame that was fitted: its one vector column, or its numbers in their order."""
        used = self._used
        if not isinstance(matrix, np.ndarray) or {use.role for use in used} not in ({"number"}, {"vector"}):
            raise InputError(
                f"The model was fitted on {first_few(f'{use.name} ({use.role})' for use in used)}, but {name} is a "
                "matrix of numbers. Pass rows of the kind that it was fitted on."
            )
        if used[0].role == "vector" and len(used) == 1:
            return Table(name, len(matrix), {used[0].name: lambda: (matrix, False)}, bare=True)
        columns = used if matrix.shape[1] == len(used) else self.columns
        _check_width(matrix.shape[1], len(columns), name)
        return matrix_table(matrix, [use.name for use in columns], name)


def fit_encoder(
    X: Any, options: EncodeOptions | None = None, progress: Progress = silent, name: str = "X"
) -> tuple[Encoder, Encoded]:
    """Learn how to turn rows like those of `X` into vectors, and encode `X`. `name` is what errors call it."""
    options = options or EncodeOptions()
    data = read_input(X, name)
    job = Job(progress, options.cache, options.root, options.device)
    uses = choose_roles(data, options) if isinstance(data, Table) else []
    if (options.encoder or options.image_encoder) and not any(use.role in ("text", "image") for use in uses):
        job.notes.append(f"The encoder was not used: {name} has no text or pictures. Name them with --text or --image.")
    if not isinstance(data, Table):
        if options.text or options.image or options.use:
            raise InputError(f"{name} is a matrix, so it has no columns for text, image or use to name. Pass a frame.")
        matrix = checked_matrix(data, name)
        return Encoder(matrix.shape[1]), Encoded(matrix, np.ones(matrix.shape[0], bool), notes=tuple(job.notes))
    if ignored := [f"{use.name} ({use.detail})" for use in uses if use.role == "ignore"]:
        job.notes.append(f"Columns left out: {first_few(ignored)}.")
    layout, features, uses = fit_layout(data, uses, options, job)
    widths = [block.shape[1] for block, _ in features]
    encoder = Encoder(sum(widths), tuple(uses), layout, data.bare, options.cache, options.device)
    return encoder, replace(encoder._finish(features, job), parts=Parts.of(uses, widths))


def with_weights(encoder: Encoder, encoded: Encoded, weights: Sequence[float]) -> tuple[Encoder, Encoded]:
    """What `fit_encoder` gave, with `weights` for its parts in place of those that they have."""
    assert encoder.layout is not None and encoded.parts is not None
    parts = replace(encoded.parts, weights=tuple(weights))
    layout = replace(encoder.layout, gain=parts.gain if min(weights) < 1 else None)
    vectors = encoded.vectors * (parts.gain / encoded.parts.gain)
    return replace(encoder, layout=layout), replace(encoded, vectors=vectors, parts=parts)


def restore_encoder(
    state: dict[str, Any], arrays: dict[str, np.ndarray], cache: bool | str | Path = True, device: str | None = None
) -> Encoder:
    """The encoder of that `state()`. `cache` and `device` are as in `EncodeOptions`: being local, neither is saved."""
    if state.get("version") != STATE_VERSION:
        raise InputError(
            f"The saved encoder has format {state.get('version')}, and this BNM reads {STATE_VERSION}. Upgrade BNM."
        )
    try:
        layout = Layout.restore(state["layout"], arrays) if state["layout"] else None
        columns = tuple(ColumnUse(**use) for use in state["columns"])
        return Encoder(state["width"], columns, layout, state["bare"], cache, device)
    except (KeyError, TypeError) as error:
        raise InputError(f"The saved encoder is damaged ({error!r}). Copy the model again, or rerun.") from None


def _as_matrix(table: Table, job: Job) -> np.ndarray:
    """A table in place of the array that was fitted: its numbers in their order, or its one column of vectors."""
    names = list(table.columns)
    if len(names) == 1 and np.ndim((column := table[names[0]]).values[0]):
        return column.vectors()
    if table.bare:
        raise InputError(f"The model was fitted on numbers, but {table.name} is a list of other things. Pass numbers.")
    dtype = np.result_type(np.float32, *{table[name].numbers().dtype for name in names})
    matrix, _ = Numbers(names, np.full(len(names), np.nan, dtype)).encode(table, job)
    if len(holed := np.flatnonzero(np.isnan(matrix).any(axis=1))):
        raise InputError(
            f"{table.name} has empty cells in rows {first_few(holed.tolist())}, and the model was fitted on an array "
            "with none. Fill them, or fit on a data frame."
        )
    return matrix


def _check_width(found: int, fitted: int, name: str) -> None:
    if found != fitted:
        raise InputError(
            f"{name} has {found} features, but the model is expecting {fitted} features. Pass the same columns."
        )
