"""Fits `bnm.learn.trust.COEFFICIENTS` on fresh draws: `python -m benchmarks.fit_trust DATA_FOLDER`.

It prints them, with the calibration error that they reach when each third of the sets is left out of the fit.
"""

import sys
import zlib
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

import bnm
from benchmarks.accuracy import BINS
from benchmarks.protocols import Task, load_sets, tasks
from bnm.learn import trust

# Protocol: draws and weight. Errors are smaller with more labels, so they count for more there.
PROTOCOLS = {
    "fresh_1": (6, 0.35),
    "fresh_4": (6, 1.2),
    "fresh_16": (4, 2.5),
    "random_50": (4, 0.8),
    "random_300": (2, 1.0),
    "corner": (2, 0.15),
}
# Calibration alone would not care which rows are the sure ones; this much log loss makes it care.
LOG_LOSS = 0.25
SEED = 1


@dataclass(frozen=True)
class Run:
    family: int
    protocol: str
    weight: float
    terms: np.ndarray  # (bins, rows, coefficients), by the blend's confidence
    right: np.ndarray  # (bins, rows)


def observe(task: Task, graph: bnm.Graph) -> tuple[np.ndarray, np.ndarray]:
    result = bnm.run(task.X, task.given, graph)
    learned = result._outcome.learned
    sample, standing, judge = learned.sample, learned.standing, learned.judge
    gaps = judge.coverage.gaps(sample.rows, standing.guess)
    signs = trust.row_signs(standing.proba, gaps, sample.rows, judge.coverage, judge.trust.usual_gap)
    factors = trust.terms(sample, learned.crossed, standing)
    terms = np.column_stack(
        [signs @ factors[name][:4] + factors[name][4:][standing.guess] for name in trust.COEFFICIENTS]
    )
    right = result.classes[learned.present[standing.guess]] == task.truth[result._evidence.rows]
    pool = np.arange(len(sample.y), len(right))[: len(sample.copies) // BINS * BINS]
    order = pool[np.argsort(signs[pool, 0])].reshape(BINS, -1)
    return terms[order].astype(np.float32), right[order]


def loss(coefficients: np.ndarray, runs: list[Run]) -> tuple[float, np.ndarray]:
    total, gradient = 0.0, np.zeros(len(coefficients))
    for run in runs:
        odds = run.terms @ coefficients
        p = expit(odds)
        gaps = (p - run.right).mean(axis=1, keepdims=True)
        smooth = np.sqrt(gaps**2 + 1e-4)
        total += run.weight * (smooth.mean() + LOG_LOSS * np.logaddexp(0, np.where(run.right, -odds, odds)).mean())
        slope = gaps / smooth * p * (1 - p) + LOG_LOSS * (p - run.right)
        gradient += run.weight * np.tensordot(slope, run.terms, 2) / p.size
    return total / len(runs), gradient / len(runs)


def fit(runs: list[Run]) -> np.ndarray:
    return minimize(loss, np.array(list(trust.COEFFICIENTS.values())), (runs,), jac=True, method="L-BFGS-B", tol=1e-8).x


def main(folder: str) -> None:
    runs = []
    for data in load_sets(folder):
        graph, family = bnm.build_graph(data.X), zlib.crc32(data.name.removesuffix("-lt").encode()) % 3
        for protocol, (draws, weight) in PROTOCOLS.items():
            draws = draws if data.y.max() < 30 else 2
            runs += [
                Run(family, protocol, weight / draws, *observe(task, graph))
                for task in tasks(data, protocol, folder, draws, SEED)
            ]
    summarise(runs)


def summarise(runs: list[Run]) -> None:
    overall = fit(runs)
    apart = [fit([run for run in runs if run.family != family]) for family in range(3)]
    print(dict(zip(trust.COEFFICIENTS, overall.round(2).tolist(), strict=True)))
    for protocol in PROTOCOLS:
        some = [run for run in runs if run.protocol == protocol]
        errors = [
            [
                np.abs((expit(run.terms @ found) - run.right).mean(axis=1)).mean()
                for found in (overall, apart[run.family])
            ]
            for run in some
        ]
        inside, outside = 100 * np.average(errors, axis=0, weights=[run.weight for run in some])
        print(f"{protocol}: {inside:.1f}, and {outside:.1f} on sets left out")


if __name__ == "__main__":
    main(sys.argv[1])
