"""Issue-commit pairs as a task for the page: the issue beside the commit, and yes or no."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np

from bnm.io.identity import Identity
from bnm.io.showing import Field
from bnm.trace.learning import THRESHOLD
from bnm.trace.linking import Settings
from bnm.trace.project import NO, YES, Project
from bnm.trace.reasons import reasons
from bnm.trace.review import suggest_pairs
from bnm.trace.tables import DAY
from bnm.trace.texts import LONGEST_TEXT, MOST_FILES
from bnm.web.task import Fit, Panel

# Pairs lined up by each refit: more than a person answers while the next one runs.
QUEUED = 50


@dataclass
class PairTask:
    project: Project
    identity: Identity
    settings: Settings
    strategy: str
    out: Path
    title: str = "Does this commit belong to this issue?"
    classes: Sequence[str] = (YES, NO)
    fixed: bool = True

    def show(self, row: int) -> Sequence[Panel]:
        pairs = self.project.pairs
        issue = pairs.issues.row(int(pairs.issue[row]), named=True)
        commit = pairs.commits.row(int(pairs.commit[row]), named=True)
        return [
            Panel(
                f"Issue {issue['id']}", _fields(issue, "title", "body", "created", "closed", "assignee", "resolution")
            ),
            Panel(f"Commit {commit['sha'][:10]}", _fields(commit, "message", "files", "date", "author")),
        ]

    def given(self) -> Mapping[int, str]:
        known = self.project.known
        rows = self.project.pairs.find(known.commit, known.issue).tolist()
        return {row: YES if linked else NO for row, linked in zip(rows, known.linked, strict=True) if row >= 0}

    def refit(self, answers: Mapping[int, str], passed: Collection[int]) -> Fit:
        links = self.settings.apply(self.project.answered(answers))
        pairs, learned, known = self.project.pairs, links.learned, links.project.known
        rows = suggest_pairs(pairs, learned, known, QUEUED, self.strategy, self.settings.seed, list(passed))

        def likeliest(row: int) -> Sequence[tuple[str, float]]:
            chance = float(learned.score[row])
            return sorted([(YES, chance), (NO, 1 - chance)], key=lambda choice: -choice[1])

        left = pairs.commits.height - len(np.unique(known.links.commit))
        accepted = len(np.setdiff1d(pairs.commit[learned.accepted], known.links.commit)) / max(left, 1)
        queue = list(zip(rows.tolist(), reasons(pairs, learned, rows), strict=True))
        guesses, linked = np.full(pairs.commits.height, -1), learned.score > THRESHOLD
        guesses[pairs.commit[linked]] = pairs.issue[linked]
        return Fit(queue, likeliest, accepted, guesses, result=links)

    def export(self, fit: Fit, notes: Sequence[str], certificates: Sequence[Any]) -> str:
        replace(fit.result, project=fit.result.project.answered({}, notes)).save(self.out)
        return f"Wrote {self.out.absolute()}."


def _fields(cells: dict[str, Any], *names: str) -> list[Field]:
    """The first two `names` are paragraphs."""

    def spelled(cell: Any) -> str:
        if isinstance(cell, float):
            return f"{datetime.fromtimestamp(round(cell * DAY), UTC):%Y-%m-%d %H:%M} UTC"
        return ("\n".join(cell[:MOST_FILES]) if isinstance(cell, list) else cell)[:LONGEST_TEXT]

    return [Field(name, spelled(cells[name]), "text" if name in names[:2] else "cell") for name in names if cells[name]]
