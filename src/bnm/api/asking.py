"""`suggest`: the rows to label next."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from bnm.api import arguments
from bnm.api.problem import Problem, pose
from bnm.api.result import Result
from bnm.api.running import solve
from bnm.ask import picking
from bnm.ask.strategies import STRATEGIES
from bnm.errors import InputError
from bnm.learn.methods import Settings
from bnm.progress import Progress, silent

REASONS = {
    picking.UNREACHED: "in a group of rows that no label reaches",
    picking.TYPICAL: "typical of rows that are far from every label",
    picking.DOUBTFUL: "in doubt between {0!r} and {1!r}",
    picking.LIKE_POSITIVES: "like the known rows of {positive!r}",
    picking.RANDOM: "picked at random",
}


@dataclass(frozen=True, eq=False)
class Suggestions:
    """Rows to label, best first."""

    rows: np.ndarray
    """Positions."""
    ids: list[str]
    reasons: list[str]
    notes: tuple[str, ...] = ()


def suggest(
    X: Any, y: Any = None, n: int = 10, graph: Any = None, seed: int = 0, strategy: str = "coverage", **options: Any
) -> np.ndarray:
    """The positions of the n unlabelled rows that are best to label next, best first. See `suggestions`."""
    return suggestions(X, y, n, graph, seed, strategy, **options).rows


def suggestions(
    X: Any,
    y: Any = None,
    n: int = 10,
    graph: Any = None,
    seed: int = 0,
    strategy: str = "coverage",
    *,
    exclude: Any = (),
    positive: Any = None,
    progress: Progress = silent,
    **reading: Any,
) -> Suggestions:
    """The n unlabelled rows that are best to label next, or all that are left, with a reason for each.

    X, y, graph: as for `run`, but y may have one class or no label at all. X may be a `Result`, which saves a refit.
    strategy: "coverage" (weighted by doubt), "margin", "flqmi" (for rare positives) or "random".
    exclude: positions, or a mask, of rows never to suggest, such as skipped ones.
    positive: the class that "flqmi" seeks. By default, the one with the fewest labels.
    reading: `run`'s arguments for reading and encoding, such as `ids`, `classes` and `text`.
    """
    n, seed = arguments.whole_number(n, "n", 0), arguments.whole_number(seed, "seed", 0)
    arguments.one_of(strategy, "strategy", tuple(STRATEGIES))
    if positive is not None and strategy != "flqmi":
        raise InputError(f"positive is {positive!r}, but only the strategy 'flqmi' seeks one class. Choose that one.")
    result = X if isinstance(X, Result) else None
    if result is not None and (y is not None or graph is not None or reading):
        raise InputError("X is a Result, which holds its own labels and graph. Pass it alone, or pass the rows.")
    if result is not None:
        problem = result._problem
    else:
        problem = pose(X, y, graph, seed, progress=progress, need_labels=False, **reading)
    codes, core = problem.usable_codes, problem.graph.core
    free = (problem.codes < 0) & problem.graph.usable
    free[checked_positions(exclude, len(free), "exclude")] = False
    sought = _sought(problem, positive)
    if result is None and strategy in ("coverage", "margin") and n and free.any() and (codes >= 0).any():
        settings = Settings(len(problem.classes), seed, groups=problem.groups, progress=progress)
        # A fit refuses labels that do not show two classes on distinct rows. Every row is in doubt then.
        with suppress(InputError):
            result = solve(problem, settings, "auto")
    proba, doubt = (None, np.ones(len(free))) if result is None else (result.proba, 1 - result.margin)
    # Each round measures coverage on other rows.
    rng = np.random.default_rng([seed, (codes >= 0).sum()])
    rows, kinds = picking.pick(core, codes, free, proba, doubt, n, rng, strategy, sought)

    names = problem.classes.tolist()
    rivals = [[]] * len(rows) if proba is None else problem.classes[np.argsort(-proba[rows])[:, :2]].tolist()
    reasons = [
        REASONS[kind].format(*two, positive=None if sought is None else names[sought])
        for kind, two in zip(kinds, rivals, strict=True)
    ]
    return Suggestions(rows, problem.names(rows), reasons, problem.notes)


def checked_positions(values: Any, rows: int, name: str) -> np.ndarray:
    """Positions among `rows` rows, from positions or a mask."""
    array = np.asarray([] if values is None else values if isinstance(values, np.ndarray) else list(values))
    if array.dtype == bool and array.shape == (rows,):
        return np.flatnonzero(array)
    if array.size and (array.ndim != 1 or array.dtype.kind not in "iu" or array.min() < 0 or array.max() >= rows):
        raise InputError(f"{name} must hold positions from 0 to {rows - 1}, or be a mask of {rows:,} rows.")
    return array.astype(np.intp)


def _sought(problem: Problem, positive: Any) -> int | None:
    if positive is not None:
        return int(arguments.positions([positive], problem.classes, "positive")[0])
    present, counts = np.unique(problem.usable_codes[problem.usable_codes >= 0], return_counts=True)
    # While all labels are of one class, that is the common one.
    return int(present[counts.argmin()]) if len(present) > 1 else None
