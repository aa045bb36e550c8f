"""`bnm split`, `bnm audit`, `bnm grow` and `bnm export`."""

import shlex
import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from bnm.cli.data import LabelFlags, with_flags
from bnm.cli.flags import SEEDS, Encoder, Encoding, Id, Json, Label
from bnm.cli.terminal import progress_bars, say, say_json
from bnm.errors import InputError

if TYPE_CHECKING:
    from bnm.datasets import Split

Folder = Annotated[Path, Argument(metavar="SPLIT", help="The folder that `bnm split` wrote.")]
Origin = Annotated[
    Path | None, Option(metavar="DATA", help="The split's source, if it has moved or the split does not name it.")
]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace the split that is in --out.")]
Author = Annotated[str | None, Option(metavar="NAME", help="A name for the files' headers.")]
GroupPattern = Annotated[
    str | None, Option(metavar="REGEX", help="The group from ids or paths, such as 'video(\\d+)'.")
]
Duplicates = Annotated[
    str | None, Option(metavar="NAME", help="Which copies to seek: near, exact or none.  [default: near]")
]
Images = Annotated[Path | None, Option(metavar="DIR", help="The folder that picture paths start from.")]


@with_flags
def split(
    source: Annotated[
        Path, Argument(metavar="SOURCE", help="Class folders, a table, an array, COCO JSON or a VOC folder.")
    ],
    out: Annotated[Path, Option(metavar="DIR", help="The folder for the split's lists.")],
    flags: LabelFlags,
    per_class: Annotated[list[int] | None, Option(metavar="N", help="Labels a class. Repeatable.")] = None,
    fraction: Annotated[
        list[float] | None, Option(metavar="SHARE", help="The share of rows to label. Repeatable.")
    ] = None,
    budget: Annotated[
        list[int] | None, Option(metavar="N", help="Labels in all, shared out by class size. Repeatable.")
    ] = None,
    cap: Annotated[int | None, Option(metavar="N", help="The most labels for the largest class.")] = None,
    preset: Annotated[
        str | None, Option(metavar="NAME", help="A benchmark's count, such as cifar10-40; or fixmatch.")
    ] = None,
    indices: Annotated[Path | None, Option(metavar="FILE", help="A published list of labelled rows.")] = None,
    labeled_in_pool: Annotated[
        bool, Option("--labeled-in-pool", help="List the labelled rows in the pool too.")
    ] = False,
    val: Annotated[float | None, Option(metavar="SHARE|N", help="The validation set's size.  [default: 0.1]")] = None,
    test: Annotated[
        float | None, Option(metavar="SHARE|N", help="The test set's size.  [default: 0.2, or the source's own]")
    ] = None,
    test_from: Annotated[Path | None, Option(metavar="DATA", help="A test set kept apart from the source.")] = None,
    unlabeled_from: Annotated[Path | None, Option(metavar="DATA", help="A pool kept apart from the source.")] = None,
    resplit: Annotated[bool, Option("--resplit", help="Cut afresh, ignoring the source's own sets.")] = False,
    seed: Annotated[list[int] | None, Option(metavar="N", help=f"{SEEDS} Repeatable.  [default: 0]")] = None,
    holdout_seed: Annotated[
        int | None, Option(metavar="N", help="The seed of val and test.  [default: the first --seed]")
    ] = None,
    group_pattern: GroupPattern = None,
    duplicates: Duplicates = None,
    scene: Annotated[str | None, Option(metavar="COL", help="Balance the pool by this column.")] = None,
    scene_clusters: Annotated[
        int | None, Option(metavar="N", help="Balance the pool by this many clusters, which --encoder may embed.")
    ] = None,
    encoder: Encoder = None,
    class_file: Annotated[
        Path | None, Option("--classes", metavar="FILE", help="A class_names.txt, in place of --class.")
    ] = None,
    images: Images = None,
    task: Annotated[str | None, Option(metavar="NAME", help="For VOC: detection or segmentation.")] = None,
    overwrite: Overwrite = False,
    author: Author = None,
) -> None:
    """Cut data into training and test rows that cannot leak.

    The subsets are labeled, unlabeled, val and test. Repeat a size or --seed for several splits.
    """
    own = {key: value for key, value in locals().items() if key not in ("flags", "class_file")}
    from bnm.api.splits import split_many

    if class_file and flags.classes:
        raise InputError("--class and --classes each declare the classes. Pass only one.")
    reading: dict[str, Any] = asdict(flags.options()) | {"classes": class_file or flags.classes or None}
    with progress_bars() as progress:
        made = split_many(**own, **reading, command=_command(), progress=progress)
    _say_written(made)


