"""Every stored format carries its name and a version. A release opens its own version and all earlier ones."""

import json
from pathlib import Path
from typing import Any

from bnm.errors import InputError


def refuse_newer(path: Path, version: int, newest: int) -> None:
    """Raise if `path`, of format `version`, is past the `newest` that this release reads."""
    if version > newest:
        raise InputError(
            f"{path} is from a newer BNM: it has format version {version}, and this one reads up to {newest}. "
            "Upgrade bnm-labels."
        )


def damaged(path: Path, mend: str) -> InputError:
    return InputError(f"{path} is damaged or cut short. {mend}")


def read_document(path: Path, kind: str, newest: int, mend: str) -> dict[str, Any]:
    """The JSON object in `path`, whose `format` is `kind`. `mend` says what to do if it is anything else."""
    try:
        document = json.loads(path.read_bytes())
    except ValueError:
        document = None
    if not isinstance(document, dict) or document.get("format") != kind or not isinstance(document.get("version"), int):
        raise damaged(path, mend)
    refuse_newer(path, document["version"], newest)
    return document
