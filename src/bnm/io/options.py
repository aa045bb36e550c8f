"""The command's flags that say how to read a file."""

import codecs
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from bnm.errors import InputError

# With or without a byte-order mark.
UTF8 = "utf-8-sig"


@dataclass(frozen=True)
class ReadOptions:
    """Each field is the flag of the same name. Column names match in any letter case.

    `use` gives columns a role, as in `bnm.encode`. Those used as category, text or image keep their cells as text.
    """

    labels: tuple[str | Path, ...] = ()
    store: str | Path | None = None
    id: str | None = None
    label: str | None = None
    group: str | None = None
    text: tuple[str, ...] = ()
    image: tuple[str, ...] = ()
    use: Mapping[str, str] = field(default_factory=dict)
    no_label: tuple[str, ...] = ()
    classes: tuple[str, ...] | None = None
    sheet: str | None = None
    # The data's, and after a comma that of all other files: a labels file may well be UTF-8 where the data is not.
    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None
    date_format: str | None = None
    header: bool | None = None
    # No flag: a header may repeat, as in Jira's export. The first such column keeps the name.
    repeats: bool = False
    # No flag: the part that each column played in an earlier run ("id", "label" or a role), kept where it is present.
    earlier: Mapping[str, str] = field(default_factory=dict)
    # No flag: how that run's columns wrote a day, which decides where day or month may come first.
    earlier_days: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        # One name given alone would otherwise be taken for a list of its letters.
        for flag in ("labels", "text", "image", "no_label"):
            value = getattr(self, flag)
            object.__setattr__(self, flag, (value,) if isinstance(value, str | Path) else tuple(value or ()))

    @property
    def codec(self) -> str:
        """Python's name for the data's encoding."""
        name = (self.encoding or "").partition(",")[0].strip() or UTF8
        try:
            "".encode(name)  # Unlike lookup, it refuses codecs that are not for text, such as hex.
        except (LookupError, ValueError):
            raise InputError(f"--encoding {name!r} is unknown. Try gb18030, cp1252 or utf-16.") from None
        return UTF8 if codecs.lookup(name).name == "utf-8" else name

    @property
    def other_encoding(self) -> str | None:
        """The `encoding` for the files that come with the data."""
        return (self.encoding or "").partition(",")[2] or None
