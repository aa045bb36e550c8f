"""What a check found."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

# Worst first. "undecided" is a check that the labels are too few for.
SEVERITIES = ("grave", "warning", "undecided", "note")


@dataclass(frozen=True)
class Finding:
    name: str
    severity: str
    message: str
    """What was found, with its figure."""
    advice: str
    figure: float | None = None
    rows: tuple[int, ...] = ()
    """Positions of the rows to look at or to label, most pressing first."""

    def __str__(self) -> str:
        return f"{self.message} {self.advice}"


@dataclass(frozen=True)
class Suspect:
    """A given label, and what experts that never saw it make of its row."""

    row: int
    label: object
    guess: object
    probability: float
    """Of the given label."""


@dataclass(frozen=True)
class Findings:
    """The findings, worst first. `suspects` ranks every label that could be held out, least likely first."""

    findings: tuple[Finding, ...]
    suspects: tuple[Suspect, ...] = ()

    @classmethod
    def of(cls, findings: Iterable[Finding | None], suspects: Iterable[Suspect] = ()) -> "Findings":
        found = sorted((finding for finding in findings if finding), key=lambda one: SEVERITIES.index(one.severity))
        return cls(tuple(found), tuple(suspects))

    @property
    def grave(self) -> bool:
        return any(finding.severity == "grave" for finding in self)

    def get(self, name: str) -> Finding | None:
        return next((finding for finding in self if finding.name == name), None)

    def __iter__(self) -> Iterator[Finding]:
        return iter(self.findings)

    def __len__(self) -> int:
        return len(self.findings)

    def __getitem__(self, place: int) -> Finding:
        return self.findings[place]

    def __str__(self) -> str:
        return "\n".join(f"{finding.severity}: {finding}" for finding in self) or "Nothing looks wrong."
