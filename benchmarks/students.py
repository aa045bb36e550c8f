"""The protocols for an existing model's scores, for students and for the selections. `accuracy` runs them."""

from collections.abc import Callable, Iterator

import numpy as np
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score

import bnm
from benchmarks.peers import scaled
from benchmarks.protocols import Set, Task, fresh_draw, tasks
from bnm.learn.selection import STRATEGIES

PROTOCOLS = ("weak", "strong", "student_logistic", "student_boosting", "selection")
WEAK_LABELS = 16
HELD_OUT = 0.2
STUDENTS = {
    "student_logistic": LogisticRegression(C=30, max_iter=1000),
    "student_boosting": HistGradientBoostingClassifier(min_samples_leaf=2, random_state=0),
}
SKEWED = ("agnews-lt", "banking77-lt", "fashion-lt", "sms_spam")


def measure(data: Set, protocol: str, draws: int, graph: Callable[[], bnm.Graph]) -> Iterator[dict[str, float]]:
    if protocol == "selection" and data.name not in SKEWED:
        return
    Z = scaled(data.X, data.kind)
    for draw, task in enumerate(tasks(data, "random_300" if protocol == "selection" else "given_4", draws=draws)):
        rng = np.random.default_rng([1, draw])
        if protocol in ("weak", "strong"):
            yield _scores(task, Z, protocol, graph(), rng)
        elif protocol == "selection":
            yield _selections(task, Z, rng)
        else:
            yield _student(task, Z, STUDENTS[protocol], rng)


def _scores(task: Task, Z: np.ndarray, protocol: str, graph: bnm.Graph, rng: np.random.Generator) -> dict[str, float]:
    """Logistic regression with C = 1000 on other rows: 16 a class, or half of them all. Scored on the rest."""
    pool, y = np.flatnonzero(task.pool), task.truth
    taught = pool[fresh_draw(y[pool], WEAK_LABELS if protocol == "weak" else len(y), rng)]
    scores = LogisticRegression(C=1000, max_iter=1000).fit(Z[taught], y[taught]).predict_proba(Z)
    rest = np.setdiff1d(pool, taught)
    labels = {
        "model": scores.argmax(axis=1),
        "bnm without it": bnm.run(task.X, task.given, graph).labels,
        "with it and no labels": bnm.run(task.X, None, graph, scores=scores).labels,
        "with it": (result := bnm.run(task.X, task.given, graph, scores=scores)).labels,
    }
    figures = {name: float(np.mean(found[rest] == y[rest])) for name, found in labels.items()}
    accepted = rest[result.accepted[rest]]
    sound = not len(accepted) or np.mean(result.labels[accepted] == y[accepted]) >= 0.9
    return figures | {
        "gain": figures["with it"] - figures["model"],
        "sound": sound,
        "accepted": len(accepted) / len(rest),
    }


def _student(task: Task, Z: np.ndarray, student: object, rng: np.random.Generator) -> dict[str, float]:
    out, y = task.pool & (rng.random(len(Z)) < HELD_OUT), task.truth
    result = bnm.run(task.X[~out], task.given[~out])
    rows = result.status != "unreached"
    taught = clone(student).fit(Z[~out][rows], result.labels[rows], sample_weight=result.confidence[rows])
    alone = clone(student).fit(Z[~task.pool], y[~task.pool])
    figures = {"labels alone": alone.score(Z[out], y[out]), "taught by bnm": taught.score(Z[out], y[out])}
    return figures | {"gain": figures["taught by bnm"] - figures["labels alone"]}


def _selections(task: Task, Z: np.ndarray, rng: np.random.Generator) -> dict[str, float]:
    """Balanced accuracy on held-out rows of a logistic student, and the precision of what it was taught."""
    out, y, student = task.pool & (rng.random(len(Z)) < HELD_OUT), task.truth, STUDENTS["student_logistic"]
    graph, alone = bnm.build_graph(task.X[~out]), clone(student).fit(Z[~task.pool], y[~task.pool])
    figures = {"labels alone": balanced_accuracy_score(y[out], alone.predict(Z[out]))}
    for selection in (None, *STRATEGIES):
        result = bnm.run(None, task.given[~out], graph, selection=selection)
        rows = result.accepted | (result.status == "given")
        taught = clone(student).fit(Z[~out][rows], result.labels[rows], sample_weight=result.weight[rows])
        figures[selection or "gates"] = balanced_accuracy_score(y[out], taught.predict(Z[out]))
        figures[f"{selection or 'gates'} right"] = np.mean(result.labels[result.accepted] == y[~out][result.accepted])
    return figures
