"""Runs a method from labels to a label for every row."""

from dataclasses import dataclass, field, replace

import numpy as np
import scipy.sparse as sp

from bnm.errors import InputError
from bnm.graph.atlas import Atlas
from bnm.graph.build import Graph
from bnm.learn import classic
from bnm.learn.acceptance import PRECISION
from bnm.learn.default import Learned, fit_default
from bnm.learn.gates import Gates, Opinion, top_two
from bnm.learn.given import Given
from bnm.learn.labeller import Labeller
from bnm.learn.retrain import ROUNDS, Steps, retrain
from bnm.learn.rounds import Pseudo, Round
from bnm.learn.selection import Selection, rank_in_class, soft_weights
from bnm.learn.teacher import Corrected, fit_corrector
from bnm.progress import Progress, silent


@dataclass(frozen=True)
class Settings:
    """Arrays have one value for each class, whether it has a label or not."""

    classes: int
    seed: int = 0
    priors: np.ndarray | None = None
    precision: float = PRECISION
    gates: Gates | None = None
    selection: Selection | None = None
    cap: float | None = None
    rounds: int | None = None
    groups: np.ndarray | None = None
    progress: Progress = field(default=silent, compare=False)


@dataclass(frozen=True)
class Outcome:
    labeller: Labeller
    opinion: Opinion  # on every row
    codes: np.ndarray  # the labels that it was given
    pseudo: Pseudo
    rounds: tuple[Round, ...]
    learned: Learned | None = None  # among the classes that have a label
    corrected: Corrected | None = None

    @property
    def evidence(self) -> Learned | Corrected | None:
        return self.corrected or self.learned


def learn(graph: Graph, codes: np.ndarray, settings: Settings) -> tuple[Learned | None, np.ndarray, Given]:
    """Fit the default method, if two classes have labels. Also gives those classes, and the labels by node."""
    rows = np.flatnonzero(codes >= 0)
    # A row with nothing in it is at the origin, and its label teaches nothing.
    rows = rows[graph.atlas.Z[graph.node[rows]].any(axis=1) | (graph.atlas.space is None)]
    given = Given.of(graph.node[rows], codes[rows])
    nodes, labels = given.distinct()
    present = np.unique(labels)
    if len(present) < 2:
        return None, present, given
    groups = None
    if settings.groups is not None:
        groups = settings.groups[rows[np.unique(graph.node[rows], return_index=True)[1]]]
    rng = np.random.default_rng(settings.seed)
    learned = fit_default(graph, nodes, labels, rng, settings.priors, settings.precision, groups, settings.progress)
    return learned, present, given


def fit_labeller(
    graph: Graph, codes: np.ndarray, settings: Settings, proba: np.ndarray | None = None
) -> tuple[Labeller, Learned | None, Corrected | None]:
    """The default method's model, correcting an existing model's `proba` (rows, classes) if there is one."""
    learned, present, given = learn(graph, codes, settings)
    if proba is None:
        if learned is None:
            raise InputError(
                "The labelled rows of different classes are all copies of each other. Label distinct rows."
            )
        gates = learned.acceptance.gates.widened(present, settings.classes).overridden(settings.gates)
        return Labeller(graph.atlas, learned.judge, present, gates, given), learned, None
    rng = np.random.default_rng(settings.seed)
    corrected = fit_corrector(graph, proba, learned, present, given.distinct(), settings.precision, rng)
    gates = corrected.acceptance.gates.overridden(settings.gates)
    return Labeller(graph.atlas, corrected.corrector, np.arange(settings.classes), gates, given), learned, corrected


