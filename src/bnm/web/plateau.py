"""Tells when more labels have stopped helping, from how little the latest ones changed."""

from dataclasses import dataclass

import numpy as np

from bnm.web.task import Fit

# A fit is compared with the one before the latest quarter of the labels, and at least this many.
LATEST_SHARE, LATEST_LEAST = 0.25, 20
# Under this share of guesses changed, and this rise in the accepted share, the labels have stopped helping.
STILL, RISE = 0.03, 0.02
# Guesses kept of each fit: enough to tell the share that changed to about half a point.
COMPARED = 5_000


@dataclass(frozen=True)
class Step:
    labels: int
    classes: int
    accepted: float
    guesses: np.ndarray


def earlier(labels: int) -> int:
    """The number of labels to compare with."""
    return labels - max(int(labels * LATEST_SHARE), LATEST_LEAST)


class Plateau:
    def __init__(self) -> None:
        self._steps: list[Step] = []

    def judge(self, fit: Fit, labels: int, classes: int) -> tuple[bool, str]:
        """Take in a fit of so many labels and classes. Returns whether to stop, and why."""
        if fit.guesses is None:
            return False, "Label rows of at least two classes, and the model starts."
        guesses = np.asarray(fit.guesses)
        now = Step(labels, classes, fit.accepted or 0.0, guesses[:: len(guesses) // COMPARED + 1].astype(str))
        steps = [step for step in self._steps if step.labels < labels]
        old = [step for step in steps if step.labels <= earlier(labels)]
        self._steps = [*steps[max(len(old) - 1, 0) :], now]
        if not old:
            return False, "Too early to tell whether more labels help."
        before = old[-1]
        changed, rise = float(np.mean(before.guesses != now.guesses)), now.accepted - before.accepted
        latest = f"the last {labels - before.labels:,}"
        if classes > before.classes:
            return False, f"More labels still help: {latest} found a new class."
        if changed >= STILL:
            return False, f"More labels may still help: {latest} changed {changed:.0%} of the guesses."
        if rise >= RISE:
            return False, f"More labels still help: {latest} raised the accepted share by {100 * rise:.0f} points."
        return True, f"More labels have stopped helping: {latest} changed only {changed:.1%} of the guesses."
