"""The default method: cross-fitted experts, their blend, a calibrated confidence, and gates."""

from dataclasses import dataclass

import numpy as np

from bnm.graph.atlas import Rows
from bnm.graph.build import Graph
from bnm.graph.threads import serial
from bnm.graph.weights import normalised
from bnm.learn.acceptance import PRECISION, Acceptance, set_gates
from bnm.learn.anchors import NEIGHBOURS
from bnm.learn.blend import Blend
from bnm.learn.coverage import FARTHEST, Coverage, fit_coverage, reached_regions
from bnm.learn.gates import Opinion, draw_resamples, flattened, stability
from bnm.learn.logistic import softmax
from bnm.learn.panel import CrossFit, Panel, fit_panel
from bnm.learn.sample import Sample, draw_sample
from bnm.learn.separation import NOISE, Separation, separation
from bnm.learn.trust import Standing, Trust, fit_trust, row_signs, stand, terms
from bnm.progress import Progress, silent

# The labels vouch for a row no farther from them than this share of them are from each other.
COVERED = 0.9
# Where labels are few, so that the share is uncertain, the limit is wider by this over their number.
COVERED_SLACK = 8.0
# Rows of no known class lie in thin parts of the pool. If more of the pool than of the labels is thinner than this
# share of the labels, by this many standard errors, such rows are not vouched for; but this share of the pool always
# is.
THIN, THIN_Z, THICK = 0.78, 2.5, 0.68


@dataclass(frozen=True)
class Judge:
    """The default model: all that it takes to give an opinion on any row."""

    panel: Panel
    trust: Trust
    coverage: Coverage
    widest_gap: float
    widest_radius: float
    resamples: np.ndarray

    def judge(self, rows: Rows) -> Opinion:
        logits, voters = self.panel.mix(rows)
        logits += self.panel.blend.offsets.astype(np.float32)
        return self.conclude(rows, logits, stability(logits, voters, self.resamples))

    def conclude(self, rows: Rows, logits: np.ndarray, steadiness: np.ndarray) -> Opinion:
        raw, guess = softmax(logits), logits.argmax(axis=1)
        gaps, reached = self.coverage.gaps(rows, guess), self.coverage.reaches(rows)
        proba = self.trust(raw, row_signs(raw, gaps, rows, self.coverage, self.trust.usual_gap))
        proba[~reached] = flattened(guess[~reached], logits.shape[1])
        return Opinion(
            proba, steadiness * reached, reached, (gaps <= self.widest_gap) & (rows.radius <= self.widest_radius)
        )


@dataclass(frozen=True)
class Learned:
    """A fit, with the evidence for it."""

    present: np.ndarray  # the classes that have a label; the rest of it numbers them from 0
    judge: Judge
    acceptance: Acceptance
    sample: Sample
    crossed: CrossFit
    standing: Standing
    opinion: Opinion  # on the sample; held out where it can be
    separation: Separation


@serial
def fit_default(
    graph: Graph,
    nodes: np.ndarray,
    labels: np.ndarray,
    rng: np.random.Generator,
    priors: np.ndarray | None = None,
    precision: float = PRECISION,
    groups: np.ndarray | None = None,
    progress: Progress = silent,
) -> Learned:
    """Learn from `labels` at distinct `nodes`. Only the classes among them take part."""
    present, y = np.unique(labels, return_inverse=True)
    atlas, classes = graph.atlas, len(present)
    if priors is not None:
        priors = normalised(priors[present] + 1e-9)
    reached = reached_regions(graph, nodes)[atlas.region] & atlas.linked
    sample = draw_sample(graph, nodes, y, classes, reached, rng, groups)
    panel, crossed = fit_panel(graph, sample, priors, progress)
    logits = panel.blend(crossed.scores)
    standing, coverage = stand(sample, logits), fit_coverage(graph, sample)
    gaps = coverage.gaps(sample.rows, standing.guess)
    usual_gap = float(np.median(gaps[sample.pool] if len(sample.copies) else gaps))
    trust = fit_trust(terms(sample, crossed, standing), usual_gap, sample.depth)
    resamples = draw_resamples(max(atlas.ids.shape[1], NEIGHBOURS), rng)
    judge = Judge(panel, trust, coverage, _widest_gap(sample, coverage), _widest_radius(sample), resamples)
    opinion = judge.conclude(sample.rows, logits, np.ones(len(logits), np.float32))
    # The fitted weights and biases have seen the held-out labels, which would flatter a test against chance.
    signal = separation(sample, Blend(crossed.prior, np.zeros(classes))(crossed.scores), crossed.scores[-1])
    acceptance = set_gates(sample, standing, opinion, precision, NOISE if signal.verdict == NOISE else "")
    return Learned(present, judge, acceptance, sample, crossed, standing, opinion, signal)


def _widest_gap(sample: Sample, coverage: Coverage) -> float:
    """The farthest that a row may be from a label of its class, judged by how far the labels are from each other."""
    paired = np.flatnonzero(sample.counts[sample.y] > 1)
    if not len(paired):
        return FARTHEST
    gaps = coverage.gaps(sample.rows[paired], sample.y[paired])
    return float(np.quantile(gaps, COVERED) * (1 + COVERED_SLACK / len(paired)))


def _widest_radius(sample: Sample) -> float:
    """The farthest that a row may be from its own neighbours."""
    labels, pool = sample.rows.radius[: len(sample.y)], sample.rows.radius[sample.pool]
    limit = np.quantile(labels, THIN)
    if not len(pool) or np.mean(pool > limit) - (1 - THIN) < THIN_Z * np.sqrt(
        THIN * (1 - THIN) * (1 / len(labels) + 1 / len(pool))
    ):
        return FARTHEST
    return float(max(limit, np.quantile(pool, THICK)))
