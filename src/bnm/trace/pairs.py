"""Candidate pairs and their own features. No link, known or hidden, is an input here."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from bnm.io.identity import Identity
from bnm.progress import Progress
from bnm.trace.candidates import Times, candidates
from bnm.trace.people import codes, same_person
from bnm.trace.texts import Cosine, similarities

# Resolutions that close an issue with no change to the code.
UNFIXED = (
    r"(?i)n['’]?t (fix|do)|\bnot[ _]|can.?not|duplicate|invalid|reject|declin|incomplete|out of date|obsolete|works"
    r"|explained|more info|abandon|重复|不|无法|无效"
)
# Days. Closing an issue and pushing its last commit are one act, in either order, within about half an hour.
AT_ONCE = 0.02
# Days taken to be left until an open issue closes.
OPEN_GAP = 100
# A cosine is multiplied by this, and a flag by FLAG, so that one penalty suits every weight.
COSINE, FLAG = 3, 2

Features = dict[str, np.ndarray]


@dataclass(frozen=True)
class Pairs:
    """Row numbers (n,) into `commits` and `issues`, sorted by commit and then issue. NaN is a missing feature."""

    commits: pl.DataFrame
    issues: pl.DataFrame
    times: Times
    commit: np.ndarray
    issue: np.ndarray
    in_window: int
    features: Features
    alike: dict[str, Cosine]

    def __len__(self) -> int:
        return len(self.commit)

    def identity(self) -> Identity:
        """The pairs by name, for a label store."""
        return Identity(self.issues["id"].gather(self.issue) + " " + self.commits["sha"].gather(self.commit))

    def find(self, commit: np.ndarray, issue: np.ndarray) -> np.ndarray:
        """The position of each pair, or -1 where it is no candidate."""
        keys, wanted = np.append(self.commit * self.issues.height + self.issue, -1), commit * self.issues.height + issue
        places = np.searchsorted(keys[:-1], wanted)
        return np.where(keys[places] == wanted, places, -1)


def build_pairs(commits: pl.DataFrame, issues: pl.DataFrame, window: float, progress: Progress) -> Pairs:
    """`commits` must have the column `text`: the message without its keys."""
    progress("Reading texts", 0, 1)
    across, alike = similarities(commits, issues)
    progress("Reading texts", 1, 1)
    times, unfixed = Times.of(commits, issues, window), issues["resolution"].str.contains(UNFIXED).to_numpy()
    assigned, reported = (same_person(commits["author"], issues[role]) for role in ("assignee", "reporter"))

    def screen(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """A rough sum by hand. It only has to put the right issue among the candidates."""
        late, age = (
            np.nan_to_num((times.date[rows, None] - dates[columns]).astype(np.float32), copy=False, nan=-OPEN_GAP)
            for dates in (times.closed, times.created)
        )
        text = 10 * np.sqrt(across["words"].grid(rows, columns)) + 4 * np.sqrt(across["file names"].grid(rows, columns))
        text -= 0.4 * np.log(np.abs(late) + 0.1) + 0.2 * np.log(np.abs(age) + 0.1)
        return text + 2 * ((assigned.grid(rows, columns) > 0).astype(np.int8) - (late > 1) - unfixed[columns])

    commit, issue, in_window = candidates(times, screen, progress)
    features: Features = {}
    for done, (name, similarity) in enumerate(across.items(), 1):
        value = similarity(commit, issue)
        features |= {name: COSINE * value, f"{name}, root": COSINE * np.sqrt(value)}
        progress("Comparing texts", done, len(across))

    # Where no assignee is ever an author, the names are spelled too differently to mean anything.
    is_assignee = assigned(commit, issue) > 0
    facts = {
        "author is assignee": FLAG * is_assignee,
        "no assignee": FLAG * (issues["assignee"].list.len().to_numpy() == 0)[issue],
    }
    facts = facts if is_assignee.any() else {name: np.full(len(commit), np.nan) for name in facts}
    facts |= _timing(times, codes(commits["author"]), commit, issue) | {
        "author is reporter": reported(commit, issue) > 0,
        "unfixed": 2 * FLAG * unfixed[issue],
        "message length": np.log1p(commits["text"].str.replace_all(r"\W+", "").str.len_bytes().to_numpy())[commit] - 4,
        "file count": np.log1p(commits["files"].list.len().to_numpy())[commit] - 1,
        "constant": np.full(len(commit), COSINE),
    }
    features |= {name: value.astype(np.float32) for name, value in facts.items()}
    return Pairs(commits, issues, times, commit, issue, in_window, features, alike)


def _timing(times: Times, author: np.ndarray, commit: np.ndarray, issue: np.ndarray) -> Features:
    """Gaps in days, at several scales, and in the author's own commits."""
    date, is_open = times.date[commit], np.isnan(times.closed[issue]) & np.isfinite(times.closed).any()
    left, age = np.where(is_open, OPEN_GAP, times.closed[issue] - date), date - times.created[issue]
    # Authors are laid end to end on one axis, so that one search counts any author's commits up to a day.
    apart = 1e7
    axis = np.sort(author * apart + times.date)

    def commits_within(days: np.ndarray) -> np.ndarray:
        start, end = (np.searchsorted(axis, author[commit] * apart + day, "right") for day in (date, date + days))
        return np.abs(end - start)

    later = commits_within(left + AT_ONCE)
    closing = {f"days from closing, past {scale}": np.log(np.abs(left) + scale) / 2 for scale in (0.01, 0.3, 10)} | {
        "open": FLAG * is_open,
        "after closing": FLAG * (left < -AT_ONCE),
        "days after closing": np.log1p(np.maximum(-left, 0)),
        "author's commits until closing": np.log1p(later) / 2,
        "author's last before closing": (later == 0) & ~is_open,
    }
    opening = {f"days from creation, past {scale}": np.log(np.abs(age) + scale) / 2 for scale in (0.1, 10)} | {
        "before creation": FLAG * (age < 0),
        "author's commits since creation": np.log1p(commits_within(-age)) / 2,
    }
    groups = ((closing, left), (opening, age))
    return {name: np.where(np.isnan(gap), np.nan, value) for group, gap in groups for name, value in group.items()}
