import json
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest

from bnm import audit, export_split, grow_split, split, split_many
from bnm.errors import InputError


def load(path):
    return pytest.importorskip("pycocotools.coco", reason="needs pycocotools").COCO(path)


def test_coco_files_load_and_keep_their_ids(coco, tmp_path):
    made = split(coco, fraction=0.1, seed=2, out=tmp_path / "s")
    assert made.classes == ("person", "car", "kite") and len(made.labeled) == 10 and audit(made.folder).passed
    whole, parts = load(coco), {path.stem: load(path) for path in export_split(made.folder, "coco", tmp_path / "x")}
    assert sorted(key for part in parts.values() for key in part.imgs) == sorted(whole.imgs)
    for name, part in parts.items():
        assert part.cats == whole.cats
        own = {key: whole.anns[key] for key in whole.getAnnIds(list(part.imgs))}
        assert part.anns == ({} if name == "unlabeled" else own)
    assert parts["unlabeled"].dataset["annotations"] == []
    assert parts["test"].loadRes([item | {"score": 1} for item in parts["test"].anns.values()]).anns
    names = {path.name for path in export_split(made, "mmdet", tmp_path / "m") if load(path).imgs}
    assert {"instances_train2017.2@10.json", "instances_train2017.2@10-unlabeled.json"} < names


def test_every_category_gets_labelled_pictures(coco):
    document = json.loads(coco.read_text())
    files = {image["id"]: image["file_name"] for image in document["images"]}
    made = split_many(coco, budget=[2, 5], seed=range(8), group="video") + split_many(coco, per_class=1)
    for one in made:
        held = {item["category_id"] for item in document["annotations"] if files[item["image_id"]] in one.labeled.ids}
        assert held == {1, 3, 38}
    assert [len(one.labeled) for one in made[:-1]] == [2, 5] * 8
    with pytest.raises(InputError, match="'kite'"):
        split(coco, budget=1)
    assert len(grow_split(made[0], made[0].unlabeled.ids[:3]).labeled) == 5


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: d["images"].append(d["images"][0]), "repeats the ids of the images 9"),
        (lambda d: d["annotations"][0].update(category_id=2), "category_id 2"),
        (lambda d: d["images"][0].pop("file_name"), "not whole COCO"),
        (lambda d: d["images"][0].update(file_name="\ud800"), "not valid Unicode"),
        (lambda d: d["categories"][0].update(name="\ud800"), "not valid Unicode"),
        (lambda d: d.pop("annotations"), "no labelled"),
    ],
)
def test_broken_coco(coco, change, message):
    document = json.loads(coco.read_text())
    change(document)
    coco.write_text(json.dumps(document))
    with pytest.raises(InputError, match=message):
        split(coco, fraction=0.1)


def test_voc_detection(voc, tmp_path):
    made = split(voc.parent, budget=4, out=tmp_path / "s")
    assert made.classes == ("boat", "person") and list(made.test.ids) == [f"2008_{row:06}" for row in range(6)]
    assert "2008_000039" in made.unlabeled.ids and audit(made.folder).passed
    export_split(made.folder, "voc", tmp_path / "x")
    for name, subset in made.subsets.items():
        assert (tmp_path / f"x/ImageSets/Main/{name}.txt").read_text().split() == list(subset.ids)
        assert {(tmp_path / f"x/Annotations/{key}.xml").exists() for key in subset.ids} == {name != "unlabeled"}
    parts = {path.stem: load(path) for path in export_split(made, "coco", tmp_path / "c")}
    assert {tuple(item["bbox"]) for item in parts["labeled"].anns.values()} == {(4, 6, 20, 10)}
    assert {image["width"] for image in parts["unlabeled"].imgs.values()} == {96}
    (voc / "Annotations/2008_000007.xml").write_text("<annotation>")
    with pytest.raises(InputError, match=r"2008_000007\.xml"):
        split(voc, budget=4)


def test_voc_segmentation(voc, tmp_path):
    made = split(voc, budget=3, task="segmentation", classes=["background", "person", "boat"], out=tmp_path / "s")
    assert pl.read_csv(tmp_path / "s/class_weights.csv")["labeled"].min() >= 1 and audit(made.folder).passed
    export_split(made.folder, "voc", tmp_path / "x")
    lines = (tmp_path / "x/labeled.txt").read_text().splitlines()
    assert lines == [f"JPEGImages/{key}.jpg SegmentationClass/{key}.png" for key in made.labeled.ids]
    assert all((tmp_path / "x" / name).is_file() for line in lines for name in line.split())


def test_coco_as_voc(coco, tmp_path):
    made = split(coco, fraction=0.1)
    export_split(made, "voc", tmp_path / "x")
    box = next(box for path in tmp_path.glob("x/Annotations/*") for box in ElementTree.parse(path).iter("bndbox"))
    assert [corner.text for corner in box] == ["5", "7", "24", "16"]


def test_csv_and_linked_folders_hide_the_pools_classes(photos, tmp_path, homes):
    made = split(photos, per_class=4, out=tmp_path / "s")
    export_split(made.folder, "csv", tmp_path / "s.csv")
    rows = pl.read_csv(tmp_path / "s.csv")
    assert dict(rows.select("id", "split").rows()) == homes(made)
    assert all(label == (None if name == "unlabeled" else key.split("/")[0]) for key, label, name in rows.rows())
    export_split(made.folder, "folders", tmp_path / "x")
    pool = [path.resolve().parent.name for path in sorted(tmp_path.glob("x/unlabeled/*"))]
    assert len(pool) == 30 and pool != sorted(pool)
    assert all(path.resolve().parent.name == path.parent.name for path in tmp_path.glob("x/*/*/*"))
    report = audit(tmp_path / "x")
    assert report.counts == audit(tmp_path / "s.csv", images=photos).counts and not report.findings
    for layout, out in (("folders", tmp_path / "x"), ("csv", tmp_path / "s.csv")):
        with pytest.raises(InputError, match="already holds"):
            export_split(made, layout, out)
    with pytest.raises(InputError, match="for detection"):
        export_split(made, "coco", tmp_path / "c")
    assert not (tmp_path / "c").exists()


def test_usb_arrays_are_disjoint_positions_in_the_training_set(tmp_path):
    frame = pl.DataFrame({"x": range(60), "label": [0, 1, 2] * 20, "split": ["test", "train"] * 30})
    export_split(split(frame, per_class=2, preset="fixmatch"), "usb", tmp_path)
    labelled, pool = np.load(tmp_path / "lb_index.npy"), np.load(tmp_path / "ulb_index.npy")
    assert sorted([*labelled, *pool]) == list(range(30))
    assert np.bincount(frame.filter(split="train")["label"].gather(labelled)).tolist() == [2, 2, 2]
