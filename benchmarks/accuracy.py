"""Accuracy and trust under every protocol, with the peers beside us: `python -m benchmarks.accuracy DATA_FOLDER`."""

import argparse
import csv
import json
import sys
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from pathlib import Path

import numpy as np
from sklearn.metrics import average_precision_score, f1_score

import bnm
from benchmarks import students
from benchmarks.peers import PEERS, scaled
from benchmarks.protocols import DRAWS, Set, Task, load_sets, tasks
from bnm.report.text import table

GIVEN = ("given_1", "given_4", "given_16")
RANDOM = ("random_50", "random_300", "random_1500")
PROTOCOLS = (*GIVEN, *RANDOM, "corner", "rare", "outside", "flipped", "unseen", "evaluate", *students.PROTOCOLS)
SOUND = 0.9
BINS = 10
# `unseen`: the share of the unlabelled rows that is kept out of the run.
UNSEEN = 0.2

Figures = dict[str, float]


def calibration_error(confidence: np.ndarray, right: np.ndarray) -> float:
    """The mean gap between confidence and accuracy over ten bins of equal size."""
    bins = np.array_split(np.argsort(confidence, kind="stable"), BINS)
    return float(np.mean([abs(confidence[rows].mean() - right[rows].mean()) for rows in bins]))


def scored(name: str, task: Task, labels: np.ndarray) -> Figures:
    truth, labels = task.truth[task.pool], labels[task.pool]
    return {f"{name} accuracy": np.mean(labels == truth), f"{name} F1": f1_score(truth, labels, average="macro")}


def trusted(task: Task, result: bnm.Result) -> Figures:
    right, accepted, found = result.labels == task.truth, result.accepted, result.findings
    blamed = found.get("features")
    return {
        "calibration error": calibration_error(result.confidence[task.pool], right[task.pool]),
        "sound": not accepted.any() or right[accepted].mean() >= SOUND,
        "accepted": accepted[task.pool].mean(),
        "corner flagged": found.get("corner") is not None,
        "features blamed": blamed is not None and blamed.severity == "grave",
    }


def measure(data: Set, protocol: str, task: Task, graph: bnm.Graph | None, Z: np.ndarray, peers: bool) -> Figures:
    """One task's figures, as shares."""
    if protocol == "unseen":
        return _unseen(task)
    if protocol == "evaluate":
        return _intervals(task, graph)
    result = bnm.run(task.X, task.given, graph)
    if protocol == "rare":
        return _rare(task, result, scaled(task.X, data.kind))
    if protocol == "outside":
        strays = task.truth == -2
        return {
            "strays accepted": result.accepted[strays].mean(),
            "others accepted": result.accepted[task.pool & ~strays].mean(),
        }
    figures = scored("bnm", task, result.labels) | trusted(task, result)
    if protocol == "flipped":
        flipped = set(np.flatnonzero(~task.pool & (task.given != task.truth)).tolist())
        top = [suspect.row for suspect in result.findings.suspects[: len(flipped)]]
        return figures | {"top suspects flipped": len(flipped.intersection(top)) / len(flipped)}
    names = ["logistic"]
    if peers:
        figures |= scored("classic", task, bnm.run(task.X, task.given, method="classic").labels)
        names += ["spreading", "poisson"] if protocol in GIVEN else []
    names += ["boosting"] if protocol in RANDOM and data.kind == "table" else []
    for name in names:
        figures |= scored(name, task, np.unique(task.given[~task.pool])[PEERS[name](Z, task.given).argmax(axis=1)])
    helps = figures["bnm accuracy"] - figures["logistic accuracy"] >= 0.05
    return figures | {"blamed, though 5 points ahead": helps and figures["features blamed"]}


def _unseen(task: Task) -> Figures:
    out = task.pool & (np.random.default_rng(0).random(len(task.truth)) < UNSEEN)
    result = bnm.run(task.X[~out], task.given[~out])
    return {
        "own accuracy": np.mean((result.labels == task.truth[~out])[task.pool[~out]]),
        "unseen accuracy": np.mean(result.model.predict(task.X[out]).labels == task.truth[out]),
    }


