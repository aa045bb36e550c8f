"""What is known before any learning: keys in messages, links files and a person's answers."""

import re
from bisect import bisect_left
from dataclasses import dataclass

import numpy as np
import polars as pl

from bnm.errors import first_few

# git's own shortest abbreviation.
SHORTEST_HASH = 4
# Not `owner/repo#12`, which is another project's, nor `&#12;` or the colour `#12ab00`.
NUMBER = r"(?<![\w&])(?:#|GH-)(\d+)(?![a-z\d])"


@dataclass(frozen=True)
class Known:
    """Pairs (n,) of row numbers, each once, and whether each is a link or was refused."""

    commit: np.ndarray
    issue: np.ndarray
    linked: np.ndarray

    @classmethod
    def of(cls, answers: dict[tuple[int, int], bool]) -> "Known":
        commit, issue = np.array(list(answers), int).reshape(-1, 2).T
        return cls(commit, issue, np.array(list(answers.values()), bool))

    def __getitem__(self, mask: np.ndarray) -> "Known":
        return Known(self.commit[mask], self.issue[mask], self.linked[mask])

    def updated(self, answers: dict[tuple[int, int], bool]) -> "Known":
        pairs = zip(self.commit.tolist(), self.issue.tolist(), strict=True)
        return Known.of(dict(zip(pairs, self.linked.tolist(), strict=True)) | answers)

    @property
    def links(self) -> "Known":
        return self[self.linked]


def take_keys(messages: pl.Series, ids: pl.Series) -> tuple[pl.Series, list[tuple[int, str]]]:
    """The messages without their keys, and each (commit, key) found.

    `ABC-123` is a key only if some issue's id starts with `ABC-`, so `UTF-8` is none. `#123` is always hidden, but is a
    key only where ids are numbers.
    """
    projects = ids.str.extract(r"^([A-Za-z]\w*)-\d+$").drop_nulls().unique().sort()
    named = "|".join(map(re.escape, projects)) or "(?!)"
    pattern = re.compile(rf"(?<![a-z\d])((?:{named})-\d+)|{NUMBER}", re.IGNORECASE | re.ASCII)
    numbered, found = ids.str.contains(r"^\d+$").any(), []
    for row, message in enumerate(messages):
        found += [(row, key.upper() or number) for key, number in pattern.findall(message) if key or numbered]
    return pl.Series("text", [pattern.sub("", message) for message in messages], pl.String), list(dict.fromkeys(found))


class Finder:
    """Finds issues and commits by name, and keeps the names that it could not find."""

    def __init__(self, ids: pl.Series, shas: pl.Series) -> None:
        self._issues = {name.upper(): row for row, name in enumerate(ids)}
        self._commits = {sha.lower(): row for row, sha in enumerate(shas)}
        self._sorted = sorted(self._commits)
        self.missed: dict[str, list[str]] = {}

    def issue(self, name: str, source: str) -> int | None:
        if (row := self._issues.get(name.upper())) is None:
            self.missed.setdefault(f"{source} to an unknown issue", []).append(name)
        return row

    def commit(self, name: str, source: str) -> int | None:
        """Either the name or the table's own hash may be the shorter."""
        sha = name.lower()
        if sha in self._commits:
            return self._commits[sha]
        start = bisect_left(self._sorted, sha)
        found = [one for one in self._sorted[start : start + 2] if one.startswith(sha) and len(sha) >= SHORTEST_HASH]
        found += [sha[:end] for end in range(SHORTEST_HASH, len(sha)) if sha[:end] in self._commits]
        if len(found) == 1:
            return self._commits[found[0]]
        fault = "a hash that several commits start with" if found else "an unknown commit"
        self.missed.setdefault(f"{source} to {fault}", []).append(name)
        return None

    def answers(self, links: pl.DataFrame) -> dict[tuple[int, int], bool]:
        """By (commit, issue). A pair's last row counts."""
        rows = ((self.commit(sha, "links"), self.issue(name, "links"), linked) for name, sha, linked, _ in links.rows())
        return {(commit, issue): linked for commit, issue, linked in rows if commit is not None and issue is not None}

    def notes(self) -> list[str]:
        return [
            f"Left out {fault}, {len(names):,} in all: {first_few(dict.fromkeys(names))}."
            for fault, names in self.missed.items()
        ]
