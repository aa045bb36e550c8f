import numpy as np
import pytest
from sklearn.datasets import load_digits, make_blobs
from sklearn.decomposition import PCA
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier

from bnm.graph.map2d import map2d


def separation(places, y):
    return cross_val_score(KNeighborsClassifier(5), places, y, cv=3).mean()


def test_digits_separate_far_better_than_on_the_principal_plane():
    X, y = load_digits(return_X_y=True)
    assert separation(map2d(X), y) > 0.9 > 0.7 > separation(PCA(2).fit_transform(X), y)


def test_many_classes_separate():
    X, y = make_blobs(2250, 32, centers=150, random_state=0)
    assert separation(map2d(X), y) > 0.9


@pytest.mark.parametrize(
    "Z", [np.zeros((0, 3)), np.ones((1, 3)), np.eye(2), np.ones((30, 4)), np.arange(9)[:, None], 1e30 * np.eye(12)]
)
def test_awkward_rows_get_places_of_their_own_in_the_square(Z):
    before, places = Z.copy(), map2d(Z)
    assert places.shape == (len(Z), 2) and ((places >= 0) & (places <= 1)).all()
    assert len(np.unique(places, axis=0)) == len(Z)
    assert np.array_equal(Z, before) and np.array_equal(places, map2d(Z))
