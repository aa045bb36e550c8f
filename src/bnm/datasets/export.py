"""A split in the layouts that other tools read."""

import errno
import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from bnm.datasets.chance import EXPORT, shuffled
from bnm.datasets.coco import annotations_by_image, coco_subset
from bnm.datasets.parts import CLASSIFICATION, DETECTION
from bnm.datasets.source import MAIN, Source, rows_of
from bnm.datasets.subsets import Split, memberships
from bnm.datasets.voc import LAYOUT, PICTURES, voc_annotation
from bnm.errors import InputError, first_few
from bnm.io import write_table
from bnm.io.atomic import refuse_inside, writing
from bnm.io.label_files import positions_of
from bnm.io.swap import staged, swap
from bnm.io.tables import reading

# Names that cannot be a folder's on every system.
NOT_A_FOLDER = re.compile(r'[\\/:*?"<>|\x00-\x1f]|^\.|[. ]$')


def export(split: Split, layout: str, out: Path, data: Any = None) -> list[Path]:
    """Write a `layout` and return its top entries. `out` is a new file for "csv", and otherwise a folder."""
    if layout not in ("csv", *WRITERS):
        raise InputError(f"--format is {layout!r}. Choose one of 'csv', {', '.join(map(repr, WRITERS))}.")
    if layout == "csv":
        if out.exists():
            raise InputError(f"{out.absolute().parent} already holds {out.name!r}. Move it, or choose another --out.")
        refuse_inside(out, [Path(split.header[MAIN])] if MAIN in split.header else [])
        names = pl.Series([*split.classes, None], dtype=pl.String)
        lines = memberships(split)
        write_table(lines.select("id", label=names.gather(lines["label"]), split="subset"), out)
        return [out]
    source = rows_of(split, data)
    refuse_inside(out, source.paths.values())
    with staged(out) as draft:
        WRITERS[layout](split, source, draft)
        entries = sorted(entry.name for entry in draft.iterdir())
        swap(out, (), entries)
    return [out / name for name in entries]


def _folders(split: Split, source: Source, out: Path) -> None:
    """`labeled/CLASS/`, `val/CLASS/`, `test/CLASS/` and a flat `unlabeled/`, whose names and order hide the class."""
    if split.task != CLASSIFICATION or source.rows["picture"].has_nulls():
        raise InputError("--format folders is for picture files with one class each. Choose csv, coco, voc or usb.")
    if odd := [name for name in split.classes if NOT_A_FOLDER.search(name)]:
        raise InputError(f"The classes {first_few(odd)} cannot name folders. Rename them, or choose --format csv.")
    links = []
    for name, subset in split.subsets.items():
        if not len(subset):
            continue
        # Every class has a folder in every subset, or tools that count folders would shift the class ids.
        for folder in [""] if name == "unlabeled" else split.classes:
            (out / name / folder).mkdir(parents=True)
        paths = source.rows["picture"].gather(source.find(subset.ids))
        numbers = shuffled(len(subset), 0, EXPORT) if name == "unlabeled" else range(len(subset))
        for key, path, label, number in zip(subset.ids, map(Path, paths), subset.labels, numbers, strict=True):
            file = f"{number:07}{path.suffix}" if name == "unlabeled" else f"{number:07}_{path.name}"
            links.append((Path(name, split.classes[label] if label >= 0 else "", file).as_posix(), key))
            _link(path, out / links[-1][0])
    write_table(pl.DataFrame(sorted(links), ["link", "id"], orient="row"), out / "links.csv")


def _coco(split: Split, source: Source, out: Path) -> None:
    for name in split.subsets:
        (out / f"{name}.json").write_text(json.dumps(_document(split, source, name)))


def _mmdet(split: Split, source: Source, out: Path) -> None:
    """The COCO files under the names that mmdetection's semi-supervised configurations expect."""
    stem = source.paths[MAIN].stem
    share = re.fullmatch(r"fraction ([\d.e-]+)", split.header.get("labels", ""))
    if not share or split.header.get("version") != "1":
        raise InputError("--format mmdet names files by their percentage. Split with --fraction, or choose coco.")
    fold = f"{stem}.{split.header['seed']}@{100 * float(share[1]):g}"
    for name in split.subsets:
        file = f"{fold}.json" if name == "labeled" else f"{fold}-{name}.json"
        (out / file).write_text(json.dumps(_document(split, source, name)))


