"""Trace links on four projects, each scored with constants from the other three.

python -m benchmarks.trace targets DATA     Hit@1 and F1 with the links of 0, 10, 50 and 80% of linked commits known
python -m benchmarks.trace methods DATA     labels alone, each selection, active learning, and both
python -m benchmarks.trace estimates DATA   the report's estimates beside the truth
python -m benchmarks.trace missing DATA     with a column of the input left out
python -m benchmarks.trace fit DATA         refit src/bnm/trace/prior.json on all four
python -m benchmarks.trace time DATA        the command, on each project
python -m benchmarks.trace large DATA       the command, on 20,000 issues and 50,000 commits

The first four may be joined by commas.
DATA holds a folder for each project, with issues.csv, commits.csv, links.csv and commit_status.csv.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import polars as pl

import bnm.trace
from bnm.ask import strategies
from bnm.learn.logistic import minimise
from bnm.learn.selection import STRATEGIES, Selection, rank_in_class
from bnm.progress import silent
from bnm.report.text import table
from bnm.trace.estimate import estimate
from bnm.trace.known import Known
from bnm.trace.learning import DEFAULT_SELECTION, all_features, learn
from bnm.trace.model import Prior, odds
from bnm.trace.pairs import Pairs
from bnm.trace.project import Project, read_project
from bnm.trace.review import DEFAULT_STRATEGY, suggest_pairs

DRAWS = 3
# The penalty on the prior's weights, where each project counts as this many linked commits.
PENALTY, PROJECT_SIZE = 10, 600
# The prior is fitted with none and with this share of the linked commits known, so that it suits both.
REVEALED = 0.4
# The constants that are chosen by search, with this many commits known.
PULLS, GAINS, OFFSETS, TUNED_AT = (10, 30), (0, 1, 2), (-0.5, 0, 0.5, 1, 1.5), 50
# Active learning: this many batches of this many pairs.
BATCHES, BATCH = 5, 10


@dataclass(frozen=True)
class Case:
    """A project and its answers, which the product sees only through `reveal` and the questions in `run`."""

    name: str
    project: Project
    pairs: Pairs
    truth: Known
    judged: np.ndarray  # by commit
    right: np.ndarray  # by pair

    @classmethod
    def read(cls, folder: Path, without: tuple[str, ...] = ()) -> "Case":
        issues, commits = (
            pl.read_csv(folder / name, infer_schema=False).drop(without, strict=False)
            for name in ("issues.csv", "commits.csv")
        )
        project = read_project(issues, commits, links=folder / "links.csv")
        assert not project.from_keys
        pairs, truth, status = project.pairs, project.known, dict(pl.read_csv(folder / "commit_status.csv").rows())
        judged = np.array([status[sha] != "untagged" for sha in pairs.commits["sha"]])
        right = np.isin(range(len(pairs)), pairs.find(truth.commit, truth.issue))
        return cls(folder.name, project, pairs, truth, judged, right)

    def reveal(self, count: float, draw: int) -> Known:
        """Every link of `count` linked commits, or of that share of them."""
        linked = np.unique(self.truth.commit)
        shown = np.random.default_rng(draw).choice(linked, int(count * len(linked) if count < 1 else count), False)
        return self.truth[np.isin(self.truth.commit, shown)]

    def score(self, known: Known, score: np.ndarray, accepted: np.ndarray) -> np.ndarray:
        """Hit@1, precision, recall, F1 and F2, over the judged commits with no known link."""
        scored, commit = self.judged.copy(), self.pairs.commit
        scored[known.links.commit] = False
        wanted, top = self.truth.commit[scored[self.truth.commit]], rank_in_class(commit, -score) == 0
        found, right = (accepted & scored[commit]).sum(), (accepted & scored[commit] & self.right).sum()
        hit = (top & scored[commit] & self.right).sum() / len(np.unique(wanted))
        n = len(wanted)
        return np.array([hit, right / max(found, 1), right / n, 2 * right / (found + n), 5 * right / (found + 4 * n)])

    def run(self, prior: Prior, count: float, selection: str | None, asking: str | None = None) -> np.ndarray:
        """The mean score over the draws. A link that was asked about counts as found."""
        scores, pairs = [], self.pairs
        fit = partial(learn, pairs, prior=prior, selection=selection and Selection(selection))
        unjudged = np.flatnonzero(~self.judged[pairs.commit])
        for draw in range(DRAWS if count else 1):
            learned = fit(known := self.reveal(count, draw))
            first = known
            for batch in range(BATCHES if asking else 0):
                rows = suggest_pairs(pairs, learned, known, BATCH, asking, batch, unjudged)
                known = known.updated({(pairs.commit[row], pairs.issue[row]): self.right[row] for row in rows})
                learned = fit(known)
            scores.append(self.score(first, learned.score, learned.accepted | (learned.score == 1)))
        return np.mean(scores, axis=0)


def fit_weights(samples: list[tuple[Case, dict[str, np.ndarray]]]) -> dict[str, float]:
    """The choice model's weights on judged commits. Each sample has a level of its own, which is then dropped."""
    names, parts = list(samples[0][1]), []
    for case, features in samples:
        rows = case.judged[case.pairs.commit]
        commit, right = np.unique(case.pairs.commit[rows], return_inverse=True)[1], case.right[rows]
        matrix = np.nan_to_num(np.column_stack([features[name][rows] for name in names]))
        weight = PROJECT_SIZE * 3 / len(samples) / len(np.unique(case.truth.commit))
        parts.append((matrix, commit, right / np.maximum(np.bincount(commit, right), 1)[commit], weight))
    penalty = np.append(np.full(len(names), float(PENALTY)), np.ones(len(parts)))

    def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
        loss, slope = penalty @ flat**2 / 2, penalty * flat
        for place, (matrix, commit, target, weight) in enumerate(parts, len(names)):
            scores = matrix @ flat[: len(names)].astype(np.float32) + flat[place]
            total = 1 + odds(commit, scores)
            loss += weight * (np.log(total) @ (1 / np.bincount(commit)[commit]) - target @ scores)
            error = weight * (np.exp(scores) / total - target)
            slope[: len(names)] += error.astype(np.float32) @ matrix
            slope[place] += error.sum()
        return loss, slope

    return dict(zip(names, minimise(objective, np.zeros(len(penalty)), 150).round(3).tolist(), strict=False))


