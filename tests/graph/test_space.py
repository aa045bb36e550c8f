import numpy as np
import pytest
import scipy.sparse as sp
from scipy.spatial.distance import pdist
from sklearn.decomposition import PCA
from sklearn.preprocessing import StandardScaler, normalize
from synthetic import blobs, digits

from bnm.graph import regions
from bnm.graph.build import from_rows
from bnm.graph.diffusion import Walk
from bnm.graph.scaling import fit_scaling
from bnm.graph.space import fit_space

RNG = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("X", "kind"),
    [
        (RNG.normal(size=(300, 64)), "embedding"),
        (digits()[0], "counts"),
        (RNG.normal(size=(300, 10)), "table"),
        (RNG.normal(size=(300, 200)) * np.logspace(0, 4, 200), "table"),
        (RNG.lognormal(size=(300, 200)) * np.logspace(0, 4, 200), "table"),
    ],
)
def test_kinds_are_told_by_their_values_not_their_width(X, kind):
    assert fit_scaling(X).kind == kind


def test_the_classic_space_is_standardising_then_pca_then_unit_length():
    X = RNG.normal(size=(200, 6)) * [1, 10, 100, 1, 1, 5] + 7
    Z = fit_space(X, np.arange(150), RNG, plain=True).place(X).Z
    scaler = StandardScaler().fit(X[:150])
    expected = normalize(PCA().fit(scaler.transform(X[:150])).transform(scaler.transform(X)))
    np.testing.assert_allclose(pdist(Z), pdist(expected), atol=1e-4)


def test_diffusion_is_the_dense_solve():
    edges = sp.random_array((40, 40), density=0.2, rng=0, format="csr")
    W, sources = (edges + edges.T).toarray(), RNG.random((40, 3)).astype(np.float32)
    expected = np.linalg.solve(np.eye(40) - 0.8 * W / W.sum(axis=1, keepdims=True), sources)
    np.testing.assert_allclose(Walk.of(edges).diffuse(sources, 0.8, 80), expected, rtol=1e-4)


def test_diffusion_reaches_the_end_of_a_long_chain():
    sources = np.eye(50, 1, dtype=np.float32)
    assert Walk.of(sp.eye_array(50, k=1, format="csr")).diffuse(sources, 0.99, 10).all()


def test_the_strongest_edges_are_those_of_a_dense_sort():
    edges = sp.random_array((30, 30), density=0.3, rng=0, format="csr")
    dense = edges.toarray() * (1 - np.eye(30))
    ids, weights = regions.strongest(edges, 6)
    np.testing.assert_allclose(weights, -np.sort(-dense, axis=1)[:, :6], rtol=1e-6)
    np.testing.assert_allclose(np.take_along_axis(dense, ids, axis=1), weights, rtol=1e-6)


def test_no_region_spans_two_parts_of_the_graph(monkeypatch):
    monkeypatch.setattr(regions, "WHOLE_NODES", 100)
    monkeypatch.setattr(regions, "REGIONS", 8)
    X, y = blobs(20, 40, apart=200)
    graph = from_rows(X, np.ones(800, bool), RNG)
    assert graph.merged
    assert len(set(zip(graph.atlas.region, y, strict=True))) == len(graph.part)
    assert len(set(graph.part)) == 20
