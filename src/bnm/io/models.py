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
from bnm.graph.threads import blocks, in_parallel
from bnm.io.atomic import writing
from bnm.io.runs import MODEL, recover
from bnm.io.versions import damaged, read_document

MANIFEST = "manifest.json"
FORMAT, VERSION = "bnm-model", 1
MEND = "Copy the model again, or rerun."
# Bytes that one core hashes at a time.
HASHED_BYTES = 2**23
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
            if not _link(array, folder / files[name]):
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
            raise damaged(folder / file, MEND) from None
    return document["model"], arrays


def fingerprint(array: np.ndarray) -> str:
    """A SHA-256 of the array's type, shape and values."""
    rows = np.atleast_1d(array)

    def digest(block: slice) -> bytes:
        return hashlib.sha256(np.ravel(rows[block]).view(np.uint8).data).digest()

    parts = in_parallel(digest, blocks(len(rows), HASHED_BYTES // (rows[:1].nbytes or 1) + 1))
    return hashlib.sha256(f"{array.dtype.str} {array.shape}".encode() + b"".join(parts)).hexdigest()


def intact(name: str, array: np.ndarray) -> bool:
    """Whether an array from `load_arrays` still has the values that its file is named for."""
    stored = _mapped_file(array)
    return stored is not None and stored.name == _file_name(name, array)


def _file_name(name: str, array: np.ndarray) -> str:
    return f"{re.sub(r'[^A-Za-z0-9_-]', '_', name)[:64]}-{fingerprint(array)[:16]}.npy"


def _mapped_file(array: np.ndarray) -> Path | None:
    mapped = array if isinstance(array, np.memmap) else array.base
    return Path(mapped.filename) if isinstance(mapped, np.memmap) and mapped.filename else None


def _link(array: np.ndarray, path: Path) -> bool:
    """Give a loaded array's file a second name, which spares writing it again. False where that cannot be done."""
    stored = _mapped_file(array)
    if stored is None or stored.name != path.name:
        return False
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.hardlink_to(stored)
    except OSError:
        return False
    return True


def _read_manifest(folder: Path) -> dict[str, Any]:
    document = read_document(folder / MANIFEST, FORMAT, VERSION, MEND)
    files = document.get("arrays")
    if not isinstance(document.get("model"), dict) or not isinstance(files, dict):
        raise damaged(folder / MANIFEST, MEND)
    if not all(isinstance(file, str) and OWN_FILE.fullmatch(file) for file in files.values()):
        raise damaged(folder / MANIFEST, MEND)
    return document


def _earlier_files(folder: Path) -> set[str]:
    """The arrays' files of the model in `folder`. Raises if the folder is someone else's."""
    if (folder / MANIFEST).exists():
        return set(_read_manifest(folder)["arrays"].values())
    if folder.is_file() or (folder.exists() and not all(OWN_FILE.fullmatch(path.name) for path in folder.iterdir())):
        raise InputError(f"{folder} exists and is not a saved model. Choose a new or empty folder.")
    return set()
