"""What a run returns."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bnm.api.arguments import one_of, positions, whole_number
from bnm.api.frames import take_rows
from bnm.api.model import Model
from bnm.api.prediction import Prediction
from bnm.api.problem import Problem
from bnm.api.students import training_rows
from bnm.assess.checks import gather, run_checks
from bnm.assess.estimates import Estimate
from bnm.assess.evaluation import quick_estimate
from bnm.assess.findings import Findings
from bnm.assess.influence import influence
from bnm.assess.labels import Evidence
from bnm.errors import InputError
from bnm.learn.gates import GATES
from bnm.learn.methods import Outcome, Settings
from bnm.learn.rounds import Round


class TrainingSet(NamedTuple):
    """For `model.fit(*training_set)`."""

    X: Any
    y: np.ndarray
    sample_weight: np.ndarray


@dataclass(frozen=True)
class Influence:
    """A labelled row, and its share of the labels' say in another row's class."""

    row: int
    id: str
    label: object
    share: float


@dataclass(frozen=True, eq=False, repr=False)
class Result(Prediction):
    """A label for every input row, in order. A given label is never changed, and is not `accepted`."""

    method: str
    model: Model
    """Labels new rows, and can be saved."""
    student: Any
    """The trained copy of `student=`, or None."""
    original: np.ndarray | None
    """With `scores=`, the labels that they gave."""
    _problem: Problem
    _settings: Settings
    _outcome: Outcome

    @property
    def rounds(self) -> tuple[Round, ...]:
        return self._outcome.rounds

    @property
    def changed(self) -> np.ndarray:
        """Positions of the unlabelled rows whose label is not the one that `scores` gave, surest first."""
        if self.original is None:
            return np.empty(0, int)
        rows = np.flatnonzero((self.labels != self.original) & (self._problem.codes < 0))
        return rows[np.argsort(-self.confidence[rows], kind="stable")]

    @property
    def shares(self) -> dict[Any, float]:
        """Each class's estimated share of the rows."""
        return dict(zip(self.classes.tolist(), self.proba.mean(axis=0, dtype=np.float64).tolist(), strict=True))

    @property
    def thresholds(self) -> dict[str, dict[Any, float | None]]:
        """Each gate's least value by class. A confidence of None lets no row of the class through."""
        gates, classes = self._outcome.labeller.gates, self.classes.tolist()
        return {
            gate: {
                name: at if at <= 1 else None for name, at in zip(classes, getattr(gates, gate).tolist(), strict=True)
            }
            for gate in GATES
        }

    @cached_property
    def findings(self) -> Findings:
        """What `check` finds, worst first."""
        return run_checks(
            self._outcome, self._evidence, self.classes.tolist(), self._problem.graph.usable, self._settings.priors
        )

    @cached_property
    def estimate(self) -> Estimate:
        """Accuracy beside labels alone, from the run's own held-out labels. `evaluate` is stricter."""
        return quick_estimate(self._outcome, self._evidence, self.classes.tolist())

    @cached_property
    def _evidence(self) -> Evidence | None:
        learned, problem = self._outcome.learned, self._problem
        if learned is None:
            return None
        return gather(problem.graph.core, learned, problem.usable_codes, self.classes.tolist())

    def training_set(self, rows: str = "accepted", raw: bool | None = None) -> TrainingSet:
        """The given rows and the "accepted" ones by `weight`; or "all" rows that a label reaches, by confidence.

        Texts, pictures and mixed tables come as vectors, unless `raw`; `model.encode` gives new rows the same.
        """
        everything = one_of(rows, "rows", ("accepted", "all")) == "all"
        chosen = np.flatnonzero(
            (self.status != "unreached" if everything else self.accepted | (self.status == "given"))
            & self._problem.graph.usable
        )
        weights = (self.confidence if everything else self.weight)[chosen].astype(np.float64)
        return TrainingSet(take_rows(training_rows(self._problem.graph, raw), chosen), self.labels[chosen], weights)

    def review(self, label: Any, n: int | None = 100) -> np.ndarray:
        """Positions of the n unlabelled rows likeliest to be of this class, likeliest first."""
        pool = self._reviewable
        doubts = -self.proba[pool, positions([label], self.classes, "label")[0]]
        if n is not None and 0 < n < len(pool):
            near = doubts <= np.partition(doubts, n - 1)[n - 1]
            pool, doubts = pool[near], doubts[near]
        return pool[np.argsort(doubts, kind="stable")[:n]]

    @cached_property
    def _reviewable(self) -> np.ndarray:
        return np.flatnonzero((self.status != "given") & (self.status != "unreached"))

    def explain(self, row: int, n: int = 5) -> list[Influence]:
        """The labelled rows that did most to decide the row at this position."""
        if whole_number(row, "row", 0) >= len(self):
            raise InputError(f"row is {row}, but there are {len(self):,} rows, counted from 0.")
        rows, shares = (found[0] for found in self._influence(np.array([row]), n))
        named = zip(rows.tolist(), self._problem.names(rows), self.labels[rows].tolist(), shares.tolist(), strict=True)
        return [Influence(*values) for values in named if values[-1] > 0]

    def _influence(self, rows: np.ndarray, n: int) -> tuple[np.ndarray, np.ndarray]:
        return influence(self._outcome, self._problem.graph.core if self.method == "auto" else None, rows, n)

    def summary(self) -> dict[str, Any]:
        """What `summary.json` holds."""
        from bnm.api.summary import summarise

        return summarise(self)

    def save(self, folder: str | Path) -> None:
        """Write the folder that `bnm run` writes. It replaces only an earlier run's files, and all of them or none."""
        from bnm.api.outputs import write_run

        write_run(self, Path(folder))

    def report(self, path: str | Path) -> None:
        """Write the report: one HTML file that works offline. It quotes the start of some rows."""
        from bnm.api.report import write_report

        write_report(self, Path(path))

    def _repr_html_(self) -> str:
        from bnm.report.html import short_form

        return short_form(self.summary())

    def __str__(self) -> str:
        from bnm.report.text import run_text

        return run_text(self.summary())
