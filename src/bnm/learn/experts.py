"""The experts. Each gives every row a score for each class, on the scale of log odds, assuming even class shares.

The first four learn from the labels and the graph. The other four look through a lens that their pseudo-labels shape.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import lu_factor, lu_solve

from bnm.graph.atlas import Rows
from bnm.graph.build import Graph
from bnm.graph.diffusion import Walk, edge_matrix
from bnm.graph.scaling import unit
from bnm.graph.space import Projection, off_sphere
from bnm.graph.weights import normalised
from bnm.learn import shares
from bnm.learn.anchors import Anchors
from bnm.learn.lens import discriminant
from bnm.learn.logistic import TINY, Linear, balancing, fit_logistic, one_hot, softmax
from bnm.learn.sample import Sample
from bnm.learn.selection import rank_in_class

FIRST = ("diffusion", "smoothed", "settled", "plain")
SECOND = ("focused", "refocused graph", "kernel", "discriminant")

# Decay, steps, and the share of an even vote that is added before the logarithm.
DIFFUSION = (0.99, 40, 0.003)
DIFFUSION_MERGED = (0.98, 20, 0.003)
DIFFUSION_LENS = (0.95, 20, 0.01)
# Settling: its rounds, the walk's steps in each, the pull of the scores that it starts from, and how much of its
# share a class keeps from round to round. Keeping all would let one class swallow the rest.
SETTLING_ROUNDS = 6
SETTLING_STEPS = 4
SETTLING_STEPS_MERGED = 2
SETTLING_PULL = 0.3
SETTLING_SHARE = 0.6
SETTLING_FLOOR = 0.01
LENS_ROUNDS = 3
# All but the last round only shape the lens, for which this many labels are plenty: in all, or of each class.
ROUND_LABELS, ROUND_EACH = 4_000, 4
# Pseudo-labels are sharpened by this factor in their log odds.
SHARPENING = 2
# A round's pseudo-labels weigh the first experts' blend and the last round's focused expert so.
ROUND_WEIGHTS = (0.5, 0.7)
# While the lens is shaped, the labels together weigh this share of the sample, on top of their own weight.
LABEL_WEIGHT = 0.2
ROUND_SHRINKAGE = 2
# exp(-sharpness × squared distance), on unit rows; the ridge penalty; and the factor that turns its output to log odds.
# The sharpness is within these, and such that the kernel falls by this much from one label to the next.
KERNEL_SHARPNESS = (2, 50)
KERNEL_FALL = 0.3
KERNEL_RIDGE = 0.1
KERNEL_GAIN = 5
# The kernel's solve is cubic in the labels, so it takes at most this many.
KERNEL_LABELS = 2_000


@dataclass(frozen=True)
class FirstExperts:
    regional: np.ndarray  # (3, regions, classes): the scores of all but the plain expert
    plain: Linear
    lift: float

    def scores(self, rows: Rows) -> np.ndarray:
        """(4, m, classes). A row takes the mean of its neighbours' regional scores."""
        mean = edge_matrix(rows.regions, rows.weights, self.regional.shape[1])
        return np.stack([*(mean @ scores for scores in self.regional), self.plain(off_sphere(rows.Z, self.lift))])

    def weighted(self, weights: np.ndarray) -> "FirstExperts":
        """These experts times the first of `weights`, with the regional ones summed."""
        count, weights = len(self.regional), weights.astype(np.float32)
        plain = Linear(weights[count] * self.plain.slopes, weights[count] * self.plain.intercepts)
        return FirstExperts(np.tensordot(weights[:count], self.regional, 1)[None], plain, self.lift)

    def logits(self, rows: Rows) -> np.ndarray:
        """The sum (m, classes) of the `scores`."""
        return self.scores(rows).sum(axis=0)


