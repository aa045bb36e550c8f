"""What a folder of pictures or shards holds."""

import os
import re
from pathlib import Path

import polars as pl

from bnm.errors import InputError
from bnm.io.runs import RECORD
from bnm.io.tables import file_format

PICTURE_NAME = r"(?i)\.(jpe?g|jfif|png|bmp|gif|webp|tiff?|avif|hei[cf]|p[pg]m)$"
# Top-level folders whose name is a part of the layout, and so never a class.
PARTS = {"labeled": "labeled", "labelled": "labeled", "unlabeled": "unlabeled", "unlabelled": "unlabeled"}
# These are parts only beside a folder of training pictures. Otherwise `train` may be a class, as in a set of vehicles.
HELD_OUT = {"val": "val", "valid": "val", "validation": "val", "test": "test"}
PICTURE_COLUMN = "image"


def list_files(folder: Path) -> list[str]:
    """The files under `folder`, relative to it, with numbers in order. Hidden files and runs are passed over."""

    def refuse(error: OSError) -> None:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}.")

    found = []
    for parent, folders, files in os.walk(folder, onerror=refuse, followlinks=True):
        here = Path(parent)
        if RECORD in files and here != folder:
            folders.clear()
            continue
        # A link back to an enclosing folder would be followed without end.
        inner = (name for name in folders if not here.resolve().is_relative_to((here / name).resolve()))
        folders[:] = [name for name in inner if not name.startswith((".", "__MACOSX", "@eaDir"))]
        found += [(here / name).relative_to(folder).as_posix() for name in files if not name.startswith((".", "~$"))]
    return sorted(found, key=lambda name: (re.sub(r"\d+", lambda digits: digits[0].zfill(20), name), name))


def is_picture(name: str) -> bool:
    """Whether the file's name is that of a picture."""
    return re.search(PICTURE_NAME, name) is not None


def shard_paths(folder: Path, files: list[str]) -> list[Path]:
    """The tables or arrays directly in `folder`, which must all be of one format."""
    paths = [folder / name for name in files if "/" not in name and name[0] != "_" and file_format(Path(name))]
    paths = [path for path in paths if path.suffix.lower() != ".txt"]  # a README, not a shard
    if not paths:
        raise InputError(f"{folder} holds no pictures, and no tables or arrays directly in it.")
    other = next((path for path in paths if file_format(path) != file_format(paths[0])), None)
    if other:
        raise InputError(
            f"{folder} holds files of several formats, such as {paths[0].name} and {other.name}. Name one file, or "
            "keep the shards in a folder of their own."
        )
    return paths


def picture_tables(pictures: list[str]) -> dict[str, pl.DataFrame]:
    """Frames of id, label and path: the pictures to learn from under `""`, and any under `"val"` and `"test"`."""
    paths = [name.split("/") for name in pictures]
    tops = {path[0].lower() for path in paths if len(path) > 1}
    parts = dict(PARTS)
    if any(len(path) > 2 and path[0].lower() == "train" for path in paths) and tops <= {"train", *PARTS, *HELD_OUT}:
        parts["train"] = "labeled"
    if any(parts.get(top) == "labeled" for top in tops):
        parts |= HELD_OUT

    rows: dict[str, list[tuple[str, str | None, str]]] = {"": []}
    for name, path in zip(pictures, paths, strict=True):
        part = parts.get(path[0].lower())
        inside = path[1:] if part else path
        label = inside[0] if len(inside) > 1 and part != "unlabeled" else None
        rows.setdefault(part if part in ("val", "test") else "", []).append((name, label, name))
    schema = dict.fromkeys(("id", "label", PICTURE_COLUMN), pl.String)
    return {part: pl.DataFrame(found, schema=schema, orient="row") for part, found in rows.items()}
