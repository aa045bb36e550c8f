import os
import platform
import subprocess
import sys

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits

from bnm.graph import neighbors, queries, threads
from bnm.graph.cells import cut
from bnm.graph.lists import Lists
from bnm.graph.neighbors import Index, search
from bnm.graph.queries import Finder

N, K = 3000, 10


def normal(d, n=N, seed=1):
    return np.random.default_rng(seed).normal(size=(n, d))


def uneven():
    """Clusters whose sizes differ a hundredfold and whose widths differ a millionfold."""
    sizes = [2000, 700, 270, 25, 5]
    widths = np.repeat([1e-4, 1, 100, 1e-2, 1], sizes)[:, None]
    return np.repeat(1000 * normal(8, 5, seed=2), sizes, axis=0) + widths * normal(8)


INPUTS = {
    "digits": lambda: load_digits().data.astype(np.float32),
    "noise": lambda: normal(64).astype(np.float32),
    "one column": lambda: normal(1),
    "wide": lambda: (normal(6, 1000) @ normal(1000, 6)).astype(np.float32),
    "uneven": uneven,
    "uneven float32": lambda: uneven().astype(np.float32),
    "far from the origin": lambda: normal(5) + 1e9,
    "tiny": lambda: (normal(5) * 1e-30).astype(np.float32),
    "huge": lambda: (normal(5) * 1e30).astype(np.float32),
    "outlier": lambda: np.vstack([normal(5), np.full((1, 5), 1e20)]).astype(np.float32),
    "near-duplicates": lambda: (np.tile(normal(20, 100), (30, 1)) + 1e-6 * normal(20)).astype(np.float32),
    "half one row": lambda: np.vstack([normal(5, N // 2), np.ones((N // 2, 5))]),
    "every row twice": lambda: np.tile(normal(5, N // 2), (2, 1)),
    "all equal": lambda: np.zeros((N, 3), np.float32),
    "bytes": lambda: np.random.default_rng(0).integers(256, size=(N, 4), dtype=np.uint8),
    "flags": lambda: normal(12) > 1,
    "float16": lambda: normal(5).astype(np.float16),
    "column-major": lambda: np.asfortranarray(normal(5), np.float32),
}


@pytest.fixture(params=[1.0, 0.95], ids=["exact", "approximate"])
def recall(request, monkeypatch):
    """The recall promised. Small cells make a small input as hard for the approximate search as a large one."""
    if request.param < 1:
        monkeypatch.setattr(neighbors, "EXACT_ROWS", 0)
        monkeypatch.setattr(neighbors, "CELL_ROWS", 100)
    return request.param


def find(Z, k=K, **options):
    return search(Z, k, np.random.default_rng(0), **options)


def check(ids, distances, truth, recall):
    """Against all true distances. A neighbour tied with the k-th counts as found."""
    k = ids.shape[1]
    assert (ids.dtype, distances.dtype) == (np.int32, np.float32)
    assert (np.diff(np.sort(ids, axis=1), axis=1) > 0).all()
    assert (np.diff(distances, axis=1) >= 0).all()
    actual = np.take_along_axis(truth, ids, axis=1)
    np.testing.assert_allclose(distances, actual, rtol=1e-5)
    assert np.mean(actual <= np.partition(truth, k - 1, axis=1)[:, k - 1, None] * (1 + 1e-4)) >= recall


def among(Z):
    truth = cdist(Z.astype(np.float64), Z.astype(np.float64))
    np.fill_diagonal(truth, np.inf)
    return truth


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("name", INPUTS)
def test_search_matches_brute_force(name, recall):
    Z = INPUTS[name]()
    Z.flags.writeable = False
    found = find(Z)
    check(found.ids, found.distances, among(Z), recall)
    assert found.recall >= recall


@pytest.mark.parametrize("name", INPUTS)
def test_codes_rule_out_no_neighbour(name):
    Z = INPUTS[name]()[-1000:]
    cells, _ = cut(Z, np.arange(len(Z), dtype=np.int32), 150, np.random.default_rng(0))
    lists = Lists(cells, K)
    lists.visit_all(np.arange(len(Z)))
    ids, distances = lists.read(slice(None))
    check(ids, distances, among(cells.rows), 1.0)


@pytest.mark.parametrize(("n", "k"), [(2, 1), (11, 10), (300, 299), (N, 1), (N, 100)])
def test_any_k_under_n(n, k, recall):
    Z = normal(6, n)
    found = find(Z, k)
    check(found.ids, found.distances, among(Z), recall)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("name", ["digits", "uneven", "far from the origin", "tiny", "half one row", "bytes"])
@pytest.mark.parametrize("together", [True, False])
def test_query_matches_brute_force(name, together, recall):
    rows = np.random.default_rng(0).permutation(INPUTS[name]())
    Z, Q = rows[300:], rows[:300]
    finder = Finder(find(Z).index, Z)
    batches = [finder.query(batch, K) for batch in np.split(Q, 1 if together else len(Q))]
    check(*map(np.vstack, zip(*batches, strict=True)), cdist(Q.astype(float), Z.astype(float)), recall)


@pytest.mark.parametrize("rows", [0, 1, 50])
@pytest.mark.parametrize(("away", "k"), [(1e6, K), (1e30, K), (0, N)])
def test_query_answers_remote_rows_and_any_k(rows, away, k, recall):
    Z, Q = normal(4).astype(np.float32), normal(4, rows, seed=5) + away
    ids, distances = Finder(find(Z).index, Z).query(Q, k)
    assert ids.shape == (rows, k)
    if rows:
        check(ids, distances, cdist(Q, Z), recall)


def test_a_saved_index_answers_the_same_from_memory_maps(tmp_path, recall):
    Z, Q = normal(8).astype(np.float32), normal(8, 100, seed=5)
    index = find(Z).index
    for name, array in {**vars(index), "Z": Z}.items():
        np.save(tmp_path / name, array, allow_pickle=False)
    saved = {path.stem: np.load(path, mmap_mode="r") for path in tmp_path.iterdir()}
    mapped = saved.pop("Z")
    np.testing.assert_array_equal(Finder(Index(**saved), mapped).query(Q, K), Finder(index, Z).query(Q, K))
    np.testing.assert_array_equal(find(mapped).ids, find(Z).ids)


@pytest.mark.parametrize("name", ["digits", "uneven", "far from the origin", "half one row"])
def test_many_queries_on_few_rows_stay_exact(name, monkeypatch):
    rows = np.random.default_rng(0).permutation(INPUTS[name]())
    Z, Q = rows[300:], rows[:300]
    monkeypatch.setattr(queries, "EXACT_ROWS", 1)
    check(*Finder(find(Z).index, Z).query(Q, K), cdist(Q.astype(float), Z.astype(float)), 1)


@pytest.mark.parametrize("name", ["digits", "far from the origin", "half one row", "bytes"])
def test_a_device_finds_every_neighbour_and_leaves_an_index(name, recall):
    pytest.importorskip("torch", reason="needs the torch extra")
    rows = np.random.default_rng(0).permutation(INPUTS[name]())
    Z, Q = rows[300:], rows[:300]
    found = search(Z, K, np.random.default_rng(0), device="cpu")
    check(found.ids, found.distances, among(Z), 1)
    check(*Finder(found.index, Z).query(Q, K), cdist(Q.astype(float), Z.astype(float)), recall)


@pytest.mark.parametrize("name", ["noise", "flags"])
def test_the_result_does_not_depend_on_the_threads(name, recall, monkeypatch):
    results = []
    for count in (1, 2, 4):
        monkeypatch.setattr(threads, "cores", lambda count=count: count)
        found = find(INPUTS[name]())
        results.append([found.ids, found.distances, vars(found.index)])
    np.testing.assert_equal(results[1:], results[:1] * 2)


def test_batches_change_nothing_and_progress_rises_to_the_end(recall, monkeypatch):
    whole = find(normal(8))
    monkeypatch.setattr(neighbors, "BATCH_CELLS", 5)
    monkeypatch.setattr(neighbors, "BATCH_VISITS", 100)
    done = []
    batched = find(normal(8), progress=lambda stage, count, total: done.append(count / total))
    np.testing.assert_array_equal(batched.ids, whole.ids)
    assert done == sorted(done)
    assert (done[0], done[-1]) == (0, 1)


def test_large_data_keeps_its_recall_and_its_order_puts_neighbours_together():
    Z = np.tanh(normal(10, 30_000) @ normal(48, 10)).astype(np.float32)
    found = find(Z)
    truth = cdist(Z[:1000], Z)
    np.fill_diagonal(truth, np.inf)
    check(found.ids[:1000], found.distances[:1000], truth, 0.95)
    places = np.argsort(found.index.members)
    assert np.median(np.abs(places[found.ids] - places[:, None])) < len(Z) / 10


def python(code):
    subprocess.run([sys.executable, "-c", code], check=True)


def test_small_data_needs_no_numba():
    python(
        "import sys, numpy as np\n"
        "from bnm.graph.neighbors import search\n"
        "from bnm.graph.queries import Finder\n"
        "rng = np.random.default_rng(0)\n"
        "Z = rng.random((2000, 8))\n"
        "Finder(search(Z, 5, rng).index, Z).query(Z, 5)\n"
        "assert 'numba' not in sys.modules"
    )


def test_kernels_load_with_nowhere_to_cache():
    python(
        "from numba.core import caching\n"
        "def refuse(*arguments): raise PermissionError\n"
        "caching._CacheLocator.ensure_cache_path = refuse\n"
        "from bnm.graph import kernels\n"
        "assert kernels.scan.stats.cache_path is None"
    )


@pytest.mark.parametrize("features", ["", "+sse2"] if platform.machine() in ("x86_64", "AMD64") else [""])
def test_plainer_processors_match_brute_force_too(features, tmp_path):
    """They get 16-bit codes, which x86 multiplies in a way of its own."""
    settings = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": features, "NUMBA_CACHE_DIR": str(tmp_path)}
    tests = [f"{__file__}::{name}" for name in ("test_search_matches_brute_force", "test_codes_rule_out_no_neighbour")]
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "-k", "not exact", *tests]
    subprocess.run(command, check=True, env=os.environ | settings)
