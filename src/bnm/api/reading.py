"""A model remembers how its file was read, so that new files are read alike."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bnm.api.model import Model
    from bnm.api.result import Result
    from bnm.io import Dataset


def as_read(result: "Result", dataset: "Dataset", date_format: str | None) -> "Result":
    """The result with the reader's notes, and with a model that knows the part that each column played."""
    roles = {use.name: use.role for use in result.model.encoder.columns} if result.model.encoder else {}
    roles |= {name: part for part, name in (("id", dataset.id_column), ("label", dataset.label_column)) if name}
    reading = {"columns": roles, "date_format": date_format, "days": dict(dataset.days)}
    notes = tuple(dict.fromkeys([*dataset.notes, *result.notes]))
    return replace(result, notes=notes, model=replace(result.model, reading=reading))


def read_alike(model: "Model", date_format: str | None) -> dict[str, Any]:
    """The fields of `ReadOptions` for a new file. A `date_format` that is given wins."""
    return {
        "date_format": date_format or model.reading.get("date_format"),
        "earlier": model.reading.get("columns", {}),
        "earlier_days": model.reading.get("days", {}),
    }