def _intervals(task: Task, graph: bnm.Graph | None) -> Figures:
    truth = np.mean((bnm.run(task.X, task.given, graph).labels == task.truth)[task.pool])
    found, size = bnm.evaluate(task.X, task.given).accuracy, np.bincount(task.given[~task.pool]).max()
    return {f"holds at {size}": found.low <= truth <= found.high, f"width at {size}": found.high - found.low}


def _rare(task: Task, result: bnm.Result, Z: np.ndarray) -> Figures:
    pool, taken = task.pool, result.accepted & (result.labels == 1)
    return {
        "positives sound": not taken.any() or task.truth[taken].mean() >= SOUND,
        "positives found": task.truth[taken].sum() / task.truth[pool].sum(),
        "bnm average precision": average_precision_score(task.truth[pool], result.proba[pool, 1]),
        "logistic average precision": average_precision_score(
            task.truth[pool], PEERS["logistic"](Z, task.given)[pool, 1]
        ),
    }


def runs(
    data: Set, protocol: str, folder: Path, draws: int, peers: bool, graph: Callable[[], bnm.Graph]
) -> Iterator[tuple[str, Figures]]:
    if protocol in students.PROTOCOLS:
        yield from ((data.name, figures) for figures in students.measure(data, protocol, draws, graph))
        return
    Z = scaled(data.X, data.kind)
    for drawn in {"unseen": ["given_4"], "evaluate": ["given_4", "given_16"]}.get(protocol, [protocol]):
        for task in tasks(data, drawn, folder, draws):
            yield (
                data.name + task.variant,
                measure(data, protocol, task, graph() if task.X is data.X else None, Z, peers),
            )


def averaged(found: Iterable[tuple[str, Figures]]) -> dict[str, Figures]:
    """Each figure's mean over the runs of one name."""
    values = defaultdict(lambda: defaultdict(list))
    for name, figures in found:
        for figure, value in figures.items():
            values[name][figure].append(float(value))
    return {name: {figure: float(np.mean(some)) for figure, some in own.items()} for name, own in values.items()}


def report(protocol: str, by_set: dict[str, Figures], published: dict[tuple[str, str, str], float]) -> str:
    """A table of sets by figures, in points, with the means; and how far our peers are from the published ones."""
    names = list(dict.fromkeys(name for figures in by_set.values() for name in figures))
    rows = [
        (data, *(f"{100 * found[name]:.1f}" if name in found else "" for name in names))
        for data, found in by_set.items()
    ]
    means = [np.mean([found[name] for found in by_set.values() if name in found]) for name in names]
    lines = [table((protocol, *names), [*rows, ("mean", *(f"{100 * mean:.2f}" for mean in means))])]
    for peer in PEERS:
        pairs = [
            (100 * found[f"{peer} accuracy"], published[key])
            for data, found in by_set.items()
            if (key := (data, protocol, peer)) in published and f"{peer} accuracy" in found
        ]
        if pairs:
            ours, theirs = np.mean(pairs, axis=0)
            lines.append(f"{peer}: {ours:.1f} here, {theirs:.1f} in peers.csv")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds sets/NAME.npz")
    parser.add_argument("--protocols", nargs="+", default=PROTOCOLS, help="also fresh_M: given_M on new draws")
    parser.add_argument("--sets", nargs="+")
    parser.add_argument("--draws", type=int, default=DRAWS)
    parser.add_argument("--no-peers", action="store_true", help="only logistic regression and boosting")
    parser.add_argument("--json", type=Path, help="write the figures here too")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", module="sklearn|graphlearning")

    results: dict[str, dict[str, Figures]] = defaultdict(dict)
    for data in load_sets(options.folder, options.sets):
        print(data.name, file=sys.stderr, flush=True)
        graph = cache(partial(bnm.build_graph, data.X))
        for protocol in options.protocols:
            if found := averaged(runs(data, protocol, options.folder, options.draws, not options.no_peers, graph)):
                results[protocol] |= found
        if options.json:
            options.json.write_text(json.dumps(results, indent=1))
    published = {}
    if (options.folder / "peers.csv").exists():
        with (options.folder / "peers.csv").open() as file:
            published = {
                (row["set"], row["labels"], row["method"]): float(row["accuracy"]) for row in csv.DictReader(file)
            }
    print(
        "\n\n".join(
            report(protocol, results[protocol], published) for protocol in options.protocols if protocol in results
        )
    )


if __name__ == "__main__":
    main()
