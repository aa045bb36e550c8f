"""The default method's rounds: a student re-embeds the rows, the graph is rebuilt, and only a round that helps is kept.

Pseudo-labels carry the labels that made them, so a student would have seen any probe through them. Each fold of the
probe therefore has its own line of pseudo-labels, students and graphs.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from bnm.graph.build import Graph, from_rows
from bnm.graph.scaling import unit
from bnm.learn.classic import Embed
from bnm.learn.rounds import Fit, Pseudo, Round, self_train
from bnm.learn.sample import deal

State = TypeVar("State")

ROUNDS = 3
PROBE_FOLDS = 3
# With fewer labels than this on the probe, no gain could be told from luck, and no second round is tried.
LEAST_PROBE = 20
# A student that only re-embeds learns from at most this many pseudo-labels.
STUDENT_ROWS = 2_000
# The length of the student's embedding beside the features, whose length is 1.
STUDENT_WEIGHT = 0.7


@dataclass(frozen=True)
class Steps(Generic[State]):
    """`learn(graph, codes)` labels every row; `pick(state, round)` chooses from that; `guess(state)` gives each row's
    label and confidence."""

    learn: Callable[[Graph, np.ndarray], State]
    pick: Callable[[State, int], Pseudo]
    guess: Callable[[State], tuple[np.ndarray, np.ndarray]]
    embed: Embed | None


def retrain(
    graph: Graph,
    codes: np.ndarray,
    classes: int,
    first: State,
    probe: float | None,
    steps: Steps[State],
    rounds: int,
    all_rows: bool,
    rng: np.random.Generator,
) -> tuple[State, Pseudo, list[Round]]:
    """Go on from the `first` round, whose held-out score is `probe`. Students see `all_rows`, or only the picked."""
    labelled = np.flatnonzero(codes >= 0)
    fold = np.full(len(codes), -1)
    fold[labelled] = deal(codes[labelled], PROBE_FOLDS, rng, graph.node[labelled])
    held = np.flatnonzero(fold >= 0)
    rounds = rounds if len(held) >= LEAST_PROBE else 1
    taught = [np.where(fold == number, -1, codes) for number in range(fold.max() + 1)] if rounds > 1 else []
    lines, last, right = [steps.learn(graph, some) for some in taught], first, np.zeros(len(held), bool)

    def advance(state: State, given: np.ndarray, number: int) -> State:
        assert steps.embed is not None
        picked = steps.pick(state, number - 1)
        labels, weights = steps.guess(state) if all_rows else (picked.labels, picked.weights)
        labels = np.where(given >= 0, given, labels)
        labels[rng.permutation(np.flatnonzero((given < 0) & (labels >= 0)))[STUDENT_ROWS:]] = -1
        embedding = steps.embed(labels, np.where(given >= 0, 1, weights)).astype(np.float32)
        joint = np.hstack([graph.atlas.Z[graph.node], STUDENT_WEIGHT * unit(embedding - embedding.mean(axis=0))])
        return steps.learn(from_rows(joint, graph.atlas.linked[graph.node], rng, "embedding"), given)

    def fit(_: Pseudo, number: int) -> Fit[State]:
        nonlocal lines, last, right
        if not lines:
            return Fit(first, probe)
        if number:
            lines = [advance(state, given, number) for state, given in zip(lines, taught, strict=True)]
        before, right = right, np.stack([steps.guess(state)[0] for state in lines])[fold[held], held] == codes[held]
        # One standard error of the paired difference, and at least two labels.
        needed = max(np.sqrt((before != right).sum()), 1.5) / len(held) if number else 0.0
        if number and right.mean() - before.mean() >= needed:
            last = advance(last, codes, number)
        return Fit(last, float(right.mean()), needed)

    return self_train(fit, lambda state, _, number: steps.pick(state, number), len(codes), classes, rounds)