def run_default(
    graph: Graph,
    codes: np.ndarray,
    settings: Settings,
    proba: np.ndarray | None = None,
    embed: classic.Embed | None = None,
) -> Outcome:
    """The default method. With a student's `embed`, it tries further rounds."""

    def once(on: Graph, taught: np.ndarray) -> Outcome:
        labeller, learned, corrected = fit_labeller(on, taught, settings, proba)
        opinion = labeller.label_fitted(on.node, proba, settings.progress)
        return Outcome(labeller, opinion, taught, Pseudo.none(len(taught)), (), learned, corrected)

    def pick(outcome: Outcome, number: int) -> Pseudo:
        return choose(outcome.opinion, outcome.labeller.gates, outcome.codes, settings, number)

    def guess(outcome: Outcome) -> tuple[np.ndarray, np.ndarray]:
        return outcome.opinion.proba.argmax(axis=1), outcome.opinion.proba.max(axis=1) * outcome.opinion.reached

    first = once(graph, codes)
    assert first.evidence is not None
    right = first.evidence.standing.right
    rounds = 1 if embed is None else settings.rounds or ROUNDS
    rng, probe = np.random.default_rng(settings.seed), float(right.mean()) if len(right) else None
    steps = Steps(once, pick, guess, embed)
    last, pseudo, history = retrain(
        graph, codes, settings.classes, first, probe, steps, rounds, settings.selection is None, rng
    )
    labeller = first.labeller
    if last is not first:
        # The saved model cannot hold the student, so new rows are judged on the first graph.
        labeller = replace(
            labeller, settled=last.opinion[np.unique(graph.node, return_index=True)[1]], gates=last.labeller.gates
        )
    if settings.selection is not None:
        labeller = replace(labeller, gates=_gates_of(pseudo, settings))
    elif settings.cap is not None:
        labeller = replace(labeller, gates=replace(labeller.gates, confidence=pseudo.lines(settings.classes)))
    return replace(first, labeller=labeller, opinion=last.opinion, pseudo=pseudo, rounds=tuple(history))


def choose(opinion: Opinion, gates: Gates, codes: np.ndarray, settings: Settings, number: int = 0) -> Pseudo:
    """The rows that pass the gates, or those that the selection strategy keeps in round `number`."""
    labels, confidence, margin = top_two(opinion.proba)
    counts, pool = np.bincount(codes[codes >= 0], minlength=settings.classes), (codes < 0) & opinion.reached
    picked, weights = pool & gates.accept(opinion), confidence * margin * opinion.stability
    if settings.selection is not None:
        picked[pool], weights[pool] = (
            settings.selection(opinion.proba[pool], counts, number),
            soft_weights(confidence[pool]),
        )
        picked &= (
            Gates.at(settings.classes, 0, 0, 0).overridden(settings.gates).passed(opinion.proba, opinion.stability)
        )
    if settings.cap is not None:
        rows = np.flatnonzero(picked)
        picked[rows] = rank_in_class(labels[rows], -confidence[rows]) < settings.cap * counts[labels[rows]]
    return Pseudo(np.where(picked, labels, -1), weights * picked, confidence)


def _gates_of(pseudo: Pseudo, settings: Settings) -> Gates:
    """Gates that let through new rows as sure as the least sure that was selected in their class."""
    return replace(Gates.at(settings.classes, 0, 0, 0), confidence=pseudo.lines(settings.classes))


def run_classic(
    atlas: Atlas, edges: sp.csr_array, codes: np.ndarray, settings: Settings, embed: classic.Embed | None
) -> Outcome:
    """The classic recipe, on an atlas in which every row is a node."""
    rng, rounds = np.random.default_rng(settings.seed), settings.rounds or classic.ROUNDS
    cap = classic.CAP if settings.cap is None else settings.cap
    ballot, pseudo, history = classic.fit_classic(
        atlas.Z, edges, codes, settings.classes, rng, embed, rounds, settings.gates, settings.selection, cap
    )
    rows = np.flatnonzero(codes >= 0)
    # New rows hear every label, the probe's too.
    voters = replace(ballot.voters, labels=np.maximum(codes, pseudo.labels))
    gates = ballot.gates if settings.selection is None else _gates_of(pseudo, settings)
    # The quantile, the spread and the cap judge a row against the others, so their verdict on fitted rows is stored.
    settled = replace(ballot.opinion, covered=pseudo.labels >= 0)
    labeller = Labeller(atlas, voters, np.arange(settings.classes), gates, Given.of(rows, codes[rows]), settled)
    return Outcome(labeller, ballot.opinion, codes, pseudo, tuple(history))
