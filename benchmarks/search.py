"""Time our neighbour search beside its peers: `python -m benchmarks.search DATA_FOLDER [--fashion DIR]`.

Each peer is timed warm, building included, at the fastest setting found that reaches PEER_RECALL.
"""

import argparse
import gzip
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.decomposition import PCA

import bnm
from benchmarks.large_inputs import grow
from bnm.graph.threads import blocks

K = 15
WIDTH = 128
ROWS = 100_000
PEER_RECALL = 0.90
# Rows on which recall is measured: enough for a standard error of about 0.003.
CHECKED = 2000
REPEATS = 3
# Every set of MiniLM embeddings: together, the largest input that is real throughout.
TEXT_SETS = ["agnews", "atis", "banking77", "clinc150", "sms_spam", "sst2", "stackoverflow", "thucnews", "trec"]

Method = Callable[[], np.ndarray]
"""Builds and searches, returning the ids (n, K) or, with each row among its own neighbours, (n, K + 1)."""

Settings = Iterator[tuple[str, Method]]


@dataclass(frozen=True)
class Timing:
    data: str
    method: str
    setting: str
    seconds: float
    recall: float


class Judge:
    """Measures recall by brute force on a sample. A neighbour as near as the K-th counts as found."""

    def __init__(self, Z: np.ndarray) -> None:
        self.Z = Z
        self.rows = np.random.default_rng(0).choice(len(Z), CHECKED, replace=False)
        wide = Z.astype(np.float64)
        halves = (wide**2).sum(axis=1) / 2
        self.radii = np.empty(CHECKED)
        for block in blocks(CHECKED, 100):
            points = wide[self.rows[block]]
            kth = np.argpartition(halves - points @ wide.T, K, axis=1)[:, K]
            self.radii[block] = cdist(points, wide[kth]).diagonal()

    def recall(self, ids: np.ndarray) -> float:
        """The recall of `ids`, which has one line for each of `self.rows`."""
        distances = np.linalg.norm(self.Z[ids].astype(np.float64) - self.Z[self.rows, None], axis=2)
        right = (distances <= self.radii[:, None] * (1 + 1e-5)) & (ids != self.rows[:, None]) & (ids >= 0)
        return float(np.minimum(right.sum(axis=1), K).mean() / K)

    def least(self, answer: Callable[[int], np.ndarray], efforts: Sequence[int]) -> int | None:
        """The first of the rising `efforts` at which `answer(effort)` reaches PEER_RECALL."""
        return next((effort for effort in efforts if self.recall(answer(effort)) >= PEER_RECALL), None)


def faiss_ivf(Z: np.ndarray, judge: Judge) -> Settings:
    """For several numbers of lists and amounts of training, the fewest probes that suffice."""
    import faiss

    def build(lists: int, rows_per_list: int) -> "faiss.Index":
        index = faiss.IndexIVFFlat(faiss.IndexFlatL2(Z.shape[1]), Z.shape[1], lists)
        index.cp.min_points_per_centroid, index.cp.max_points_per_centroid = 1, rows_per_list
        index.train(Z)
        index.add(Z)
        return index

    def answer(index: "faiss.Index", Q: np.ndarray, probes: int) -> np.ndarray:
        index.nprobe = probes
        return index.search(Q, K + 1)[1]

    def whole(lists: int, rows_per_list: int, probes: int) -> np.ndarray:
        return answer(build(lists, rows_per_list), Z, probes)

    for factor, rows_per_list in [(1, 40), (1.5, 32), (1.5, 64), (2, 40), (3, 16), (3, 40), (5, 16)]:
        lists = round(factor * len(Z) ** 0.5)
        probes = judge.least(partial(answer, build(lists, rows_per_list), Z[judge.rows]), range(1, lists))
        if probes:
            setting = f"{lists} lists trained on {rows_per_list} rows each, {probes} probes"
            yield setting, partial(whole, lists, rows_per_list, probes)


def faiss_hnsw(Z: np.ndarray, judge: Judge) -> Settings:
    """For several degrees and building efforts, the least search effort that suffices."""
    import faiss

    def build(degree: int, construction: int) -> "faiss.Index":
        index = faiss.IndexHNSWFlat(Z.shape[1], degree)
        index.hnsw.efConstruction = construction
        index.add(Z)
        return index

    def answer(index: "faiss.Index", Q: np.ndarray, effort: int) -> np.ndarray:
        index.hnsw.efSearch = effort
        return index.search(Q, K + 1)[1]

    def whole(degree: int, construction: int, effort: int) -> np.ndarray:
        return answer(build(degree, construction), Z, effort)

    for degree, construction in [(8, 24), (12, 16), (12, 24), (16, 16), (16, 24), (16, 40), (24, 24)]:
        effort = judge.least(partial(answer, build(degree, construction), Z[judge.rows]), range(4, 200, 2))
        if effort:
            yield (
                f"M {degree}, efConstruction {construction}, efSearch {effort}",
                partial(whole, degree, construction, effort),
            )


