"""One writer to a folder at a time. The system frees the lock of a process that dies."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

LOCK = ".bnm-lock"


@contextmanager
def folder_lock(folder: Path) -> Iterator[None]:
    """Make `folder`, and wait for its lock."""
    from filelock import FileLock

    with FileLock(folder / LOCK):
        try:
            yield
        finally:
            # Other tools list the folder, so the file goes. That is safe while it is held: a waiter that locks a
            # deleted file tries again (filelock 4.7 does).
            with suppress(OSError):
                (folder / LOCK).unlink()
