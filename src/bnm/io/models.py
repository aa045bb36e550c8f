"""Saved models: a JSON manifest beside `.npy` files. Loading runs no code.

Each array's file is named for its content, so a save never changes a file that the earlier manifest names, and
replacing the manifest switches from one model to the next in one step.
"""

import hashlib
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from bnm.errors import InputError, first_few
from bnm.io.atomic import writing
from bnm.io.runs import MODEL, recover

MANIFEST = "manifest.json"
FORMAT, VERSION = "bnm-model", 1
# The names of our own files, among them those that a killed save leaves behind.
OWN_FILE = re.compile(r"[\w.-]*-[0-9a-f]{16}\.npy|\.bnm-[0-9a-f]{16}\.tmp")


def save_arrays(folder: str | Path, manifest: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> None:
    """Save a model, whole or not at all, into a folder that is new, empty, or holds an earlier one."""
    folder = Path(folder)
    earlier = _earlier_files(folder)
    plain = {name: np.asarray(array) for name, array in arrays.items()}
    if pickled := [name for name, array in plain.items() if array.dtype.hasobject]:
        raise TypeError(f"Arrays of Python objects cannot be saved: {first_few(pickled)}.")
    files = {name: _file_name(name, array) for name, array in plain.items()}
    document = json.dumps({"format": FORMAT, "version": VERSION, "arrays": files, "model": dict(manifest)}, indent=1)
    try:
        for name, array in plain.items():
            with writing(folder / files[name]) as file:
                np.save(file, array, allow_pickle=False)
        with writing(folder / MANIFEST) as file:
            file.write(document.encode())
    finally:
        for unused in (earlier | set(files.values())) - _earlier_files(folder):
            (folder / unused).unlink(missing_ok=True)


def load_arrays(folder: str | Path) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """The manifest and the read-only, memory-mapped arrays of a saved model, or of a run folder's model."""
    given = Path(folder)
    for run in (given, given.parent):
        recover(run)
    folder = given / MODEL if (given / MODEL / MANIFEST).exists() else given
    if not (folder / MANIFEST).exists():
        raise InputError(f"{given} holds no saved model. Name the folder that `bnm run --out` wrote.")
    document = _read_manifest(folder)
    arrays: dict[str, np.ndarray] = {}
    for name, file in document["arrays"].items():
        try:
            arrays[name] = np.lib.format.open_memmap(folder / file, mode="r")
        except (OSError, ValueError, EOFError):
            raise _damaged(folder / file) from None
    return document["model"], arrays


def _file_name(name: str, array: np.ndarray) -> str:
    digest = hashlib.sha256(f"{name} {array.dtype.str} {array.shape}".encode())
    digest.update(np.ravel(array).view(np.uint8).data)
    return f"{re.sub(r'[^A-Za-z0-9_-]', '_', name)[:64]}-{digest.hexdigest()[:16]}.npy"


def _damaged(path: Path) -> InputError:
    return InputError(f"{path} is missing, cut short or not part of a BNM model. Copy the model again, or rerun.")


def _read_manifest(folder: Path) -> dict[str, Any]:
    try:
        document = json.loads((folder / MANIFEST).read_bytes())
        newer = document["format"] == FORMAT and document["version"] > VERSION
        sound = newer or (
            document["format"] == FORMAT
            and isinstance(document["model"], dict)
            and all(OWN_FILE.fullmatch(file) for file in document["arrays"].values())
        )
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        sound = False
    if not sound:
        raise _damaged(folder / MANIFEST)
    if newer:
        raise InputError(
            f"{folder} was saved by a newer BNM, in format version {document['version']}; this one reads up to "
            f"version {VERSION}. Upgrade bnm-labels."
        )
    return document


def _earlier_files(folder: Path) -> set[str]:
    """The arrays' files of the model in `folder`. Raises if the folder is someone else's."""
    if (folder / MANIFEST).exists():
        return set(_read_manifest(folder)["arrays"].values())
    if folder.is_file() or (folder.exists() and not all(OWN_FILE.fullmatch(path.name) for path in folder.iterdir())):
        raise InputError(f"{folder} exists and is not a saved model. Choose a new or empty folder.")
    return set()