def fit_weights_only(cases: list[Case]) -> Prior:
    neutral = {
        name: round(
            float(
                np.mean(
                    [case.pairs.features[name][side].mean() for case in cases for side in (case.right, ~case.right)]
                )
            ),
            3,
        )
        for name in cases[0].pairs.features
    }
    prior = Prior(fit_weights([(case, case.pairs.features) for case in cases]), {}, neutral, 30, 0, 0)
    samples = [(case, all_features(case.pairs, case.reveal(n, DRAWS), prior)) for case in cases for n in (0, REVEALED)]
    return replace(prior, together=fit_weights(samples))


def fit_prior(cases: list[Case]) -> Prior:
    """Weights, and then the other constants with the best F1, all from `cases` alone."""
    prior = fit_weights_only(cases)
    shown = [(case, case.reveal(TUNED_AT, DRAWS + 1)) for case in cases]
    best = []
    for pull, gain in product(PULLS, GAINS):
        fits = [learn(case.pairs, known, replace(prior, pull=pull, gain=gain), None) for case, known in shown]
        for offset in OFFSETS:
            f1 = 0.0
            for (case, known), learned in zip(shown, fits, strict=True):
                # Adding the offset to every score multiplies each pair's odds against "no issue".
                none = np.maximum(1 - np.bincount(case.pairs.commit, learned.score), 0)[case.pairs.commit]
                score = learned.score / (1 - none + none * np.exp(-offset))
                f1 += case.score(known, score, score > 0.5)[3]
            best.append((f1, pull, gain, offset))
    _, pull, gain, offset = max(best)
    return replace(prior, pull=pull, gain=gain, offset=offset)


def held_out(cases: list[Case]) -> list[tuple[Case, Prior]]:
    return [(case, fit_prior([other for other in cases if other is not case])) for case in cases]


def show(heads: tuple[str, ...], rows: dict[str, np.ndarray]) -> None:
    print(table(heads, [(name, *(f"{value:.3f}" for value in row)) for name, row in rows.items()]), end="\n\n")


def targets(folds: list[tuple[Case, Prior]]) -> None:
    counts = (0, 10, 50, 0.8)
    rows = {
        f"{case.name} (pull {prior.pull}, gain {prior.gain}, offset {prior.offset})": np.array(
            [case.run(prior, count, DEFAULT_SELECTION)[[0, 3]] for count in counts]
        ).T.ravel()
        for case, prior in folds
    }
    heads = (f"{figure} {count}" for figure in ("Hit@1", "F1") for count in counts)
    show(("", *heads), rows | {"mean": np.mean(list(rows.values()), axis=0)})


