"""Which pairs to ask a person about."""

import numpy as np
from numpy.typing import ArrayLike

from bnm.ask.strategies import Pool, choose
from bnm.learn.selection import rank_in_class
from bnm.trace.known import Known
from bnm.trace.learning import Learned
from bnm.trace.pairs import Pairs

DEFAULT_STRATEGY = "margin"
# Answered pairs that a strategy compares with. More would only slow it.
COMPARED = 2000


def suggest_pairs(
    pairs: Pairs, learned: Learned, known: Known, n: int, strategy: str, seed: int, passed: ArrayLike = ()
) -> np.ndarray:
    """Positions of up to n pairs, best first: at most one for each commit with no known link, its likeliest."""
    rng = np.random.default_rng(seed)
    best = rank_in_class(pairs.commit, learned.answered, -learned.score) == 0
    best &= ~learned.answered & ~np.isin(pairs.commit, known.links.commit)
    answered = rng.permutation(np.flatnonzero(learned.answered))[:COMPARED]
    rows = np.append(answered, np.setdiff1d(np.flatnonzero(best), passed)).astype(int)
    pool = Pool(
        np.column_stack([weight * learned.features[name][rows] for name, weight in learned.weights.items()]),
        np.arange(len(answered), len(rows)),
        np.arange(len(answered)),
        1 - np.abs(2 * learned.score[rows] - 1),
        np.flatnonzero(learned.score[answered] == 1),
    )
    return rows[choose(pool, n, rng, strategy)]
