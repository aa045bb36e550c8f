"""The peers, each given the scaling that suits the set, since their own defaults score far lower."""

from collections.abc import Callable

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler, normalize
from sklearn.semi_supervised import LabelSpreading

Peer = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""Takes scaled rows and labels, -1 for none, and returns scores (rows, classes that have a label)."""

NEIGHBOURS = 10


def scaled(X: np.ndarray, kind: str) -> np.ndarray:
    """Unit rows; for a table, standard columns and a mean square length of 1."""
    return StandardScaler().fit_transform(X) / np.sqrt(X.shape[1]) if kind == "table" else normalize(X)


def logistic(Z: np.ndarray, given: np.ndarray) -> np.ndarray:
    return LogisticRegression(C=30, max_iter=1000).fit(Z[given >= 0], given[given >= 0]).predict_proba(Z)


def boosting(Z: np.ndarray, given: np.ndarray) -> np.ndarray:
    return HistGradientBoostingClassifier(random_state=0).fit(Z[given >= 0], given[given >= 0]).predict_proba(Z)


def spreading(Z: np.ndarray, given: np.ndarray) -> np.ndarray:
    model = LabelSpreading(kernel=lambda *_: _weights(Z), alpha=0.9, max_iter=200)
    return np.nan_to_num(model.fit(Z, given).label_distributions_)


def poisson(Z: np.ndarray, given: np.ndarray) -> np.ndarray:
    return poisson_on(_weights(Z), given)


def poisson_on(weights: object, given: np.ndarray) -> np.ndarray:
    import graphlearning

    rows = np.flatnonzero(given >= 0)
    return graphlearning.ssl.poisson(weights).fit(rows, np.unique(given[rows], return_inverse=True)[1])


def gaussian_weights(ids: np.ndarray, distances: np.ndarray) -> object:
    """GraphLearning's own weights, from neighbour lists that start with the row itself."""
    import graphlearning

    return graphlearning.weightmatrix.knn(None, ids.shape[1] - 1, knn_data=(ids, distances + 1e-9))


_last: list = []


def _weights(Z: np.ndarray) -> object:
    """The exact 10-neighbour graph, kept for the next draw on the same rows."""
    from sklearn.neighbors import NearestNeighbors

    if not _last or _last[0] is not Z:
        distances, ids = NearestNeighbors(n_neighbors=NEIGHBOURS + 1).fit(Z).kneighbors(Z)
        _last[:] = Z, gaussian_weights(ids, distances)
    return _last[1].copy()


PEERS: dict[str, Peer] = {"logistic": logistic, "spreading": spreading, "poisson": poisson, "boosting": boosting}
