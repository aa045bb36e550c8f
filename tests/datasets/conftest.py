import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from PIL import Image


def _photo(seed: int, size: tuple[int, int] = (96, 72)) -> Image.Image:
    """Blurred random colours with finer grain, which resize as a photograph does."""
    rng = np.random.default_rng(seed)
    layers = (Image.fromarray(rng.integers(256, size=(n, n, 3), dtype=np.uint8)) for n in (5, 14))
    return Image.blend(*(layer.resize(size, Image.Resampling.BICUBIC) for layer in layers), 0.35)


@pytest.fixture
def photo():
    return _photo


@pytest.fixture
def photos(tmp_path) -> Path:
    """Three class folders of twenty pictures."""
    for code, name in enumerate(("cat", "dog", "sea lion")):
        (tmp_path / "photos" / name).mkdir(parents=True)
        for number in range(20):
            _photo(100 * code + number).save(tmp_path / "photos" / name / f"{number}.jpg", quality=92)
    return tmp_path / "photos"


@pytest.fixture
def table(tmp_path) -> Path:
    """200 rows of two features, in classes of 120, 60 and 20, from 40 patients at three sites."""
    rng = np.random.default_rng(0)
    codes = rng.permutation(np.repeat([0, 1, 2], [120, 60, 20]))
    columns = {
        "id": [f"{row:05}" for row in range(200)],
        "label": np.array(["normal", "odd", "rare"])[codes],
        "a": rng.normal(8 * codes),
        "b": rng.normal(-8 * codes),
        "patient": [f"p{row // 5}" for row in range(200)],
        "site": rng.choice(["north", "south", "east"], 200, p=[0.8, 0.15, 0.05]),
    }
    pl.DataFrame(columns).write_csv(tmp_path / "rows.csv")
    return tmp_path / "rows.csv"


@pytest.fixture
def coco(tmp_path) -> Path:
    """100 pictures: most with a person, a few with a car, two with a kite, and ten with nothing."""
    held = [(row, 1) for row in range(90)] + [(row, 3) for row in range(0, 90, 9)] + [(5, 38), (50, 38)]
    document = {
        "info": {"year": 2017},
        "images": [
            {"id": 7 * row + 9, "file_name": f"{row:04}.jpg", "width": 96, "height": 72, "video": row // 4}
            for row in range(100)
        ],
        "categories": [{"id": 38, "name": "kite"}, {"id": 1, "name": "person"}, {"id": 3, "name": "car"}],
        "annotations": [
            {
                "id": 500 + n,
                "image_id": 7 * row + 9,
                "category_id": kind,
                "bbox": [4, 6, 20, 10],
                "area": 200,
                "iscrowd": 0,
            }
            for n, (row, kind) in enumerate(held)
        ],
    }
    for folder in ("annotations", "train2017"):
        (tmp_path / "coco" / folder).mkdir(parents=True)
    for row in range(100):
        _photo(row).save(tmp_path / "coco" / "train2017" / f"{row:04}.jpg")
    path = tmp_path / "coco" / "annotations" / "instances_train2017.json"
    path.write_text(json.dumps(document))
    return path


@pytest.fixture
def voc(tmp_path) -> Path:
    """40 pictures, of which the last four have no annotation or mask, and the first six are the test set."""
    root = tmp_path / "VOCdevkit" / "VOC2012"
    for folder in ("JPEGImages", "Annotations", "SegmentationClass", "ImageSets/Main"):
        (root / folder).mkdir(parents=True)
    box = "<bndbox><xmin>5</xmin><ymin>7</ymin><xmax>24</xmax><ymax>16</ymax></bndbox>"
    for row in range(40):
        _photo(row).save(root / "JPEGImages" / f"2008_{row:06}.jpg")
        if row < 36:
            code = 2 if row % 12 == 11 else 1
            item = (
                f"<object><name>{'boat' if code == 2 else 'person'}</name>{box}<part><name>head</name></part></object>"
            )
            size = "<size><width>96</width><height>72</height></size>"
            (root / "Annotations" / f"2008_{row:06}.xml").write_text(f"<annotation>{size}{item}</annotation>")
            Image.fromarray(np.array([[0, code, 255]], np.uint8)).save(root / f"SegmentationClass/2008_{row:06}.png")
    (root / "ImageSets/Main/test.txt").write_text("".join(f"2008_{row:06}\n" for row in range(6)))
    return root


@pytest.fixture
def homes():
    """A function from a split to each id's subset."""
    return lambda split: {key: name for name, subset in split.subsets.items() for key in subset.ids}
