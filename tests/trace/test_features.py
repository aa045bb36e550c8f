from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from scipy.optimize import minimize

from bnm.progress import silent
from bnm.trace import candidates
from bnm.trace.known import Known
from bnm.trace.learning import all_features
from bnm.trace.model import Prior, fit_choice
from bnm.trace.project import read_project
from bnm.trace.texts import words


def test_words_split_identifiers_paths_and_chinese():
    found = pl.select(words(pl.lit("src/getHTTPResponse_v1.2 修复登录bug Größe"))).item().to_list()
    assert {"src", "get", "http", "respons", "1.2", "修复", "复登", "登录", "bug", "größe"} <= set(found)


@pytest.mark.parametrize("kept", [5, 1000])
def test_candidates_are_the_best_of_all_pairs_in_the_window(monkeypatch, kept):
    monkeypatch.setattr(candidates, "KEPT", kept)
    monkeypatch.setattr(candidates, "BLOCK", 16)
    rng = np.random.default_rng(0)
    date, created, rough = rng.uniform(0, 300, 100), rng.uniform(0, 300, 60), rng.random((100, 60))
    closed = created + rng.uniform(0, 20, 60)
    date[:3], created[:3], closed[2:6] = np.nan, np.nan, np.nan
    times = candidates.Times(date, created, closed, 7)
    commit, issue, count = candidates.candidates(times, lambda rows, columns: rough[np.ix_(rows, columns)], silent)
    start, end = np.nan_to_num(created - 1, nan=-1e9), np.nan_to_num(closed + 7, nan=1e9)
    held = [[i for i in range(60) if np.isnan(day) or start[i] <= day <= end[i]] for day in date]
    best = [(c, i) for c in range(100) for i in sorted(sorted(held[c], key=lambda i: -rough[c, i])[:kept])]
    assert list(zip(commit, issue, strict=True)) == best
    assert count == sum(map(len, held))


def test_no_hidden_link_reaches_the_features(made):
    """Whichever keys the messages hold, and whichever links the file holds, hiding them leaves the same features."""

    def seen(keys, links):
        commits = made.commits.with_columns(
            message=pl.col("message") + pl.Series([f" [{key}]" * bool(key) for key in keys])
        )
        project = read_project(made.issues, commits, links=links)
        return project, all_features(project.pairs, project.known[project.known.commit < 20], Prior.shipped())

    true = [*made.links["issue_id"], *[""] * 30]
    bare, expected = seen([""] * 150, made.links[:20])
    for keys, links in ((true, None), (true[:20] + true[:19:-1], None), ([""] * 150, made.links)):
        project, features = seen(keys, links)
        assert len(project.known.commit) == 120
        assert np.array_equal(project.pairs.issue, bare.pairs.issue)
        for name in expected:
            np.testing.assert_allclose(features[name], expected[name], atol=1e-6, err_msg=name)


def test_a_commits_own_link_is_not_in_its_features_but_helps_its_sibling(made):
    project = read_project(made.issues, made.commits, links=made.links[:60])
    pairs, known = project.pairs, project.known
    with_it, without = (all_features(pairs, one, Prior.shipped()) for one in (known, known[known.commit != 5]))
    for name in with_it:
        np.testing.assert_allclose(with_it[name][pairs.commit == 5], without[name][pairs.commit == 5], atol=1e-5)
    sibling = pairs.find(np.array([85]), np.array([5]))
    assert with_it["known commit: files"][sibling] == pytest.approx(2) and without["known commit: files"][sibling] == 0


def test_links_outside_the_window_are_no_candidates(made):
    late = made.commits.with_columns(pl.col("date") + pl.Series([timedelta(10 * (row < 3)) for row in range(150)]))
    pairs = read_project(made.issues, late, window=7).pairs
    assert (pairs.find(np.arange(5), np.arange(5)) >= 0).tolist() == [False] * 3 + [True] * 2


def test_prior_has_a_weight_for_every_feature(made):
    pairs, prior = read_project(made.issues, made.commits).pairs, Prior.shipped()
    assert list(prior.alone) == list(prior.neutral) == list(pairs.features)
    assert list(prior.together) == list(all_features(pairs, Known.of({}), prior))


def test_fit_reaches_the_minimum_of_the_stated_loss():
    rng = np.random.default_rng(0)
    rows, start = rng.normal(size=(10, 4, 3)).astype(np.float32), rng.normal(size=3)
    taught = rng.choice([1, 0.3, 0, -1, -0.5], (10, 4))

    def loss(weights):
        each = np.exp(rows @ weights)
        total = each.sum(axis=1, keepdims=True)
        costs = np.where(taught > 0, np.log(each / total), np.log(1 - each / (1 + total)))
        return -(np.abs(taught) * costs).sum() + np.square(weights - start).sum()

    found = fit_choice(rows.reshape(40, 3), np.repeat(np.arange(10), 4), taught.ravel(), start, pull=2)
    np.testing.assert_allclose(found, minimize(loss, start).x, atol=0.01)
