"""The classic recipe: labelled and accepted neighbours vote, strict gates pick a few rows, and the round repeats."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from bnm.graph.atlas import Atlas, Rows
from bnm.graph.diffusion import edge_matrix
from bnm.graph.exact import exact
from bnm.graph.neighbors import search
from bnm.graph.regions import strongest
from bnm.graph.scaling import unit
from bnm.graph.space import fit_space
from bnm.graph.threads import serial
from bnm.graph.weights import classic_weights, normalised, spacings
from bnm.learn.gates import Gates, Opinion, draw_resamples, flattened, resampled_votes, top_two
from bnm.learn.logistic import one_hot, softmax
from bnm.learn.rounds import Fit, Pseudo, Round, self_train
from bnm.learn.selection import Selection, rank_in_class, soft_weights
from bnm.learn.temperature import fit_temperature
from bnm.progress import Progress, silent

ROUNDS = 3
FIRST_CONFIDENCE, LATER_CONFIDENCE = 0.90, 0.85
MARGIN = 0.60
STABILITY = 0.85
SPREAD_PERCENTILE = 70
# The top share by confidence that may pass, round by round while the probe holds.
QUANTILES = (0.15, 0.225, 0.30)
# A round accepts at most this many times a class's seeds.
CAP = 2
PROBE_SHARE, PROBE_FROM = 0.2, 50
# A student re-embeds only after this many rounds, and once there are this many pseudo-labels for each label.
PLAIN_ROUNDS, PSEUDO_PER_LABEL = 2, 5
# Keeps the logarithm of a unanimous vote finite while it is calibrated.
VOTE_FLOOR = 1e-3
# A row hears at most this many voters, the heaviest: twice the most neighbours that it can have chosen itself.
MOST_VOTERS = 100
# Where the mean of a class with no label is put: far from every unit row.
NOWHERE = 100
BLOCK_VALUES = 2**20

Embed = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""Trains a student on class numbers (n,), -1 for none, with weights (n,), and returns its embedding (n, d)."""


def neighbour_count(labels: int, rows: int) -> int:
    """1.5 sqrt(labels) within 10 to 50, or 30 from 100,000 rows."""
    return min(30 if rows >= 100_000 else int(np.clip(round(1.5 * np.sqrt(labels)), 10, 50)), rows - 1)


@serial
def classic_atlas(
    X: Any,
    usable: np.ndarray,
    codes: np.ndarray,
    rng: np.random.Generator,
    kind: str | None,
    k: int | None,
    progress: Progress = silent,
    device: str | None = None,
) -> Atlas:
    """The classic space and neighbours. Every row is a node, copies too."""
    unlabelled = np.flatnonzero(usable & (codes < 0))
    space = fit_space(X, unlabelled if len(unlabelled) > 1 else np.flatnonzero(usable), rng, kind, plain=True)
    placed = space.place(X, progress)
    k = min(k or neighbour_count(int((codes >= 0).sum()), len(codes)), len(codes) - 1)
    found = search(placed.Z, k, rng, progress, device)
    distances, nodes = found.distances, np.arange(len(codes), dtype=np.int32)
    weights = classic_weights(distances) * (usable[:, None] & usable[found.ids])
    radius, longest = distances.mean(axis=1), float(placed.length.max())
    return Atlas(placed.Z, found.ids, weights, radius, spacings(distances), nodes, 0, space, found.index, longest, True)


