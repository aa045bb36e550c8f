"""Run folders, in which a run replaces an earlier run's files and no others.

A run is written into a hidden staging folder, under a lock. Then the earlier files move to an undo folder, the new
ones move into place, and deleting the undo folder's plan ends the swap. While a plan exists, `recover` can roll back.
"""

import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path, PurePosixPath

from bnm.errors import InputError, first_few
from bnm.io.atomic import refuse_input, writing

MODEL = "model"
OUTPUTS = ("predictions.csv", "pseudo_labels.csv", "summary.json", "report.html", MODEL)
RECORD, LOCK, STAGING, UNDO, PLAN = ".bnm-run.json", ".bnm-lock", ".bnm-staging", ".bnm-undo", ".bnm-plan.json"
FORMAT, VERSION = "bnm-run", 1


def check_out(out_dir: str | Path, inputs: Iterable[str | Path] = (), extra: Iterable[str] = ()) -> None:
    """Raise if a run into `out_dir` would replace an input or a file that no run wrote, or could not write there.

    `extra` names the files that the run will write beyond the usual ones.
    """
    out, inputs = Path(out_dir), list(inputs)
    nearest = next(folder for folder in (out, *out.absolute().parents) if folder.exists())
    if not nearest.is_dir():
        raise InputError(f"--out: {nearest} is a file. Name a folder.")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise InputError(f"--out: {nearest} is read-only. Choose another folder.")
    refuse_input(out, inputs)
    # The lock is taken only in a folder that has one, so that a check leaves nothing behind.
    with _locked(out) if (out / LOCK).exists() else nullcontext():
        own = _recorded(out)
        for name in (*own, *OUTPUTS, *extra):
            refuse_input(out / name, inputs)
        _refuse_foreign(out, {*OUTPUTS, *extra} - {name.partition("/")[0] for name in own})


@contextmanager
def replacing_run(out_dir: str | Path, keep: bool = False) -> Iterator[Path]:
    """Yield an empty folder whose files replace the earlier run's in `out_dir` if the block ends well.

    Another run into the same folder waits until this block has ended. With `keep`, the earlier files stay unless
    one of the same name replaces them.
    """
    out = Path(out_dir)
    check_out(out)
    out.mkdir(parents=True, exist_ok=True)
    with _locked(out):
        try:
            (out / STAGING).mkdir()
            yield out / STAGING
            _swap(out, keep)
        finally:
            _roll_back(out)


def recover(out_dir: Path) -> None:
    """Wait for a swap that is under way, or undo one whose process was killed."""
    if (out_dir / UNDO / PLAN).exists():
        with _locked(out_dir):
            pass


@contextmanager
def _locked(out: Path) -> Iterator[None]:
    from filelock import FileLock

    with FileLock(out / LOCK):
        _roll_back(out)
        yield


def _recorded(out: Path) -> list[str]:
    """The files that the earlier run wrote, as paths inside `out`."""
    if not (out / RECORD).exists():
        return []
    try:
        record = json.loads((out / RECORD).read_bytes())
        if record["format"] == FORMAT and record["version"] <= VERSION:
            return _inside(out, record["files"])
    except (ValueError, KeyError, TypeError):
        pass
    raise InputError(f"--out: {out / RECORD} is damaged or from a newer BNM. Upgrade, or choose another folder.")


def _inside(out: Path, names: list[str]) -> list[str]:
    """The names that stay inside `out`. A folder may come from someone else, and its record must not reach further."""
    base = out.resolve()
    return [name for name in names if ".." not in name.split("/") and base in _place(base / name).parents]


def _place(path: Path) -> Path:
    return path.parent.resolve() / path.name


def _refuse_foreign(out: Path, names: Iterable[str]) -> None:
    if taken := sorted(name for name in names if os.path.lexists(out / name)):
        raise InputError(
            f"--out: {out} holds {first_few(taken)}, which no BNM run wrote. Move them, or choose another folder."
        )


def _swap(out: Path, keep: bool) -> None:
    staging, undo = out / STAGING, out / UNDO
    new = sorted(path.relative_to(staging).as_posix() for path in staging.rglob("*") if not path.is_dir())
    old = [name for name in _recorded(out) if (out / name).is_file()]
    _refuse_foreign(out, set(new) - set(old))
    kept = sorted(set(old) - set(new)) if keep else []
    old = [name for name in old if name not in kept]
    for name in new:
        with (staging / name).open("r+b") as file:
            os.fsync(file.fileno())
    with writing(staging / RECORD) as record:
        record.write(json.dumps({"format": FORMAT, "version": VERSION, "files": new + kept}, indent=1).encode())
    new.append(RECORD)
    if (out / RECORD).exists():
        old.append(RECORD)
    with writing(undo / PLAN) as plan:
        plan.write(json.dumps({"added": sorted(set(new) - set(old)), "old": old}).encode())
    for name in old:
        _move(out / name, undo / name)
    for name in new:
        _move(staging / name, out / name)
    (undo / PLAN).unlink()
    _prune(out, old)


def _roll_back(out: Path) -> None:
    """Undo an unfinished swap, and clear away the working folders. Safe to repeat after an interruption."""
    undo = out / UNDO
    if (undo / PLAN).exists():
        plan = json.loads((undo / PLAN).read_bytes())
        added = _inside(out, plan["added"])
        for name in added:
            if not (out / STAGING / name).exists():
                (out / name).unlink(missing_ok=True)
        for name in _inside(out, plan["old"]):
            if (undo / name).exists():
                _move(undo / name, out / name)
        _prune(out, added)
        (undo / PLAN).unlink()
    for folder in (undo, out / STAGING):
        shutil.rmtree(folder, ignore_errors=True)


def _move(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    source.replace(target)


def _prune(out: Path, names: list[str]) -> None:
    """Remove the folders of these files where they are now empty."""
    for folder in sorted({parent for name in names for parent in PurePosixPath(name).parents[:-1]}, reverse=True):
        with suppress(OSError):
            (out / folder).rmdir()
