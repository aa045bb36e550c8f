"""Features of a pair that depend on the other commits: those known to belong to its issue, and those that seem to.

A pair's features never read its own commit's links, so a known link is learned from as it would be seen if hidden.
"""

import numpy as np
import polars as pl

from bnm.learn.selection import rank_in_class
from bnm.trace.known import Known
from bnm.trace.pairs import Features, Pairs
from bnm.trace.people import codes

# A pair less likely than this says nothing about its issue.
LEAST_BELIEF = 0.15
# An issue's commits that a pair is compared with: this many on either side of it in time.
NEAREST = 4


def context(pairs: Pairs, scores: np.ndarray, chance: np.ndarray, known: Known) -> Features:
    """`scores` and `chance` (n,) come from the pairs' own features."""
    commit, issue, links = pairs.commit, pairs.issue, known.links
    places = pairs.find(known.commit, known.issue)
    free = ~np.isin(commit, links.commit)
    free[places[places >= 0]] = False
    guess, given = chance * free, np.zeros(len(pairs))
    given[places[(places >= 0) & known.linked]] = 1

    def others(values: np.ndarray) -> np.ndarray:
        return np.maximum(np.bincount(issue, values)[issue] - values, 0)

    claim = np.exp(scores / 2)
    count = np.bincount(links.issue, minlength=pairs.issues.height)[issue] - given
    likely = guess > LEAST_BELIEF
    found = {
        "claim on the issue": np.log(claim / (1 + claim + others(claim * free))),
        "other commits": np.log(others(guess) + count + 0.1),
        "any other commit": np.minimum(others(guess) + count, 1),
        "known commits": np.log1p(count),
    }
    for kind, members in {
        "likely": (commit[likely], issue[likely], guess[likely]),
        "known": (links.commit, links.issue, np.ones(len(links.commit))),
    }.items():
        found |= {f"{kind} commit: {name}": value for name, value in _closeness(pairs, *members).items()}

    author, assignee = codes(pairs.commits["author"])[commit], codes(pairs.issues["assignee"].list.join(";"))[issue]
    groups = {
        "author with assignee": author * (assignee.max(initial=0) + 1) + assignee,
        "author": author,
        "resolution": codes(pairs.issues["resolution"])[issue],
    }
    found |= {f"link rate: {name}": _lift(group, issue, chance) for name, group in groups.items()}
    return {name: value.astype(np.float32) for name, value in found.items()}


def _closeness(pairs: Pairs, commit: np.ndarray, issue: np.ndarray, belief: np.ndarray) -> Features:
    """For each pair, the most of belief × likeness over these other commits of its issue."""
    date, author, n = pairs.times.date, codes(pairs.commits["author"]), pairs.commits.height
    turn = rank_in_class(np.zeros(n, int), date)
    order = np.argsort(issue * n + turn[commit])
    middle = np.searchsorted((issue * n + turn[commit])[order], pairs.issue * n + turn[pairs.commit])
    names = ("any", "same author", "same hours", "same days", "message", "files", "any file")
    found = {name: np.zeros(len(pairs), np.float32) for name in names}
    # The pair's own commit is stepped over, so that it has as many neighbours as if it were not among them.
    own = pairs.find(commit, issue)
    after = middle + np.isin(np.arange(len(pairs)), own)
    for place in [*(middle - step for step in range(1, NEAREST + 1)), *(after + step for step in range(NEAREST))]:
        rows = np.flatnonzero((place >= 0) & (place < len(order)))
        rows = rows[issue[order[place[rows]]] == pairs.issue[rows]]
        member = order[place[rows]]
        mine, other = pairs.commit[rows], commit[member]
        gap, same = np.nan_to_num(np.abs(date[mine] - date[other]), nan=np.inf), author[mine] == author[other]
        message, files = (pairs.alike[name](mine, other) for name in ("message", "files"))
        likeness = (1, same, same * np.exp(-gap / 0.1), np.exp(-gap / 3), 2 * message, 2 * files, 2 * np.sqrt(files))
        for name, value in zip(names, likeness, strict=True):
            found[name][rows] = np.maximum(found[name][rows], belief[member] * value)
    return found


def _lift(group: np.ndarray, issue: np.ndarray, chance: np.ndarray) -> np.ndarray:
    """log(how often the group's pairs with other issues are links / how often any pair is), with one link added."""
    usual, both = max(chance.sum(), 1) / max(len(chance), 1), ["group", "issue"]
    links, size = pl.col("chance").sum(), pl.len()
    rate = (links.over("group") - links.over(both) + 1) / (size.over("group") - size.over(both) + 1 / usual)
    frame = pl.DataFrame({"group": group, "issue": issue, "chance": chance})
    return np.log(frame.select(rate).to_series().to_numpy() / usual)
