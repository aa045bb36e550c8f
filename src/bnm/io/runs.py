"""Run folders, in which a run replaces an earlier run's files and no others."""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from bnm.errors import InputError, first_few
from bnm.io.atomic import check_writable, refuse_input
from bnm.io.swap import files_in, inside, settled, staged, swap
from bnm.io.swap import recover as recover
from bnm.io.versions import damaged, read_document

MODEL = "model"
OUTPUTS = ("predictions.csv", "pseudo_labels.csv", "summary.json", "report.html", MODEL)
# The output that asks a person to write into it. Once they have, it is theirs.
SHEET = "review.csv"
RECORD = ".bnm-run.json"
FORMAT, VERSION = "bnm-run", 1


def check_out(out_dir: str | Path, inputs: Iterable[str | Path] = (), extra: Iterable[str] = ()) -> None:
    """Raise if a run into `out_dir` would replace an input or a file that no run wrote, or could not write there.

    `extra` names the files that the run will write beyond the usual ones.
    """
    out, inputs, extra = Path(out_dir), list(inputs), list(extra)
    check_writable(out)
    refuse_input(out, inputs)
    with settled(out):
        own, sheet = _recorded(out)
        for name in (*own, *OUTPUTS, *extra):
            refuse_input(out / name, inputs)
        _refuse_foreign(out, {*OUTPUTS, *extra} - {name.partition("/")[0] for name in own})
        _refuse_filled(out, sheet)


@contextmanager
def replacing_run(out_dir: str | Path, keep: bool = False) -> Iterator[Path]:
    """Yield an empty folder whose files replace the earlier run's in `out_dir` if the block ends well.

    Another run into the same folder waits until this block has ended. With `keep`, the earlier files stay unless
    one of the same name replaces them.
    """
    out = Path(out_dir)
    with staged(out) as staging:
        own, sheet = _recorded(out)
        _refuse_foreign(out, set(OUTPUTS) - {name.partition("/")[0] for name in own})
        yield staging
        new = files_in(staging)
        _refuse_foreign(out, set(new) - set(own))
        kept = [name for name in own if keep and name not in new and (out / name).is_file()]
        if SHEET not in kept:
            _refuse_filled(out, sheet)
            sheet = _digest(staging / SHEET)
        record = {"format": FORMAT, "version": VERSION, "files": new + kept, "sheet": sheet}
        (staging / RECORD).write_text(json.dumps(record, indent=1))
        swap(out, [*sorted(set(own) - set(kept)), RECORD], [*new, RECORD])


def _recorded(out: Path) -> tuple[list[str], str | None]:
    """The files that the earlier run wrote, as paths inside `out`, and the digest of its sheet."""
    if not (out / RECORD).exists():
        return [], None
    mend = "It tells a run's own files from yours, so choose another --out."
    record = read_document(out / RECORD, FORMAT, VERSION, mend)
    if (files := inside(out, record.get("files"))) is None:
        raise damaged(out / RECORD, mend)
    return files, record.get("sheet")


def _digest(path: Path) -> str | None:
    return hashlib.sha256(path.read_bytes()).hexdigest() if path.is_file() else None


def _refuse_filled(out: Path, sheet: str | None) -> None:
    if sheet and _digest(out / SHEET) not in (None, sheet):
        raise InputError(
            f"{out / SHEET} was edited and may hold labels, which a new run would replace. Move it out of the folder, "
            "and pass it as --labels."
        )


def _refuse_foreign(out: Path, names: Iterable[str]) -> None:
    if taken := sorted(name for name in names if os.path.lexists(out / name)):
        raise InputError(
            f"--out: {out} holds {first_few(taken)}, which no BNM run wrote. Move them, or choose another folder."
        )
