"""Writes the folder of a trace, and its summary as text."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import polars as pl

from bnm.api.certificate import counted
from bnm.io.runs import check_out, replacing_run
from bnm.io.write import write_table
from bnm.report.html import environment
from bnm.report.text import interval, table, wrapped
from bnm.trace.estimate import FEWEST

FILES = LINKS, SUMMARY, REPORT = "links.csv", "summary.json", "report.html"
# Links in each of the report's lists. links.csv has them all.
LISTED = 100
FIGURES = {
    "hit_at_1": "best candidate is right",
    "precision": "precision, among commits that have an issue",
    "recall": "recall",
    "false_alarms": "commits with no issue that get one",
}


def check_folder(folder: str | Path, inputs: Iterable[Path]) -> None:
    check_out(folder, inputs, [LINKS])


def write(folder: str | Path, links: pl.DataFrame, shown: pl.DataFrame, summary: dict[str, Any]) -> None:
    """`shown` is `links` with each issue's title and commit's message."""
    ranked = shown.sort("score", descending=True, maintain_order=True)
    accepted, uncertain = (ranked.filter(status=status) for status in ("accepted", "uncertain"))
    lists = {
        "Accepted links, surest first": accepted.gather_every(len(accepted) // LISTED + 1).to_dicts(),
        "Nearly accepted": uncertain.head(LISTED).to_dicts(),
    }
    page = environment().get_template("trace.html")
    with replacing_run(folder) as staging:
        write_table(links, staging / LINKS)
        (staging / SUMMARY).write_text(json.dumps(summary, indent=1, ensure_ascii=False), "utf-8")
        values = {"said": _sentences(summary), "figures": _figures(summary), "caveat": _caveat(summary)}
        (staging / REPORT).write_text(page.render(s=summary, lists=lists, **values), "utf-8")


def summary_text(summary: dict[str, Any]) -> str:
    figures = _figures(summary)
    lines = [*map(wrapped, _sentences(summary)), ""]
    lines += [table(("on held-out links", "estimate (95% interval)"), figures), ""] if figures else []
    return "\n".join([*lines, *map(wrapped, [_caveat(summary), *summary["notes"]])])


def _sentences(summary: dict[str, Any]) -> list[str]:
    counts, known, candidates = summary["counts"], summary["known"], summary["candidates"]
    return [
        f"Accepted {counted(counts['accepted'], 'new link')}. Commits with only an uncertain one: "
        f"{counts['uncertain']:,}.",
        f"{counted(summary['issues'], 'issue')}, {counted(summary['commits'], 'commit')} and "
        f"{counted(counts['given'], 'known link')}. Keys in messages gave {known['from_keys']:,}.",
        f"The window ends {candidates['window']:g} days after closing. Known links outside it: "
        f"{known['outside_window']:,}. Commits with no candidate: {candidates['commits_without']:,}.",
    ]


def _figures(summary: dict[str, Any]) -> list[tuple[str, str]]:
    found = summary["estimate"]
    return [(words, interval(found[name])) for name, words in FIGURES.items() if found["commits"]]


def _caveat(summary: dict[str, Any]) -> str:
    if not (commits := summary["estimate"]["commits"]):
        return f"No estimate yet: it needs {FEWEST} commits with known links, other than suggested ones."
    return (
        f"Measured by hiding the links of {commits:,} commits. All of those have an issue. The last figure comes from"
        " taking it away, and the more commits have none, the more it lowers precision."
    )
