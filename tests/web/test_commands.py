import json
from pathlib import Path

import polars as pl
import pytest

from bnm.errors import InputError


def test_tasks_go_out_and_their_annotations_come_back_into_the_store(bnm_command, trees):
    path = trees(6)
    bnm_command("studio", path, "--out", "tasks.json", "-n", 5)
    tasks = json.loads(Path("tasks.json").read_text())
    Path("export.json").write_text(json.dumps([task | {"annotations": task["predictions"]} for task in tasks]))
    assert "Imported 5 labels" in bnm_command("store", path, "--add", "export.json")
    assert "Imported 0 labels" in bnm_command("store", path, "--add", "export.json", "--out", "answers.csv")
    found = pl.read_csv("answers.csv").select("id", "label", "chosen_by").rows()
    ids = [task["data"]["bnm_id"] for task in tasks]
    assert sorted(found) == sorted((name, name.partition("-")[0], "imported") for name in ids)
    assert "11 labels given" in bnm_command("run", path, "--out", "run")


def test_tasks_need_classes_but_no_labels(bnm_command, trees):
    with pytest.raises(InputError, match="needs the classes"):
        bnm_command("studio", trees(), "--out", "tasks.json")
    bnm_command("studio", trees(), "--out", "tasks.json", "--class", "ash", "--class", "oak", "--all")
    assert [task["predictions"] for task in json.loads(Path("tasks.json").read_text())] == [[]] * 300


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("store",), "no label store"),
        (("label", "--store", "none"), "works on a store"),
        (("label", "--store", "trees.csv"), "Cannot use the label store"),
        (("label", "--out", "trees.csv"), "is a file"),
        (("label", "--strategy", "best"), "--strategy"),
        (("studio", "--out", "tasks.csv"), "ends in .json"),
    ],
)
def test_bad_flags_are_refused_and_change_no_input(bnm_command, trees, arguments, message):
    path = trees(6)
    before = path.read_bytes()
    with pytest.raises(InputError, match=message):
        bnm_command(*arguments, path)
    assert path.read_bytes() == before