@dataclass(frozen=True)
class Voters:
    """The classic model: which nodes vote, and for what."""

    labels: np.ndarray  # (nodes,) class numbers, -1 for a node with no vote
    classes: int
    temperature: float
    resamples: np.ndarray
    fallback: np.ndarray  # (classes, d) the mean labelled row of each class, for rows with no voter

    def vote(self, Z: np.ndarray, ids: np.ndarray, weights: np.ndarray) -> tuple[Opinion, np.ndarray]:
        """The opinion of rows Z (m, d) with neighbours `ids` and `weights` (m, k), and its spread (m,)."""
        votes = one_hot(self.labels[ids].ravel(), self.classes).reshape(*ids.shape, -1).transpose(0, 2, 1)
        weights = weights * (self.labels[ids] >= 0)
        proba, reached = np.einsum("mck,mk->mc", votes, normalised(weights)), weights.any(axis=1)
        if self.temperature != 1:
            proba = softmax(np.log(proba + VOTE_FLOOR) / self.temperature).astype(np.float32)
        proba[~reached] = flattened(exact(self.fallback, 1, Z[~reached])[0][:, 0], self.classes)
        resampled, top = resampled_votes(weights, votes, self.resamples), proba.argmax(axis=1)
        own = resampled[np.arange(len(top)), top]
        # A resample with no voter has all zeros, and counts against.
        stability = ((own > 0) & (own >= resampled.max(axis=1))).mean(axis=1, dtype=np.float32)
        return Opinion(proba, stability, reached, np.ones(len(top), bool)), own.std(axis=1)

    def judge(self, rows: Rows) -> Opinion:
        return self.vote(rows.Z, rows.regions, rows.weights)[0]


@dataclass(frozen=True)
class Ballot:
    """One round's vote over all rows."""

    voters: Voters
    opinion: Opinion
    spread: np.ndarray
    gates: Gates


def symmetric(ids: np.ndarray, weights: np.ndarray) -> sp.csr_array:
    """(W + Wᵀ) / 2, for neighbours and their weights (n, k)."""
    edges = edge_matrix(ids, weights, len(ids))
    return sp.csr_array((edges + edges.T) / 2)


def fit_classic(
    Z: np.ndarray,
    edges: sp.csr_array,
    codes: np.ndarray,
    classes: int,
    rng: np.random.Generator,
    embed: Embed | None,
    rounds: int = ROUNDS,
    chosen: Gates | None = None,
    selection: Selection | None = None,
    cap: float = CAP,
) -> tuple[Ballot, Pseudo, list[Round]]:
    """Run the recipe on symmetric `edges` (n, n). An accepted row keeps the vote that it was accepted on."""
    probe = _draw_probe(codes, rng)
    taught = np.where(probe, -1, codes)
    counts = np.bincount(taught[taught >= 0], minlength=classes)
    resamples = draw_resamples(MOST_VOTERS, rng)
    sums = one_hot(taught[taught >= 0], classes).T @ Z[taught >= 0]
    voters = Voters(
        taught, classes, 1.0, resamples, np.where(counts[:, None], sums / np.maximum(counts, 1)[:, None], NOWHERE)
    )
    ballots: list[Ballot] = []

    def fit(pseudo: Pseudo, number: int) -> Fit[Ballot]:
        labels, graph = np.maximum(taught, pseudo.labels), edges
        if embed and number >= PLAIN_ROUNDS and (pseudo.labels >= 0).sum() >= PSEUDO_PER_LABEL * counts.sum():
            graph = _rebuilt(embed(labels, np.where(taught >= 0, 1, pseudo.weights)), codes, rng)
        heard_edges = sp.csr_array(graph @ sp.diags_array((labels >= 0).astype(np.float32)))
        ids, weights = strongest(heard_edges, int(np.clip(np.diff(heard_edges.indptr).max(), 1, MOST_VOTERS)))
        voting, score = replace(voters, labels=labels), None
        if probe.any():
            heard = voting.vote(Z[probe], ids[probe], weights[probe])[0]
            score = float(np.mean(heard.proba.argmax(axis=1) == codes[probe]))
            if heard.reached.any():
                logits = np.log(heard.proba[heard.reached] + VOTE_FLOOR)
                voting = replace(voting, temperature=fit_temperature(logits, codes[probe][heard.reached]))
        opinion, spread = _vote_all(voting, Z, ids, weights)
        if ballots:
            opinion[pseudo.labels >= 0] = ballots[-1].opinion[pseudo.labels >= 0]
        gates = Gates.at(classes, LATER_CONFIDENCE if number else FIRST_CONFIDENCE, MARGIN, STABILITY)
        ballots[:] = [Ballot(voting, opinion, spread, gates.overridden(chosen))]
        return Fit(ballots[-1], score)

    def select(ballot: Ballot, pseudo: Pseudo, number: int) -> Pseudo:
        opinion = ballot.opinion
        labels, confidence, margin = top_two(opinion.proba)
        passed, weights = ballot.gates.accept(opinion), confidence * margin * opinion.stability
        pool = opinion.reached & (codes < 0)
        if selection is not None:
            picked = np.zeros(len(codes), bool)
            picked[pool], weights[pool] = selection(opinion.proba[pool], counts, number), soft_weights(confidence[pool])
        else:
            seeds = counts + np.bincount(pseudo.labels[pseudo.labels >= 0], minlength=classes)
            share = QUANTILES[min(number, len(QUANTILES) - 1) if probe.any() else 0]
            picked = (pseudo.labels >= 0) | _pick(ballot, pool & (pseudo.labels < 0), share, cap * seeds)
        tested = probe & passed
        precision = float(np.mean(labels[tested] == codes[tested])) if tested.any() else None
        return Pseudo(np.where(picked, labels, -1), weights * picked, confidence, precision)

    return self_train(fit, select, len(codes), classes, rounds)


