"""The pairs worth scoring: for each commit, the likeliest of the issues whose time window holds it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import polars as pl

from bnm.graph.threads import blocks, in_parallel
from bnm.progress import Progress

# Days before an issue's creation that still count, since some trackers export local time with no zone.
SLACK = 1
# Days after closing. A week holds 96 to 99% of true links, and this 99%; the model learns that late ones are rare.
WINDOW = 60
# Candidates kept for each commit. They hold 96 to 99% of true links.
KEPT = 30
# Commits screened at a time, against the issues that were open during any of them.
BLOCK = 256


@dataclass(frozen=True)
class Times:
    """Days since 1970, NaN where unknown. A missing date rules nothing out."""

    date: np.ndarray
    created: np.ndarray
    closed: np.ndarray
    window: float

    @classmethod
    def of(cls, commits: pl.DataFrame, issues: pl.DataFrame, window: float) -> "Times":
        return cls(commits["date"].to_numpy(), issues["created"].to_numpy(), issues["closed"].to_numpy(), window)

    def hold(self, commit: np.ndarray, issue: np.ndarray) -> np.ndarray:
        """Whether each commit is in its issue's window. The two arrays broadcast."""
        date = self.date[commit]
        return ~((date < self.created[issue] - SLACK) | (date > self.closed[issue] + self.window))


def candidates(
    times: Times, screen: Callable[[np.ndarray, np.ndarray], np.ndarray], progress: Progress
) -> tuple[np.ndarray, np.ndarray, int]:
    """Commits (n,), rising, and their issues (n,); and how many pairs the windows hold.

    `screen(commits, issues)` gives a rough score for every pair of a block.
    """
    order = np.argsort(times.date, kind="stable")

    def best(part: slice) -> tuple[np.ndarray, np.ndarray, int]:
        commits = order[part]
        first, last = times.date[commits].min(), times.date[commits].max()
        issues = np.flatnonzero(~((last < times.created - SLACK) | (first > times.closed + times.window)))
        held = times.hold(commits[:, None], issues)
        if len(issues) > KEPT:
            top = np.argpartition(np.where(held, -screen(commits, issues), np.inf), KEPT, axis=1)[:, :KEPT]
        else:
            top = np.broadcast_to(np.arange(len(issues)), held.shape)
        rows, places = np.nonzero(np.take_along_axis(held, top, axis=1))
        return commits[rows], issues[top[rows, places]], int(held.sum())

    found = in_parallel(best, blocks(len(order), BLOCK), lambda done, total: progress("Pairing", done, total))
    commit, issue = (np.concatenate([part[side] for part in found]) for side in (0, 1))
    rising = np.lexsort((issue, commit))
    return commit[rising], issue[rising], sum(part[2] for part in found)
