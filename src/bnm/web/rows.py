"""The rows of a data set, as a task for the page."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bnm.api.asking import suggestions
from bnm.api.graphs import Graph
from bnm.api.result import Result
from bnm.api.running import run
from bnm.errors import InputError
from bnm.graph.map2d import map2d
from bnm.graph.threads import serial
from bnm.io import Dataset, ReadOptions
from bnm.io.answers import with_answers
from bnm.io.showing import fields_of
from bnm.web.session import KEYS
from bnm.web.task import Fit, Panel

# Rows suggested at each refit: more than anyone answers before the next one lands.
QUEUE = 20
# Rows that are laid out on the map, and the most labelled rows that join them.
MAPPED, MARKED = 2_000, 500


class Rows:
    """`dataset` is read without its label store. `write` writes a run folder, and says where."""

    fixed = False

    def __init__(
        self,
        dataset: Dataset,
        options: ReadOptions,
        graph: Graph,
        write: Callable[[Result, Sequence[Any]], str],
        strategy: str = "coverage",
        **settings: Any,
    ) -> None:
        """`settings` go to `run`."""
        self.dataset, self.options, self.graph, self.write = dataset, options, graph, write
        self.strategy, self.settings = strategy, settings
        self.title, self.identity = dataset.inputs[0].absolute().name, dataset.identity
        self.classes: Sequence[str] = [str(name) for name in dataset.labels.classes.tolist()]
        usable = np.flatnonzero(graph.usable)
        self._mapped = np.random.default_rng(graph.seed).choice(usable, min(len(usable), MAPPED), replace=False)
        self._places = map2d(self._vectors(self._mapped), graph.seed)
        self._last: tuple[Mapping[int, str], Result | None] | None = None

    def show(self, row: int) -> list[Panel]:
        return [Panel("", fields_of(self.dataset, row))]

    def given(self) -> dict[int, str]:
        codes = self.dataset.labels.codes
        return {row: self.classes[codes[row]] for row in np.flatnonzero(codes >= 0).tolist()}

    def refit(self, answers: Mapping[int, str], passed: Collection[int]) -> Fit:
        labels = with_answers(self.dataset.labels, answers, self.identity, self.options, [])
        common: dict[str, Any] = {"graph": self.graph, "ids": self.dataset.ids, "groups": self.dataset.groups}
        if self._last is None or self._last[0] != answers:
            # Copies of one row speak with one voice, so they cannot tell two classes apart.
            rows = np.flatnonzero((labels.codes >= 0) & self.graph.usable)
            ready = len(set(labels.codes[rows])) > 1 and len(set(self.graph.core.node[rows])) > 1
            self._last = answers, run(None, labels, **common, seed=self.graph.seed, **self.settings) if ready else None
        result = self._last[1]
        source = {"X": None, "y": labels, **common} if result is None else {"X": result}
        found = suggestions(**source, n=QUEUE, seed=self.graph.seed, strategy=self.strategy, exclude=list(passed))
        queue = list(zip(found.rows.tolist(), found.reasons, strict=True))
        names = [str(name) for name in labels.classes.tolist()]
        points = self._points(found.rows, labels.codes, names, result)
        if result is None:
            return Fit(queue, points=points)

        def likeliest(row: int) -> list[tuple[str, float]]:
            chances = result.proba[row]
            return [(names[at], float(chances[at])) for at in np.argsort(-chances)[:KEYS] if chances[at] > 0]

        wrong = result.findings.get("wrong labels")
        suspects = [(one.row, str(one.guess)) for one in result.findings.suspects if wrong and one.row in wrong.rows]
        accepted = result.accepted.sum() / max((labels.codes < 0).sum(), 1)
        return Fit(queue, likeliest, float(accepted), result.labels, suspects, points, result)

    def export(self, fit: Fit, notes: Sequence[str], certificates: Sequence[Any]) -> str:
        if fit.result is None:
            raise InputError("There is nothing to export yet. Label rows of at least two classes.")
        return self.write(replace(fit.result, notes=(*notes, *fit.result.notes)), certificates)

    def _vectors(self, rows: np.ndarray) -> np.ndarray:
        return np.asarray(self.graph.core.atlas.Z[self.graph.core.node[rows]])

    @serial
    def _points(self, queue: np.ndarray, codes: np.ndarray, names: list[str], result: Result | None) -> list[Any]:
        """The map stays still: labelled and suggested rows that are not on it take the place of their nearest."""
        labelled = np.flatnonzero((codes >= 0) & self.graph.usable)
        guests = np.setdiff1d(np.union1d(labelled[:: len(labelled) // MARKED + 1], queue), self._mapped)
        hosts = self._vectors(self._mapped)
        nearest = (2 * self._vectors(guests) @ hosts.T - (hosts**2).sum(axis=1)).argmax(axis=1)
        rows, places = np.concatenate([self._mapped, guests]), np.concatenate([self._places, self._places[nearest]])
        guess = codes[rows] if result is None else result.proba[rows].argmax(axis=1)
        status = np.where(guess >= 0, "given", "unreached") if result is None else result.status[rows]
        classes = [names[code] if code >= 0 else None for code in guess.tolist()]
        return list(
            zip(rows.tolist(), *places.T.astype(float).round(3).tolist(), classes, status.tolist(), strict=True)
        )
