"""`check`, `evaluate` and `sweep`."""

from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
from scipy.sparse.csgraph import connected_components

from bnm.api import arguments
from bnm.api.frames import split_frame
from bnm.api.problem import Problem, pose
from bnm.api.result import Result
from bnm.api.running import METHODS, run, solve
from bnm.assess import evaluation
from bnm.assess import sweep as sweeping
from bnm.assess.estimates import Estimate, estimate
from bnm.assess.evaluation import Trial, labels_alone
from bnm.assess.findings import Findings
from bnm.errors import InputError, first_few
from bnm.graph import build
from bnm.graph.copies import digest
from bnm.graph.diffusion import edge_matrix
from bnm.graph.threads import serial
from bnm.io.labels import Labels, label_key, parse_labels
from bnm.learn.acceptance import PRECISION, STABILITY
from bnm.learn.methods import Settings, fit_labeller
from bnm.progress import Progress, silent


def check(X: Any, y: Any = None, graph: Any = None, **options: Any) -> Findings:
    """What may be wrong with the labels, the features or the outcome, worst first.

    Pass a `Result`, or the arguments of `run`.
    """
    return (X if isinstance(X, Result) else run(X, y, graph, **options)).findings


@dataclass(frozen=True)
class Evaluation(Estimate):
    scheme: str = "folds"
    fits: tuple[float, ...] = ()
    """Each fit's plain accuracy on the labels that it left out."""
    test: Estimate | None = None
    """On the test rows, which nothing was fitted on."""

    def summary(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        from bnm.report.text import evaluation_text

        return evaluation_text(self.summary())


def evaluate(
    X: Any,
    y: Any = None,
    graph: Any = None,
    *,
    scheme: str = "folds",
    folds: int | None = None,
    groups: Any = None,
    test: tuple[Any, Any] | None = None,
    test_ids: Any = None,
    method: str = "auto",
    priors: Any = None,
    seed: int = 0,
    progress: Progress = silent,
    **options: Any,
) -> Evaluation:
    """How accurate a run is on the pool, beside labels alone, and whether the gain is real.

    scheme: "folds" (pooled; `folds` of them), "splits" (repeated `folds` times) or "loo" (leave one out).
    groups: rows of one group are held out together.
    test: `(X_test, y_test)`, scored once, and never part of the graph.
    options: as in `run`: `unlabeled`, `classes`, `no_label`, `ids`, `k` and the encoding's.
    """
    arguments.one_of(scheme, "scheme", evaluation.SCHEMES)
    arguments.one_of(method, "method", METHODS)
    folds = None if folds is None else arguments.whole_number(folds, "folds", 2)
    problem = pose(X, y, graph, seed, groups=groups, progress=progress, **options)
    classes, codes = problem.classes.tolist(), problem.usable_codes
    settings = Settings(len(classes), seed, arguments.class_shares(priors, problem.classes), groups=problem.groups)
    tested = None if test is None else score_test(solve(problem, settings, method), *test, test_ids)

    rows, encoded = np.flatnonzero(codes >= 0), problem.graph.encoded
    # Copies of a labelled row count once, and are held out together.
    copies = rows if encoded is None or problem.graph.edges is not None else digest(encoded.vectors[rows])
    units = _units(copies, rows if problem.groups is None else problem.groups[rows])
    firsts = np.sort(np.unique(copies, return_index=True)[1])
    y = codes[rows[firsts]]
    sets = evaluation.held_out_sets(y, units[firsts], scheme, folds, np.random.default_rng(seed))

    def trial(held: np.ndarray) -> Trial:
        out = np.zeros(len(codes), bool)
        out[rows[np.isin(units, units[firsts[held]])]] = True
        if problem.groups is not None:
            out |= np.isin(problem.groups, problem.groups[out])
        return _trial(problem, settings, method, rows[firsts[held]], out)

    found, each = evaluation.cross_validate(y, sets, trial, classes, progress)
    return Evaluation(**vars(found), scheme=scheme, fits=each, test=tested)


def _units(*keys: np.ndarray) -> np.ndarray:
    """Numbers (n,) that are equal for rows linked by any of the `keys`."""
    found = [np.unique(key, return_index=True, return_inverse=True)[1:] for key in keys]
    links = np.column_stack([firsts[inverse] for firsts, inverse in found])
    return connected_components(edge_matrix(links, np.ones(links.shape), len(links)), directed=False)[1]


def _trial(problem: Problem, settings: Settings, method: str, held: np.ndarray, out: np.ndarray) -> Trial:
    """Fit without the rows that are `out`, and guess those `held`. A ready-made graph can only hide their labels.

    Weights that labels chose are chosen again, so that the rows that are out have no say.
    """
    graph, encoded = problem.graph, problem.graph.encoded
    if graph.edges is None and encoded is not None:
        graph = replace(graph, encoded=replace(encoded, usable=encoded.usable & ~out), progress=silent)
        if graph.saw_labels:
            graph = graph.weighed(problem.codes, problem.groups)
    result = solve(replace(problem, graph=graph, codes=np.where(out, -1, problem.codes)), settings, method)
    if graph.edges is None and graph.encoded is not None:
        ours, alone = _guesses(result, graph.encoded.vectors[held])
    else:
        ours, alone = result.proba[held].argmax(axis=1), _alone(result, graph.core.atlas.Z[held])
    pool = result.proba[graph.usable & (problem.codes < 0)]
    shares = (pool if len(pool) else result.proba[graph.usable]).mean(axis=0)
    doubt = (
        evaluation.doubts(result._evidence, np.mean(result.status[graph.usable] == "unreached"))
        if result._evidence
        else ""
    )
    return Trial(ours, alone, shares, doubt)


@serial
def _alone(result: Result, Z: np.ndarray) -> np.ndarray:
    nodes, y = result._outcome.labeller.given.distinct()
    return labels_alone(result._outcome.labeller.atlas.Z[nodes], y, Z)


def _guesses(result: Result, vectors: Any) -> tuple[np.ndarray, np.ndarray]:
    """BNM's class numbers for new rows, and those of labels alone."""
    labeller = result._outcome.labeller
    assert labeller.atlas.space is not None
    opinion = labeller.label_new(vectors, np.ones(vectors.shape[0], bool))[0]
    return opinion.proba.argmax(axis=1), _alone(result, labeller.atlas.space.place(vectors).Z)


def score_test(
    result: Result, X: Any, y: Any = None, ids: Any = None, name: str = "test", refuse_shared: bool = True
) -> Estimate:
    """A run's figures on labelled rows that it never saw. Rows that it did see are refused, or else left out."""
    keep = result.model.encoder.features if result.model.encoder else ()
    columns, classes = split_frame(X, y, keep, need_y=True), result.classes.tolist()
    vectors, ids = result.model.encode(columns.features), columns.ids if ids is None else ids
    if not isinstance(labels := columns.y, Labels):
        labels = parse_labels(
            [] if labels is None else labels, minus_one_is_class=-1 in classes or None, name=f"{name}'s y"
        )
    if len(labels.codes) != vectors.shape[0] or (labels.codes < 0).all():
        raise InputError(
            f"{name} has {vectors.shape[0]:,} rows and {(labels.codes >= 0).sum():,} labels. Label its rows."
        )
    atlas = result._outcome.labeller.atlas
    seen = atlas.locate(vectors, np.ones(len(labels.codes), bool)).node >= 0
    if refuse_shared and len(shared := np.flatnonzero(seen)):
        named = first_few(shared.tolist() if ids is None else [str(ids[int(row)]) for row in shared])
        raise InputError(
            f"{name} shares {len(shared):,} rows with the data ({'rows' if ids is None else 'ids'} {named}), so its "
            "score would be too high. Remove them from one of the two."
        )
    # A class that the run never met stays in the test, where it is always wrong.
    places = {label_key(value): place for place, value in enumerate(classes)}
    classes += [value for value in labels.classes.tolist() if label_key(value) not in places]
    places = {label_key(value): place for place, value in enumerate(classes)}
    rows = np.flatnonzero((labels.codes >= 0) & ~seen)
    if not len(rows):
        return Estimate("cannot tell yet", f"Cannot tell: every labelled row of {name} is a copy of a fitted one.", 0)
    truth = np.array([places[label_key(value)] for value in labels.classes.tolist()])[labels.codes[rows]]
    ours, alone = _guesses(result, vectors[rows])
    return estimate(
        truth, ours[:, None], alone[:, None], np.bincount(truth, minlength=len(classes)) / len(truth), classes
    )


@dataclass(frozen=True)
class Sweep:
    """`cells` is k by confidence, and `refined` margin by cap. `best` accepts the most rows at the wanted precision."""

    cells: list[sweeping.Cell]
    refined: list[sweeping.Cell]
    best: sweeping.Cell | None
    precision: float

    def summary(self) -> dict[str, Any]:
        return asdict(self)

    def to_frame(self) -> Any:
        """Both tables as one polars frame."""
        import polars as pl

        return pl.DataFrame([asdict(cell) for cell in (*self.cells, *self.refined)])

    def __str__(self) -> str:
        from bnm.report.text import sweep_text

        return sweep_text(self.summary())


def sweep(
    X: Any,
    y: Any = None,
    graph: Any = None,
    *,
    precision: float = PRECISION,
    priors: Any = None,
    seed: int = 0,
    progress: Progress = silent,
    **options: Any,
) -> Sweep:
    """Accepted rows and their held-out precision for k by confidence, then margin by cap, from one neighbour search."""
    precision, widest = arguments.share(precision, "precision", ends=False), max(sweeping.NEIGHBOURS)
    problem = pose(X, y, graph, seed, progress=progress, **options)
    if problem.graph.edges is not None:
        raise InputError("A ready-made graph has no k to sweep. Pass the rows as X, without graph=.")
    core, codes, size = replace(problem.graph, k=widest).core, problem.usable_codes, len(problem.classes)
    settings = Settings(size, seed, arguments.class_shares(priors, problem.classes), groups=problem.groups)
    probes: list[sweeping.Probe] = []
    for k in sweeping.NEIGHBOURS:
        progress("Sweeping", len(probes), len(sweeping.NEIGHBOURS))
        labeller, learned, _ = fit_labeller(build.narrowed(core, k), codes, settings)
        assert learned is not None
        sample, held = learned.sample, learned.opinion[learned.sample.held].widened(learned.present, size)
        truth, opinion = learned.present[sample.y[sample.held]], labeller.label_fitted(core.node)
        probes.append(sweeping.Probe(k, opinion, held, truth, learned.standing.weights, STABILITY))
    progress("Sweeping", len(probes), len(probes))
    return Sweep(*sweeping.tables(probes, codes, precision), precision)
