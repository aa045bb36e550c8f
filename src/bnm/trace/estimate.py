"""Precision and recall, from known links that are hidden and then looked for."""

from collections.abc import Callable
from dataclasses import asdict
from typing import Any

import numpy as np

from bnm.assess.estimates import proportion
from bnm.learn.selection import rank_in_class
from bnm.progress import Progress
from bnm.trace.known import Known
from bnm.trace.learning import THRESHOLD, Learned
from bnm.trace.project import Project

# With fewer linked commits the intervals say next to nothing, and with this many they are ±3 points.
FEWEST, ENOUGH = 10, 500
# Each fold is a whole fit, so past this many pairs no more than two folds are run.
FOLDS, LARGE = 5, 300_000


def estimate(project: Project, learn: Callable[[Known], Learned], seed: int, progress: Progress) -> dict[str, Any]:
    """Each figure with its 95% interval, or None.

    Held-out commits all have an issue, so `precision` cannot show links made for commits that have none. `false_alarms`
    does: it is the share of them that would get a link if their own issues were not there.
    """
    pairs, known, links = project.pairs, project.known, project.known.links
    commits = np.random.default_rng(seed).permutation(np.setdiff1d(links.commit, project.asked))
    places = pairs.find(links.commit, links.issue)
    right = np.isin(np.arange(len(pairs)), places)
    hits: dict[str, list[bool]] = {name: [] for name in ("hit_at_1", "precision", "recall", "false_alarms")}
    folds = np.array_split(commits, FOLDS)[: 2 if len(pairs) > LARGE else FOLDS] if len(commits) >= FEWEST else []
    for done, fold in enumerate(folds):
        progress("Testing on held-out links", done, len(folds))
        if len(hits["hit_at_1"]) < ENOUGH:
            learned, hidden = learn(known[~np.isin(known.commit, fold)]), np.isin(pairs.commit, fold)
            top = rank_in_class(pairs.commit, -learned.score) == 0
            rest = 1 - np.bincount(pairs.commit, learned.score * right)[pairs.commit]
            hits["hit_at_1"] += np.isin(fold, pairs.commit[top & right]).tolist()
            hits["precision"] += right[hidden & learned.accepted].tolist()
            hits["recall"] += (learned.accepted[places] & (places >= 0))[np.isin(links.commit, fold)].tolist()
            hits["false_alarms"] += np.isin(fold, pairs.commit[~right & (learned.score > THRESHOLD * rest)]).tolist()
        progress("Testing on held-out links", done + 1, len(folds))
    figures = {name: proportion(np.array(values, float), np.ones(len(values))) for name, values in hits.items()}
    return {"commits": len(hits["hit_at_1"]), **{name: one and asdict(one) for name, one in figures.items()}}
