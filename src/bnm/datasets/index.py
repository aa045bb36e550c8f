"""The folder of index files that holds a split."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from bnm.datasets.parts import CLASSIFICATION, SUBSET_NAMES, SUBSETS
from bnm.datasets.subsets import Split, Subset, out_of_range, overlap, text_digest
from bnm.errors import InputError, first_few
from bnm.io import ReadOptions, write_table
from bnm.io.atomic import check_writable
from bnm.io.folders import PICTURE_NAME
from bnm.io.label_files import positions_of
from bnm.io.swap import files_in, recover, staged, swap
from bnm.io.tables import read_table, reading
from bnm.io.versions import damaged, refuse_newer

FORMAT, VERSION = "bnm-split", 1
CLASS_NAMES, CLASS_WEIGHTS, POOL_WEIGHTS = "class_names.txt", "class_weights.csv", "unlabeled_weights.csv"
FILES = (*(f"{name}.txt" for name in SUBSETS), CLASS_NAMES, CLASS_WEIGHTS, POOL_WEIGHTS)
# Not written: a mark that the reader adds to the header of a file whose last line has no end.
UNENDED = "unended"
HEADER_LINE = re.compile(r"# ([a-z ]+): (.*)")


def index_files(folder: Path) -> dict[str, Path]:
    """The folder's index file for each subset that has one. `labeled.txt` goes before `train.txt`."""
    _recover(folder)
    files = {path.name.lower(): path for path in folder.glob("*") if path.is_file()} if folder.is_dir() else {}
    return {key: files[f"{name}.txt"] for name, key in reversed(SUBSET_NAMES.items()) if f"{name}.txt" in files}


def is_split(path: str | Path) -> bool:
    """Whether `path` is a folder of index files."""
    files = index_files(Path(path))
    return any(path.stem.lower() in ("labeled", "labelled", "unlabeled", "unlabelled") for path in files.values())


def check_free(folder: Path, overwrite: bool) -> None:
    """Raise if a split cannot be written to `folder`, or would replace a file without leave to `overwrite`."""
    check_writable(folder)
    _recover(folder)
    if not overwrite and (taken := [name for name in FILES if (folder / name).exists()]):
        raise InputError(f"{folder} already holds {first_few(taken)}. Pass --overwrite, or choose another --out.")


def write_splits(splits: Sequence[Split], counts: Sequence[np.ndarray], out: Path, overwrite: bool = False) -> None:
    """Write all the splits or none, each into its folder, which is `out` or lies in it. Other files stay.

    Class weights come from each one's `counts` (classes,) of labelled rows.
    """
    places = [(split.folder or out).relative_to(out) for split in splits]
    with staged(out) as staging:
        for split, own, place in zip(splits, counts, places, strict=True):
            check_free(out / place, overwrite)
            _write_files(split, own, staging / place)
        swap(out, [(place / name).as_posix() for place in places for name in FILES], files_in(staging))


def _write_files(split: Split, counts: np.ndarray, folder: Path) -> None:
    header = {"format": f"{FORMAT} {VERSION}", **split.header, "counts": split.counts}
    header |= {"classes digest": text_digest(split.classes), "split digest": split.digest}
    head = "".join(f"# {key}: {' '.join(value.splitlines())}\n" for key, value in header.items())
    folder.mkdir(exist_ok=True)
    for name, subset in split.subsets.items():
        # A backslash keeps an id from being taken for a comment.
        lines = subset.ids.str.replace(r"^[#\\]", r"\$0")
        if name != "unlabeled" and split.task == CLASSIFICATION:
            lines = lines + " " + pl.Series(subset.labels).cast(pl.String)
        text = head + (lines + "\n").str.join("").item()
        (folder / f"{name}.txt").write_bytes(text.encode(errors="backslashreplace"))
    (folder / CLASS_NAMES).write_bytes("".join(f"{name}\n" for name in split.classes).encode())
    weights = np.divide(counts.sum() / np.count_nonzero(counts), counts, out=np.zeros(len(counts)), where=counts > 0)
    table = {"class_id": range(len(counts)), "name": split.classes, "labeled": counts, "weight": weights.round(6)}
    write_table(pl.DataFrame(table), folder / CLASS_WEIGHTS)
    if split.scenes is not None:
        write_table(split.scenes, folder / POOL_WEIGHTS)


