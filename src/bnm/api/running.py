"""`run`: from rows and a few labels to a label for every row."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from bnm.api import arguments
from bnm.api.arguments import Threshold
from bnm.api.model import Model
from bnm.api.prediction import predicted
from bnm.api.problem import Problem, pose
from bnm.api.result import Result
from bnm.api.reuse import Source
from bnm.api.scores import probabilities, read_matrix, scored_classes
from bnm.api.students import Teaching
from bnm.assess.drift import Reference
from bnm.errors import InputError
from bnm.learn import classic
from bnm.learn.acceptance import PRECISION
from bnm.learn.methods import Outcome, Settings, run_classic, run_default
from bnm.learn.selection import Selection
from bnm.progress import Progress, silent

METHODS = ("auto", "classic")


def run(
    X: Any,
    y: Any = None,
    graph: Any = None,
    unlabeled: Any = None,
    scores: Any = None,
    student: Any = None,
    priors: Any = None,
    method: str = "auto",
    selection: str | Selection | None = None,
    seed: int = 0,
    *,
    precision: float = PRECISION,
    min_confidence: Threshold = None,
    min_margin: Threshold = None,
    min_stability: Threshold = None,
    cap: float | None = None,
    rounds: int | None = None,
    k: int | None = None,
    classes: Any = None,
    no_label: Any = (),
    ids: Any = None,
    groups: Any = None,
    earlier: str | Path | None = None,
    progress: Progress = silent,
    **encoding: Any,
) -> Result:
    """Label every row of `X` from the few labels in `y`, and mark those that are fit to train on.

    X: an array, a sparse matrix, a pandas or polars frame, or a list of texts or picture paths.
    y: one label for each row, with None, NaN, "" or -1 for none; or the name of a frame's column.
    graph: what `build_graph` returned, or a ready-made matrix of weights. X may then be None.
    unlabeled: further rows with no label, which follow those of X in the result.
    scores: an existing model's probabilities or logits for every row, to be corrected. No labels are needed then.
    student: a scikit-learn classifier. A trained copy is returned as `Result.student`.
    priors: the class shares of the unlabelled rows, if known.
    selection: "cbst", "crest", "simis", "cbst-adjust" or a `Selection`, to pick rows by class in place of the gates.
    precision: how often the accepted labels of each class should be right.
    min_confidence, min_margin, min_stability: replace a gate's threshold, for all classes or as {class: value}.
    cap: accept at most this many times a class's labels.
    k: neighbours of each row.
    classes: declares the classes, some of which may have no label.
    groups: rows of one group are held out together.
    earlier: the folder of a saved run, whose neighbours are reused if it had the same rows and `earlier` too.
    encoding: the fields of `EncodeOptions`, such as `encoder`, `text`, `image`, `use`, `cache` and `device`.
    """
    arguments.one_of(method, "method", METHODS)
    if method == "classic" and (scores is not None or priors is not None):
        raise InputError("The classic method takes neither scores nor priors. Leave them out, or use method='auto'.")
    if cap is not None and not (isinstance(cap, int | float) and cap > 0):
        raise InputError(f"cap is {cap!r}. Pass a number above 0, or None for no cap.")
    chosen, precision = arguments.chosen_selection(selection), arguments.share(precision, "precision", ends=False)
    rounds = None if rounds is None else arguments.whole_number(rounds, "rounds", 1)
    problem = pose(
        X, y, graph, seed, unlabeled=unlabeled, classes=classes, no_label=no_label, ids=ids, groups=groups, k=k,
        progress=progress, need_labels=scores is None, **encoding,
    )  # fmt: skip
    if earlier is not None and method == "auto":
        problem = replace(problem, graph=problem.graph.reusing(earlier))
        if problem.graph.reused:
            problem = replace(problem, notes=(*problem.notes, "The rows are unchanged, so their graph was reused."))
    proba = None
    if scores is not None:
        problem, proba = with_scores(problem, scores, declared=classes is not None)
    gates = arguments.chosen_gates(problem.classes, min_confidence, min_margin, min_stability)
    shares = arguments.class_shares(priors, problem.classes)
    settings = Settings(
        len(problem.classes), seed, shares, precision, gates, chosen, cap, rounds, problem.groups, progress
    )
    return solve(problem, settings, method, proba, student)


def with_scores(problem: Problem, scores: Any, declared: bool) -> tuple[Problem, np.ndarray]:
    """The problem among the scores' classes, some of which may have no label, and the scores as probabilities."""
    matrix, names = read_matrix(scores, len(problem.codes))
    classes = problem.classes if declared else scored_classes(matrix, names, problem.classes)
    proba = probabilities(matrix, names, classes)
    places = np.append(arguments.positions(problem.classes, classes, "y"), -1)
    return replace(problem, classes=classes, codes=places[problem.codes]), proba


def solve(
    problem: Problem, settings: Settings, method: str, proba: np.ndarray | None = None, student: Any = None
) -> Result:
    graph, codes = problem.graph, problem.usable_codes
    teaching = None
    if student is not None or (graph.encoded and (method == "classic" or (settings.rounds or 1) > 1)):
        teaching = Teaching.of(student, graph, problem.classes, settings.seed)
    if method == "classic":
        outcome = _classic(problem, settings, teaching)
    else:
        outcome = run_default(graph.core, codes, settings, proba, teaching.embed if teaching else None)
    picked, atlas = outcome.pseudo, outcome.labeller.atlas
    radius = atlas.radius if method == "classic" else atlas.radius[graph.core.node]
    reference = Reference.of(
        radius[graph.usable], outcome.opinion if graph.usable.all() else outcome.opinion[graph.usable]
    )
    arrays = predicted(outcome.opinion, picked.labels >= 0, problem.classes, problem.codes)
    arrays["weight"] = np.where(arrays["accepted"], picked.weights, arrays["weight"])

    trained = None
    if student is not None and teaching is not None:
        # By default every row teaches, by its confidence: the accepted ones alone are too easy.
        picky = method == "classic" or settings.selection is not None
        weights = (
            arrays["weight"] * (arrays["accepted"] | (codes >= 0))
            if picky
            else arrays["confidence"] * (arrays["weight"] > 0)
        )
        trained = teaching.train(arrays["proba"].argmax(axis=1), weights * graph.usable)
    source = Source(graph.key, graph.core.node) if graph.key and method == "auto" else None
    model = Model(problem.classes, graph.encoder, outcome.labeller, reference, {}, source)
    original = None if proba is None else problem.classes[proba.argmax(axis=1)]
    return Result(
        **arrays, notes=problem.notes, _ids=problem.ids, method=method, model=model, student=trained, original=original,
        _problem=problem, _settings=settings, _outcome=outcome,
    )  # fmt: skip


def _classic(problem: Problem, settings: Settings, teaching: Teaching | None) -> Outcome:
    graph, codes, rng = problem.graph, problem.usable_codes, np.random.default_rng(settings.seed)
    if graph.edges is not None:
        atlas, edges = graph.core.atlas, sp.csr_array((graph.edges + graph.edges.T) / 2, dtype=np.float32)
    else:
        assert graph.encoded is not None
        atlas = classic.classic_atlas(
            graph.encoded.vectors, graph.usable, codes, rng, graph.encoded.kind, graph.k, settings.progress,
            graph.device,
        )  # fmt: skip
        edges = classic.symmetric(atlas.ids, atlas.weights)
    return run_classic(atlas, edges, codes, settings, teaching.embed if teaching else None)
