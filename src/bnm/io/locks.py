"""One writer to a folder at a time. The system frees the lock of a process that dies."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

LOCK = ".bnm-lock"
# A folder may come from someone else, with a link under the lock's name.
FLAGS = os.O_RDONLY | os.O_CREAT | getattr(os, "O_NOFOLLOW", 0)
# Waits that may end on a deleted file. Far more than there are writers, but a vanished folder must not hang us.
TRIES = 10_000


@contextmanager
def folder_lock(folder: Path) -> Iterator[None]:
    """Make `folder` and wait for it. The lock's file is deleted afterwards, since other tools list the folder."""
    from filelock import FileLock

    path = folder / LOCK
    for _ in range(TRIES):
        folder.mkdir(parents=True, exist_ok=True)
        with ExitStack() as held:
            # The last holder deleted its file, and a lock on that one would keep nobody out. If the same file is at
            # the path before and after the wait, it is the one that was locked.
            try:
                before = os.open(path, FLAGS, 0o666)
                held.callback(os.close, before)
                held.enter_context(FileLock(path))
                if not os.path.samestat(os.fstat(before), path.stat()):
                    continue
            except FileNotFoundError:
                continue
            try:
                yield
            finally:
                with suppress(OSError):
                    path.unlink()
            return
    raise OSError("its lock cannot be taken")
