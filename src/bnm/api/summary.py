"""A run's summary as plain JSON values. Text and HTML are both rendered from it."""

from collections.abc import Callable
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import numpy as np

from bnm import __version__
from bnm.assess.findings import Findings

if TYPE_CHECKING:
    from bnm.api.result import Result

FORMAT, VERSION = "bnm-summary", 1
# Rows that a finding names, and suspects that are listed.
LISTED = 50
# Held-out labels in one bin of confidence against accuracy, at least; and the most bins.
BIN_LABELS, BINS = 8, 10


def summarise(result: "Result") -> dict[str, Any]:
    problem, outcome, size = result._problem, result._outcome, len(result.classes)
    guess, thresholds = result.proba.argmax(axis=1), result.thresholds
    counts = {status: np.bincount(guess[result.status == status], minlength=size).tolist() for status in result.counts}
    classes = [
        {
            "label": name,
            "share": share,
            **{status: column[place] for status, column in counts.items()},
            "thresholds": {gate: values[name] for gate, values in thresholds.items()},
        }
        for place, (name, share) in enumerate(result.shares.items())
    ]
    encoded, corrected = problem.graph.encoded, outcome.corrected
    return {
        "format": FORMAT,
        "version": VERSION,
        "written_by": __version__,
        "method": result.method,
        "seed": result._settings.seed,
        "precision": result._settings.precision,
        "rows": len(result),
        "counts": result.counts,
        "estimate": asdict(result.estimate),
        **findings_json(result.findings, problem.names),
        "classes": classes,
        "calibration": _calibration(result),
        "rounds": [asdict(one) for one in result.rounds],
        "scores": corrected
        and {"changed": len(result.changed), "temperature": corrected.temperature, "weakness": corrected.weakness},
        "columns": [asdict(use) for use in encoded.columns] if encoded else [],
        "notes": list(result.notes),
    }


def findings_json(findings: Findings, names: Callable[[Any], list[str]]) -> dict[str, Any]:
    """The findings with their rows as ids, and the labels that look wrong."""
    wrong = findings.get("wrong labels")
    suspects = [one for one in findings.suspects if wrong and one.row in wrong.rows][:LISTED]
    return {
        "findings": [asdict(finding) | {"rows": names(finding.rows[:LISTED])} for finding in findings],
        "suspects": [asdict(suspect) | {"id": names([suspect.row])[0]} for suspect in suspects],
    }


def _calibration(result: "Result") -> list[dict[str, Any]]:
    """Held-out labels in equal bins by confidence, with how often each bin was right."""
    evidence = result._outcome.evidence
    if evidence is None or len(evidence.sample.held) < BIN_LABELS:
        return []
    confidence, right = evidence.opinion.proba[evidence.sample.held].max(axis=1), evidence.standing.right
    bins = np.array_split(np.argsort(confidence), min(len(right) // BIN_LABELS, BINS))
    return [
        {"confidence": float(confidence[b].mean()), "accuracy": float(right[b].mean()), "labels": len(b)} for b in bins
    ]
