"""Gathers what the report shows of a result's rows: a sample of bounded size, whatever the size of the run."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from bnm.api.prediction import STATUSES
from bnm.encode.describe import describe_rows
from bnm.errors import InputError
from bnm.graph.map2d import map2d
from bnm.graph.threads import serial
from bnm.io.atomic import writing
from bnm.learn.selection import rank_in_class
from bnm.report.html import Row, page

if TYPE_CHECKING:
    from bnm.api.result import Result

# The most labelled and unlabelled rows on the map. More would hide each other, and its cost grows as their square.
LABELLED, UNLABELLED = 1_000, 2_000
# A sample is picked from this many random rows. It first takes a few of each class and status, so that rare ones show.
CANDIDATES, FEW = 20_000, 4
# Rows listed under a finding, changed rows listed, and labelled rows that explain a row.
FINDING_ROWS, CHANGED_ROWS, DECIDERS = 8, 30, 3


def write_report(result: "Result", path: Path, summary: dict[str, Any] | None = None) -> None:
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"path is {str(path)!r}. Name a file that ends in .html.")
    summary = summary or result.summary()
    pointed = {finding.name: list(finding.rows[:FINDING_ROWS]) for finding in result.findings}
    changed = result.changed[:CHANGED_ROWS].tolist()
    listed = chain(changed, (one["row"] for one in summary["suspects"]), *pointed.values())
    text = page(summary, _mapped(result, listed), pointed, changed)
    with writing(path) as file:
        file.write(text.encode("utf-8", "replace"))


@serial
def _mapped(result: "Result", listed: Iterable[int]) -> dict[int, Row]:
    """The rows of the map by position, the `listed` ones among them."""
    problem, outcome, rng = result._problem, result._outcome, np.random.default_rng(result._settings.seed)
    given, wanted = problem.codes >= 0, np.zeros(len(result), bool)
    wanted[list(listed)] = True
    labelled, pool = _sample(result, given, wanted, LABELLED, rng), _sample(result, ~given, wanted, UNLABELLED, rng)
    rows = np.concatenate([pool, labelled])
    nodes = problem.graph.core.node[rows] if result.method == "auto" else rows
    places = map2d(outcome.labeller.atlas.Z[nodes], result._settings.seed)

    # Only the labels on the map explain a row: they can be pointed to, and the cost stays bounded.
    codes = np.full(len(result), -1)
    codes[labelled] = outcome.codes[labelled]
    speakers, shares = replace(result, _outcome=replace(outcome, codes=codes))._influence(pool, DECIDERS)
    deciders = [
        [(row, round(share, 2)) for row, share in zip(*pair, strict=True) if share > 0]
        for pair in zip(speakers.tolist(), shares.tolist(), strict=True)
    ]
    columns = (
        problem.names(rows),
        [""] * len(rows) if problem.graph.X is None else describe_rows(problem.graph.X, rows),
        result.proba[rows].argmax(axis=1).tolist(),
        result.status[rows].tolist(),
        result.confidence[rows].astype(float).round(3).tolist(),
        *places.T.astype(float).round(4).tolist(),
        deciders + [[]] * len(labelled),
        [None] * len(rows) if result.original is None else result.original[rows].tolist(),
    )
    return dict(zip(rows.tolist(), map(Row, *columns), strict=True))


def _sample(result: "Result", among: np.ndarray, wanted: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """Up to `size` positions in the mask `among`: the `wanted` ones, a few of each kind, and then any."""
    first, rest = np.flatnonzero(among & wanted), np.flatnonzero(among & ~wanted)
    rest = rng.choice(rest, min(len(rest), CANDIDATES), replace=False)
    status = (result.status[rest, None] == STATUSES).argmax(axis=1)
    rank = rank_in_class(result.proba[rest].argmax(axis=1) * len(STATUSES) + status)
    return np.concatenate([first, rest[np.argsort(np.minimum(rank, FEW), kind="stable")]])[:size]