def nn_descent(Z: np.ndarray, judge: Judge) -> Settings:
    """For several leaf sizes and amounts of descent, the fewest trees that suffice."""
    from pynndescent import NNDescent

    def whole(options: dict[str, int], trees: int) -> np.ndarray:
        return NNDescent(Z, n_neighbors=K + 1, n_trees=trees, random_state=0, n_jobs=-1, **options).neighbor_graph[0]

    def sampled(options: dict[str, int], trees: int) -> np.ndarray:
        return whole(options, trees)[judge.rows]

    for leaf, iterations, candidates in [(80, 1, 16), (160, 1, 16), (80, 1, 30), (40, 2, 16), (80, 2, 16), (80, 4, 24)]:
        options = {"leaf_size": leaf, "n_iters": iterations, "max_candidates": candidates}
        trees = judge.least(partial(sampled, options), [2, 4, 6, 8, 12])
        if trees:
            setting = f"{trees} trees, leaves of {leaf}, {iterations} iterations of {candidates} candidates"
            yield setting, partial(whole, options, trees)


def ours(Z: np.ndarray, judge: Judge) -> Settings:
    """The default, which has no settings."""
    yield "default", lambda: bnm.nearest_neighbors(Z, K)[0]


METHODS = {"bnm": ours, "faiss IVF": faiss_ivf, "faiss HNSW": faiss_hnsw, "pynndescent": nn_descent}


def compare(data: str, Z: np.ndarray, methods: Sequence[str] = tuple(METHODS)) -> list[Timing]:
    """Each method's best of REPEATS runs at its fastest setting. A peer that never reaches PEER_RECALL is left out."""
    judge = Judge(Z)

    def clock(name: str, setting: str, method: Method) -> Timing:
        start = time.perf_counter()
        ids = method()
        return Timing(data, name, setting, time.perf_counter() - start, judge.recall(ids[judge.rows]))

    timings = []
    for name in methods:
        settings = dict(METHODS[name](Z, judge))
        if settings:
            best = min(settings, key=lambda setting: clock(name, setting, settings[setting]).seconds)
            runs = [clock(name, best, settings[best]) for _ in range(REPEATS)]
            timings.append(min(runs, key=lambda run: run.seconds))
    return timings


def inputs(data_folder: Path, fashion: Path | None = None) -> Iterator[tuple[str, np.ndarray]]:
    """Named inputs, projected to WIDTH columns. `fashion` is the folder of Fashion-MNIST's `.gz` files."""

    def project(X: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(PCA(WIDTH, random_state=0).fit_transform(X.astype(np.float32)), np.float32)

    yield "grown embeddings", project(grow(data_folder, ROWS, seed=0)[0])
    real = np.vstack([np.load(data_folder / "sets" / f"{name}.npz")["X"] for name in TEXT_SETS])
    yield "real embeddings", project(np.random.default_rng(0).permutation(real))
    if fashion is not None:
        files = [gzip.decompress((fashion / f"{part}-images-idx3-ubyte.gz").read_bytes()) for part in ("train", "t10k")]
        pixels = [np.frombuffer(file, np.uint8, offset=16).reshape(-1, 28 * 28) for file in files]
        yield "Fashion-MNIST", project(np.vstack(pixels))


def table(timings: Sequence[Timing]) -> str:
    """The timings in Markdown, each also as a multiple of ours on the same data."""
    own = {timing.data: timing.seconds for timing in timings if timing.method == "bnm"}
    lines = ["| Data | Method | Setting | Seconds | Times ours | Recall |", "|---|---|---|---|---|---|"]
    for row in timings:
        ratio = row.seconds / own.get(row.data, np.nan)
        lines.append(
            f"| {row.data} | {row.method} | {row.setting} | {row.seconds:.2f} | {ratio:.1f} | {row.recall:.3f} |"
        )
    return "\n".join(lines)


def run(data_folder: str | Path, fashion: str | Path | None = None) -> list[Timing]:
    """Every method on every input. Searching the peers' settings takes several minutes."""
    found = inputs(Path(data_folder), None if fashion is None else Path(fashion))
    return [timing for name, Z in found for timing in compare(f"{name}, {len(Z):,} x {Z.shape[1]}", Z)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_folder", help="the folder that holds sets/")
    parser.add_argument("--fashion", metavar="DIR", help="the folder of Fashion-MNIST's .gz files")
    arguments = parser.parse_args()
    print(table(run(arguments.data_folder, arguments.fashion)))


if __name__ == "__main__":
    main()
