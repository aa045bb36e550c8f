"""Every check, before a run or after it."""

import numpy as np

from bnm.assess import labels, outcomes
from bnm.assess.findings import Finding, Findings, Suspect
from bnm.assess.labels import Evidence
from bnm.graph.build import Graph
from bnm.graph.threads import serial
from bnm.learn.default import Learned
from bnm.learn.methods import Outcome


def gather(graph: Graph, learned: Learned, codes: np.ndarray, classes: list[object]) -> Evidence:
    """The evidence of a fit to `codes`. A labelled node is named by a labelled row."""
    row = np.empty(len(graph.atlas.Z), int)
    for rows in (np.arange(len(codes))[::-1], np.flatnonzero(codes >= 0)[::-1]):
        row[graph.node[rows]] = rows
    nodes = learned.sample.rows.node
    return Evidence(learned, [classes[c] for c in learned.present], row[nodes], graph.smooth[graph.atlas.region[nodes]])


@serial
def run_checks(
    outcome: Outcome, evidence: Evidence | None, classes: list[object], usable: np.ndarray, priors: np.ndarray | None
) -> Findings:
    """Without `evidence`, only what the outcome itself shows."""
    counts = np.bincount(outcome.labeller.given.distinct()[1], minlength=len(classes))
    found: list[Finding | None] = []
    ranked: list[Suspect] = []
    if evidence is not None:
        ranked, wrong = labels.suspects(evidence)
        found = [
            labels.features(evidence),
            labels.corner(evidence),
            labels.shift(evidence),
            labels.unseen(evidence),
            wrong,
        ]
    found += [
        outcomes.reach(outcome, usable, evidence.spread() if evidence else ()),
        *outcomes.accepted(outcome, classes, priors),
    ]
    return Findings.of(
        [*found, outcomes.scores(outcome), outcomes.rounds(outcome), labels.unjudged(counts, classes)], ranked
    )
