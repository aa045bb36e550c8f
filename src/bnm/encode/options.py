"""What a user may choose about encoding, and the context that one call hands to each column."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from bnm.progress import Progress

ROLES = ("number", "category", "date", "text", "image", "vector", "ignore")
TFIDF = "tfidf"


@dataclass(frozen=True)
class EncodeOptions:
    """How to turn rows into vectors. The defaults decide everything from the data."""

    encoder: str | Path | None = None
    """A hub name, a folder or "tfidf", for the texts; for the pictures if there is no text."""
    text: str | Sequence[str] | None = None
    """Columns of free text."""
    image: str | Sequence[str] | None = None
    """Columns of picture paths."""
    use: Mapping[str, str] = field(default_factory=dict)
    """Column name to one of `ROLES`, where the guess is wrong."""
    cache: bool | str | Path = True
    """The folder of cached vectors. True: `BNM_CACHE`, or else the user's cache directory. False: none."""
    image_encoder: str | Path | None = None
    """The model for pictures, in a table that has texts too."""
    root: str | Path | None = None
    """The folder that relative picture paths start from; by default the working directory."""
    device: str | None = None
    """A PyTorch device, such as "cuda", for the encoders and the neighbour search."""

    @property
    def roles(self) -> list[tuple[str, str]]:
        """Each column that `use`, `text` or `image` names, with its role."""
        pairs = list(self.use.items())
        for role, names in (("text", self.text), ("image", self.image)):
            pairs += [(name, role) for name in ([names] if isinstance(names, str) else names or ())]
        return pairs

    @property
    def features(self) -> list[str]:
        """The columns that are asked for."""
        return [name for name, role in self.roles if role != "ignore"]


@dataclass(frozen=True)
class Job:
    """One call's context. Columns add their sentences for the summary to `notes`."""

    progress: Progress
    cache: bool | str | Path
    root: str | Path | None
    device: str | None = None
    notes: list[str] = field(default_factory=list)