@dataclass(frozen=True)
class SecondExperts:
    lens: Projection
    focused: Linear
    anchors: Anchors | None  # None once `by_region`
    anchor_scores: np.ndarray  # (anchors or regions, classes) diffusion over the anchors' own graph
    landmarks: np.ndarray  # (l, d) labelled rows through the lens
    kernel: np.ndarray  # (l, classes)
    sharpness: float
    discriminant: Linear

    def scores(self, rows: Rows, near: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Scores (4, m, classes), and the anchors or regions (m, k) that each row takes the mean of, unless given."""
        seen = self.lens(rows.Z)
        if self.anchors is None:
            near, mean = rows.regions, edge_matrix(rows.regions, rows.weights, len(self.anchor_scores))
        else:
            near = self.anchors.nearest(seen, rows.node) if near is None else near
            mean = self.anchors.mean(near)
        kernel = _kernel(seen @ self.landmarks.T, self.sharpness) @ self.kernel
        return np.stack([self.focused(seen), mean @ self.anchor_scores, kernel, self.discriminant(rows.Z)]), near

    def by_region(self, centres: np.ndarray) -> "SecondExperts":
        """These experts, with anchors sought once for the centre (m, d) of each region instead of for every row."""
        assert self.anchors is not None
        near = self.anchors.nearest(self.lens(unit(centres.copy())), np.full(len(centres), -1))
        return replace(self, anchors=None, anchor_scores=self.anchors.mean(near) @ self.anchor_scores)


def centred(scores: np.ndarray) -> np.ndarray:
    scores -= scores.mean(axis=-1, keepdims=True)
    return scores


def fit_first(graph: Graph, sample: Sample, taught: np.ndarray) -> FirstExperts:
    """The first experts, from the labels at positions `taught`."""
    y, regions = sample.y[taught], graph.atlas.region[sample.rows.node[taught]]
    spread = diffusion(graph.walk, regions, y, sample.classes, *(DIFFUSION_MERGED if graph.merged else DIFFUSION))
    smoothed = fit_logistic(graph.smooth[regions], y, sample.classes)(graph.smooth)
    settled = settle(graph, regions, y, 0.5 * spread + 0.7 * smoothed)
    plain = fit_logistic(off_sphere(sample.rows.Z[taught], graph.atlas.lift), y, sample.classes)
    return FirstExperts(np.stack([spread, smoothed, settled]), plain, graph.atlas.lift)


def settle(graph: Graph, regions: np.ndarray, y: np.ndarray, start: np.ndarray) -> np.ndarray:
    """Sharpen and smooth the scores `start` (m, classes) in turn, so that borders slide into the graph's gaps (MBO)."""
    logits, classes = start, start.shape[1]
    for _ in range(SETTLING_ROUNDS):
        membership = softmax(SHARPENING * logits)
        membership[regions] = one_hot(y, classes)
        mass = membership.mean(axis=0) + np.float32(TINY)
        spread = graph.walk.smooth(membership, SETTLING_STEPS_MERGED if graph.merged else SETTLING_STEPS)
        scores = np.log(spread / mass + SETTLING_FLOOR) + SETTLING_SHARE * np.log(mass + 0.1 / classes)
        logits = scores + SETTLING_PULL * start
    return scores


def fit_second(sample: Sample, taught: np.ndarray, first: np.ndarray, lift: float) -> tuple[SecondExperts, np.ndarray]:
    """The second experts and the sample's nearest anchors, given the `first` experts' blend (sample, classes)."""
    Z, y, classes = sample.rows.Z, sample.y[taught], sample.classes
    targets, prior, logits = one_hot(y, classes), shares.label_shares(sample.counts), first
    # Each class's first labels come first, so that a cut keeps every class.
    ranked = np.argsort(rank_in_class(y), kind="stable")
    for left in reversed(range(LENS_ROUNDS)):
        found = shares.estimate(logits[sample.pool], prior, ROUND_SHRINKAGE * shares.shrinkage(sample))
        membership = softmax(SHARPENING * (logits + np.log(found)))
        membership[taught] = targets * (1 + LABEL_WEIGHT * len(Z) / len(y))
        lens, linear = discriminant(Z, membership, lift)
        seen = lens(Z)
        some = np.sort(ranked[: max(ROUND_LABELS, ROUND_EACH * classes) if left else None])
        focused = fit_logistic(seen[taught[some]], y[some], classes)
        logits = ROUND_WEIGHTS[0] * first + ROUND_WEIGHTS[1] * focused(seen)

    anchors, near = Anchors.of(seen, sample.rows.node, classes)
    spread = diffusion(Walk.of(anchors.mean(near)), taught, y, classes, *DIFFUSION_LENS)
    some = ranked[: max(KERNEL_LABELS, classes)]
    landmarks = seen[taught[some]]
    cosines = landmarks @ landmarks.T
    gap = 2 - 2 * float(np.median((cosines - 2 * np.eye(len(some), dtype=np.float32)).max(axis=1)))
    sharpness = float(np.clip(KERNEL_FALL / max(gap, TINY), *KERNEL_SHARPNESS))
    gram = _kernel(cosines, sharpness) + np.diag(KERNEL_RIDGE / balancing(y[some]))
    kernel = KERNEL_GAIN * lu_solve(lu_factor(gram), targets[some] - 1 / classes)
    return SecondExperts(lens, focused, anchors, spread, landmarks, kernel, sharpness, linear), near


def diffusion(
    walk: Walk, nodes: np.ndarray, y: np.ndarray, classes: int, decay: float, steps: int, floor: float
) -> np.ndarray:
    """The log of each class's share (n, classes) of Σₜ (decay P)ᵗ D⁻¹ S, where each class's sources S sum to 1."""
    sources = np.zeros((len(walk.degree), classes), np.float32)
    np.add.at(sources, (nodes, y), balancing(y) / walk.degree[nodes])
    return np.log(normalised(walk.diffuse(sources, decay, steps) + np.float32(TINY)) + np.float32(floor / classes))


def _kernel(cosines: np.ndarray, sharpness: float) -> np.ndarray:
    """The Gaussian kernel of unit rows, plus 1 in place of an intercept."""
    kernel = (cosines - 1) * (2 * sharpness)
    np.exp(kernel, out=kernel)
    kernel += 1
    return kernel
