"""All that the page knows of what is being labelled. `serve` takes any `Task`.

Rows are positions in `Task.identity`, and classes are text. `refit` and `export` run on one background thread,
while `show`, `given` and `Fit.likeliest` are called from others and must be quick.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from bnm.io.identity import Identity
from bnm.io.showing import Field


@dataclass(frozen=True)
class Panel:
    """A row's panels stand side by side, such as an issue and a commit."""

    title: str
    fields: Sequence[Field]


@dataclass(frozen=True)
class Fit:
    """What the answers so far come to. Only `queue` is needed."""

    queue: Sequence[tuple[int, str]]
    """The rows to ask about next, best first, each with its reason."""
    likeliest: Callable[[int], Sequence[tuple[str, float]]] = lambda row: ()
    """A row's classes with their chances, likeliest first."""
    accepted: float | None = None
    """The share of the unlabelled rows that is accepted."""
    guesses: Any = None
    """An array with each row's best guess. How many of them change tells when more labels have stopped helping."""
    suspects: Sequence[tuple[int, str]] = ()
    """Labelled rows that look wrong, each with the class that it looks like."""
    points: Sequence[tuple[int, float, float, str | None, str]] = ()
    """The map: a row, its place in the unit square, its class and its status."""
    result: Any = None
    """The task's own, for its `export`. The page offers an audit if this is a `bnm.Result`."""


class Task(Protocol):
    title: str
    identity: Identity
    """`Identity(ids)` will do where ids are stable."""
    classes: Sequence[str]
    """Those known before any answer."""
    fixed: bool
    """Whether these are all: none can be added, and each keeps its key."""

    def show(self, row: int) -> Sequence[Panel]: ...

    def given(self) -> Mapping[int, str]:
        """The labels that the rows had before any answer."""

    def refit(self, answers: Mapping[int, str], passed: Collection[int]) -> Fit:
        """Learn from `answers`, which override `given` and may be none. Rows in `passed` stay out of the queue."""

    def export(self, fit: Fit, notes: Sequence[str], certificates: Sequence[Any]) -> str:
        """Write the outputs, and return a sentence that says where. `notes` tell what the store holds."""
