"""The summary and the report of a run on shards: counts over all rows, beside what only the sample can tell."""

import re
from typing import Any

import jinja2

from bnm import __version__
from bnm.api.prediction import STATUSES
from bnm.cluster.stamps import Tally
from bnm.report.html import LINES, SHORT_LINES, environment

FORMAT, VERSION = "bnm-predicted", 1
COVERS = {
    "all rows": ["rows", "counts", "classes", "cluster.notes"],
    "sample": ["estimate", "findings", "suspects", "calibration", "rounds", "columns", "notes", "cluster.sample"],
}
# The page's body opens here. Its title comes before, and the part that an earlier `report_on_all` added follows.
OPENING = re.compile(r"<title>.*?</title>(.*?<body[^>]*>)(?:<!--all rows-->.*?<!--/all rows-->)?", re.DOTALL)


def summary_of_run(sample: dict[str, Any], tally: Tally, shards: int) -> dict[str, Any]:
    """The summary of the fit, with its counts and shares replaced by those of all rows."""
    rows = int(tally.counts.sum())
    classes = [
        one | {"share": mass / rows} | dict(zip(STATUSES.tolist(), counts, strict=True))
        for one, mass, counts in zip(sample["classes"], tally.mass.tolist(), tally.counts.T.tolist(), strict=True)
    ]
    cluster = sample["cluster"] | {"shards": shards, "covers": COVERS, "notes": list(tally.notes)}
    return sample | {"rows": rows, "counts": _counts(tally), "classes": classes, "cluster": cluster}


def summary_of_predictions(tally: Tally, shards: int, model: str) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "version": VERSION,
        "written_by": __version__,
        "rows": int(tally.counts.sum()),
        "counts": _counts(tally),
        "cluster": {"model": model, "shards": shards, "notes": list(tally.notes)},
    }


def report_on_all(report: str, summary: dict[str, Any]) -> str:
    """The sample's report, under a part on all rows. Users' text is escaped, so it cannot hold the markers."""
    loaders = [jinja2.PackageLoader("bnm.cluster"), jinja2.PackageLoader("bnm.report")]
    template = environment().overlay(loader=jinja2.ChoiceLoader(loaders)).get_template("all_rows.html")
    largest = sorted(enumerate(summary["classes"]), key=lambda pair: -pair[1]["share"])[:LINES]
    part = template.render(s=summary, largest=largest, short=SHORT_LINES)
    title = f"<title>BNM report: {summary['counts']['accepted']:,} of {summary['rows']:,} rows accepted</title>"
    return OPENING.sub(lambda found: f"{title}{found[1]}<!--all rows-->{part}<!--/all rows-->", report, count=1)


def _counts(tally: Tally) -> dict[str, int]:
    return dict(zip(STATUSES.tolist(), tally.counts.sum(axis=1).tolist(), strict=True))
