"""One front for every method's model: it labels fitted rows and new ones alike."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bnm.graph.atlas import Atlas, Rows
from bnm.graph.threads import blocks, serial
from bnm.learn.classic import Voters
from bnm.learn.default import Judge
from bnm.learn.gates import Gates, Opinion
from bnm.learn.given import Given
from bnm.learn.teacher import Corrector
from bnm.progress import Progress, silent

# Scores in a block of rows, so that a block's arrays stay in a core's cache.
BLOCK_SCORES = 2**16
MOST_BLOCK_ROWS, LEAST_BLOCK_ROWS = 2_048, 128
# New rows are placed this many at a time, to bound memory.
BATCH_ROWS = 2**17


@dataclass(frozen=True)
class Labeller:
    atlas: Atlas
    judge: Judge | Voters | Corrector
    present: np.ndarray  # the classes that the judge knows, as places among all
    gates: Gates  # for all classes
    given: Given
    settled: Opinion | None = None  # of every node, where rounds gave the fitted rows other labels than the judge would

    @property
    def needs_scores(self) -> bool:
        return isinstance(self.judge, Corrector)

    def label(self, rows: Rows, proba: np.ndarray | None = None) -> Opinion:
        if isinstance(self.judge, Corrector):
            assert proba is not None
            opinion = self.judge.judge(rows, proba)
        else:
            opinion = self.judge.judge(rows).widened(self.present, len(self.gates.margin))
        self.given.impose(opinion, rows.node)
        if self.settled is not None:
            opinion[rows.node >= 0] = self.settled[rows.node[rows.node >= 0]]
        return opinion

    def label_fitted(self, nodes: np.ndarray, proba: np.ndarray | None = None, progress: Progress = silent) -> Opinion:
        """The opinion on the rows at `nodes`, with an existing model's `proba` for them if there is one."""

        def judge(block: slice) -> Opinion:
            return self.label(self.atlas.rows(nodes[block]), None if proba is None else proba[block])

        return Opinion.gather(judge, len(nodes), len(self.gates.margin), self._step, progress)

    @serial
    def label_new(
        self, X: Any, usable: np.ndarray, proba: np.ndarray | None = None, progress: Progress = silent
    ) -> tuple[Opinion, np.ndarray, np.ndarray]:
        """The opinion on new rows, their mean distance to their neighbours, and the fitted node that each is, or -1."""
        n, classes = len(usable), len(self.gates.margin)
        whole, radius, nodes = Opinion.empty(n, classes), np.empty(n, np.float32), np.empty(n, np.int32)
        for batch in blocks(n, BATCH_ROWS):
            rows, some = self.atlas.locate(X[batch], usable[batch]), None if proba is None else proba[batch]

            def judge(block: slice, rows: Rows = rows, some: np.ndarray | None = some) -> Opinion:
                return self.label(rows[block], None if some is None else some[block])

            whole[batch] = Opinion.gather(judge, len(rows), classes, self._step)
            radius[batch], nodes[batch] = rows.radius, rows.node
            progress("Labelling", batch.stop, n)
        return whole, radius, nodes

    @property
    def _step(self) -> int:
        return int(np.clip(BLOCK_SCORES // len(self.present), LEAST_BLOCK_ROWS, MOST_BLOCK_ROWS))
