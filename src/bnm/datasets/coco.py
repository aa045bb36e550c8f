"""COCO's JSON files of pictures and their objects."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import polars as pl

from bnm.datasets.parts import DETECTION, Part, SourceOptions
from bnm.datasets.tabular import located
from bnm.errors import InputError, first_few
from bnm.io.tables import reading


def read_coco(path: Path, options: SourceOptions) -> Part | None:
    """The file's pictures, or None if it is some other JSON. A picture with no annotation is known to be empty."""
    with reading(path):
        content = path.read_bytes()
        if b'"images"' not in content and not content.startswith((b"\xff\xfe", b"\xfe\xff")):
            return None
        try:
            document = json.loads(content)
        except json.JSONDecodeError as error:
            if error.msg == "Extra data":  # JSON Lines
                return None
            raise
    if not isinstance(document, dict) or "images" not in document or not {"annotations", "categories"} & set(document):
        return None
    try:
        return _part(document, path, options)
    except UnicodeEncodeError as error:  # JSON can escape half of a surrogate pair, which no text can hold.
        raise InputError(f"{path} holds {error.object!a}, which is not valid Unicode. Mend that name.") from None
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(
            f"{path} is not whole COCO ({error!r}): images need an id and a file_name, categories an id and a name, "
            "and annotations an id, an image_id and a category_id."
        ) from None


def _part(document: dict[str, Any], path: Path, options: SourceOptions) -> Part:
    images, annotations = document["images"], document.get("annotations") or []
    if not images:
        raise InputError(f"{path} lists no images.")
    for kind, items in (("images", images), ("categories", document["categories"]), ("annotations", annotations)):
        _refuse_repeats((item["id"] for item in items), f"{path} repeats the ids of the {kind}")
    categories = sorted(document["categories"], key=lambda item: item["id"])
    names = {item["id"]: str(item["id"] if item["name"] is None else item["name"]).strip() for item in categories}
    uses = Counter(names.values())
    names = {key: name if uses[name] == 1 else f"{name} ({key})" for key, name in names.items()}
    objects: dict[Any, set[str]] = {image["id"]: set() for image in images}
    for field, known in (("image_id", objects), ("category_id", names)):
        if unknown := list(dict.fromkeys(item[field] for item in annotations if item[field] not in known)):
            raise InputError(f"Annotations in {path} have the {field} {first_few(unknown)}, which it does not list.")
    for item in annotations:
        objects[item["image_id"]].add(names[item["category_id"]])

    files = pl.Series([str(image["file_name"]).replace("\\", "/") for image in images])
    rows = {
        "id": files if files.n_unique() == len(files) else pl.Series([str(image["id"]) for image in images]),
        "objects": pl.Series(
            [sorted(found) if annotations else None for found in objects.values()], dtype=pl.List(str)
        ),
    }
    for role, key in (("group", options.read.group), ("scene", options.scene)):
        if key and not any(key in image for image in images):
            raise InputError(f"--{role}: the images of {path} have no {key!r}, only {first_few(images[0])}.")
        if key:
            rows[role] = pl.Series(
                [None if image.get(key) is None else str(image[key]) for image in images], dtype=pl.String
            )
    # COCO keeps annotations/instances_train2017.json beside train2017/.
    places = [Path(), Path("images"), Path(path.stem.rpartition("_")[2])]
    folders = [above / place for above in (path.parent, path.absolute().parent.parent) for place in places]
    paths = located(files, [Path(options.images)] if options.images else folders)
    notes: tuple[str, ...] = ()
    if options.images or any(Path(name).is_file() for name in paths.gather_every(len(paths) // 20 + 1)):
        rows["picture"] = paths
    else:
        notes = (f"The pictures of {path.name} were not found, so copies were not sought. Pass --images FOLDER.",)
    return Part(pl.DataFrame(rows), tuple(names.values()), task=DETECTION, coco=document, notes=notes)


def coco_subset(parts: Iterable[tuple[dict[str, Any], list[int]]], annotated: bool) -> dict[str, Any]:
    """One document of the chosen images of several, with their ids kept. The first gives the other keys."""
    whole: dict[str, Any] = {}
    for document, rows in parts:
        whole = whole or {"info": {}, "licenses": [], **document, "images": [], "annotations": []}
        images = [document["images"][row] for row in rows]
        whole["images"] += images
        if annotated and images:
            listed = [{item["id"]: item["name"] for item in side["categories"]} for side in (document, whole)]
            if odd := sorted(name for _, name in listed[0].items() - listed[1].items()):
                raise InputError(f"The COCO files give the categories {first_few(odd)} different ids. Make them agree.")
            chosen = {image["id"] for image in images}
            whole["annotations"] += [item for item in document.get("annotations") or [] if item["image_id"] in chosen]
    for kind in ("images", "annotations"):
        _refuse_repeats((item["id"] for item in whole[kind]), f"The COCO files share the ids of the {kind}")
    return whole


def annotations_by_image(document: dict[str, Any]) -> dict[Any, list[dict[str, Any]]]:
    found = defaultdict(list)
    for item in document.get("annotations") or []:
        found[item["image_id"]].append(item)
    return found


def _refuse_repeats(ids: Iterable[Any], message: str) -> None:
    if repeated := [key for key, count in Counter(ids).items() if count > 1]:
        raise InputError(f"{message} {first_few(repeated)}. Give each its own.")
