"""Files that appear whole or not at all, and never in the place of an input."""

import errno
import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from bnm.errors import InputError

NOT_ALLOWED = (errno.EACCES, errno.EPERM, errno.EROFS)


class WriteError(OSError):
    """A write that the system refused. The message names the output, the cause and the mend."""


@contextmanager
def writing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once the block has ended well."""
    check_file_out(path)
    draft = path.with_name(f".bnm-{secrets.token_hex(8)}.tmp")
    with naming(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("xb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
                # NumPy writes through a stream of its own, and does not say if its last block found no room.
                if os.fstat(file.fileno()).st_size < file.tell():
                    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            draft.replace(path)
        except BaseException:
            with suppress(OSError):
                draft.unlink()
            raise


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Turn a failed write into a WriteError that names `path`, rather than a draft of it or nothing at all."""
    try:
        yield
    except OSError as error:
        cause = error.__cause__ if isinstance(error, WriteError) and isinstance(error.__cause__, OSError) else error
        mend = "Check its permissions" if cause.errno in NOT_ALLOWED else "Check that its disk has free space"
        failure = WriteError(f"Cannot write {path}: {cause.strerror or cause}. {mend}, or choose another --out.")
        failure.errno = cause.errno
        raise failure from cause


def check_writable(folder: Path) -> None:
    """Raise unless `folder` can be written to or made, so that no work is done in vain."""
    nearest = next(place for place in (folder, *folder.absolute().parents) if os.path.exists(place))  # noqa: PTH110 (Path.exists raises where it may not look)
    if not nearest.is_dir():
        raise InputError(f"--out: {nearest} is a file. Name a folder.")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise InputError(f"--out: {nearest} is read-only. Choose another folder.")


def check_file_out(path: Path) -> None:
    check_writable(path.parent)
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file to write.")


def refuse_input(path: str | Path, inputs: Iterable[str | Path]) -> None:
    """Raise if `path` is one of the `inputs`, under any name or link."""
    path = Path(path)
    for source in map(Path, inputs):
        if path.exists() and source.exists() and path.samefile(source):
            raise InputError(f"Writing to {path} would change the input {source}. Choose another --out.")


def refuse_inside(out: Path, inputs: Iterable[Path]) -> None:
    """Raise if `out` is one of the `inputs`, or lies in one."""
    for source in inputs:
        if out.resolve().is_relative_to(source.resolve()):
            raise InputError(f"Writing to {out} would change the source {source}. Choose an --out outside it.")
