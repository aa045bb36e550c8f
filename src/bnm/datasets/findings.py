"""The checks of an audit. Each yields what it finds wrong, and nothing if all is well."""

import os
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from bnm.datasets.copies import Copies
from bnm.datasets.parts import CLASSIFICATION
from bnm.datasets.shift import Shift
from bnm.datasets.source import Source
from bnm.datasets.subsets import Split, out_of_range, overlap
from bnm.errors import SHOWN
from bnm.io.folders import PICTURE_NAME

LEAK, ERROR, WARNING, NOTE = LEVELS = ("leak", "error", "warning", "note")
EXAMPLES = 100
# Beyond this ratio of the largest class to the smallest, unweighted training tends to ignore the smallest.
IMBALANCE = 10
# Rows enough to see whether paths hold class names.
PATHS = 2000
FOLDER = r"([^/]+)/[^/]*$"


@dataclass(frozen=True)
class Finding:
    """`count` is the number of cases, of which `examples` holds the first."""

    level: str
    code: str
    message: str
    count: int = 1
    examples: tuple[str, ...] = ()


def found(level: str, code: str, message: str, cases: pl.Series | list[str]) -> Iterator[Finding]:
    """A finding if there are `cases`, with their number in place of `{}`."""
    if len(cases):
        yield Finding(level, code, message.replace("{}", f"{len(cases):,}", 1), len(cases), tuple(cases[:EXAMPLES]))


def check_lists(split: Split, lines: pl.DataFrame, damage: list[str]) -> Iterator[Finding]:
    """What the index files show by themselves. `lines` are the split's memberships."""
    if lines["id"].n_unique() < len(lines):
        twice = overlap(split)
        message = "Rows in more than one subset: {}. Keep each in one."
        yield from found(LEAK, "overlap", message, twice["id"] + " in " + twice["subsets"])
        repeats = lines.filter(pl.struct("id", "subset").is_duplicated()).unique(["id", "subset"], maintain_order=True)
        yield from found(WARNING, "repeats", "Rows listed twice in a subset: {}.", _named(repeats))
    if split.labeled_in_pool:
        yield Finding(NOTE, "labeled-in-pool", "The labelled rows are in the pool too, by a recorded option.")
    yield from (Finding(ERROR, "damaged", sentence) for sentence in damage)
    if not damage and split.header.get("split digest", split.digest) != split.digest:
        yield Finding(WARNING, "edited", "The index files were edited after the split was made.")
    message = f"Class ids that are missing or not among the {len(split.classes):,} classes: {{}}."
    yield from found(ERROR, "class-id", message, out_of_range(split))
    names = pl.Series(split.classes, dtype=pl.String)
    message = "Class names that are empty or repeated: {}."
    yield from found(ERROR, "class-names", message, names.filter(names.is_duplicated() | (names == "")))
    told = split.unlabeled.ids.filter(split.unlabeled.labels >= 0)
    yield from found(WARNING, "labels-in-pool", "Unlabelled rows with a class beside them: {}. Remove it.", told)


