"""STRACE's loop: fit, pseudo-label the pairs, select class by class, weight, and fit again."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, logit

from bnm.graph.threads import serial
from bnm.learn.rounds import Fit, Pseudo, Round, self_train
from bnm.learn.selection import Selection, rank_in_class, soft_weights
from bnm.progress import Progress, silent
from bnm.trace.context import context
from bnm.trace.known import Known
from bnm.trace.model import Prior, Weights, chances, fit_choice, odds, scored
from bnm.trace.pairs import COSINE, Features, Pairs

# Rounds of pseudo-labels. Under CBST and CBST-Adjust, their share grows from 20% to 35%.
ROUNDS = 4
# It is ahead of STRACE's own CBST-Adjust on three projects of four, though by little.
DEFAULT_SELECTION = "simis"
# A pair is accepted above this score.
THRESHOLD = 0.5
# A pseudo-label counts as this much of a known link.
PSEUDO_WEIGHT = 0.1
# Commits that a fit learns from, of each kind. More do not move its few weights.
SAMPLE = 2000
# A commit has a second issue if its message holds this much of both titles, and the titles are less alike than this.
QUOTED, ALIKE = 0.8, 0.5
# Few commits have a second issue, so beside a known one another's chance is multiplied by this.
SECOND = 0.05
# Before any is seen, this share of truly linked commits is taken to look so, with the weight of this many commits.
RECOGNISED, EVIDENCE = 0.8, 10


@dataclass(frozen=True)
class Learned:
    """`score` and `accepted` (n,) follow the pairs. A known pair scores 1 or 0, and is not accepted."""

    score: np.ndarray
    accepted: np.ndarray
    answered: np.ndarray
    features: Features
    weights: Weights
    rounds: list[Round]


def all_features(pairs: Pairs, known: Known, prior: Prior) -> Features:
    own = prior.filled(pairs.features)
    scores = scored(own, prior.alone)
    return own | context(pairs, scores, chances(pairs.commit, scores), known)


@serial
def learn(
    pairs: Pairs,
    known: Known,
    prior: Prior,
    selection: Selection | None,
    rounds: int = ROUNDS,
    seed: int = 0,
    elsewhere: ArrayLike = (),
    progress: Progress = silent,
) -> Learned:
    """With no `selection`, only known pairs are learned from. Commits `elsewhere` have an issue that is not here."""
    commit, features, places = pairs.commit, all_features(pairs, known, prior), pairs.find(known.commit, known.issue)
    given = np.zeros(len(pairs))
    given[places[places >= 0]] = np.where(known.linked, 1, -1)[places >= 0]
    linked = np.isin(commit, known.links.commit)
    settled = linked | np.isin(commit, elsewhere)
    pool = ~settled & (given == 0)
    start, usual = np.array(list(prior.together.values())), scored(features, prior.together)
    level = np.log(odds(commit, usual)).mean() + _shift(commit, usual, pool, linked, prior)
    turn = np.random.default_rng(seed).permutation(pairs.commits.height)

    def sample(mask: np.ndarray) -> np.ndarray:
        return turn[np.isin(turn, commit[mask])][:SAMPLE]

    def fit(pseudo: Pseudo, number: int) -> Fit[Weights]:
        progress("Learning", number, rounds + 1)
        taught = given + PSEUDO_WEIGHT * pseudo.weights * np.where(pseudo.labels == 1, 1, -1)
        rows = np.flatnonzero(np.isin(commit, np.append(sample(given != 0), sample(pseudo.labels >= 0))))
        matrix = np.column_stack([features[name][rows] for name in prior.together])
        weights = fit_choice(matrix, commit[rows], taught[rows], start, prior.pull) if len(rows) else start
        return Fit(dict(zip(prior.together, weights.tolist(), strict=True)))

    def judged(weights: Weights) -> np.ndarray:
        """Scores under `weights`, at the level that suits the project."""
        scores = scored(features, weights)
        return np.where(given < 0, -np.inf, scores + level - np.log(odds(commit, scores)).mean())

    def select(weights: Weights, _: Pseudo, number: int) -> Pseudo:
        picked = Pseudo.none(len(pairs))
        if selection is not None and pool.any():
            chance = chances(commit, judged(weights))[pool]
            labels, proba = (chance > 0.5).astype(int), np.column_stack([1 - chance, chance])
            # Every other candidate of a commit with a known link is a known non-link.
            counts = np.array([(linked & (given == 0)).sum() + (given < 0).sum(), (given > 0).sum()])
            kept = selection(proba, counts if counts.all() else np.bincount(labels, minlength=2), number)
            picked.labels[pool], picked.confidence[pool] = np.where(kept, labels, -1), proba.max(axis=1)
            picked.weights[pool] = kept * soft_weights(proba.max(axis=1))
        return picked

    weights, _, history = self_train(fit, select, len(pairs), 2, 1 if selection is None else rounds + 1)
    score = _with_second_issues(pairs, judged(weights), known.links, settled)
    score[given != 0] = given[given != 0] > 0
    progress("Learning", rounds + 1, rounds + 1)
    return Learned(score, (score > THRESHOLD) & (given == 0), given != 0, features, weights, history[:-1])


def _shift(commit: np.ndarray, scores: np.ndarray, pool: np.ndarray, linked: np.ndarray, prior: Prior) -> float:
    """How much to add to every score in this project.

    More where many commits look as if they had an issue, and more where even those known to have one seldom look so.
    """
    chance = chances(commit, scores)

    def looking_linked(mask: np.ndarray, expected: float) -> float:
        return logit((chance[mask].sum() + EVIDENCE * expected) / (len(np.unique(commit[mask])) + EVIDENCE))

    recognised = looking_linked(linked, RECOGNISED) - logit(RECOGNISED)
    return prior.offset + prior.gain * (looking_linked(pool, 0.5) - recognised)


def _with_second_issues(pairs: Pairs, scores: np.ndarray, links: Known, settled: np.ndarray) -> np.ndarray:
    """Chances, where an issue that the message also spells out need not compete with the commit's first."""
    commit, issue, chance = pairs.commit, pairs.issue, chances(pairs.commit, scores)
    best = rank_in_class(commit, -scores) == 0
    first, ceiling = np.zeros(pairs.commits.height, int), np.zeros(pairs.commits.height)
    first[commit[best]], ceiling[commit[best]] = issue[best], chance[best]
    first[links.commit], ceiling[links.commit] = links.issue, 1
    chance[settled] *= SECOND
    rows = np.flatnonzero((pairs.features["title covered"] >= COSINE * QUOTED) & (issue != first[commit]))
    rows = rows[pairs.alike["title"](issue[rows], first[commit[rows]]) < ALIKE]
    chance[rows] = np.maximum(chance[rows], ceiling[commit[rows]] * expit(scores[rows]))
    return chance
