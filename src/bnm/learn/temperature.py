"""Temperature scaling."""

import numpy as np

from bnm.learn.logistic import log_loss, minimise

# Labels that are all predicted rightly would drive the temperature to zero, so it is held within these.
COLDEST, HOTTEST = 0.02, 1_000.0
ITERATIONS = 100


def fit_temperature(logits: np.ndarray, y: np.ndarray) -> float:
    """The T that minimises the mean of -log softmax(logits / T)[y], for logits (n, classes) and class numbers (n,)."""
    logits, weights = np.asarray(logits, np.float64), np.ones(len(y))

    def objective(inverse: np.ndarray) -> tuple[float, np.ndarray]:
        # The loss is convex in 1 / T.
        loss, gradient = log_loss(logits * inverse[0], y, weights)
        return loss, np.array([np.vdot(gradient, logits)])

    start = np.clip(1 / (np.ptp(logits, axis=1).mean() or 1), 1 / HOTTEST, 1 / COLDEST)
    return float(1 / minimise(objective, np.array([start]), ITERATIONS, [(1 / HOTTEST, 1 / COLDEST)])[0])
