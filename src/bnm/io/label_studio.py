"""Label Studio's exports, read as labels: JSON, JSON_MIN, CSV and TSV."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl

from bnm.errors import InputError, first_few
from bnm.io.delimited import open_text
from bnm.io.header import find_column
from bnm.io.labels import label_key
from bnm.io.limits import unpacked
from bnm.io.options import ReadOptions
from bnm.io.tables import file_format, reading

# Label Studio numbers its tasks anew, and its flat exports write that number over a field named `id`.
ID = "bnm_id"
# The choice's name in our own config, and then those in Label Studio's templates.
QUESTIONS = ("label", "choice", "sentiment")
# Columns that every flat export has.
FLAT = {"annotation_id", "annotator"}

# A task's data, a person's choices by question, and whether they are marked as ground truth.
Annotation = tuple[dict[str, Any], dict[str, Any], bool]


def read_tasks(path: Path, options: ReadOptions) -> list[dict[str, Any]] | None:
    """The records of a JSON file, if it is from or for Label Studio."""
    if file_format(path) != "json":
        return None
    with reading(path), open_text(unpacked(path), options.codec) as file:
        try:
            tasks = json.load(file)
        except json.JSONDecodeError:
            return None  # The reader of tables takes more, and says where a fault is.
    tasks = [tasks] if isinstance(tasks, dict) else tasks
    if not isinstance(tasks, list) or not all(isinstance(task, dict) for task in tasks):
        return None
    return tasks if any(_is_full(task) or task.keys() >= FLAT for task in tasks) else None


def annotated(tasks: list[dict[str, Any]], path: Path, options: ReadOptions, notes: list[str]) -> pl.DataFrame:
    """The id and label of each row that people agree on. Predictions, drafts and skips are never labels."""
    try:
        annotations = [annotation for task in tasks for annotation in _annotations(task)]
    except (AttributeError, KeyError, TypeError) as error:
        raise InputError(f"--labels: {path} is a damaged Label Studio export ({error!r}). Export it again.") from None
    questions = list(dict.fromkeys(name for _, choices, _ in annotations for name in choices))
    question = find_column(questions, "label", options.label, path.name, required=False)
    question = question or next((name for name in (*QUESTIONS, *questions[:1]) if name in questions), None)
    if question is None:
        notes.append(f"{path.name} has no annotations with a choice. Its predictions are not labels.")
        annotations = []
    elif len(questions) > 1 and question.lower() not in (*QUESTIONS, str(options.label).lower()):
        raise InputError(f"--labels: the choice in {path} may be {first_few(questions)}. Name it with --label.")

    said: dict[str, list[tuple[str, bool]]] = {}
    for data, choices, is_truth in annotations:
        if picked := _listed(choices.get(str(question))):
            said.setdefault(_row_id(data, path, options), []).extend((choice, is_truth) for choice in picked)
    labels, torn = {}, {}
    for name, answers in said.items():
        heard = [choice for choice, is_truth in answers if is_truth] or [choice for choice, _ in answers]
        if len(set(map(label_key, heard))) == 1:
            labels[name] = heard[0]
        else:
            torn[name] = list(dict.fromkeys(heard))
    if torn:
        first = next(iter(torn))
        notes.append(
            f"{path.name}: annotations conflict for the ids {first_few(torn)} ({first!r} is "
            f"{' and '.join(map(repr, torn[first]))}), so they give no label. Keep one choice for each."
        )
    with reading(path):  # JSON can spell half a character.
        return pl.DataFrame(list(labels.items()), dict.fromkeys(("id", "label"), pl.String), orient="row")


def _is_full(task: dict[str, Any]) -> bool:
    return isinstance(task.get("data"), dict) and not task.keys().isdisjoint(("annotations", "predictions"))


def _annotations(task: dict[str, Any]) -> Iterator[Annotation]:
    if not _is_full(task):
        if task.get("annotation_id") not in (None, "") and str(task.get("was_cancelled")).lower() != "true":
            data = {name: value for name, value in task.items() if name != "id"}
            yield data, data, False
        return
    for annotation in task.get("annotations") or ():
        if not annotation.get("was_cancelled"):
            results = [result for result in annotation["result"] if result.get("type") == "choices"]
            choices = {str(result["from_name"]): result["value"]["choices"] for result in results}
            yield task["data"], choices, bool(annotation.get("ground_truth"))


def _listed(choices: Any) -> list[str]:
    """A flat export gives one choice bare, and several as an object, which its CSV spells as JSON."""
    if isinstance(choices, str) and choices.startswith('{"choices"'):
        try:
            choices = json.loads(choices)
        except json.JSONDecodeError:
            return [choices]
    if isinstance(choices, dict):
        choices = choices.get("choices")
    return [str(choice) for choice in (choices if isinstance(choices, list) else [choices]) if choice not in (None, "")]


def _row_id(data: dict[str, Any], path: Path, options: ReadOptions) -> str:
    key = ID if ID in data else find_column(list(data), "id", options.id, path.name, required=False)
    if key is None or data[key] is None:
        raise InputError(
            f"--labels: a task in {path} has no row id in its data ({first_few(data)}), and Label Studio's own "
            "numbers are not the rows'. Export as JSON, name the field with --id, or make the tasks with `bnm studio`."
        )
    return str(data[key])