@with_flags
def audit(
    split: Annotated[
        Path, Argument(metavar="SPLIT", help="A folder of lists or of subsets, or a table with a column `split`.")
    ],
    flags: LabelFlags,
    source: Origin = None,
    as_json: Json = False,
    out: Annotated[
        list[Path] | None, Option(metavar="FILE", help="Also write the report, as .html, .json or .txt. Repeatable.")
    ] = None,
    shift: Annotated[bool, Option(help="Compare labelled with unlabelled rows, which --encoder may embed.")] = True,
    group_pattern: GroupPattern = None,
    duplicates: Duplicates = None,
    encoder: Encoder = None,
    images: Images = None,
) -> None:
    """Check a split for leaks, damage, imbalance and shift.

    A leak or an error exits 1.
    """
    own = {key: value for key, value in locals().items() if key not in ("flags", "as_json", "out")}
    from bnm.api import splits
    from bnm.datasets import is_split
    from bnm.io.runs import RECORD

    if (split / RECORD).exists() and not is_split(split):
        raise InputError(f"{split} is a run folder, not a split. For a run, use `bnm check` or `bnm certify`.")
    with progress_bars() as progress:
        report = splits.audit(**own, **asdict(flags.options()), progress=progress)
    for path in out or ():
        report.save(path)
    if as_json:
        say_json(report.to_dict())
    else:
        say("\n".join([str(report), *(f"Wrote {path}." for path in out or ())]))
    raise Exit(0 if report.passed else 1)


def grow(
    split: Folder,
    rows: Annotated[
        Path, Argument(metavar="FILE", help="A table of id,label; or of ids, whose labels the source holds.")
    ],
    out: Annotated[Path | None, Option(metavar="DIR", help="The new version's folder.  [default: SPLIT-v2]")] = None,
    reveal: Annotated[bool, Option("--reveal", help="Take the table's empty labels from the source.")] = False,
    source: Origin = None,
    overwrite: Overwrite = False,
    author: Author = None,
    id: Id = None,
    label: Label = None,
    encoding: Encoding = None,
) -> None:
    """Label more of a split's pool, as a new version.

    The earlier version, val and test stay as they are.
    """
    from bnm.api.splits import grow_split

    with progress_bars() as progress:
        grown = grow_split(
            split, rows, source, out=out, reveal=reveal, overwrite=overwrite, author=author, command=_command(),
            progress=progress, id=id, label=label, encoding=encoding,
        )  # fmt: skip
    _say_written([grown])


def export(
    split: Folder,
    format: Annotated[str, Option(metavar="NAME", help="csv, folders, coco, mmdet, voc or usb.")],
    out: Annotated[Path, Option(metavar="FILE|DIR", help="A new file for csv, and otherwise a folder.")],
    source: Origin = None,
) -> None:
    """Write a split in another tool's layout."""
    from bnm.api.splits import export_split

    say("\n".join(f"Wrote {path}." for path in export_split(split, format, out, source)))


def _say_written(made: list["Split"]) -> None:
    notes = dict.fromkeys(note for one in made for note in one.notes)
    say("\n".join([*notes, *(f"Wrote {one.folder}: {one.counts}; {len(one.classes):,} classes." for one in made)]))


def _command() -> str:
    return shlex.join(["bnm", *sys.argv[1:]])
