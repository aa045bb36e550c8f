"""Pascal VOC folders, for detection and for segmentation."""

from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import polars as pl

from bnm.datasets.parts import DETECTION, SEGMENTATION, Part, SourceOptions
from bnm.errors import InputError
from bnm.graph.threads import in_parallel
from bnm.io.folders import is_picture, list_files
from bnm.io.tables import reading

PICTURES = "JPEGImages"
# For each task: the folder of its labels, their suffix, and its folder under ImageSets.
LAYOUT = {DETECTION: ("Annotations", ".xml", "Main"), SEGMENTATION: ("SegmentationClass", ".png", "Segmentation")}
# The pixel value of a mask's outlines, which belong to no class.
VOID = 255
CORNERS = ("xmin", "ymin", "xmax", "ymax")


def voc_root(path: Path) -> Path | None:
    """The VOC folder at `path`, or the only one in it."""
    for candidates in ([path], sorted(path.glob("VOC*")), sorted(path.glob("VOCdevkit/VOC*"))):
        roots = [root for root in candidates if any(any(root.glob(f"{k}/*{end}")) for k, end, _ in LAYOUT.values())]
        if len(roots) > 1:
            raise InputError(f"{path} holds several VOC folders, such as {roots[0].name}. Name one of them.")
        if roots:
            return roots[0]
    return None


def read_voc(root: Path, options: SourceOptions) -> Part:
    """Every picture of the folder. Those with no annotation or mask are unlabelled."""
    task = options.task or (DETECTION if any(root.glob("Annotations/*.xml")) else SEGMENTATION)
    kind, suffix, lists = LAYOUT[task]
    if column := options.read.group or options.scene:
        raise InputError(f"A VOC folder has no column {column!r}. Pass --group-pattern or --scene-clusters.")
    if not (labelled := _files(root / kind, suffix)):
        raise InputError(f"--task {task}: {root / kind} holds no {suffix} files.")
    folder = Path(options.images or root / PICTURES).absolute()
    names = list_files(folder) if folder.is_dir() else []
    pictures = {name.rpartition(".")[0]: folder / name for name in names if is_picture(name)}
    ids = sorted(labelled.keys() | pictures.keys())
    own: dict[str, str] = {}
    for subset in ("val", "test"):
        if (listing := root / "ImageSets" / lists / f"{subset}.txt").exists():
            with reading(listing):
                own |= dict.fromkeys(map(str.strip, listing.read_text("utf-8-sig").splitlines()), subset)

    document = None
    if task == DETECTION:
        document = _as_coco(ids, labelled, pictures)
        classes = [item["name"] for item in document["categories"]]
        found: list[set[int]] = [set() for _ in ids]
        for item in document["annotations"]:
            found[item["image_id"] - 1].add(item["category_id"] - 1)
    else:
        found = in_parallel(lambda key: _mask_values(labelled[key]) if key in labelled else set(), ids)
        count = max(set().union(*found), default=0) + 1
        classes = list(options.read.classes or map(str, range(count)))
        if len(classes) < count:
            raise InputError(f"The masks hold the value {count - 1}, but --classes names only {len(classes)} classes.")
    objects = [
        [classes[c] for c in sorted(held)] if key in labelled else None for key, held in zip(ids, found, strict=True)
    ]
    rows = {"id": ids, "subset": [own.get(key) for key in ids]}
    if pictures:
        rows["picture"] = [pictures.get(key, folder / f"{key}.jpg").as_posix() for key in ids]
    frame = pl.DataFrame(rows, dict.fromkeys(rows, pl.String)).with_columns(
        objects=pl.Series(objects, dtype=pl.List(str))
    )
    return Part(frame, tuple(classes), task=task, coco=document, voc=root.absolute())


def voc_annotation(image: dict[str, Any], annotations: list[dict[str, Any]], categories: list[dict[str, Any]]) -> bytes:
    """A COCO image's boxes as VOC's XML, which counts pixels from 1 and includes both ends."""

    def add(parent: ElementTree.Element, tag: str, **children: Any) -> ElementTree.Element:
        element = ElementTree.SubElement(parent, tag)
        for key, value in children.items():
            ElementTree.SubElement(element, key).text = str(value)
        return element

    names = {item["id"]: item["name"] for item in categories}
    root = add(ElementTree.Element(""), "annotation", filename=image["file_name"])
    add(root, "size", width=image.get("width", 0), height=image.get("height", 0), depth=3)
    for item in annotations:
        if not item.get("bbox"):
            raise InputError(f"Annotation {item['id']} has no bbox, which VOC needs. Export as coco.")
        x, y, width, height = item["bbox"]
        element = add(root, "object", name=names[item["category_id"]], difficult=int(item.get("iscrowd", 0)))
        add(element, "bndbox", **dict(zip(CORNERS, map(round, (x + 1, y + 1, x + width, y + height)), strict=True)))
    return ElementTree.tostring(root, "utf-8")


def _files(folder: Path, suffix: str) -> dict[str, Path]:
    names = list_files(folder) if folder.is_dir() else []
    return {name[: -len(suffix)]: folder / name for name in names if name.lower().endswith(suffix)}


def _as_coco(ids: list[str], labelled: dict[str, Path], pictures: dict[str, Path]) -> dict[str, Any]:
    images: list[dict[str, Any]] = []
    boxes: list[dict[str, Any]] = []
    for number, key in enumerate(ids, 1):
        images.append({"id": number, "file_name": key + (pictures[key].suffix if key in pictures else ".jpg")})
        if key not in labelled:
            continue
        with reading(labelled[key]):
            try:
                root = ElementTree.parse(labelled[key]).getroot()
            except (ElementTree.ParseError, LookupError) as error:
                raise ValueError(str(error)) from None
            images[-1] |= {side: round(float(root.findtext(f"size/{side}") or 0)) for side in ("width", "height")}
            for item in root.findall("object"):
                name = (item.findtext("name") or "").strip()
                corners = [item.findtext(f"bndbox/{corner}") for corner in CORNERS]
                if not name or not all(corners):
                    raise InputError("each object needs a name, and a bndbox with xmin, ymin, xmax and ymax")
                left, top, right, bottom = (float(str(corner)) for corner in corners)
                box = [left - 1, top - 1, right - left + 1, bottom - top + 1]
                # Scoring passes over VOC's difficult objects as it does over COCO's crowds.
                crowd = int((item.findtext("difficult") or "").strip() == "1")
                boxes.append({"image_id": number, "category_id": name, "bbox": box, "iscrowd": crowd})
    codes = {name: code for code, name in enumerate(sorted({box["category_id"] for box in boxes}), 1)}
    return {
        "images": images,
        "categories": [{"id": code, "name": name} for name, code in codes.items()],
        "annotations": [
            box | {"id": number, "category_id": codes[box["category_id"]], "area": box["bbox"][2] * box["bbox"][3]}
            for number, box in enumerate(boxes, 1)
        ],
    }


def _mask_values(path: Path) -> set[int]:
    from PIL import Image

    with reading(path), Image.open(path) as mask:
        if len(mask.getbands()) > 1:
            raise InputError(f"it is {mask.mode}, but a mask must be a palette or grey picture of class ids")
        return set(np.flatnonzero(np.bincount(np.asarray(mask).ravel())).tolist()) - {VOID}
