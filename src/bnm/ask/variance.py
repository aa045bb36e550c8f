"""How much variance a label would remove from a Gaussian process over a sample of rows."""

import numpy as np

# A label's variance about the process, whose own is 1. It makes a second label near the first worth a little.
NOISE = 0.1


def conditioned(covariance: np.ndarray, among: np.ndarray, across: np.ndarray) -> np.ndarray:
    """The `covariance` (m, m) given l labels, from the covariances `among` them (l, l) and `across` to rows (l, m)."""
    from scipy.linalg import cholesky, solve_triangular

    factor = solve_triangular(cholesky(among + NOISE * np.eye(len(among), dtype=among.dtype), True), across, lower=True)
    return covariance - factor.T @ factor


class Process:
    """The covariance C (m, m) less V'V, with one row of V for each observed row. A step costs one product with C."""

    def __init__(self, covariance: np.ndarray, weights: np.ndarray):
        self._covariance, self._weights = covariance, weights
        self._variance, self._squares = covariance.diagonal().copy(), np.square(covariance) @ weights
        self._factors, self._count = np.empty_like(covariance), 0

    def gains(self) -> np.ndarray:
        """For each row j, Σ_i weights_i C_ij² / (C_jj + noise)."""
        return np.maximum(self._squares, 0) / (self._variance + NOISE)

    def observe(self, row: int) -> None:
        factors = self._factors[: self._count]
        new = (self._covariance[row] - factors[:, row] @ factors) / np.sqrt(self._variance[row] + NOISE)
        weighted = self._weights * new
        self._squares += new * (
            new * (weighted @ new) - 2 * (self._covariance @ weighted - factors @ weighted @ factors)
        )
        self._variance -= new * new
        self._factors[self._count] = new
        self._count += 1