def check_paths(split: Split) -> Iterator[Finding]:
    """Unlabelled paths that hold a class's name, or a folder that only one class's labelled rows are in."""
    paths = split.unlabeled.ids.gather_every(len(split.unlabeled) // PATHS + 1)
    paths = paths.filter(paths.str.contains(PICTURE_NAME))
    # A number in a file's name is seldom its class.
    names = _words(pl.Series([name for name in split.classes if not name.isdecimal()], dtype=pl.String))
    given = pl.DataFrame({"folder": split.labeled.ids.str.extract(FOLDER), "label": split.labeled.labels}).unique()
    folders = given["folder"].drop_nulls() if given["folder"].n_unique() == len(given) > 1 else names.clear()
    telling = paths.str.extract(FOLDER).is_in(folders.implode()).fill_null(False)
    if words := [name for name in names if name.strip()]:
        telling |= _words(paths).str.contains_any(words)
    if telling.any():
        message = (
            f"Class names show in {telling.sum() / len(paths):.0%} of the unlabelled paths. BNM's loaders give a "
            "model no path; for other code, use `bnm export --format folders`."
        )
        yield from found(NOTE if split.header else WARNING, "names-in-paths", message, paths.filter(telling)[:SHOWN])


def check_balance(classes: tuple[str, ...], counts: dict[str, np.ndarray]) -> Iterator[Finding]:
    """`counts` holds the rows of each class in labeled, val and test."""
    names, own = pl.Series(classes, dtype=pl.String), counts["labeled"]
    if not own.any():
        return
    yield from found(WARNING, "no-label", "Classes with no labelled row: {}.", names.filter(own == 0))
    if own.max() > IMBALANCE * (fewest := own[own > 0].min()):
        ends = (
            f"{classes[own.argmax()]!r} has {own.max():,} labels and {classes[(own == fewest).argmax()]!r} {fewest:,}"
        )
        yield Finding(WARNING, "imbalance", f"{ends}. Weight the loss by class_weights.csv, or split with --cap.")
    for name in ("val", "test"):
        absent = names.filter((counts[name] == 0) & (own > 0) & counts[name].any())
        yield from found(
            WARNING, "not-scored", f"Classes with no row in {name}, which cannot score them: {{}}.", absent
        )


def check_source(split: Split, source: Source, lines: pl.DataFrame, same_options: bool) -> Iterator[Finding]:
    """Compare with the source. `lines` also has each line's `row` there, or -1."""
    yield from found(ERROR, "missing", "Rows that the source lacks: {}.", _named(lines.filter(pl.col("row") < 0)))
    lines = lines.filter(pl.col("row") >= 0)
    used = np.bincount(lines["row"].to_numpy(), minlength=len(source)) > 0
    fresh = (
        source.ids.filter(~used & source.ids.is_first_distinct().to_numpy()) if not used.all() else source.ids.clear()
    )
    yield from found(WARNING, "unused", "Rows of the source that are in no subset: {}.", fresh)
    if not split.header:
        return
    if new := [name for name in source.classes if name not in set(split.classes)]:
        yield from found(WARNING, "new-classes", "Classes that the source has gained: {}.", new)
    if same_options and len(lines) == sum(map(len, split.subsets.values())):
        now = (source if used.all() else source.take(np.flatnonzero(used))).fingerprint().split("-")
        then = split.header.get("source fingerprint", "-").split("-")
        if now[0] != then[0]:
            yield Finding(ERROR, "source-changed", "The source's rows have changed since the split. Split again.")
        elif now[1:] != then[1:] and source.known.any():
            differing = lines.with_columns(own=source.labels[lines["row"]]).filter(
                pl.col("label") >= 0, pl.col("own") >= 0, pl.col("own") != pl.col("label")
            )
            message = "The source's labels have changed since the split."
            yield Finding(WARNING, "labels-changed", message)
            yield from found(
                ERROR, "labels-differ", "Rows whose class differs from the source's: {}.", _named(differing)
            )


def check_files(source: Source, copies: Copies, recorded: str | None) -> Iterator[Finding]:
    """Pictures that are missing, damaged, or no longer those whose fingerprint was `recorded`."""
    paths = source.rows["picture"]
    suspects = paths.gather(copies.unreadable) if copies.fingerprint else paths.drop_nulls()
    # One listing of each folder is many times quicker than asking for each file.
    folders = suspects.str.extract(r"^(.*/)").drop_nulls().unique()
    there = [folder + name for folder in folders if os.access(folder + ".", os.R_OK) for name in os.listdir(folder)]  # noqa: PTH208
    absent = ~suspects.is_in(pl.Series(there, dtype=pl.String).implode())
    yield from found(ERROR, "missing", "Missing files: {}.", suspects.filter(absent))
    if copies.fingerprint:
        yield from found(WARNING, "unreadable", "Pictures that cannot be read: {}.", suspects.filter(~absent))
        if recorded and recorded != copies.fingerprint and not absent.any():
            yield Finding(ERROR, "source-changed", "Some pictures have changed since the split. Split again.")


def check_copies(split: Split, lines: pl.DataFrame, copies: Copies, waived: bool) -> Iterator[Finding]:
    """Copies in more than one subset. They are no leak if the split's maker `waived` them."""
    rows = lines["row"].to_numpy()
    lines = lines.with_columns(key=copies.sets[rows]).filter(copies.repeated[rows])
    tolerated = split.labeled_in_pool or split.header.get("labels") == "indices"
    leaks = _straddling(lines, training_as_one=tolerated)
    if waived:
        message = "Sets of copies in more than one subset: {}. The split was made with --duplicates none."
        yield from found(WARNING, "duplicates", message, leaks)
    else:
        yield from found(LEAK, "duplicates", "Sets of copies in more than one subset: {}. Keep each in one.", leaks)
    if split.task == CLASSIFICATION:
        torn = lines.filter(pl.col("label") >= 0).filter(pl.col("label").n_unique().over("key") > 1).sort("key")
        yield from found(WARNING, "label-conflict", "Copies whose labels disagree: {}.", _named(torn))


def check_groups(source: Source, lines: pl.DataFrame) -> Iterator[Finding]:
    """Groups in more than one of training, validation and test."""
    grouped = lines.with_columns(key=source.rows["group"].gather(lines["row"])).drop_nulls("key")
    message = "Groups in more than one of training, val and test: {}. Keep each in one."
    yield from found(LEAK, "groups", message, _straddling(grouped, training_as_one=True, named=True))


def check_shift(shift: Shift) -> Iterator[Finding]:
    if shift.shifted:
        yield Finding(
            WARNING,
            "shift",
            f"The unlabelled rows differ from the labelled ones (AUC {shift.auc:.2f}, where 0.5 is no difference). "
            "Unless that is only their class shares, label across the pool, or balance it by scene.",
        )


def _straddling(lines: pl.DataFrame, training_as_one: bool, named: bool = False) -> pl.Series:
    """A sentence for each `key` whose rows are in several subsets. A row that is itself in two is another finding."""
    side = pl.col("subset").to_physical().clip(lower_bound=int(training_as_one))
    lines = lines.filter(side.n_unique().over("key") > 1, pl.col("id").n_unique().over("key") > 1)
    # Rows that are in one subset only come first, so that an example does not show one row twice.
    shown = lines.sort(pl.col("id").is_duplicated(), maintain_order=True).unique(["key", "subset"], keep="first")
    shown = shown.with_columns(text=_named(shown)).sort("key", "subset")
    sets = shown.group_by("key", maintain_order=True).agg(pl.col("text").str.join(", "))
    return sets["key"] + ": " + sets["text"] if named else sets["text"]


def _named(lines: pl.DataFrame) -> pl.Series:
    return lines["id"] + " in " + lines["subset"].cast(pl.String)


def _words(texts: pl.Series) -> pl.Series:
    return (" " + texts.str.to_lowercase() + " ").str.replace_all(r"[^\p{L}\p{N}]+", " ")
