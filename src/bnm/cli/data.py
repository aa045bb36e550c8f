"""The groups of flags by which commands read and encode their data."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, get_type_hints

from typer import Option

from bnm.cli.flags import DateFormat, Encoder, Encoding, Id, Label, StoreFile, pairs
from bnm.errors import InputError, first_few

if TYPE_CHECKING:
    from bnm.io import Dataset


@dataclass(frozen=True)
class FileFlags:
    """How any file is read."""

    id: Id = None
    label: Label = None
    sheet: Annotated[str | None, Option(metavar="NAME", help="The Excel sheet's name, or its number from 1.")] = None
    encoding: Encoding = None
    separator: Annotated[str | None, Option(metavar="CHAR", help="What stands between a text file's cells.")] = None
    decimal: Annotated[str | None, Option(metavar="CHAR", help="The decimal mark: . or ,")] = None
    date_format: DateFormat = None
    header: Annotated[bool | None, Option(help="Whether the first row names the columns.")] = None

    def read(self, path: Path, **changes: Any) -> "Dataset":
        from bnm.io import read_dataset

        if path.is_dir():
            from bnm.datasets import is_split, read_split_dataset

            if is_split(path):
                return read_split_dataset(path, self.options(**changes))
        return read_dataset(path, self.options(**changes))

    def options(self, **changes: Any) -> Any:
        from bnm.io import ReadOptions
        from bnm.io.store import NO_STORE

        mine = {field.name: getattr(self, field.name, None) for field in fields(ReadOptions)}
        mine["use"] = pairs(mine["use"], "--use", "COL=ROLE")
        mine["store"] = getattr(self, "store", NO_STORE)  # A command without the flag has no use for labels.
        return ReadOptions(**{name: value for name, value in (mine | changes).items() if value not in (None, [], ())})


@dataclass(frozen=True)
class ModelFlags(FileFlags):
    """How rows are read, and where a model encodes them."""

    cache: Annotated[bool, Option(help="Keep texts' and pictures' vectors for later runs.")] = True
    device: Annotated[
        str | None, Option(metavar="NAME", help="A PyTorch device, such as cuda, to encode and search on.")
    ] = None


@dataclass(frozen=True)
class LabelFlags(FileFlags):
    """How data is read with its labels."""

    labels: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help="A table of id,label, a label store or a Label Studio export. Repeatable."),
    ] = None
    store: StoreFile = None
    text: Annotated[list[str] | None, Option(metavar="COL", help="A column of free text. Repeatable.")] = None
    image: Annotated[list[str] | None, Option(metavar="COL", help="A column of picture paths. Repeatable.")] = None
    group: Annotated[
        str | None, Option(metavar="COL", help="A column, such as a patient's id, whose rows are held out together.")
    ] = None
    use: Annotated[
        list[str] | None,
        Option(metavar="COL=ROLE", help="number, category, date, text, image, vector or ignore. Repeatable."),
    ] = None
    no_label: Annotated[list[str] | None, Option(metavar="VALUE", help="A value that means no label. Repeatable.")] = (
        None
    )
    classes: Annotated[
        list[str] | None, Option("--class", metavar="NAME", help="Declares the classes. Repeatable.")
    ] = None


@dataclass(frozen=True)
class DataFlags(ModelFlags, LabelFlags):
    """How the data to learn from is read and encoded."""

    encoder: Encoder = None
    image_encoder: Annotated[
        str | None, Option(metavar="MODEL", help="The model for pictures, where there are texts too.")
    ] = None

    def read_labelled(self, path: Path) -> "Dataset":
        """As `read`, for a command that needs labels. Where the table has none, the likely cause is named."""
        data = self.read(path)
        if not data.label_column and not self.labels and (data.labels.codes < 0).all() and data.original.frame.width:
            raise InputError(
                f"{path} has no labels: none of its columns ({first_few(data.original.frame.columns)}) is named label. "
                "Name one with --label, pass a file of labels with --labels, or make some with `bnm label`."
            )
        return data

    def arguments(self, data: "Dataset") -> dict[str, Any]:
        """The data as the arguments that `run` and its kin take."""
        return {
            "X": data.features,
            "y": data.labels,
            "ids": data.ids,
            "groups": data.groups,
            "text": data.text,
            "image": data.image,
            "use": data.use,
            "encoder": self.encoder,
            "image_encoder": self.image_encoder,
            "cache": self.cache,
            "device": self.device,
        }


def with_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Spread the fields of a command's `flags` parameter into options of its own."""
    signature = inspect.signature(command)
    kind = signature.parameters["flags"].annotation
    hints = get_type_hints(kind, include_extras=True)
    own = [parameter for parameter in signature.parameters.values() if parameter.name != "flags"]
    shared = [
        inspect.Parameter(
            field.name, inspect.Parameter.KEYWORD_ONLY, default=field.default, annotation=hints[field.name]
        )
        for field in fields(kind)
    ]

    @wraps(command)
    def spread(**values: Any) -> None:
        command(flags=kind(**{name: values.pop(name) for name in hints}), **values)

    vars(spread)["__signature__"] = signature.replace(parameters=[*own, *shared])
    spread.__annotations__ = {parameter.name: parameter.annotation for parameter in (*own, *shared)}
    return spread
