"""Softmax, and the linear models that the experts are made of."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bnm.graph.threads import blocks

# The inverse strength of the L2 penalty, for unit-length rows.
C = 10
# With so strong a penalty, more iterations change no label.
ITERATIONS = 30
TINY = 1e-30
# Scores that are worked on together, so that they stay in a core's cache; but a product needs this many rows.
BLOCK_SCORES, LEAST_BLOCK_ROWS = 2**17, 256


@dataclass(frozen=True)
class Linear:
    """scores = rows @ slopes + intercepts."""

    slopes: np.ndarray  # (d, classes) float32
    intercepts: np.ndarray  # (classes,) float32

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        return rows @ self.slopes + self.intercepts


def softmax(logits: np.ndarray) -> np.ndarray:
    """Probabilities along the last axis."""
    odds = logits - logits.max(axis=-1, keepdims=True)
    np.exp(odds, out=odds)
    odds /= odds.sum(axis=-1, keepdims=True)
    return odds


def one_hot(y: np.ndarray, classes: int) -> np.ndarray:
    """(n, classes) float32."""
    return (y[:, None] == np.arange(classes)).astype(np.float32)


def balancing(y: np.ndarray) -> np.ndarray:
    """Weights (n,) with mean 1 that give every class of `y` the same total."""
    counts = np.bincount(y)
    return (len(y) / np.count_nonzero(counts) / counts[y]).astype(np.float32)


def score_blocks(n: int, classes: int) -> list[slice]:
    return blocks(n, max(BLOCK_SCORES // classes, LEAST_BLOCK_ROWS))


def log_loss(logits: np.ndarray, y: np.ndarray, weights: np.ndarray) -> tuple[float, np.ndarray]:
    """Σ weight × -log softmax(logits)[y], and its gradient (n, classes) in the logits."""
    gradient, rows = softmax(logits), np.arange(len(y))
    loss = -float(weights @ np.log(gradient[rows, y] + TINY))
    gradient[rows, y] -= 1
    gradient *= weights[:, None]
    return loss, gradient


def minimise(
    objective: Callable[[np.ndarray], tuple[float, np.ndarray]],
    start: np.ndarray,
    iterations: int,
    bounds: list[tuple[float | None, float | None]] | None = None,
) -> np.ndarray:
    """The point that L-BFGS reaches, for an objective that returns its value and its gradient."""
    from scipy.optimize import minimize

    options = {"maxiter": iterations, "ftol": 1e-6, "maxcor": 5}
    return minimize(objective, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x


def fit_logistic(rows: np.ndarray, y: np.ndarray, classes: int, strength: float = C, balanced: bool = True) -> Linear:
    """Multinomial logistic regression on rows (n, d): the least log loss + |slopes|² / 2C."""
    weights = balancing(y) if balanced else np.ones(len(y), np.float32)

    def model(flat: np.ndarray) -> Linear:
        table = flat.reshape(-1, classes).astype(np.float32)
        return Linear(table[:-1], table[-1])

    def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
        linear = model(flat)
        slopes, intercepts = linear.slopes / strength, np.zeros(classes)
        total = float(np.vdot(linear.slopes, slopes)) / 2
        for block in score_blocks(len(y), classes):
            # With a class's logits side by side in memory, NumPy sums over few classes several times as fast.
            logits = (linear.slopes.T @ rows[block].T).T + linear.intercepts
            loss, gradient = log_loss(logits, y[block], weights[block])
            total += loss
            slopes += rows[block].T @ gradient
            intercepts += gradient.sum(axis=0)
        return total, np.append(slopes, intercepts)

    return model(minimise(objective, np.zeros((rows.shape[1] + 1) * classes), ITERATIONS))
