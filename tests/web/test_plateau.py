import numpy as np

from bnm.web.plateau import Plateau
from bnm.web.task import Fit


def verdict(changed=0, accepted=0.5, labels=100, classes=3):
    plateau, guesses = Plateau(), np.zeros(1000, int)
    plateau.judge(Fit((), accepted=0.5, guesses=guesses), 70, 3)
    plateau.judge(Fit((), accepted=accepted, guesses=(np.arange(1000) < changed) * 1), labels - 1, classes)
    return plateau.judge(Fit((), accepted=accepted, guesses=(np.arange(1000) < changed) * 1), labels, classes)


def test_labels_have_stopped_helping_only_when_many_changed_nothing():
    assert verdict(changed=10) == (
        True,
        "More labels have stopped helping: the last 30 changed only 1.0% of the guesses.",
    )
    assert not any(stop for stop, _ in (verdict(100), verdict(accepted=0.6), verdict(labels=80), verdict(classes=4)))
