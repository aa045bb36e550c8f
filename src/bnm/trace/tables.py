"""Users' tables of issues, commits and links, as frames with fixed columns."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import polars as pl

from bnm.api.frames import as_frame
from bnm.errors import InputError, first_few
from bnm.io.cells import EMPTY, as_dates, as_feature_text, as_text, rows_where
from bnm.io.header import name_key
from bnm.io.options import ReadOptions
from bnm.io.tables import read_table

# The headers of each part, best first, in any case and without spaces or signs. Jira and gh both have an `id` that no
# commit names, so their keys come before it.
ISSUE_ID = ("issuekey", "key", "number", "issueid", "id", "issue", "编号")
SHA = ("sha", "hash", "commithash", "commitid", "commit")
ISSUES = {
    "id": ISSUE_ID,
    "title": ("title", "summary", "标题", "概要"),
    "body": ("body", "description", "描述"),
    "created": ("created", "createdat", "createddate", "opened", "创建时间"),
    "closed": ("resolved", "resolutiondate", "resolvedat", "closed", "closedat", "closeddate", "关闭时间"),
    "assignee": ("assignee", "assignees", "assigneelogin", "经办人"),
    "reporter": ("reporter", "author", "authorlogin", "creator", "报告人"),
    "resolution": ("resolution", "statereason", "解决结果"),
}
COMMITS = {
    "sha": (*SHA, "id"),
    "message": ("message", "commitmessage", "subject", "text"),
    "author": ("author", "authorname", "authoremail", "committer"),
    "date": ("date", "authordate", "commitdate", "time", "timestamp"),
    "files": ("files", "paths"),
}
LINKS = {"issue_id": ISSUE_ID, "sha": SHA, "label": ("label", "标签"), "status": ("status",)}
ANSWERS = dict.fromkeys(("yes", "y", "true", "1", "是"), True) | dict.fromkeys(("no", "n", "false", "0", "否"), False)
DAY = 86_400
# A date that lost its format in Excel is a count of days, which starts with 3 to 5 from 1982 to 2064.
EXCEL_1970 = 25_569
# What `gh issue list` and a Jira export stop at unless told otherwise.
LIMITS = {30: "`gh issue list` needs --state all --limit N", 1000: "Jira exports no more than that at once"}


@dataclass
class Reader:
    """Reads paths and data frames alike, and gathers the notes and the files."""

    options: ReadOptions = field(default_factory=ReadOptions)
    notes: list[str] = field(default_factory=list)
    inputs: list[Path] = field(default_factory=list)

    def issues(self, source: Any) -> pl.DataFrame:
        """Dates are days since 1970, in UTC. People are lists of names. Only dates may be null."""
        frame, _ = self._parts(source, "issues", ISSUES, ("id", "title"))
        if frame.height in LIMITS:
            self.notes.append(f"There are exactly {frame.height:,} issues. Are some missing? {LIMITS[frame.height]}.")
        frame = frame.with_columns(
            as_text(frame["id"]).str.strip_prefix("#"),
            *(as_feature_text(frame[name]).fill_null("") for name in ("title", "body", "resolution")),
            *(self._days(frame[name], "issues") for name in ("created", "closed")),
            *(_listed(frame[name], ";") for name in ("assignee", "reporter")),
        )
        return self._unique(frame, "id", "issues")

    def commits(self, source: Any) -> pl.DataFrame:
        frame, _ = self._parts(source, "commits", COMMITS, ("sha", "message"))
        frame = frame.with_columns(
            as_text(frame["sha"]),
            *(as_feature_text(frame[name]).fill_null("") for name in ("message", "author")),
            self._days(frame["date"], "commits"),
            _listed(frame["files"], ";\n"),
        )
        return self._unique(frame, "sha", "commits")

    def links(self, source: Any) -> pl.DataFrame:
        """`issue_id`, `sha`, `linked` and `asked`. In a sheet with a `label` column, only answered rows count."""
        frame, absent = self._parts(source, "links", LINKS, ("issue_id", "sha"))
        asked = "label" not in absent
        frame = frame.select(as_text(column) for column in frame)
        label = frame["label"].str.to_lowercase()
        if (odd := label.is_not_null() & ~label.is_in(list(ANSWERS))).any():
            raise InputError(f"links: the labels {first_few(label.filter(odd))} ({rows_where(odd)}) are not yes or no.")
        guess = frame["status"].is_in(["accepted", "uncertain"]).fill_null(False) & (not asked)
        if guess.any():
            self.notes.append(
                f"links: skipped {guess.sum():,} rows that are BNM's guesses. Add a `label` of yes or no."
            )
        linked = label.replace_strict(ANSWERS, return_dtype=pl.Boolean)
        names = pl.col("issue_id", "sha").str.strip_prefix("#").fill_null("")
        frame = frame.select(names, linked=linked if asked else linked.fill_null(True), asked=asked)
        return frame.filter(~guess).drop_nulls("linked")

    def _parts(
        self, source: Any, what: str, parts: dict[str, tuple[str, ...]], needed: tuple[str, ...]
    ) -> tuple[pl.DataFrame, list[str]]:
        """The columns that play `parts`, under those names, and the parts that are absent and so all null."""
        frame = self._frame(source, what, [name for names in parts.values() for name in names])
        keys = {re.sub(r"[\W_]", "", name_key(column)): column for column in frame.columns[::-1]}
        columns, absent = [], []
        for part, names in parts.items():
            if found := next((keys[name] for name in names if name in keys), None):
                # gh gives a login and a name, and either may be what git knows.
                also = found.removesuffix(".login") + ".name"
                both = also in frame.columns and found.endswith(".login")
                both = both and not any(frame[name].dtype.is_nested() for name in (found, also))
                columns.append((pl.concat_list(found, also) if both else pl.col(found)).alias(part))
            elif part in needed:
                raise InputError(
                    f"{what} has no column {part!r}, nor one named {first_few(name for name in names if name != part)}."
                    f" Its columns are {first_few(frame.columns)}. Rename the one that holds it."
                )
            else:
                columns.append(pl.lit(None).alias(part))
                absent.append(part)
        if absent and what != "links":
            self.notes.append(f"The {what} have no column {first_few(absent)}, so links are found without.")
        return frame.with_columns(columns).select(list(parts)), absent

    def _frame(self, source: Any, what: str, headers: list[str]) -> pl.DataFrame:
        if isinstance(source, str | Path):
            self.inputs.append(Path(source))
            encoding = self.options.encoding if what == "issues" else self.options.other_encoding
            options = replace(self.options, encoding=encoding, header=True, text=tuple(headers), repeats=True)
            table = read_table(Path(source), options)
            self.notes += table.notes
            return table.frame
        if isinstance(source, pl.DataFrame):
            return source
        if (frame := as_frame(source)) is None:
            raise InputError(f"{what} is a {type(source).__name__}. Pass a file's path or a data frame.")
        # Cell by cell, since pandas converts in no other way without pyarrow.
        cells = {str(column.name): (column.to_list(), column.is_null().to_list()) for column in frame.iter_columns()}
        plain = {name: [None if no else cell for cell, no in zip(*pair, strict=True)] for name, pair in cells.items()}
        return pl.DataFrame(plain, strict=False)

    def _days(self, column: pl.Series, what: str) -> pl.Series:
        if column.dtype.is_temporal():
            seconds = column.dt.epoch("s")
        else:
            text = as_text(column)
            text = text.set(text.str.to_lowercase().is_in(EMPTY).fill_null(False), None)
            if text.str.contains(r"^(0|[0-9]{9,10}(\.[0-9]+)?)$").all():
                seconds = text.cast(pl.Float64)
            elif text.str.contains(r"^[3-5][0-9]{4}(\.[0-9]+)?$").all():
                seconds = ((text.cast(pl.Float64) - EXCEL_1970) * DAY).round()
            else:
                formats = [self.options.date_format] if self.options.date_format else None
                seconds = as_dates(text, formats).dt.epoch("s")
                if formats and not seconds.count():  # The flag is meant for the other file.
                    seconds = as_dates(text, None).dt.epoch("s")
            if (odd := text.is_not_null() & seconds.is_null()).any():
                raise InputError(
                    f"{what}: {column.name} holds {first_few(text.filter(odd))} ({rows_where(odd)}), which cannot be "
                    "read as dates. Write them as 2026-09-01T09:00:00Z, empty those cells, or pass --date-format."
                )
        # Programs write a missing date as their zero: 1970, or the year 1.
        return (seconds / DAY).set((seconds <= 0).fill_null(False), None)

    def _unique(self, frame: pl.DataFrame, key: str, what: str) -> pl.DataFrame:
        if frame.is_empty():
            raise InputError(f"{what} has no rows.")
        if frame[key].has_nulls():
            raise InputError(f"{what}: {key} is empty in {rows_where(frame[key].is_null())}. Fill it in.")
        if len(repeated := frame[key].filter(frame[key].is_duplicated()).unique(maintain_order=True)):
            self.notes.append(f"The {what} {first_few(repeated)} are listed more than once. The last row counts.")
        return frame.unique(key, keep="last", maintain_order=True)


def _listed(column: pl.Series, separators: str) -> pl.Series:
    """Cells as lists of text: from lists, from gh's lists of people, or from text with separators."""
    if not isinstance(column.dtype, pl.List):
        column = as_text(column).str.extract_all(f"[^{separators}]+")
    elif isinstance(people := column.dtype.inner, pl.Struct):
        plain = [one.name for one in people.fields if not one.dtype.is_nested()]
        names = [pl.element().struct.field(name) for name in ("login", "name") if name in plain]
        column = column.list.eval(pl.concat_list(names or [pl.lit("")]).explode())
    elif people.is_nested():
        raise InputError(f"Column {column.name!r} holds lists of lists. Give each row one flat list.")
    cell = pl.element().cast(pl.String).str.strip_chars()
    return column.list.eval(cell.filter(cell != "")).fill_null([])