def _pick(ballot: Ballot, pool: np.ndarray, share: float, caps: np.ndarray) -> np.ndarray:
    """The rows of `pool` that pass all six gates."""
    labels, confidence, _ = top_two(ballot.opinion.proba)
    picked = pool & ballot.gates.accept(ballot.opinion)
    if not picked.any():
        return picked
    picked &= ballot.spread <= np.percentile(ballot.spread[picked], SPREAD_PERCENTILE)
    picked &= confidence >= np.quantile(confidence[pool], 1 - share)
    for label in np.unique(labels[picked]):
        mine = pool & (labels == label)
        picked[mine] &= confidence[mine] >= np.quantile(confidence[mine], 1 - share)
    rows = np.flatnonzero(picked)
    picked[rows] = rank_in_class(labels[rows], -confidence[rows], -ballot.opinion.stability[rows]) < caps[labels[rows]]
    return picked


def _vote_all(voters: Voters, Z: np.ndarray, ids: np.ndarray, weights: np.ndarray) -> tuple[Opinion, np.ndarray]:
    spread = np.empty(len(Z), np.float32)

    def judge(block: slice) -> Opinion:
        # Voters come first in each list, and most rows have few.
        k = max(int((weights[block] > 0).sum(axis=1).max()), 1)
        opinion, spread[block] = voters.vote(Z[block], ids[block, :k], weights[block, :k])
        return opinion

    step = BLOCK_VALUES // (voters.classes * max(ids.shape[1], len(voters.resamples))) + 1
    return Opinion.gather(judge, len(Z), voters.classes, step), spread


def _draw_probe(codes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A fifth of each class's labels (n,), if there are enough in all. A class keeps at least one."""
    rows, probe = np.flatnonzero(codes >= 0), np.zeros(len(codes), bool)
    if len(rows) >= PROBE_FROM:
        counts = np.bincount(codes[rows])
        wanted = np.minimum(np.round(PROBE_SHARE * counts), counts - 1)
        probe[rows] = rank_in_class(codes[rows], rng.random(len(rows))) < wanted[codes[rows]]
    return probe


def _rebuilt(embedding: np.ndarray, codes: np.ndarray, rng: np.random.Generator) -> sp.csr_array:
    found = search(unit(embedding.astype(np.float32)), neighbour_count(int((codes >= 0).sum()), len(codes)), rng)
    return symmetric(found.ids, classic_weights(found.distances))