def methods(folds: list[tuple[Case, Prior]]) -> None:
    ways: dict[str, tuple[str | None, ...]] = {"labels alone": (None,)} | {name: (name,) for name in STRATEGIES}
    for count in (0, 50):
        if count:
            ways |= {f"asking by {name}": (None, name) for name in strategies.STRATEGIES}
            ways["both"] = (DEFAULT_SELECTION, DEFAULT_STRATEGY)
        runs = {name: np.array([case.run(prior, count, *way) for case, prior in folds]) for name, way in ways.items()}
        rows = {name: np.append(run.mean(axis=0), run[:, 3]) for name, run in runs.items()}
        show((f"{count} known", "Hit@1", "precision", "recall", "F1", "F2", *(f"F1 {c.name}" for c, _ in folds)), rows)


def estimates(folds: list[tuple[Case, Prior]]) -> None:
    rows = {}
    for case, prior in folds:
        fit, known = partial(learn, case.pairs, prior=prior, selection=None), case.reveal(REVEALED, 0)
        found, learned = estimate(replace(case.project, known=known), fit, 0, silent), fit(known)
        without = np.setdiff1d(np.flatnonzero(case.judged), case.truth.commit)
        alarms = np.isin(without, case.pairs.commit[learned.accepted]).mean()
        truth = [*case.score(known, learned.score, learned.accepted)[:3], alarms]
        estimated = [found[name]["value"] for name in ("hit_at_1", "precision", "recall", "false_alarms")]
        rows[case.name] = np.column_stack([estimated, truth]).ravel()
    show(("", "Hit@1", "true", "precision", "true", "recall", "true", "false alarms", "true"), rows)


def missing(folds: list[tuple[Case, Prior]], data: Path) -> None:
    rows = {}
    for without in ((), ("assignee", "reporter"), ("files",), ("body",), ("resolution",), ("closed",), ("date",)):
        scores = [Case.read(data / case.name, without).run(prior, 0, DEFAULT_SELECTION) for case, prior in folds]
        rows[", ".join(without) or "nothing"] = np.mean(scores, axis=0)[[0, 3]]
    show(("without", "Hit@1", "F1"), rows)


def timed(name: str, folder: Path, links: Path, out: Path) -> None:
    files = ["--issues", folder / "issues.csv", "--commits", folder / "commits.csv", "--links", links, "--out", out]
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "bnm", "trace", *files], stdout=subprocess.DEVNULL)
    _, status, used = os.wait4(process.pid, 0)
    assert status == 0
    print(f"{name}: {time.perf_counter() - start:.1f} s, {used.ru_maxrss / 2**20:.2f} GB")


def grow(folders: list[Path], out: Path, issues: int = 20_000, commits: int = 50_000) -> None:
    """Copies of the four projects over the same years, so that windows hold thousands of issues."""
    tables = {}
    for name, rows in (("issues", issues), ("commits", commits), ("links", None)):
        whole = pl.concat([pl.read_csv(folder / f"{name}.csv", infer_schema=False) for folder in folders])
        keys = pl.col("^(id|issue_id|sha)$")
        tables[name] = pl.concat([whole.with_columns(keys + str(copy)) for copy in range(6)])[:rows]
    known = pl.col("issue_id").is_in(tables["issues"]["id"].implode())
    tables["links"] = tables["links"].filter(known, pl.col("sha").is_in(tables["commits"]["sha"].implode()))
    for name, frame in tables.items():
        frame.write_csv(out / f"{name}.csv")


def main(what: str, data: Path) -> None:
    folders = sorted(path for path in data.iterdir() if path.is_dir())
    if what in ("time", "large"):
        with tempfile.TemporaryDirectory() as name:
            if what == "large":
                grow(folders, Path(name))
            for folder in folders if what == "time" else [Path(name)]:
                timed(folder.name if what == "time" else what, folder, folder / "links.csv", Path(name, "out"))
        return
    cases = [Case.read(folder) for folder in folders]
    if what == "fit":
        path = Path(bnm.trace.__file__).with_name("prior.json")
        path.write_text(json.dumps(asdict(fit_prior(cases)), indent=1) + "\n")
        return
    folds = held_out(cases)
    for name in what.split(","):
        {"targets": targets, "methods": methods, "estimates": estimates, "missing": partial(missing, data=data)}[name](
            folds
        )


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
