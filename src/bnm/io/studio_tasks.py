"""Rows and our predictions, written for Label Studio to import."""

import base64
import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from bnm import __version__
from bnm.io.atomic import writing
from bnm.io.dataset import Dataset
from bnm.io.label_studio import ID, QUESTIONS
from bnm.io.showing import Field, fields_of, picture_bytes

# Label Studio gives keys to its first nine choices. With many more than that, a list with a search box is quicker.
MOST_BUTTONS = 20
# XML has no way to hold these.
CONTROL = re.compile(r"[\x00-\x1f\ufffe\uffff]")


def write_tasks(dataset: Dataset, rows: Iterable[int], labels: Any, scores: Any, path: Path, config: Path) -> None:
    """Write a task for each of `rows`, and the labelling config. `labels` and `scores` are by row, or None."""
    rows = list(rows)
    shown = [_data(dataset, row) for row in rows]
    subject = next(iter(shown[0]))
    tasks = []
    for row, data in zip(rows, shown, strict=True):
        predictions = []
        if labels is not None:
            value = {"choices": [_clean(labels[row])]}
            result = {"from_name": QUESTIONS[0], "to_name": subject, "type": "choices", "value": value}
            predictions = [{"model_version": f"bnm-{__version__}", "score": float(scores[row]), "result": [result]}]
        tasks.append({"data": {ID: dataset.ids[row], **data}, "predictions": predictions})
    with writing(path) as tasks_file, writing(config) as config_file:
        tasks_file.write(json.dumps(tasks, ensure_ascii=False).encode())
        config_file.write(_config(list(shown[0]), dataset.labels.classes.tolist()).encode())


def _data(dataset: Dataset, row: int) -> dict[str, Any]:
    """Under names of our own, since a config reads `$name` as a path and takes few characters in it."""
    fields = fields_of(dataset, row)
    pictures = [_inline(field) for field in fields if field.kind == "picture"]
    texts = [field.value for field in fields if field.name in dataset.text]
    data: dict[str, Any] = {
        f"{kind}{place + 1 if place else ''}": value
        for kind, values in (("image", pictures), ("text", texts))
        for place, value in enumerate(values)
    }
    cells = {field.name: field.value for field in fields if field.name not in (*dataset.text, *dataset.image)}
    return data | {"table": cells or {"id": dataset.ids[row]}} if cells or not data else data


def _inline(field: Field) -> str:
    """The picture inside the task, so that Label Studio needs no access to the files."""
    return f"data:image/jpeg;base64,{base64.b64encode(picture_bytes(field.value) or b'').decode()}"


def _clean(name: Any) -> str:
    return CONTROL.sub(" ", str(name))


def _config(parts: list[str], classes: list[Any]) -> str:
    view = ElementTree.Element("View")
    for part in parts:
        ElementTree.SubElement(view, part.rstrip("0123456789").capitalize(), name=part, value=f"${part}")
    layout = "select" if len(classes) > MOST_BUTTONS else "inline"
    choices = ElementTree.SubElement(view, "Choices", name=QUESTIONS[0], toName=parts[0], layout=layout)
    for name in map(_clean, classes):
        # In a value, `$` would name a field of the task. The alias is what an annotation holds.
        spelled = {"value": name.replace("$", "＄"), "alias": name} if "$" in name else {"value": name}
        ElementTree.SubElement(choices, "Choice", spelled)
    ElementTree.indent(view)
    return ElementTree.tostring(view, "unicode") + "\n"