def _recover(folder: Path) -> None:
    """Several splits are swapped together, from the folder above theirs."""
    for place in (folder.absolute().parent, folder):
        recover(place)


def read_lines(path: Path) -> list[str]:
    """A text file's lines, trimmed, less any blank ones at its end."""
    return [line.strip() for line in _text(path).rstrip().splitlines()]


def parse_index(path: Path, labelled: bool) -> tuple[pl.Series, pl.Series, dict[str, str]]:
    """An index file's ids, the class beside each as text or null, and its header."""
    text = _text(path)
    lines = pl.Series([text]).str.split("\n").explode().str.strip_chars()
    comment = lines.str.starts_with("#")
    header = {match[1]: match[2] for line in lines.filter(comment) if (match := HEADER_LINE.fullmatch(line))}
    lines = lines.filter(~comment & (lines != "")).alias("id")
    none = pl.repeat(None, len(lines), dtype=pl.String, eager=True)
    if header.get("format", "").startswith(FORMAT):
        version = header["format"].removeprefix(FORMAT).strip()
        if not version.isdecimal():
            raise damaged(path, "Restore it from a copy, or split again.")
        refuse_newer(path, int(version), VERSION)
        lines = lines.str.strip_prefix("\\")
        if not text.endswith("\n"):
            header[UNENDED] = "yes"
        if not labelled or header.get("task", CLASSIFICATION) != CLASSIFICATION:
            return lines, none, header
        ids = lines.str.strip_chars_end("-0123456789")
        classes = lines.str.slice(ids.str.len_chars())
        whole = ids.str.ends_with(" ") | ids.str.ends_with("\t")
        return ids.str.strip_chars_end().zip_with(whole, lines), classes.zip_with(whole, none), header
    # After a picture's name comes its class or its mask. Any other id ends in a class only if most lines do.
    lines = lines.str.replace_all("\\", "/", literal=True).str.strip_prefix("./")
    picture = PICTURE_NAME.removeprefix("(?i)").removesuffix("$").replace("(", "(?:")
    pattern = rf'(?i)^"?(.*?{picture})"?[\s,;]+(.*)$'
    if not lines.str.contains(pattern).any():
        pattern = r"^(.*?)[\s,;]+([^\s,;]+)$"
        if not labelled or 2 * lines.str.contains(r"[\s,;]-?\d+$").sum() <= len(lines):
            return lines, none, header
    ids, classes = lines.str.extract_groups(pattern).struct.unnest().get_columns()
    masks = classes.str.contains(PICTURE_NAME).fill_null(False)
    return ids.fill_null(lines).alias("id"), none.zip_with(masks, classes), header


