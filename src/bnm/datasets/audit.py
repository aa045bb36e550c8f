"""Audits a split, ours or hand-made."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from bnm.datasets import findings as checks
from bnm.datasets.copies import find_copies
from bnm.datasets.findings import ERROR, LEAK, LEVELS, NOTE, WARNING, Finding
from bnm.datasets.index import CLASS_NAMES, index_files, load_split
from bnm.datasets.pages import render
from bnm.datasets.parts import CLASSIFICATION, SUBSETS, SourceOptions
from bnm.datasets.request import check_duplicates
from bnm.datasets.shift import Shift, measure_shift
from bnm.datasets.source import MAIN, Source, listed_source, read_source, reopen, with_values
from bnm.datasets.subsets import Split, Subset, memberships
from bnm.errors import InputError
from bnm.io.atomic import refuse_inside, writing
from bnm.progress import Progress, silent

FORMAT, VERSION = "bnm-audit", 1


@dataclass(frozen=True, repr=False)
class Audit:
    """What an audit found, worst first."""

    name: str
    counts: dict[str, int]
    classes: tuple[str, ...]
    class_counts: dict[str, list[int]]
    """For labeled, val and test, the rows of each class."""
    findings: tuple[Finding, ...]
    shift: Shift | None
    inputs: tuple[Path, ...] = ()

    @property
    def leaks(self) -> tuple[Finding, ...]:
        return tuple(finding for finding in self.findings if finding.level == LEAK)

    @property
    def passed(self) -> bool:
        """Whether there is no leak and no error."""
        return not any(finding.level in (LEAK, ERROR) for finding in self.findings)

    def to_dict(self) -> dict[str, Any]:
        """The audit as plain JSON values."""
        fields = asdict(self) | {"inputs": [str(path) for path in self.inputs]}
        return {"format": FORMAT, "version": VERSION, "passed": self.passed, **fields}

    def to_html(self) -> str:
        """A page that needs no other file."""
        return render("audit.html", audit=self)

    def save(self, path: str | Path) -> None:
        """Write the report as .html, .json or .txt, anywhere but over the split or into its source."""
        path = Path(path)
        forms = {".html": self.to_html, ".json": lambda: json.dumps(self.to_dict(), indent=1), ".txt": self.__repr__}
        if path.suffix.lower() not in forms:
            raise InputError(f"Cannot write {path}: a report's name must end in {', '.join(forms)}.")
        refuse_inside(path, self.inputs)
        with writing(path) as file:
            file.write(forms[path.suffix.lower()]().encode() + b"\n")

    def __repr__(self) -> str:
        return render("audit.txt", audit=self)


def audit_split(
    target: str | Path | Split,
    data: Any = None,
    y: Any = None,
    columns: Mapping[str, Any] | None = None,
    options: SourceOptions | None = None,
    duplicates: str | None = None,
    shift: bool = True,
    encoder: str | None = None,
    progress: Progress = silent,
) -> Audit:
    """Audit index files, subset folders or a table with a `split` column. `data` takes the place of its source."""
    options = options or SourceOptions()
    check_duplicates(duplicates)
    split, damage = (target, []) if isinstance(target, Split) else _load(Path(target), options)
    lines = memberships(split)
    found, measured = [*checks.check_lists(split, lines, damage), *checks.check_paths(split)], None
    counts = {name: _counted(split.subsets[name].labels, len(split.classes)) for name in SUBSETS if name != "unlabeled"}
    source = _source(split, data, y, options, found)
    if source is not None:
        source = with_values(source, columns or {})
        lines = lines.with_columns(row=source.find(lines["id"]))
        found += checks.check_source(split, source, lines, options == SourceOptions())
        whole, lines = lines["row"].min() != -1, lines.filter(pl.col("row") >= 0)
        used = np.bincount(lines["row"].to_numpy(), minlength=len(source)) > 0
        if not used.all():
            source, lines = source.take(np.flatnonzero(used)), lines.with_columns(row=(used.cumsum() - 1)[lines["row"]])
        # A split that skipped the search is still searched, but fails only if the audit is asked for one.
        waived = duplicates is None and split.header.get("duplicates") == "none"
        level = duplicates or ("exact" if split.header.get("duplicates") == "exact" else "near")
        copies = find_copies(source, level, progress)
        found += checks.check_files(source, copies, split.header.get("pictures fingerprint") if whole else None)
        found += [*checks.check_copies(split, lines, copies, waived), *checks.check_groups(source, lines)]
        if level == "none" or not source.comparable:
            why = "--duplicates is none." if level == "none" else "the rows have only ids. Pass --source or --images."
            found.append(Finding(WARNING, "not-checked", "Copies were not sought: " + why))
        if source.task != CLASSIFICATION and not split.header:
            split = replace(split, classes=source.classes)
        if source.task != CLASSIFICATION:
            rows = {name: lines.filter(subset=name)["row"].to_numpy() for name in counts}
            counts = {name: source.present[rows[name]].sum(axis=0)[: len(split.classes)] for name in counts}
        if shift:
            measured = _shift(source, lines.filter(~pl.col("row").is_in(copies.unreadable)), encoder, found)
    found += checks.check_balance(split.classes, counts)
    own_files = [*index_files(split.folder).values(), split.folder / CLASS_NAMES] if split.folder else []
    return Audit(
        str((split.folder or "split") if isinstance(target, Split) else target),
        {name: len(subset) for name, subset in split.subsets.items()},
        split.classes,
        {name: values.tolist() for name, values in counts.items()},
        tuple(sorted(found, key=lambda finding: LEVELS.index(finding.level))),
        measured,
        (*own_files, *(source.paths.values() if source is not None else ())),
    )


def _load(path: Path, options: SourceOptions) -> tuple[Split, list[str]]:
    if not path.exists():
        raise InputError(f"Cannot read {path}: No such file or directory.")
    if path in index_files(path.parent).values():
        raise InputError(f"{path} is one list of a split. Name its folder, {path.parent}.")
    if index_files(path) or any(map(index_files, path.glob("*/"))):
        return load_split(path)
    source = read_source({MAIN: path}, options, repeats=True)
    named = source.rows["subset"].fill_null("labeled").to_numpy()
    named[(named == "labeled") & ~source.known] = "unlabeled"
    if (named == "labeled").all():
        raise InputError(
            f"{path} is not a split. Name a folder with labeled.txt, one with labeled/ and test/ folders, or a table "
            "with a column `split`."
        )
    subsets = {name: Subset(source.ids.filter(named == name), source.labels[named == name]) for name in SUBSETS}
    return Split(**subsets, classes=source.classes, source=source), []  # type: ignore[arg-type]


def _source(split: Split, data: Any, y: Any, options: SourceOptions, found: list[Finding]) -> Source | None:
    if data is None and split.source is not None and not (split.header and split.source.paths):
        return split.source
    try:
        source = listed_source(split, data, options) or reopen(split, data, y, options)
    except InputError as error:
        if data is not None or options != SourceOptions():
            raise
        found.append(Finding(ERROR, "missing", f"The source cannot be read: {error} Pass --source if it has moved."))
        return None
    if source is None:
        message = "The source is not known, so copies, groups and shift were not checked. Pass --source."
        found.append(Finding(WARNING, "not-checked", message))
    return source


def _shift(
    source: Source,
    lines: pl.DataFrame,
    encoder: str | None,
    found: list[Finding],
) -> Shift | None:
    labeled = lines.filter(subset="labeled")
    rows = labeled["row"].to_numpy()
    pool = np.setdiff1d(lines.filter(subset="unlabeled")["row"].to_numpy(), rows, assume_unique=True)
    try:
        shift = measure_shift(source, rows, labeled["label"].to_numpy(), pool, encoder)
        reason = "There are too few labelled or unlabelled rows."
    except InputError as error:
        if encoder:
            raise
        shift, reason = None, str(error)
    found += checks.check_shift(shift) if shift else [Finding(NOTE, "no-shift", f"Shift was not measured. {reason}")]
    return shift


def _counted(labels: np.ndarray, classes: int) -> np.ndarray:
    return np.bincount(labels[(labels >= 0) & (labels < classes)], minlength=classes)
