"""Suggestions and certificates under their protocols: `python -m benchmarks.asking DATA_FOLDER`."""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from time import perf_counter, process_time

import numpy as np

import bnm
from benchmarks.accuracy import Figures, averaged, report, scored, trusted
from benchmarks.protocols import Set, load_sets, reveal, tasks
from bnm.report.text import table

PROTOCOLS = ("chosen_1x", "certify", "certify_rare", "speed")
SEEDS = 3
# Random draws that the count of classes met is averaged over.
RANDOM_DRAWS = 200
# `certify`: audits of each result, from given_4 and given_16. 18 sets make 324.
AUDITS, ERROR = 9, 0.05
SPEED_ROWS, SPEED_COLUMNS, SPEED_CLASSES = 100_000, 384, 20


def chosen(data: Set, graph: bnm.Graph, times: int, seed: int, strategy: str) -> Figures:
    """Pick `times` × max(20, 4 × classes) rows: half in one batch, and the rest in four."""
    budget, given = times * max(20, 4 * len(np.unique(data.y))), np.full(len(data.y), -1)
    for n in np.diff(np.linspace(budget // 2, budget, 5).round().astype(int), prepend=0):
        rows = bnm.suggest(data.X, given, n, graph, seed, strategy)
        given[rows] = data.y[rows]
    task, rng = reveal(data.X, data.y, np.flatnonzero(given >= 0)), np.random.default_rng(seed)
    result = bnm.run(data.X, given, graph, seed=seed)
    at_random = np.mean([len(set(rng.choice(data.y, 2 * budget, replace=False))) for _ in range(RANDOM_DRAWS)])
    met = {"classes met": len(result.classes), "by twice as many at random": at_random}
    trust = trusted(task, result)
    return (
        scored("bnm", task, result.labels)
        | {name: trust[name] for name in ("sound", "accepted", "calibration error")}
        | {name: count / len(np.unique(data.y)) for name, count in met.items()}
    )


def best_size(confidence: np.ndarray, wrong: np.ndarray) -> int:
    """The largest top-confidence set whose error is truly within the target."""
    sizes = np.arange(1, len(wrong) + 1)
    return int(sizes[np.cumsum(wrong[np.argsort(-confidence, kind="stable")]) <= ERROR * sizes].max(initial=0))


def audits(result: bnm.Result, truth: np.ndarray, count: int, label: int | None = None) -> Iterator[Figures]:
    wrong, pool = result.labels != truth, result.status != "given"
    among = pool if label is None else pool & (result.labels == label)
    best = best_size(result.confidence[among], wrong[among])
    for seed in range(count):
        found = bnm.certify(result, truth.take, ERROR, seed=seed, label=label)
        false = found.certified > 0 and wrong[found.accepted].mean() > ERROR
        figures = {
            "certified": found.certified / pool.sum(),
            "best": best / pool.sum(),
            "budget used": found.asked / 300,
        }
        if label is not None:
            missed = ((truth == label) & pool & ~found.accepted).sum()
            false |= missed > found.missed
            figures = {"missed, of the pool": missed / pool.sum(), "bound on that": found.missed / pool.sum()}
        yield {"wrong": false} | ({"of the best": min(found.certified / best, 1)} if best else {}) | figures


def runs(data: Set, graph: bnm.Graph, protocol: str, seeds: int, strategy: str) -> Iterator[tuple[str, Figures]]:
    if protocol.startswith("chosen"):
        yield from ((data.name, chosen(data, graph, int(protocol[7:-1]), seed, strategy)) for seed in range(seeds))
    for drawn in {"certify": ["given_4", "given_16"], "certify_rare": ["rare"]}.get(protocol, []):
        for task in tasks(data, drawn, draws=1):
            result = bnm.run(task.X, task.given, graph if task.X is data.X else None)
            label = 1 if drawn == "rare" else None
            yield from (
                (f"{data.name} {drawn}{task.variant}", one) for one in audits(result, task.truth, AUDITS, label)
            )


def speed() -> str:
    rng = np.random.default_rng(0)
    y = rng.integers(SPEED_CLASSES, size=SPEED_ROWS)
    X = rng.standard_normal((SPEED_CLASSES, SPEED_COLUMNS), np.float32)[y] / 4
    X += rng.standard_normal(X.shape, np.float32)
    given, graph, seconds = np.where(np.arange(SPEED_ROWS) < 4 * SPEED_CLASSES, y, -1), bnm.build_graph(X), []
    result = bnm.run(X, given, graph)
    for name, call in {
        "run": lambda: bnm.run(X, given, graph),
        "ten suggestions": lambda: bnm.suggest(X, given, 10, graph),
        "ten from a result": lambda: bnm.suggest(result, n=10),
        "certify": lambda: bnm.certify(result, y.take),
    }.items():
        start = np.array([perf_counter(), process_time()])
        call()
        seconds.append((name, *(f"{took:.2f}" for took in [perf_counter(), process_time()] - start)))
    return table((f"{SPEED_ROWS:,} rows, graph built", "seconds", "CPU seconds"), seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds sets/NAME.npz")
    parser.add_argument("--protocols", nargs="+", default=PROTOCOLS, help="also chosen_2x")
    parser.add_argument("--sets", nargs="+")
    parser.add_argument("--seeds", type=int, default=SEEDS)
    parser.add_argument("--strategy", default="coverage")
    options = parser.parse_args()

    results = defaultdict(dict)
    for data in load_sets(options.folder, options.sets) if set(options.protocols) != {"speed"} else ():
        graph = bnm.build_graph(data.X)
        for protocol in options.protocols:
            if found := averaged(runs(data, graph, protocol, options.seeds, options.strategy)):
                results[protocol] |= found
    for protocol, by_set in results.items():
        print(report(protocol, by_set, {}), end="\n\n")
    if "speed" in options.protocols:
        print(speed())


if __name__ == "__main__":
    main()
