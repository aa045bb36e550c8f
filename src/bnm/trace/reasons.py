"""Why a pair looks like a link, or does not, in words."""

from typing import Any

import numpy as np

from bnm.trace.learning import Learned
from bnm.trace.pairs import COSINE, Pairs

# A similarity is named from this value up. Under one wrong candidate in ten reaches it.
NOTABLE = {
    "title covered": (0.3, "the message has {:.0%} of the title"),
    "words": (0.2, "message and issue share rare words"),
    "file names": (0.15, "the issue names its files"),
    "file history": (0.25, "its files change for such issues"),
}
# Twice the cosine of two commits' messages or files, from which they are called alike.
ALIKE = 0.8


def reasons(pairs: Pairs, learned: Learned, rows: np.ndarray) -> list[str]:
    """A sentence for each of the pairs at `rows`."""
    values = {name: column[rows] for name, column in learned.features.items()}
    parts = [
        [words.format(value) if value >= least else "" for value in (values[name] / COSINE).tolist()]
        for name, (least, words) in NOTABLE.items()
    ]
    facts: dict[str, Any] = {"little text in common": ~np.array(parts, bool).any(axis=0)}
    facts |= {f"by the {role}": pairs.features[f"author is {role}"][rows] > 0 for role in ("assignee", "reporter")}
    for kind in ("known", "likely"):
        alike = np.maximum(values[f"{kind} commit: message"], values[f"{kind} commit: files"]) > ALIKE
        facts[f"like a {kind} commit of the issue"] = alike
    facts["but the issue was closed unfixed"] = values["unfixed"] > 0
    parts += [[words if holds else "" for holds in mask] for words, mask in facts.items()]
    closed = pairs.times.closed[pairs.issue[rows]]
    parts.append([_gap(days) for days in (closed - pairs.times.date[pairs.commit[rows]]).tolist()])
    return ["; ".join(filter(None, said)) for said in zip(*parts, strict=True)]


def _gap(days: float) -> str:
    if np.isnan(days):
        return ""
    size = abs(days)
    span = f"{size * 1440:.0f} min" if size < 1 / 12 else f"{size * 24:.0f} hours" if size < 2 else f"{size:.0f} days"
    return f"made {span} {'before' if days >= 0 else 'after'} it closed"
