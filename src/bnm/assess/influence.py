"""Which labelled rows did most to decide a row."""

import numpy as np

from bnm.graph.build import Graph
from bnm.graph.exact import lowest
from bnm.learn.experts import FIRST
from bnm.learn.logistic import softmax
from bnm.learn.methods import Outcome

# Turns a weighted cosine into a share: a label 0.1 nearer counts twice as much.
SHARPNESS = 7


def influence(outcome: Outcome, graph: Graph | None, rows: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """For each row, the `count` labelled rows (m, count) of its class that speak loudest for it, and their shares.

    Every expert scores a row by its likeness to the labels in some space: smoothed over the graph, plain, or through
    the lens. Those likenesses are weighted as the blend weighs the experts. Spare places have the share 0.
    """
    atlas, labelled = outcome.labeller.atlas, np.flatnonzero(outcome.codes >= 0)
    node = np.arange(len(outcome.codes)) if graph is None else graph.node

    def alike(features: np.ndarray) -> np.ndarray:
        return features[: len(rows)] @ features[len(rows) :].T

    nodes = node[np.concatenate([rows, labelled])]
    likeness = alike(atlas.Z[nodes])
    if graph is not None and outcome.learned is not None:
        panel, plain = outcome.learned.judge.panel, FIRST.index("plain")
        weights = (panel.blend.weights + 1e-6) / (panel.blend.weights + 1e-6).sum()
        likeness = weights[plain] * likeness + weights[:plain].sum() * alike(graph.smooth[atlas.region[nodes]])
        likeness += weights[plain + 1 :].sum() * alike(panel.second.lens(atlas.Z[nodes]))
    if not len(labelled):
        return np.zeros((len(rows), 0), int), np.zeros((len(rows), 0))
    guess = outcome.opinion.proba[rows].argmax(axis=1)
    mine = (guess[:, None] == outcome.codes[labelled]) & outcome.opinion.reached[rows, None]
    shares = softmax(np.where(mine, SHARPNESS * likeness, -100)) * mine
    best = lowest(-shares, min(count, len(labelled)))
    best = np.take_along_axis(best, np.argsort(-np.take_along_axis(shares, best, axis=1), axis=1), axis=1)
    return labelled[best], np.take_along_axis(shares, best, axis=1)
