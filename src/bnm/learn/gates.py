"""What is known of each row's label, and the gates that it must pass to be accepted."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace

import numpy as np

from bnm.graph.exact import lowest
from bnm.graph.threads import blocks, in_parallel
from bnm.progress import Progress, silent

RESAMPLES = 30
KEEP = 0.7
# Stability is judged among a row's likeliest classes: resampling does not lift any other to the top.
RIVALS = 3
# A confidence that no row has.
SHUT = 2.0
GATES = ("confidence", "margin", "stability")

# Neighbours whose mean vote is part of the logits: their ids and weights (m, k), and the table of votes (ids, classes).
Neighbours = tuple[np.ndarray, np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Opinion:
    proba: np.ndarray  # (n, classes) float32
    stability: np.ndarray  # (n,) the share of resampled neighbourhoods that give the same label
    reached: np.ndarray  # (n,) whether any label speaks for the row
    covered: np.ndarray  # (n,) whether the labels can vouch for the row's region

    def __getitem__(self, which: np.ndarray | slice) -> "Opinion":
        return Opinion(*(getattr(self, field.name)[which] for field in fields(self)))

    def __setitem__(self, which: np.ndarray | slice, other: "Opinion") -> None:
        for field in fields(self):
            getattr(self, field.name)[which] = getattr(other, field.name)

    def widened(self, present: np.ndarray, classes: int) -> "Opinion":
        """This opinion among more classes, of which its own are those `present`."""
        if len(present) == classes:
            return self
        proba = np.zeros((len(self.proba), classes), np.float32)
        proba[:, present] = self.proba
        return replace(self, proba=proba)

    @classmethod
    def empty(cls, n: int, classes: int) -> "Opinion":
        return cls(np.empty((n, classes), np.float32), np.empty(n, np.float32), np.empty(n, bool), np.empty(n, bool))

    @classmethod
    def gather(
        cls, judge: Callable[[slice], "Opinion"], n: int, classes: int, step: int, progress: Progress = silent
    ) -> "Opinion":
        """The opinion on n rows, from `judge` on blocks of `step`, on every core."""
        whole = cls.empty(n, classes)

        def fill(block: slice) -> None:
            whole[block] = judge(block)

        in_parallel(fill, blocks(n, step), lambda done, total: progress("Labelling", done, total))
        return whole


@dataclass(frozen=True)
class Gates:
    """The least value (classes,) of each measure that a row predicted as the class must have."""

    confidence: np.ndarray
    margin: np.ndarray
    stability: np.ndarray

    @classmethod
    def at(cls, classes: int, confidence: float, margin: float, stability: float) -> "Gates":
        return cls(*(np.full(classes, float(value)) for value in (confidence, margin, stability)))

    def widened(self, present: np.ndarray, classes: int) -> "Gates":
        """These gates among more classes, of which their own are those `present`. The others are shut."""
        wide = Gates.at(classes, SHUT, 0, 0)
        for gate in GATES:
            getattr(wide, gate)[present] = getattr(self, gate)
        return wide

    def __getitem__(self, present: np.ndarray) -> "Gates":
        return Gates(self.confidence[present], self.margin[present], self.stability[present])

    def overridden(self, chosen: "Gates | None") -> "Gates":
        """These gates, but for the values in `chosen` that are not NaN."""
        if chosen is None:
            return self
        mine = {gate: getattr(chosen, gate) for gate in GATES}
        return replace(self, **{gate: np.where(np.isnan(at), getattr(self, gate), at) for gate, at in mine.items()})

    def passed(self, proba: np.ndarray, stability: np.ndarray) -> np.ndarray:
        """The mask (n,) of the rows that pass every gate."""
        labels, confidence, margin = top_two(proba)
        # Thresholds are rounded as the measures were, so that 0.9 passes 0.9.
        return np.logical_and.reduce(
            [
                measure >= getattr(self, gate).astype(measure.dtype)[labels]
                for gate, measure in zip(GATES, (confidence, margin, stability), strict=True)
            ]
        )

    def accept(self, opinion: Opinion) -> np.ndarray:
        return self.passed(opinion.proba, opinion.stability) & opinion.reached & opinion.covered


def top_two(proba: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's likeliest class, its probability, and its lead over the second."""
    labels = proba.argmax(axis=1)
    confidence, second = proba[np.arange(len(proba)), labels], np.zeros(len(proba), proba.dtype)
    for block in blocks(len(proba), 2**18 // proba.shape[1] + 1):
        others = proba[block].copy()
        others[np.arange(len(others)), labels[block]] = 0
        second[block] = others.max(axis=1)
    return labels, confidence, confidence - second


def draw_resamples(neighbours: int, rng: np.random.Generator) -> np.ndarray:
    """Which neighbours each resample keeps (resamples, neighbours). Each is kept in exactly 70% of them."""
    kept = np.arange(RESAMPLES) < round(KEEP * RESAMPLES)
    return rng.permuted(np.tile(kept[:, None], neighbours), axis=0).astype(np.float32)


def resampled_votes(weights: np.ndarray, votes: np.ndarray, resamples: np.ndarray) -> np.ndarray:
    """The weighted mean vote (m, c, resamples) of the neighbours that each resample keeps, or zeros if it keeps none.

    `weights` are (m, k), and `votes` (m, c, k).
    """
    m, c, k = votes.shape
    kept = resamples[:, :k].T
    sums = ((votes * weights[:, None, :]).reshape(m * c, k) @ kept).reshape(m, c, -1)
    sums /= np.maximum(weights @ kept, np.finfo(np.float32).tiny)[:, None, :]
    return sums


def stability(logits: np.ndarray, voters: list[Neighbours], resamples: np.ndarray) -> np.ndarray:
    """The share (m,) of resamples of the `voters` under which each row keeps the label of its `logits` (m, classes)."""
    rivals = lowest(-logits, min(RIVALS, logits.shape[1]))
    lead = np.take_along_axis(logits, rivals, axis=1)
    moved = np.repeat(lead[:, :, None], len(resamples), axis=2)
    # The last resample keeps every neighbour, and so gives the votes that the logits already hold.
    keep = np.vstack([resamples, np.ones_like(resamples[:1])])
    for turn, (ids, weights, table) in enumerate(voters):
        cells = ids[:, None, :] * np.intp(table.shape[1]) + rivals[:, :, None]
        votes = resampled_votes(weights, table.ravel()[cells], np.roll(keep, turn, axis=1))
        moved += votes[:, :, :-1] - votes[:, :, -1:]
    return (moved[np.arange(len(lead)), lead.argmax(axis=1)] >= moved.max(axis=1)).mean(axis=1, dtype=np.float32)


def flattened(guess: np.ndarray, classes: int) -> np.ndarray:
    """Probabilities (n, classes) that are all but even, for rows whose `guess` no label speaks for."""
    return ((1 + 0.01 * (guess[:, None] == np.arange(classes))) / (classes + 0.01)).astype(np.float32)
