from xml.etree import ElementTree

import numpy as np
import pytest

from bnm import grow_split, split
from bnm.datasets import PseudoLabelStore, Schedule
from bnm.errors import InputError

X, Y = np.arange(104)[:, None], np.arange(104) % 4
EVEN = np.arange(100) % 4


@pytest.fixture
def store(tmp_path):
    split(X, Y, per_class=1, val=0, test=0, out=tmp_path)
    return PseudoLabelStore(tmp_path)


def test_a_file_is_plain_numpy(store, tmp_path):
    proba = np.random.default_rng(0).dirichlet(np.ones(4), 100)
    store.write(3, proba)
    saved = np.load(tmp_path / "pseudo_labels/epoch_3.npy", mmap_mode="r")
    assert (saved["class"] == proba.argmax(1)).all() and saved["confidence"] == pytest.approx(proba.max(1))
    assert isinstance(store.read(), np.memmap) and not store.read().flags.writeable


def test_a_stale_file_is_refused(store, tmp_path):
    store.write(0, EVEN, np.ones(100))
    reseeded = split(X, Y, per_class=1, val=0, test=0, seed=1, out=tmp_path, overwrite=True)
    grown = grow_split(reseeded, reseeded.unlabeled.ids[:1], out=tmp_path / "v2")
    for other in (PseudoLabelStore(tmp_path), PseudoLabelStore(grown, store.folder)):
        for use in (other.read, other.history, lambda other=other: other.write(1, EVEN, np.ones(100))):
            with pytest.raises(InputError, match="stale"):
                use()
    other.clear()
    assert not store.epochs


def test_a_second_training_cannot_read_the_firsts_labels(store):
    store.write(10, EVEN, np.ones(100))
    with pytest.raises(InputError, match="earlier training"):
        store.write(0, EVEN, np.ones(100))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: data[:-8], "damaged"),
        (lambda data: b"", "damaged"),
        (lambda data: data.replace(b"labels 1", b"labels 2"), "newer"),
        (lambda data: data.replace(b"bnm-", b"own-"), "not written by"),
    ],
)
def test_a_damaged_file_is_refused(store, change, message):
    path = store.write(0, EVEN, np.ones(100))
    path.write_bytes(change(path.read_bytes()))
    with pytest.raises(InputError, match=message):
        store.read()


def test_an_interrupted_write_leaves_the_earlier_file(store, monkeypatch):
    store.write(0, EVEN, np.ones(100))
    monkeypatch.setattr(np, "save", lambda file, entries: (file.write(b"half"), 1 / 0))
    with pytest.raises(ZeroDivisionError):
        store.write(0, EVEN, np.zeros(100))
    assert store.read()["confidence"].all() and len(list(store.folder.iterdir())) == 1


@pytest.mark.parametrize(
    "values",
    [(EVEN[:99], np.ones(99)), (EVEN + 1, np.ones(100)), (EVEN, np.full(100, np.nan)), (np.ones((100, 4)),), (EVEN,)],
)
def test_bad_values_are_not_written(store, values):
    with pytest.raises(InputError):
        store.write(0, *values)
    assert not store.epochs


def test_the_schedule_slows_once_validation_levels_off(store):
    scores = np.minimum(np.arange(50), 12) / 20
    for epoch in range(50):
        if store.due(epoch, scores[: epoch + 1]):
            store.write(epoch, EVEN, np.ones(100))
    assert store.epochs == [0, 5, 10, 15, 25, 35, 45]
    assert Schedule(patience=2).interval([0.5, 0.4, 0.5, 0.9]) == 10


def test_thresholds_by_class(store):
    confidence = np.where((EVEN == 0) | (np.arange(100) < [0, 80, 20, 0] * 25), 0.95, 0.6)
    store.write(0, EVEN, confidence)
    assert store.accepted().sum() == 25 + 20 + 5
    assert store.accepted(threshold={3: 0.5}).sum() == 75
    assert store.thresholds() == pytest.approx(0.95 * np.array([1, 0.8 / 1.2, 0.5, 0.5]))


def test_monitors_warn_of_collapse_and_stalls(store):
    for epoch, confidence in enumerate([0.4, 0.5, 0.6, 0.6]):
        store.write(epoch, EVEN, np.full(100, confidence))
        assert not store.warnings()
    assert (store.stats().entropy, store.stats().confidence) == pytest.approx((1, 0.6))
    store.write(4, EVEN, np.full(100, 0.6))
    assert [sentence[:7] for sentence in store.warnings()] == ["Stalled"]
    store.write(5, np.where(np.arange(100) < 80, 2, EVEN), np.ones(100))
    assert "'2' has 85%" in store.warnings()[0]
    assert not PseudoLabelStore(store.split, priors=[0.05, 0.05, 0.85, 0.05]).warnings()
    lines = ElementTree.parse(store.plot()).findall(".//{*}polyline")
    assert [len(line.get("points").split()) for line in lines] == [6, 6, 6]
