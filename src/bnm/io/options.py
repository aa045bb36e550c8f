"""The command's flags that say how to read a file."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class ReadOptions:
    """Each field is the flag of the same name. Column names match in any letter case."""

    labels: tuple[str | Path, ...] = ()
    id: str | None = None
    label: str | None = None
    group: str | None = None
    text: tuple[str, ...] = ()
    image: tuple[str, ...] = ()
    category: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    no_label: tuple[str, ...] = ()
    classes: tuple[str, ...] | None = None
    sheet: str | None = None
    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None
    date_format: str | None = None
    header: bool | None = None

    def __post_init__(self) -> None:
        # One name given alone would otherwise be taken for a list of its letters.
        for field in ("labels", "text", "image", "category", "ignore", "no_label"):
            value = getattr(self, field)
            object.__setattr__(self, field, (value,) if isinstance(value, str | Path) else tuple(value or ()))
