import base64
import io
import json
from xml.etree import ElementTree

import pytest
from PIL import Image

from bnm.errors import InputError
from bnm.io import read_dataset
from bnm.io.studio_tasks import write_tasks

DATA = "id,text\n" + "".join(f"{i},row {i}\n" for i in range(6))


def said(*choices, name="label", **more):
    result = {"from_name": name, "to_name": "text", "type": "choices", "value": {"choices": list(choices)}}
    return {"result": [result] if choices else [], **more}


def task(row, *annotations, predictions=(7,), key="bnm_id"):
    return {"id": 5 - row, "data": {key: str(row), "text": "t"}, "annotations": annotations, "predictions": predictions}


@pytest.fixture
def imported(save, read):
    return lambda tasks, **flags: read(DATA, labels=save(json.dumps(tasks), "export.json"), **flags)


def test_skips_conflicts_and_predictions_are_not_labels(imported, values):
    data = imported(
        [
            task(0, said("cat"), said("Cat")),
            task(1, said("dog", was_cancelled=True)),
            task(2, said("cat"), said("dog")),
            task(3, predictions=[said("dog")]),
            task(4, said("cat"), said("dog", ground_truth=True)),
            task(5, said("cat", "dog")),
        ]
    )
    assert values(data.labels) == ["cat", None, None, None, "dog", None]
    assert "conflict for the ids '2', '5' ('2' is 'cat' and 'dog')" in " ".join(data.notes)


def test_flat_exports_never_take_the_task_number_for_the_row(imported, save, read, values):
    flat = {"id": 5, "annotator": 1, "annotation_id": 3, "label": "cat"}
    several = flat | {"bnm_id": "1", "label": {"choices": ["cat", "dog"]}}
    assert values(imported([flat | {"bnm_id": "0"}, several]).labels) == ["cat", *[None] * 5]
    sheet = save("annotation_id,annotator,bnm_id,id,label\n3,1,0,5,cat\n,,1,4,\n", "export.csv")
    assert values(read(DATA, labels=sheet).labels) == ["cat", *[None] * 5]
    assert values(read(DATA, labels=save("BNM_ID,ID,LABEL\n0,5,cat\n", "edited.csv")).labels)[0] == "cat"
    with pytest.raises(InputError, match="no row id"):
        imported([flat])


def test_a_project_that_we_did_not_make(imported, values):
    assert values(imported([task(1, said("a", name="topic"), key="id")]).labels)[1] == "a"
    two = [task(0, said("a", name="topic"), said("b", name="mood"))]
    with pytest.raises(InputError, match="may be 'topic', 'mood'"):
        imported(two)
    assert values(imported(two, label="mood").labels)[0] == "b"


def test_a_damaged_export_is_refused(imported):
    with pytest.raises(InputError, match="damaged Label Studio export"):
        imported([task(0, {"result": [{"type": "choices"}]})])


def test_tasks_carry_ids_and_predictions_and_read_back_as_no_labels(read, tmp_path, values):
    content = 'id,text,size,label\n007,<b>$x</b>,3,"<a ""b"">"\n008,plain,4,$5 off\n009,other,5,\n'
    data, path, config = read(content), tmp_path / "tasks.json", tmp_path / "config.xml"
    write_tasks(data, [2, 0], ["$5 off"] * 3, [0.1, 0.2, 0.3], path, config)
    tasks = json.loads(path.read_text())
    assert tasks[1]["data"] == {"bnm_id": "007", "text": "<b>$x</b>", "table": {"size": "3"}}
    assert tasks[0]["predictions"][0]["score"] == 0.3
    assert tasks[0]["predictions"][0]["result"] == said("$5 off")["result"]
    choices = ElementTree.parse(config).iter("Choice")
    assert [choice.get("alias", choice.get("value")) for choice in choices] == ["$5 off", '<a "b">']
    assert values(read(content, labels=path).labels)[2] is None


def test_pictures_travel_inside_their_tasks(tmp_path):
    (tmp_path / "photos").mkdir()
    Image.new("RGB", (40, 30), "red").save(tmp_path / "photos" / "a.png")
    write_tasks(read_dataset(tmp_path / "photos"), [0], None, None, tmp_path / "tasks.json", tmp_path / "config.xml")
    (found,) = json.loads((tmp_path / "tasks.json").read_text())
    assert Image.open(io.BytesIO(base64.b64decode(found["data"]["image"].partition(",")[2]))).size == (40, 30)
