"""Applies a strategy to a graph, and says why each row was picked."""

from dataclasses import replace

import numpy as np

from bnm.ask.strategies import Pool, choose
from bnm.graph.build import Graph
from bnm.learn.coverage import reached_regions

# A strategy sees at most this many unlabelled nodes of a large graph.
CONSIDERED = 50_000
# Why a row was picked.
UNREACHED, TYPICAL, DOUBTFUL, LIKE_POSITIVES, RANDOM = "unreached", "typical", "doubtful", "like positives", "random"
# A row is doubtful if its margin is under one minus this.
DOUBTED = 0.5
# The share of picks that explore falls between these two as the classes' perplexity, over their number, rises between
# those two. An exploring pick teaches less of the known classes.
EXPLORING, LEAST_EXPLORING, EVENNESS = 0.67, 0.04, (0.75, 0.92)


def pick(
    graph: Graph,
    codes: np.ndarray,
    free: np.ndarray,
    proba: np.ndarray | None,
    doubt: np.ndarray,
    n: int,
    rng: np.random.Generator,
    strategy: str,
    positive: int | None = None,
) -> tuple[np.ndarray, list[str]]:
    """n of the rows that are `free` (rows,), best first, and the reason for each.

    `codes` (rows,) are the labels, or -1; `proba` (rows, classes) and `doubt` (rows,) come from a fit to them.
    """
    labelled, open_rows = np.flatnonzero(codes >= 0), np.flatnonzero(free)
    # One row stands for all its copies, and a copy of a labelled row teaches nothing.
    firsts = open_rows[np.unique(graph.node[open_rows], return_index=True)[1]]
    firsts = rng.permutation(firsts[~np.isin(graph.node[firsts], graph.node[labelled])])[: max(CONSIDERED, n)]
    rows = np.concatenate([labelled, firsts])
    plain, region = graph.atlas.Z[graph.node[rows]], graph.atlas.region[graph.node[rows]]
    unreached = ~reached_regions(graph, graph.node[labelled])[region] & (len(labelled) > 0)
    pool = Pool(
        np.hstack([_standard(graph.smooth[region]), _standard(plain)]),
        np.arange(len(labelled), len(rows)),
        np.arange(len(labelled)),
        np.where(unreached, 1, doubt[rows]),
        None if positive is None else np.flatnonzero(codes[rows] == positive),
        _exploring(proba) if len(labelled) else LEAST_EXPLORING,
        np.concatenate([np.bincount(codes[labelled])[codes[labelled]], np.ones(len(firsts))]),
    )
    seeking = strategy == "flqmi" and pool.positives is not None and len(pool.positives) > 0
    first = np.empty(0, np.intp)
    if strategy != "random" and not seeking:
        first = _islands(pool, graph.part[region], unreached, (n + 1) // 2)
    pool = replace(pool, free=np.setdiff1d(pool.free, first), labelled=np.concatenate([pool.labelled, first]))
    chosen = np.concatenate([first, choose(pool, n - len(first), rng, strategy, plain)])

    doubtful = (pool.doubt[chosen] > DOUBTED) & (proba is not None)
    reasons = np.select([unreached[chosen], doubtful], [UNREACHED, DOUBTFUL], TYPICAL).tolist()
    if seeking or strategy == "random" or (strategy == "margin" and proba is None):
        reasons = [LIKE_POSITIVES if seeking else RANDOM] * len(chosen)
    # With fewer distinct rows than were asked for, copies make up the number.
    spare = rng.permutation(np.setdiff1d(open_rows, rows[chosen]))[: n - len(chosen)] if len(chosen) < n else first[:0]
    return np.concatenate([rows[chosen], spare]), reasons + [RANDOM] * len(spare)


def _standard(features: np.ndarray) -> np.ndarray:
    """At a total variance of 1, so that the smoothed features, which show clusters, count as much as the plain."""
    return features / (np.sqrt(features.var(axis=0).sum()) or 1) if len(features) else features


def _exploring(proba: np.ndarray | None) -> float:
    """The share of picks that look for new classes. Uneven shares among the known ones suggest a tail of others."""
    if proba is None:
        return EXPLORING
    shares = proba.mean(axis=0, dtype=np.float64)
    shares = shares[shares > 0]
    evenness = np.exp(-shares @ np.log(shares)) / len(shares)
    return float(np.interp(evenness, EVENNESS, (EXPLORING, LEAST_EXPLORING)))


def _islands(pool: Pool, part: np.ndarray, unreached: np.ndarray, n: int) -> np.ndarray:
    """The most central row of each of the n largest parts of the graph that hold no label. A lone row is no part."""
    parts, sizes = np.unique(part[unreached], return_counts=True)
    centres = []
    for place in np.argsort(-sizes, kind="stable")[: min(n, (sizes > 1).sum())]:
        members = np.flatnonzero(part == parts[place])
        points = pool.features[members]
        centres.append(members[np.square(points - points.mean(axis=0)).sum(axis=1).argmin()])
    return np.array(centres, np.intp)
