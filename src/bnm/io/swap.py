"""Several files that enter a folder together, or not at all.

They are written into a hidden staging folder, under a lock. Then the earlier files move to an undo folder, the new
ones move into place, and deleting the undo folder's plan ends the swap. While a plan exists, `recover` can roll back.
"""

import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path, PurePosixPath

from bnm.errors import InputError, first_few
from bnm.io.atomic import check_writable, naming, writing
from bnm.io.locks import folder_lock
from bnm.io.versions import damaged, read_document

STAGING, UNDO, PLAN = ".bnm-staging", ".bnm-undo", ".bnm-plan.json"
FORMAT, VERSION = "bnm-swap", 1


@contextmanager
def staged(out: Path) -> Iterator[Path]:
    """Yield an empty folder to write into. Whatever `swap` has not moved into `out` by the block's end is dropped.

    Another writer into the same folder waits until this block has ended.
    """
    check_writable(out)
    is_new = not out.exists()
    try:
        with _locked(out):
            try:
                (out / STAGING).mkdir()
                yield out / STAGING
            finally:
                _roll_back(out)
    finally:
        if is_new:
            with suppress(OSError):
                out.rmdir()  # only if it is still empty


def swap(out: Path, old: Iterable[str], new: Iterable[str]) -> None:
    """Inside `staged`: drop the files `old` from `out`, and move the staged entries `new` there, all or none."""
    staging, undo = out / STAGING, out / UNDO
    old, new = [name for name in old if (out / name).is_file()], list(new)
    added = sorted(set(new) - set(old))
    if taken := [name for name in added if os.path.lexists(out / name)]:
        raise InputError(f"{out} already holds {first_few(taken)}. Move them, or choose another --out.")
    for name in new:
        if (staging / name).is_file():
            with (staging / name).open("r+b") as file:
                os.fsync(file.fileno())
    with writing(undo / PLAN) as plan:
        plan.write(json.dumps({"format": FORMAT, "version": VERSION, "added": added, "old": old}).encode())
    for name in old:
        _move(out / name, undo / name)
    for name in new:
        _move(staging / name, out / name)
    (undo / PLAN).unlink()
    _prune(out, old)


def files_in(folder: Path) -> list[str]:
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if not path.is_dir())


def recover(out_dir: Path) -> None:
    """Wait for a swap that is under way, or undo one whose process was killed."""
    if (out_dir / UNDO / PLAN).exists():
        with _locked(out_dir):
            pass


@contextmanager
def settled(out: Path) -> Iterator[None]:
    """A block in which nothing is swapped."""
    with _locked(out) if out.exists() else nullcontext():
        yield


def inside(out: Path, names: object) -> list[str] | None:
    """The stored `names` that stay inside `out`, or None if they are no list of names.

    A folder may come from someone else, and what it records must not reach further.
    """
    if not isinstance(names, list) or not all(isinstance(name, str) and "\0" not in name for name in names):
        return None
    base = out.resolve()
    return [name for name in names if ".." not in name.split("/") and base in _place(base / name).parents]


def _place(path: Path) -> Path:
    return path.parent.resolve() / path.name


@contextmanager
def _locked(out: Path) -> Iterator[None]:
    with naming(out), folder_lock(out):
        _roll_back(out)
        yield


def _roll_back(out: Path) -> None:
    """Undo an unfinished swap, and clear away the working folders. Safe to repeat after an interruption."""
    staging, undo = out / STAGING, out / UNDO
    if (undo / PLAN).exists():
        mend = f"The earlier files are in {undo}: move them back, then delete that folder."
        plan = read_document(undo / PLAN, FORMAT, VERSION, mend)
        added, old = inside(out, plan.get("added")), inside(out, plan.get("old"))
        if added is None or old is None:
            raise damaged(undo / PLAN, mend)
        for name in inside(staging, added) or ():
            if os.path.lexists(out / name) and not os.path.lexists(staging / name):
                _move(out / name, staging / name)
        for name in old:
            if os.path.lexists(undo / name):
                _move(undo / name, out / name)
        _prune(out, added)
        (undo / PLAN).unlink()
    for folder in (undo, staging):
        shutil.rmtree(folder, ignore_errors=True)


def _move(source: Path, target: Path) -> None:
    if not target.parent.is_dir():
        target.parent.mkdir(parents=True)
    source.replace(target)


def _prune(out: Path, names: list[str]) -> None:
    """Remove the folders of these files where they are now empty."""
    for folder in sorted({parent for name in names for parent in PurePosixPath(name).parents[:-1]}, reverse=True):
        with suppress(OSError):
            (out / folder).rmdir()
