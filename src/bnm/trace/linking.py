"""`trace_links`, and the links that it returns."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from bnm.api.arguments import chosen_selection, one_of, whole_number
from bnm.ask.strategies import STRATEGIES
from bnm.io.options import ReadOptions
from bnm.learn.selection import Selection, rank_in_class
from bnm.progress import Progress, silent
from bnm.trace import outputs
from bnm.trace.candidates import WINDOW
from bnm.trace.estimate import estimate
from bnm.trace.learning import DEFAULT_SELECTION, ROUNDS, Learned, learn
from bnm.trace.model import Prior
from bnm.trace.project import Project, read_project
from bnm.trace.reasons import reasons
from bnm.trace.review import DEFAULT_STRATEGY, suggest_pairs

FORMAT, VERSION = "bnm-trace", 1
# Characters of a message or a body, and files of a commit, in a sheet's cell.
CELL, CELL_FILES = 500, 10


@dataclass(frozen=True)
class Settings:
    selection: Selection | None
    rounds: int
    seed: int

    @classmethod
    def checked(cls, selection: str | Selection | None, rounds: int, seed: int) -> "Settings":
        return cls(chosen_selection(selection), whole_number(rounds, "rounds", 0), whole_number(seed, "seed", 0))

    def learner(self, project: Project) -> Callable[..., Learned]:
        return partial(learn, project.pairs, prior=Prior.shipped(), elsewhere=project.elsewhere, **vars(self))

    def apply(self, project: Project, progress: Progress = silent) -> "Links":
        return Links(project, self, self.learner(project)(project.known, progress=progress))


@dataclass(frozen=True, repr=False)
class Links:
    """The links found in a project. `table` has them, and `save` writes them with a report."""

    project: Project
    settings: Settings
    learned: Learned

    def __repr__(self) -> str:
        return f"Links({', '.join(f'{count:,} {status}' for status, count in self.counts.items())})"

    @property
    def table(self) -> pl.DataFrame:
        """`issue_id`, `sha`, `score`, `status` and `reason`: the given and accepted links, and else a commit's best."""
        return self._shown.select("issue_id", "sha", "score", "status", "reason")

    @property
    def counts(self) -> dict[str, int]:
        return {status: int((self._shown["status"] == status).sum()) for status in ("given", "accepted", "uncertain")}

    def suggest(self, n: int = 20, strategy: str = DEFAULT_STRATEGY) -> pl.DataFrame:
        """A sheet of pairs to check. Fill its `label` with yes or no, and pass it among the next call's `links`."""
        n, strategy = whole_number(n, "n", 1), one_of(strategy, "strategy", tuple(STRATEGIES))
        project = self.project
        rows = suggest_pairs(project.pairs, self.learned, project.known, n, strategy, self.settings.seed)
        texts = pl.col("title", "message", "body").str.head(CELL)
        files = pl.col("files").list.head(CELL_FILES).list.join("; ")
        empty = pl.lit(None, pl.String).alias("label")
        return self._named(self._scored(rows)).select("issue_id", "sha", empty, texts, files, "score", "reason")

    def summary(self, progress: Progress = silent) -> dict[str, Any]:
        """What summary.json holds. The estimate in it takes up to five more fits."""
        project, pairs, links = self.project, self.project.pairs, self.project.known.links
        outside = ~pairs.times.hold(links.commit, links.issue)
        return {
            "format": FORMAT,
            "version": VERSION,
            "issues": pairs.issues.height,
            "commits": pairs.commits.height,
            "counts": self.counts,
            "known": {
                "from_keys": project.from_keys,
                "refused": int((~project.known.linked).sum()),
                "outside_window": int(outside.sum()),
                "screened_out": int((~outside & (pairs.find(links.commit, links.issue) < 0)).sum()),
            },
            "candidates": {
                "window": pairs.times.window,
                "in_window": pairs.in_window,
                "scored": len(pairs),
                "commits_without": pairs.commits.height - len(np.unique(pairs.commit)),
            },
            "estimate": estimate(project, self.settings.learner(project), self.settings.seed, progress),
            "settings": asdict(self.settings),
            "rounds": [asdict(one) for one in self.learned.rounds],
            "weights": {name: round(weight, 3) for name, weight in self.learned.weights.items()},
            "left_out": {
                fault: {"count": len(names), "names": sorted(set(names))} for fault, names in project.missed.items()
            },
            "notes": list(project.notes),
        }

    def save(self, folder: str | Path, progress: Progress = silent) -> dict[str, Any]:
        """Write links.csv, summary.json and report.html, all or none, and return the summary."""
        outputs.check_folder(folder, self.project.inputs)
        summary = self.summary(progress)
        outputs.write(folder, self.table, self._shown, summary)
        return summary

    @cached_property
    def _shown(self) -> pl.DataFrame:
        pairs, learned, links = self.project.pairs, self.learned, self.project.known.links
        best = rank_in_class(pairs.commit, learned.answered, -learned.score) == 0
        rows = np.flatnonzero(learned.accepted | (best & ~learned.answered & ~np.isin(pairs.commit, links.commit)))
        given = pl.DataFrame({"commit": links.commit, "issue": links.issue}).with_columns(
            score=pl.lit(1.0), status=pl.lit("given"), reason=pl.lit("known")
        )
        both = pl.concat([given, self._scored(rows)], how="vertical_relaxed")
        return self._named(both.sort("commit", -pl.col("score"), "issue"))

    def _scored(self, rows: np.ndarray) -> pl.DataFrame:
        pairs, learned = self.project.pairs, self.learned
        columns = {"commit": pairs.commit[rows], "issue": pairs.issue[rows], "score": learned.score[rows].round(4)}
        return pl.DataFrame(columns).with_columns(
            status=pl.Series(np.where(learned.accepted[rows], "accepted", "uncertain").tolist(), dtype=pl.String),
            reason=pl.Series(reasons(pairs, learned, rows), dtype=pl.String),
        )

    def _named(self, scored: pl.DataFrame) -> pl.DataFrame:
        issues = self.project.pairs.issues.select("title", "body", issue_id="id")[scored["issue"]]
        return scored.with_columns(*issues, *self.project.pairs.commits["sha", "message", "files"][scored["commit"]])


def trace_links(
    issues: Any,
    commits: Any = None,
    *,
    repo: str | Path | None = None,
    links: Any = None,
    window: float = WINDOW,
    selection: str | Selection | None = DEFAULT_SELECTION,
    rounds: int = ROUNDS,
    seed: int = 0,
    encoding: str | None = None,
    date_format: str | None = None,
    progress: Progress = silent,
) -> Links:
    """Find the issue of each commit. Tables are paths or data frames.

    Commits come from the table `commits` or the clone `repo`. Keys in their messages are known links, and so are the
    rows of `links`, which is one table or a list. `window` is the days after an issue's closing in which a commit may
    still belong to it. With `selection=None`, no pseudo-labels are learned from.
    """
    settings, options = (
        Settings.checked(selection, rounds, seed),
        ReadOptions(encoding=encoding, date_format=date_format),
    )
    return settings.apply(read_project(issues, commits, repo, links, window, options, progress), progress)
