"""Files that appear whole or not at all, and never in the place of an input."""

import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from bnm.errors import InputError


@contextmanager
def writing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once the block has ended well."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file to write.")
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".bnm-{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def refuse_input(path: str | Path, inputs: Iterable[str | Path]) -> None:
    """Raise if `path` is one of the `inputs`, under any name or link."""
    path = Path(path)
    for source in map(Path, inputs):
        if path.exists() and source.exists() and path.samefile(source):
            raise InputError(f"Writing to {path} would change the input {source}. Choose another --out.")
