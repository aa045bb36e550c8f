"""Exact tests and bounds for rows that are drawn without replacement. Each holds wherever the drawing stops."""

import math
from bisect import bisect_left
from functools import lru_cache

import numpy as np

# The share of a test's risk that is spent within the planned draws. The rest lets an audit go on past them.
PLANNED = 0.93
# Within them, risk spent grows as this power of the draws: higher decides closer cases, lower ends clear ones sooner.
PATIENCE = 1.0


@lru_cache(maxsize=1_024)
def allowed_errors(size: int, error: float, risk: float, planned: int, draws: int) -> np.ndarray:
    """The most errors (draws,) among the first 1, 2, ... draws from `size` rows at which the rows pass; -1 for none.

    If more than the share `error` of the rows are wrong, the chance that they ever pass is at most `risk`. That chance
    is largest with the fewest such errors, and is tracked exactly: `mass[j]` is that of j errors and no pass so far.
    """
    wrong = math.floor(error * size + 1e-9) + 1
    allowed, mass = np.empty(min(draws, size), int), np.zeros(min(wrong, draws) + 2)
    mass[0], left, spent, least = 1, np.maximum(wrong - np.arange(len(mass)), 0), 0.0, 0
    for n in range(1, len(allowed) + 1):
        moved = mass * np.minimum(left / (size - n + 1), 1)
        mass -= moved
        mass[1:] += moved[:-1]
        due = PLANNED * (n / planned) ** PATIENCE if n <= planned else 1 - (1 - PLANNED) * planned / n
        while least <= min(n, wrong - 1) and spent + mass[least] <= risk * due:
            spent, mass[least], least = spent + mass[least], 0, least + 1
        allowed[n - 1] = least - 1
    allowed.flags.writeable = False
    return allowed


def most_hits(size: int, draws: int, hits: int, risk: float) -> int:
    """An upper bound on the hits among `size` rows, from the `hits` among `draws` of them.

    The wait for hit number j + 1 is tested at the risk / ((j + 1)(j + 2)), and those sum to `risk`.
    """
    from scipy.stats import hypergeom

    level, counts = risk / ((hits + 1) * (hits + 2)), range(hits, size - draws + hits + 1)
    if not draws:
        return size
    return hits - 1 + bisect_left(counts, True, key=lambda count: hypergeom.cdf(hits, size, count, draws) <= level)
