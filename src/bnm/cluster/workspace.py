"""A run's unfinished work, kept inside its folder until every shard is done. Then all outputs appear at once."""

import hashlib
import json
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from bnm.cluster.connection import RESUME, Cluster
from bnm.errors import InputError
from bnm.io.atomic import writing
from bnm.io.swap import recover
from bnm.io.versions import read_document

WORK, LOCK, MARKER = ".bnm-work", ".bnm-work.lock", "unfinished.json"
FORMAT, VERSION = "bnm-unfinished", 1


@dataclass(frozen=True)
class Workspace:
    out: Path
    token: str  # of this run, in the marker

    @property
    def work(self) -> Path:
        return self.out / WORK

    def is_mine(self) -> bool:
        """False on a machine with another folder at this path, and in a task that has outlived its run."""
        try:
            return self.token.encode() in (self.out / MARKER).read_bytes()
        except OSError:
            return False

    def require(self) -> None:
        if not self.is_mine():
            raise InputError(f"A worker cannot see {self.out / MARKER}. Mount the folder at that path on every worker.")


@contextmanager
def working_in(out: Path) -> Iterator[Workspace]:
    """The marker stands in `out` until the block has ended well, or has failed with nothing worth keeping."""
    from filelock import FileLock, Timeout

    space = Workspace(out.resolve(), secrets.token_hex(16))
    marker, lock = space.out / MARKER, FileLock(space.out / LOCK)
    resumed = _marked(marker)
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise InputError(f"--out: another run is writing into {out}. Wait for it, or choose another folder.") from None
    try:
        recover(space.out)
        message = f"A run into this folder is under way, or was cut short. Any outputs are an earlier run's. {RESUME}"
        with writing(marker) as file:
            document = {"format": FORMAT, "version": VERSION, "message": message, "token": space.token}
            file.write(json.dumps(document, indent=1).encode())
        yield space
        marker.unlink()
        shutil.rmtree(space.work, ignore_errors=True)
    except InputError:
        if not resumed and not space.work.exists():
            marker.unlink(missing_ok=True)
        raise
    finally:
        lock.release()


def require_shared(cluster: Cluster, space: Workspace, paths: list[Path]) -> None:
    sizes = {path: path.stat().st_size for path in (paths[0], paths[-1])}
    for worker, unseen in cluster.everywhere(_unseen, space, sizes).items():
        if unseen:
            raise InputError(
                f"The worker {worker} cannot {unseen}. The shards and --out must be on a file system that every "
                "worker has, at the same paths as this machine."
            )


def fingerprint(*parts: object) -> str:
    """A name for whatever these JSON values, paths and bytes determine."""

    def plain(value: object) -> str:
        return hashlib.sha256(value).hexdigest() if isinstance(value, bytes) else str(value)

    return hashlib.sha256(json.dumps(parts, default=plain).encode()).hexdigest()[:32]


def link(source: Path, target: Path) -> None:
    """The same bytes under a second name. The first stays, so that a failure later on loses nothing."""
    target.parent.mkdir(parents=True, exist_ok=True)
    target.unlink(missing_ok=True)
    try:
        os.link(source, target)
    except OSError:  # Mounted object stores and some network shares have no hard links.
        with source.open("rb") as original, writing(target) as copy:
            shutil.copyfileobj(original, copy)


def _unseen(space: Workspace, sizes: dict[Path, int]) -> str | None:
    for path, size in sizes.items():
        if not (os.access(path, os.R_OK) and path.stat().st_size == size):
            return f"see {path}"
    return None if space.is_mine() and os.access(space.out, os.W_OK) else f"write into {space.out}"


def _marked(marker: Path) -> bool:
    if not os.path.lexists(marker):
        return False
    read_document(marker, FORMAT, VERSION, "If it is not BNM's, move it or choose another --out. Else delete it.")
    return True