def load_split(folder: Path) -> tuple[Split, list[str]]:
    """The split as its files stand, and a sentence for each sign that they are damaged."""
    files = index_files(folder)
    if not files:
        inner = sorted(path.name for path in folder.glob("*") if is_split(path)) if folder.is_dir() else []
        hint = f"Name one of {first_few(inner)} in it." if inner else "Name a folder that `bnm split` wrote."
        raise InputError(f"{folder} holds no labeled.txt. {hint}")
    parsed = {name: parse_index(files[name], name != "unlabeled") for name in SUBSETS if name in files}
    header = next((found for _, _, found in parsed.values() if "format" in found), {})
    damage = _damage(parsed, header)
    words = pl.concat(
        [words for name, (_, words, _) in parsed.items() if name != "unlabeled"] or [pl.Series(dtype=pl.String)]
    )
    if (folder / CLASS_NAMES).exists():
        classes = tuple(read_lines(folder / CLASS_NAMES))
    elif words.cast(pl.Int64, strict=False).count() < words.count():
        classes = tuple(sorted(words.drop_nulls().unique()))
    else:
        classes = ()
    if header and text_digest(classes) != header.get("classes digest"):
        damage.append(
            f"{CLASS_NAMES} is not the list that the split was made with, so class ids may mean other classes."
        )
    subsets = dict.fromkeys(SUBSETS, Subset(pl.Series("id", [], pl.String), np.empty(0, np.int64)))
    distinct = pl.Series(classes, dtype=pl.String).unique(maintain_order=True)
    for name, (ids, words, _) in parsed.items():
        codes = words.str.strip_suffix(".0").cast(pl.Int64, strict=False).fill_null(positions_of(words, distinct))
        if (odd := codes.is_null() & words.is_not_null()).any():
            raise InputError(
                f"{files[name]}: {ids.filter(odd)[0]!r} has the class {words.filter(odd)[0]!r}, which is neither a "
                f"class id nor a name in {CLASS_NAMES}."
            )
        subsets[name] = Subset(ids, codes.fill_null(-1).to_numpy())
    if not classes and not header:
        # Bounded, so that a stray large number is out of range rather than a million classes.
        top = max(subset.labels.max(initial=-1) for subset in subsets.values())
        classes = tuple(map(str, range(min(top + 1, 2**16))))
    scenes = _read_scenes(folder / POOL_WEIGHTS, subsets["unlabeled"].ids, damage) if "scenes" in header else None
    split = Split(
        subsets["labeled"], subsets["unlabeled"], subsets["val"], subsets["test"], classes, header, scenes, folder
    )
    # An editor may drop the last line's end. Only if the rows differ too was the line itself cut.
    unended = [name for name, (_, _, own) in parsed.items() if own.pop(UNENDED, None)]
    if unended and split.digest != header.get("split digest"):
        damage.append(f"{unended[0]}.txt was cut short or edited: its last line has no end.")
    if not len(split.labeled):
        damage.append("There are no labelled rows.")
    return split, damage


def read_split(split: "str | Path | Split") -> Split:
    """The split in a folder. One that is damaged, has a row in two subsets or a class id out of range is refused."""
    if isinstance(split, Split):
        return split
    found, damage = load_split(Path(split))
    if len(twice := overlap(found)):
        damage.append(f"The rows {first_few(twice['id'], len(twice))} are in more than one subset.")
    if stray := out_of_range(found):
        damage.append(f"Class ids are missing or out of range: {first_few(stray)}.")
    if damage:
        raise InputError(f"{split}: {damage[0]} Run `bnm audit` on it, then mend it or split again.")
    return found


def _text(path: Path) -> str:
    with reading(path):
        try:
            text = path.read_text("utf-8-sig")
        except UnicodeError:
            text = "\0"
        if "\0" in text:
            raise InputError("it is not UTF-8 text. Save it as UTF-8")
    return text


def _damage(parsed: dict[str, tuple[pl.Series, pl.Series, dict[str, str]]], header: dict[str, str]) -> list[str]:
    if not header:
        return []
    damage = []
    counts = dict(re.findall(r"(\w+) (\d+)", header.get("counts", "")))
    for name in SUBSETS:
        if name not in parsed:
            damage.append(f"{name}.txt is missing.")
        elif parsed[name][2].get("split digest") != header.get("split digest") or name not in counts:
            damage.append(f"{name}.txt has lost its header, or belongs to another split.")
        elif len(parsed[name][0]) != int(counts[name]):
            found = len(parsed[name][0])
            damage.append(
                f"{name}.txt was cut short or edited: it has {found:,} rows, and {counts[name]} were written."
            )
    return damage


def _read_scenes(path: Path, ids: pl.Series, damage: list[str]) -> pl.DataFrame | None:
    if not len(ids):
        return None
    frame = read_table(path, ReadOptions()).frame if path.exists() else pl.DataFrame()
    if frame.columns == ["id", "scene", "weight"] and frame["id"].cast(str).equals(ids):
        frame = frame.with_columns(pl.col("weight").cast(pl.Float64, strict=False))
        if frame["weight"].is_between(0, np.inf, closed="none").fill_null(False).all():
            return frame
    damage.append(f"{path.name} is missing, or does not give each unlabelled row a weight.")
    return None
