"""Several files that enter a folder together, or not at all."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from bnm.errors import InputError


def refuse_inside(out: Path, inputs: Iterable[Path]) -> None:
    """Raise if `out` is one of the `inputs`, or lies in one."""
    for source in inputs:
        if out.resolve().is_relative_to(source.resolve()):
            raise InputError(f"Writing to {out} would change the source {source}. Choose an --out outside it.")


@contextmanager
def staged(out: Path, replaces: Iterable[str] = ()) -> Iterator[Path]:
    """Yield an empty folder. If the block ends well, its entries move to `out`, and those in `replaces` leave it."""
    new = not out.exists()
    moves: list[tuple[Path, Path]] = []
    try:
        out.mkdir(parents=True, exist_ok=True)
        work = Path(tempfile.mkdtemp(prefix=".bnm-", dir=out))
    except OSError as error:
        raise InputError(f"Cannot write to {out}: {error.strerror}. Choose another --out.") from None
    try:
        (draft := work / "new").mkdir()
        yield draft
        plan = [(out / name, work / name) for name in replaces if os.path.lexists(out / name)]
        for origin, target in [*plan, *((entry, out / entry.name) for entry in draft.iterdir())]:
            if os.path.lexists(target):
                raise InputError(f"{target} exists. Move it, or choose another --out.")
            moves.append((origin.rename(target), origin))
    except BaseException:
        for target, origin in reversed(moves):
            target.rename(origin)
        raise
    finally:
        shutil.rmtree(work)
        if new:
            with suppress(OSError):
                out.rmdir()  # only if it is still empty
