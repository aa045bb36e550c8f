"""The commands `split`, `audit`, `grow` and `export`."""

import shlex
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from bnm.cli.data import pairs
from bnm.cli.terminal import progress_bars, say, say_json

Folder = Annotated[Path, Argument(metavar="SPLIT", help="The split's folder.")]
Origin = Annotated[Path | None, Option(help="The split's source, if it has moved or the split does not name it.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace the split that is in --out.")]
Author = Annotated[str | None, Option(help="A name for the files' headers.")]
Group = Annotated[str | None, Option(help="A column, such as a patient's id, whose rows never straddle subsets.")]
GroupPattern = Annotated[str | None, Option(help="The group from ids or paths, such as 'video(\\d+)'.")]
Duplicates = Annotated[str | None, Option(help="Which copies to seek: near (the default), exact or none.")]
Encoder = Annotated[str | None, Option(help="A model for clusters and shift, in place of thumbnails or TF-IDF.")]
Id = Annotated[str | None, Option(help="The column of ids.")]
Label = Annotated[str | None, Option(help="The column of labels.")]
Text = Annotated[list[str] | None, Option(help="A column of text.")]
Image = Annotated[list[str] | None, Option(help="A column of picture paths.")]
Images = Annotated[Path | None, Option(help="The folder that picture paths start from.")]
Encoding = Annotated[str | None, Option(help="The text encoding, if not UTF-8.")]
Separator = Annotated[str | None, Option(help="The separator between cells.")]
Sheet = Annotated[str | None, Option(help="The Excel sheet's name or number.")]
Header = Annotated[bool | None, Option("--header/--no-header", help="Whether the first row names the columns.")]


def split(
    source: Annotated[Path, Argument(help="Class folders, a table, an array, COCO JSON or a VOC folder.")],
    out: Annotated[Path, Option(help="The folder for the index files.")],
    seed: Annotated[list[int] | None, Option(help="0 by default. Repeat it for several splits.")] = None,
    overwrite: Overwrite = False,
    author: Author = None,
    per_class: Annotated[list[int] | None, Option(help="Labels a class. Repeat it for nested sizes.")] = None,
    fraction: Annotated[list[float] | None, Option(help="The share of rows to label, as 0.1.")] = None,
    budget: Annotated[list[int] | None, Option(help="Labels in all, shared out by class size.")] = None,
    cap: Annotated[int | None, Option(help="The most labels for the largest class.")] = None,
    preset: Annotated[str | None, Option(help="A benchmark's count, such as cifar10-40; or fixmatch.")] = None,
    indices: Annotated[Path | None, Option(help="A published list of labelled rows.")] = None,
    labeled_in_pool: Annotated[
        bool, Option("--labeled-in-pool", help="List the labelled rows in the pool too.")
    ] = False,
    val: Annotated[float | None, Option(help="A share or a number of rows; 0.1 by default.")] = None,
    test: Annotated[float | None, Option(help="Like --val; 0.2 by default, or the source's own.")] = None,
    test_from: Annotated[Path | None, Option(help="A test set that is kept apart from the source.")] = None,
    resplit: Annotated[bool, Option("--resplit", help="Cut afresh, ignoring the source's own sets.")] = False,
    holdout_seed: Annotated[int | None, Option(help="The seed of val and test; the first --seed by default.")] = None,
    group: Group = None,
    group_pattern: GroupPattern = None,
    duplicates: Duplicates = None,
    scene: Annotated[str | None, Option(help="Balance the pool by this column.")] = None,
    scene_clusters: Annotated[int | None, Option(help="Balance the pool by this many clusters.")] = None,
    encoder: Encoder = None,
    unlabeled_from: Annotated[Path | None, Option(help="A pool that is kept apart from the source.")] = None,
    labels: Annotated[list[Path] | None, Option(help="A table of id and label.")] = None,
    classes: Annotated[Path | None, Option(help="A class_names.txt that fixes the class ids.")] = None,
    no_label: Annotated[list[str] | None, Option(help="A value that means no label.")] = None,
    id: Id = None,
    label: Label = None,
    text: Text = None,
    image: Image = None,
    images: Images = None,
    use: Annotated[list[str] | None, Option(help="COL=ROLE, such as key=ignore.")] = None,
    task: Annotated[str | None, Option(help="For VOC: detection or segmentation.")] = None,
    encoding: Encoding = None,
    separator: Separator = None,
    sheet: Sheet = None,
    header: Header = None,
) -> None:
    """Cut data into labelled, unlabelled, validation and test rows that cannot leak."""
    flags = dict(locals())
    flags["use"] = pairs(use, "--use")
    from bnm.api.splits import split_many

    with progress_bars() as progress:
        made = split_many(**flags, command=_command(), progress=progress)
    for note in dict.fromkeys(note for one in made for note in one.notes):
        say(note)
    for one in made:
        say(f"{one.folder}: {one.counts}; {len(one.classes):,} classes.")


def audit(
    split: Annotated[Path, Argument(help="Index files, subset folders, or a table with a column `split`.")],
    source: Origin = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON in place of text.")] = False,
    out: Annotated[list[Path] | None, Option(help="Also write the report to this .html, .json or .txt file.")] = None,
    shift: Annotated[bool, Option(help="Compare labelled with unlabelled rows.")] = True,
    group: Group = None,
    group_pattern: GroupPattern = None,
    duplicates: Duplicates = None,
    encoder: Encoder = None,
    id: Id = None,
    label: Label = None,
    text: Text = None,
    image: Image = None,
    images: Images = None,
    encoding: Encoding = None,
    separator: Separator = None,
    sheet: Sheet = None,
    header: Header = None,
) -> None:
    """Check a split for leaks, damage, imbalance and shift. Exits 1 on a leak or an error."""
    flags = {key: value for key, value in locals().items() if key not in ("as_json", "out")}
    from bnm.api import splits

    with progress_bars() as progress:
        report = splits.audit(**flags, progress=progress)
    for path in out or ():
        report.save(path)
    if as_json:
        say_json(report.to_dict())
    else:
        say(str(report))
    raise Exit(0 if report.passed else 1)


def grow(
    split: Folder,
    rows: Annotated[Path, Argument(help="A table of id and label; or of ids, whose labels the source holds.")],
    out: Annotated[Path | None, Option(help="The new version's folder; SPLIT-v2 by default.")] = None,
    reveal: Annotated[bool, Option("--reveal", help="Take the table's empty labels from the source.")] = False,
    source: Origin = None,
    overwrite: Overwrite = False,
    author: Author = None,
) -> None:
    """Move rows from a split's pool to its labelled set, as a new version. Validation and test stay as they are."""
    flags = dict(locals())
    from bnm.api.splits import grow_split

    with progress_bars() as progress:
        grown = grow_split(**flags, command=_command(), progress=progress)
    say("\n".join([*grown.notes, f"{grown.folder}: {grown.counts}; {len(grown.classes):,} classes."]))


def export(
    split: Folder,
    format: Annotated[str, Option(help="csv, folders, coco, mmdet, voc or usb.")],
    out: Annotated[Path, Option(help="A new file for csv, and otherwise a folder.")],
    source: Origin = None,
) -> None:
    """Write a split in another tool's layout."""
    from bnm.api.splits import export_split

    for path in export_split(split, format, out, source):
        say(str(path))


def _command() -> str:
    return shlex.join(["bnm", *sys.argv[1:]])
