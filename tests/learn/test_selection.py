import numpy as np
import pytest

import bnm

# 80 and 10 labels, so (N_min / N_max)^(1/3) is one half. 200 rows look like the majority, and 100 like the minority.
COUNTS = [80, 10]
TOP = np.concatenate([np.linspace(0.99, 0.51, 200), np.linspace(0.01, 0.49, 100)])
PROBA = np.column_stack([TOP, 1 - TOP])


@pytest.mark.parametrize(
    ("selection", "round", "kept"),
    [
        ("cbst", 0, (40, 20)),
        ("cbst", 2, (60, 30)),
        ("cbst", 50, (200, 100)),
        ("crest", 0, (100, 100)),
        ("simis", 0, (0, 70)),
        (bnm.Selection("simis", beta=45), 0, (0, 35)),
        (bnm.Selection("simis", beta=900), 0, (0, 100)),
        ("cbst-adjust", 0, (20, 20)),
        ("cbst-adjust", 4, (40, 40)),
    ],
)
def test_two_classes_worked_from_the_formulas(selection, round, kept):
    mask, _ = bnm.select(PROBA, COUNTS, selection, round)
    assert np.flatnonzero(mask).tolist() == [*range(kept[0]), *range(200, 200 + kept[1])]


def test_crest_mirrors_the_ranks_of_three_classes():
    labels = np.repeat([0, 1, 2], 120)
    mask, _ = bnm.select(np.eye(3)[labels], [8, 216, 27], "crest")
    assert np.bincount(labels[mask]).tolist() == [120, 40, 60]


def test_weights_are_softmatchs():
    top = np.array([0.6, 0.8, 1.0])
    weights = bnm.select(np.column_stack([top, 1 - top]), COUNTS)[1]
    np.testing.assert_allclose(weights, [np.exp(-0.04 / (2 * top.var())), 1, 1], rtol=1e-4)
