"""Columns of text as the numbers, dates and vectors that they spell."""

import polars as pl

from bnm.errors import InputError, first_few
from bnm.io.header import name_key
from bnm.io.options import ReadOptions

# How an empty cell is written among numbers or dates. In any other column these are ordinary text.
EMPTY = ["na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "\\n", "-", "--", "–", "—", "?", "."]
# A failed formula, which is an empty cell in a workbook too.
EMPTY += ["#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"]
# A column is one of numbers or dates if more than half of its cells are, and the others are slips: either this small a
# share of it, or this few distinct values. Otherwise it holds codes, such as ticket numbers that may have a prefix.
SLIP_SHARE, SLIP_VALUES = 0.1, 3
# Whole numbers with no more distinct values than this, as in `0, 1, 2, 3+`, lose little by being categories.
FEW_LEVELS = 10
# Cells looked at to rule out a kind before the whole column is parsed.
SAMPLE = 200

CURRENCY = r"\s?[$€£¥￥]\s?"
DIGITS = {
    ".": r"^[+-]?(([1-9]\d{0,2}([, '’]\d{2,3})*[, '’]\d{3}|\d+)(\.\d*)?|\.\d+)([eE][+-]?\d+)?$|^[+-]?(?i:inf)$",
    ",": r"^[+-]?(([1-9]\d{0,2}([. '’]\d{3})+|\d+)(,\d*)?|,\d+)([eE][+-]?\d+)?$",
}
# Strict enough to pass over version numbers and network addresses.
DATE_SHAPE = (
    r"^(\d{4}[-/.年]\d\d?[-/.月]\d\d?日?|\d\d?[-/]\d\d?[-/]\d\d|\d\d\.\d\d\.\d\d|\d\d?[-/.]\d\d?[-/.]\d{4}"
    r"|\d\d?[-/ ][A-Za-z]{3,9}[-/ ]\d{2,4}|[A-Za-z]{3,9} \d\d?, \d{4})($|[ T]\d\d?:)"
)
# Two-digit years come first, since %Y would read 24 as the year 24.
DAYS = [f"{a}{s}{b}{s}{year}" for year in ("%y", "%Y") for s in "/.-" for a, b in (("%d", "%m"), ("%m", "%d"))]
DAYS += ["%d-%b-%y", "%d-%b-%Y", "%d %B %Y", "%B %d, %Y", "%d/%b/%y", "%d/%b/%Y"]
YEAR_FIRST = ["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y年%m月%d日"]
TIMES = ["", " %H:%M:%S%.f", "T%H:%M:%S%.f", " %H:%M", "T%H:%M", " %I:%M %p", " %I:%M:%S %p"]
TIMES += ["T%H:%M:%S%.f%#z", " %H:%M:%S%.f%#z", " %H:%M:%S%.f %#z"]


def as_text(column: pl.Series) -> pl.Series:
    """The cells as trimmed text, null where empty. Whole floats lose their `.0`."""
    if column.dtype.is_nested():
        raise InputError(f"Column {column.name!r} holds lists, but must hold one value a row.")
    if column.dtype.is_float():
        column = column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    return column.cast(pl.String).str.strip_chars().replace("", None)


def as_feature_text(column: pl.Series) -> pl.Series:
    """As `as_text`, with one spelling for accents and spaces that look alike. Not for ids or paths."""
    return as_text(column).str.normalize("NFC").str.replace_all("\xa0", " ", literal=True)


def rows_where(mask: pl.Series) -> str:
    """The first rows at which `mask` holds, for a message."""
    rows = mask.arg_true()
    return f"{'row' if len(rows) == 1 else 'rows'} {first_few(rows, len(rows))}, counted from 0"


def typed(
    frame: pl.DataFrame, options: ReadOptions, separator: str | None
) -> tuple[pl.DataFrame, list[str], dict[str, str]]:
    """`frame` with every column of text in the type that its cells spell, notes, and how its dates write a day."""
    if options.decimal not in (None, *DIGITS):
        raise InputError(f"--decimal must be '.' or ',', not {options.decimal!r}.")
    texts = [column.name for column in frame if column.dtype == pl.String]
    # The commonest case comes first, and needs no copy of the text.
    plain = {
        name: numbers for name in texts if (numbers := _plain_numbers(frame[name], options, separator)) is not None
    }
    rest = {name: as_feature_text(frame[name]) for name in texts if name not in plain}
    decimal = options.decimal or _decimal_mark(list(rest.values()), separator)
    notes: list[str] = []
    days = dict(options.earlier_days)
    columns = [_typed_column(column, decimal, options.date_format, notes, days) for column in rest.values()]
    return frame.with_columns(*plain.values(), *columns), notes, days


def _plain_numbers(column: pl.Series, options: ReadOptions, separator: str | None) -> pl.Series | None:
    if (options.decimal or ("," if separator == ";" else ".")) != ".":
        return None
    numbers = column.cast(pl.Float64, strict=False)
    if numbers.null_count() != column.null_count() or column.is_null().all() or _are_codes(column):
        return None
    # 1.234 may be a thousand and more, which only the other columns can tell.
    return None if column.str.contains(r"^-?\d{1,3}(\.\d{3})?$").all() else _whole_if_spelled_so(numbers, column)


def _are_codes(column: pl.Series) -> bool:
    """Whether these are digits with leading zeros, such as postcodes."""
    return bool(column.str.contains(r"^0\d+$").any() and column.str.contains(r"^\d+$").all())


def _whole_if_spelled_so(numbers: pl.Series, spelled: pl.Series) -> pl.Series:
    whole = spelled.cast(pl.Int64, strict=False)
    return whole if whole.null_count() == numbers.null_count() else numbers.fill_nan(None)


def _numbers(column: pl.Series, decimal: str) -> pl.Series:
    """The cells as numbers written with this decimal mark, null where they are none."""
    text = column.str.normalize("NFKC").str.replace("−", "-").str.replace(CURRENCY, "")
    text = text.str.replace(r"^\((.+)\)$", "-$1").str.replace(r"^(.+)-$", "-$1")
    percent = text.str.ends_with("%")
    text = text.str.replace(r"\s?%$", "")
    text = text.set(~text.str.contains(DIGITS[decimal]).fill_null(True), None)
    text = text.str.replace_all("[, '’]" if decimal == "." else "[. '’]", "").str.replace(",", ".", literal=True)
    numbers = text.cast(pl.Float64, strict=False)
    return (numbers / 100).zip_with(percent, numbers) if percent.any() else _whole_if_spelled_so(numbers, text)


def _sample(column: pl.Series) -> pl.Series:
    filled = column.drop_nulls()
    return filled.gather_every(len(filled) // SAMPLE + 1)


def _decimal_mark(columns: list[pl.Series], separator: str | None) -> str | None:
    """The mark that the table's numbers use, where its cells agree on one."""
    marks = set()
    for column in map(_sample, columns):
        point, comma = (_numbers(column, mark).count() for mark in ".,")
        if point != comma and 2 * max(point, comma) > len(column):
            marks.add("." if point > comma else ",")
    has_commas = any(column.str.contains(r"^[^\p{L}]*\d,\d{3}[^\p{L}]*$").any() for column in map(_sample, columns))
    if not marks and separator != ";" and not has_commas:
        return "."
    return marks.pop() if len(marks) == 1 else None


def _typed_column(
    column: pl.Series, decimal: str | None, date_format: str | None, notes: list[str], days: dict[str, str]
) -> pl.Series:
    lower = column.str.to_lowercase()
    cells = column.set(lower.is_in(EMPTY).fill_null(False), None)
    sample = _sample(cells)
    if sample.is_empty() or _are_codes(cells):
        return column
    if lower.is_in(["true", "false"]).all():
        return lower == "true"
    if sample.str.contains(r"^\[\s*[+-]?\.?\d[\d\s,.eE+-]*\]$").mean() > 0.5:  # type: ignore[operator]
        return _vectors(cells)
    if date_format and sample.str.to_datetime(date_format, strict=False).count() > len(sample) / 2:
        kind, values = "dates", as_dates(cells, [date_format])
    elif sample.str.contains(DATE_SHAPE).sum() > len(sample) / 2:
        kind, key = "dates", name_key(column.name)
        values, days[key] = _dates(cells, None, days.get(key))
    elif max(_numbers(sample, mark).count() for mark in DIGITS) > len(sample) / 2:
        kind, values = "numbers", _numbers_either_way(cells, decimal)
    else:
        return column

    stray = cells.is_not_null() & values.is_null()
    if not stray.any():
        return values
    odd = cells.filter(stray).unique(maintain_order=True)
    found = f"Column {column.name!r} holds {kind}, but also {first_few(odd, len(odd))} ({rows_where(stray)})"
    is_codes = stray.sum() > SLIP_SHARE * cells.count() and (len(odd) > SLIP_VALUES or 2 * stray.sum() > cells.count())
    is_levels = values.dtype == pl.Int64 and values.n_unique() <= min(FEW_LEVELS, values.count() / 2)
    if not (is_codes or is_levels):
        mend = "--date-format" if kind == "dates" else "--decimal"
        raise InputError(
            f"{found}. Mend or empty those cells, pass {mend}, or pass --use '{column.name}=category' (or =ignore)."
        )
    notes.append(f"{found}, so it was read as text.")
    return column


def _numbers_either_way(cells: pl.Series, decimal: str | None) -> pl.Series:
    point, comma = _numbers(cells, "."), _numbers(cells, ",")
    if point.count() != comma.count():
        return point if point.count() > comma.count() else comma
    if decimal is None and (differ := point != comma).any():
        raise InputError(
            f"Column {cells.name!r} holds {cells.filter(differ)[0]!r} ({rows_where(differ)}), where the mark may stand "
            "for decimals or for thousands. Pass --decimal . or --decimal ,"
        )
    return comma if decimal == "," else point


def as_dates(cells: pl.Series, formats: list[str] | None) -> pl.Series:
    """The cells as dates in the way of writing a day that fits most of them, with or without a time."""
    return _dates(cells, formats)[0]


def _dates(cells: pl.Series, formats: list[str] | None, earlier: str | None = None) -> tuple[pl.Series, str]:
    """Also gives that way. Among those that fit alike, the `earlier` one is taken."""

    def parse(text: pl.Series, day: str) -> pl.Series:
        moments = pl.Series(text.name, [None], pl.Datetime("us")).new_from_index(0, len(text))
        for time in [""] if "%H" in day or "%I" in day else TIMES:
            if moments.count() < text.count():
                read = text.str.to_datetime(day + time, time_unit="us", strict=False)
                moments = moments.fill_null(read.dt.replace_time_zone(None))
        return moments

    sample = _sample(cells)
    days = formats or (YEAR_FIRST if sample.str.contains(r"^\d{4}").any() else DAYS)
    fitting = {day: parse(cells, day) for day in days if parse(sample, day).count()} or {days[0]: parse(cells, days[0])}
    best = max(fitting, key=lambda day: (fitting[day].count(), day == earlier))
    moments = fitting[best]
    swapped = None if best == earlier else fitting.get(best.replace("%d", "%_").replace("%m", "%d").replace("%_", "%m"))
    if swapped is not None and swapped.count() == moments.count() and (differ := swapped != moments).any():
        raise InputError(
            f"Column {cells.name!r} holds {cells.filter(differ)[0]!r} ({rows_where(differ)}), where day or month "
            f"may come first. Say which with --date-format, such as --date-format '{best}'."
        )
    return moments.cast(pl.Date) if (moments == moments.dt.truncate("1d")).all() else moments, best


def _vectors(cells: pl.Series) -> pl.Series:
    """Cells such as `[0.1, 0.2]` or `[0.1 0.2]` as lists of numbers."""
    parts = cells.str.extract_all(r"[^\s,\[\]]+")
    vectors = parts.cast(pl.List(pl.Float32), strict=False)
    broken = vectors.list.drop_nulls().list.len() != parts.list.len()
    if broken.any():
        raise InputError(
            f"Column {cells.name!r} holds vectors, but some are not all numbers ({rows_where(broken)}). NumPy prints "
            "long vectors with '...': save them as lists, or as Parquet or .npy."
        )
    return vectors