def _document(split: Split, source: Source, name: str) -> dict[str, Any]:
    if split.task != DETECTION:
        raise InputError(f"COCO files are for detection, and this split is for {split.task}. Choose another --format.")
    rows = source.rows[source.find(split.subsets[name].ids)]
    if name != "unlabeled":
        # A picture that nobody annotated would be scored as one that is known to be empty.
        rows = rows.drop_nulls("objects")
    parts = [(part.coco or {}, rows.filter(part=key)["position"].to_list()) for key, part in source.parts.items()]
    document = coco_subset(parts, annotated=name != "unlabeled")
    paths = (path for key in source.parts for path in rows.filter(part=key)["picture"])
    document["images"] = [_sized(image, path) for image, path in zip(document["images"], paths, strict=True)]
    return document


def _sized(image: dict[str, Any], path: str | None) -> dict[str, Any]:
    if image.get("width") or not path or not Path(path).is_file():
        return image
    from PIL import Image

    with reading(Path(path)), Image.open(path) as picture:
        return image | {"width": picture.width, "height": picture.height}


def _voc(split: Split, source: Source, out: Path) -> None:
    """Lists under `ImageSets/`, beside the pictures and annotations. For segmentation, UniMatch's lists too."""
    if split.task == CLASSIFICATION:
        raise InputError("VOC files are for detection and segmentation. Choose --format csv, folders or usb.")
    kind, suffix, lists = LAYOUT[split.task]
    stems = source.ids if source.parts[MAIN].voc else source.ids.str.replace(r"\.\w+$", "")
    if (odd := stems.is_duplicated() | stems.str.contains(r"^/|^\w:|(^|/)\.\.(/|$)")).any():
        raise InputError(f"{first_few(source.ids.filter(odd))} repeat or leave their folder, so cannot be VOC ids.")
    endings = source.rows["picture"].str.extract(r"(\.\w+)$").fill_null(".jpg")
    pictures, labels = f"{PICTURES}/" + stems + endings, f"{kind}/" + stems + suffix
    # UniMatch opens the masks of unlabelled pictures too, to find their borders.
    hidden = source.ids.is_in(split.unlabeled.ids.implode()) & ~source.ids.is_in(split.labeled.ids.implode())
    shown = source.known & ~hidden.to_numpy() if split.task == DETECTION else source.known
    boxes = {key: annotations_by_image(part.coco or {}) for key, part in source.parts.items()}
    for row, (key, position, path) in enumerate(source.rows.select("part", "position", "picture").iter_rows()):
        part = source.parts[key]
        if path:
            _link(Path(path), out / pictures[row])
        if shown[row] and part.voc:
            _link(part.voc / kind / (part.rows["id"][position] + suffix), out / labels[row])
        elif shown[row] and part.coco:
            image = part.coco["images"][position]
            (out / labels[row]).parent.mkdir(parents=True, exist_ok=True)
            (out / labels[row]).write_bytes(voc_annotation(image, boxes[key][image["id"]], part.coco["categories"]))
    (out / "ImageSets" / lists).mkdir(parents=True)
    for name, subset in split.subsets.items():
        rows = source.find(subset.ids)
        rows = rows if name == "unlabeled" else rows[source.known[rows]]
        _write_lines(out / "ImageSets" / lists / f"{name}.txt", stems.gather(rows))
        if split.task != DETECTION:
            _write_lines(out / f"{name}.txt", (pictures + " " + labels).gather(rows))


def _usb(split: Split, source: Source, out: Path) -> None:
    """Disjoint arrays of positions in the source's training set."""
    # Positions count the whole source, which may have gained rows that the split lacks.
    part = source.parts[MAIN].rows
    held = part["subset"].is_in(["val", "test"]).fill_null(False) if "subset" in part.columns else None
    training = part["id"] if held is None else part["id"].filter(~held)
    for name, file in (("labeled", "lb"), ("unlabeled", "ulb"), ("val", "val"), ("test", "test")):
        ids = split.subsets[name].ids
        if name == "unlabeled":
            ids = ids.filter(~ids.is_in(split.labeled.ids.implode()))
        positions = positions_of(ids, training)
        if name == "labeled" and positions.has_nulls():
            raise InputError("USB counts positions in the source's training set, and some labelled rows are not in it.")
        with writing(out / f"{file}_index.npy") as stream:
            np.save(stream, np.sort(positions.drop_nulls().to_numpy()))


def _link(origin: Path, link: Path) -> None:
    link.parent.mkdir(parents=True, exist_ok=True)
    try:
        link.symlink_to(origin)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise InputError(
            f"Cannot link to {origin}: {error.strerror}. Use a disk that has symbolic links (on Windows, turn on "
            "Developer Mode), or choose --format csv."
        ) from None


def _write_lines(path: Path, lines: pl.Series) -> None:
    path.write_bytes("".join(f"{line}\n" for line in lines).encode())


WRITERS: dict[str, Callable[[Split, Source, Path], None]] = {
    "folders": _folders,
    "coco": _coco,
    "mmdet": _mmdet,
    "voc": _voc,
    "usb": _usb,
}
