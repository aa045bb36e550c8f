import numpy as np
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier
from synthetic import blobs, digits, few

import bnm

X, Y = digits()


@pytest.mark.parametrize(
    "student",
    [
        DecisionTreeClassifier(),
        KNeighborsClassifier(),
        RidgeClassifier(),
        make_pipeline(StandardScaler(), LogisticRegression()),
    ],
)
def test_a_student_gains_over_labels_alone_and_is_itself_unchanged(student):
    given = few(Y[:1200], 4)
    result = bnm.run(X[:1200], given, student=student)
    assert not hasattr(student, "classes_")
    alone = student.fit(X[:1200][given >= 0], given[given >= 0]).score(X[1200:], Y[1200:])
    assert result.student.score(X[1200:], Y[1200:]) > alone + 0.02
    assert result.rounds[0].kept and len(result.rounds) > 1


class Embedder(ClassifierMixin, BaseEstimator):
    """Embeds rows as it is told to."""

    def __init__(self, embedding=None):
        self.embedding = embedding

    def fit(self, X, y, sample_weight=None):
        return self

    def embed(self, X):
        return self.embedding


def test_a_round_that_helps_is_kept_and_saved(tmp_path):
    rows, y = blobs(4, 150, apart=1.2)
    given = few(y, 12)
    result = bnm.run(rows, given, student=Embedder(np.eye(4)[y]))
    assert [one.kept for one in result.rounds[:2]] == [True, True]
    assert np.mean(result.labels == y) > np.mean(bnm.run(rows, given).labels == y) + 0.2
    result.model.save(tmp_path)
    assert (bnm.load(tmp_path).predict(rows).labels == result.labels).all()


def test_a_round_that_hurts_is_undone():
    rows, y = blobs(4, 150, apart=2.5)
    given = few(y, 12)
    result = bnm.run(rows, given, student=Embedder(np.eye(20)[np.random.default_rng(0).integers(20, size=600)]))
    assert [one.kept for one in result.rounds] == [True, False]
    assert (result.proba == bnm.run(rows, given).proba).all()


def test_a_pipeline_learns_from_the_texts_themselves():
    rng, y = np.random.default_rng(0), np.arange(200) % 2
    words = np.array(
        [["refund", "invoice", "charge", "payment", "bill"], ["crash", "error", "freeze", "bug", "restart"]]
    )
    texts = [" ".join(rng.choice(words[label], 6)) for label in y]
    result = bnm.run(texts, few(y, 3), student=make_pipeline(CountVectorizer(), LogisticRegression()), encoder="tfidf")
    assert result.student.predict(["refund my bill", "a crash"]).tolist() == [0, 1]


def test_a_selection_takes_its_share_of_each_class():
    result = bnm.run(X, few(Y, 4), selection="cbst")
    pool = result.status != "given"
    found, kept = np.bincount(result.labels[pool]), np.bincount(result.labels[result.accepted])
    assert np.abs(kept - 0.2 * found).max() <= 0.5
    assert result.rounds[0].counts == tuple(kept)
