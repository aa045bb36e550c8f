"""A project's issues, commits and known links, read and paired once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from bnm.errors import InputError
from bnm.io.options import ReadOptions
from bnm.progress import Progress, silent
from bnm.trace.candidates import WINDOW
from bnm.trace.git import read_repository
from bnm.trace.known import Finder, Known, take_keys
from bnm.trace.pairs import Pairs, build_pairs
from bnm.trace.tables import Reader

# The classes on the labelling page.
YES, NO = "yes", "no"


@dataclass(frozen=True)
class Project:
    pairs: Pairs
    known: Known
    elsewhere: np.ndarray
    """Commits whose message names one of the project's issues that is not in the table."""
    asked: np.ndarray
    """Commits whose links a person gave when asked. They are no random sample."""
    from_keys: int
    missed: dict[str, list[str]]
    notes: tuple[str, ...]
    inputs: tuple[Path, ...]

    def answered(self, answers: Mapping[int, str], notes: Sequence[str] = ()) -> "Project":
        """With a person's answers, by the pair's position."""
        found = {
            (int(self.pairs.commit[row]), int(self.pairs.issue[row])): said == YES for row, said in answers.items()
        }
        asked = np.append(self.asked, self.pairs.commit[list(answers)])
        return replace(self, known=self.known.updated(found), asked=asked, notes=(*self.notes, *notes))


def read_project(
    issues: Any,
    commits: Any = None,
    repo: str | Path | None = None,
    links: Any = None,
    window: float = WINDOW,
    options: ReadOptions | None = None,
    progress: Progress = silent,
) -> Project:
    """`links` is one table or a list of them. For any pair, a later table overrules an earlier one and a key."""
    if (commits is None) == (repo is None):
        raise InputError("Pass the commits in one way: as a table with --commits, or as a clone with --repo.")
    if not isinstance(window, int | float) or not window >= 0:
        raise InputError(f"window is {window!r}. Pass the days after closing in which commits count, such as 7.")
    reader = Reader(options or ReadOptions())
    issues = reader.issues(issues)
    commits = reader.commits(commits if repo is None else read_repository(Path(repo)))
    tables = [reader.links(one) for one in (links if isinstance(links, list | tuple) else [links]) if one is not None]

    text, keys = take_keys(commits["message"], issues["id"])
    finder = Finder(issues["id"], commits["sha"])
    named = [(row, key, finder.issue(key, "keys")) for row, key in keys]
    answers = {(row, issue): True for row, _, issue in named if issue is not None}
    from_keys, asked = len(answers), []
    for table in tables:
        answers |= (found := finder.answers(table))
        asked += [commit for commit, _ in found] if table["asked"].any() else []
    # An unknown `#123` may be a pull request, which says nothing about the commit's issue.
    elsewhere = np.unique([row for row, key, issue in named if issue is None and not key.isdecimal()]).astype(int)

    pairs = build_pairs(commits.with_columns(text), issues, window, progress)
    if not len(pairs):
        raise InputError(
            f"No commit was made between an issue's creation and {window:g} days after its closing. Check that the "
            "issues and the commits are of one project and period, or pass a longer --window."
        )
    known, notes = Known.of(answers), (*reader.notes, *finder.notes())
    return Project(pairs, known, elsewhere, np.array(asked, int), from_keys, finder.missed, notes, tuple(reader.inputs))
