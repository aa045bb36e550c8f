"""The arguments and flags that several commands take. Each is declared once, so that it reads the same in all."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from bnm.errors import InputError, first_few

Data = Annotated[Path, Argument(metavar="DATA", help="A table, an array, or a folder of shards or pictures.")]
Run = Annotated[Path, Argument(metavar="RUN", help="The folder that `bnm run` wrote.")]
RunOut = Annotated[Path, Option(metavar="DIR", help="The folder to write. Only an earlier run's files are replaced.")]

Id = Annotated[str | None, Option(metavar="COL", help="The column of row ids.")]
Label = Annotated[str | None, Option(metavar="COL", help="The column of labels.")]
Encoding = Annotated[
    str | None,
    Option(
        metavar="NAME[,NAME]",
        help="Where text is not UTF-8. The first name covers the data or issues, and the second the other files, such "
        "as labels: gb18030 or gb18030,gb18030.",
    ),
]
DateFormat = Annotated[str | None, Option(metavar="FORMAT", help="How dates are written, such as %d/%m/%Y.")]
StoreFile = Annotated[
    Path | None, Option(metavar="FILE", help="The label store, if not the one beside the data or issues; or none.")
]
Encoder = Annotated[str | None, Option(metavar="MODEL", help="A Hugging Face model, a folder, or tfidf.")]

SEEDS = "Seeds every random choice."
Seed = Annotated[int, Option(metavar="N", help=SEEDS)]
Json = Annotated[bool, Option("--json", help="Print JSON in place of text.")]
Priors = Annotated[
    list[str] | None, Option("--prior", metavar="CLASS=SHARE", help="A class's known share. Repeatable.")
]
Precision = Annotated[float, Option(metavar="SHARE", help="How often each class's accepted labels should be right.")]
Method = Annotated[str, Option(metavar="NAME", help="auto or classic.")]

Count = Annotated[int, Option("-n", "--n", metavar="N", min=1, help="How many to suggest.")]
Strategy = Annotated[
    str, Option(metavar="NAME", help="How to suggest: coverage, margin, flqmi (for a rare class) or random.")
]
Port = Annotated[int, Option(metavar="N", help="The page's port on 127.0.0.1. 0 takes any free one.")]
Open = Annotated[bool, Option("--open/--no-open", help="Open the page in a browser.")]


def pairs(values: list[str] | None, flag: str, form: str) -> dict[str, str]:
    if odd := [value for value in values or () if "=" not in value]:
        raise InputError(f"{flag} is {odd[0]!r}. Write it as {form}.")
    return {name: setting for name, _, setting in (value.rpartition("=") for value in values or ())}


def numbers(values: list[str] | None, flag: str, form: str) -> dict[str, float] | None:
    """Numbers by class, from values written as `form`."""
    settings = pairs(values, flag, form)
    try:
        return {name: float(value) for name, value in settings.items()} or None
    except ValueError:
        raise InputError(f"{flag} is {first_few(values or ())}. Write it as {form}, with a number.") from None


def priors(values: list[str] | None) -> dict[str, float] | None:
    return numbers(values, "--prior", "CLASS=SHARE")


def threshold(values: list[str] | None, flag: str) -> Any:
    """None, one number for every class, or numbers by class."""
    if values and len(values) == 1 and "=" not in values[0]:
        try:
            return float(values[0])
        except ValueError:
            raise InputError(f"{flag} is {values[0]!r}. Pass one number, or CLASS=VALUE for each class.") from None
    return numbers(values, flag, "CLASS=VALUE")
