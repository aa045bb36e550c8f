import random

import numpy as np
import polars as pl
import pytest
from PIL import Image

from bnm import split
from bnm.errors import InputError

torch = pytest.importorskip("torch", reason="needs the torch extra")
from bnm.torch import PairedLoader, Plain, SplitDataset, Strong, Weak, class_weights, sample_weights  # noqa: E402

X, Y = np.arange(200.0)[:, None], np.arange(200) % 4


def marked(row):
    """The row's number, and a draw from each global generator."""
    return torch.tensor([row[0], random.random(), np.random.random(), torch.rand(())], dtype=torch.float64)  # noqa: NPY002


def pair(made, *data, **options):
    return [SplitDataset(made, name, *data, **options) for name in ("labeled", "unlabeled")]


def test_two_ranks_two_workers_two_epochs(tmp_path):
    made = split(X, Y, per_class=10, val=0, test=0.2, out=tmp_path)

    def run(**options):
        epochs = []
        for rank in range(2):
            datasets = pair(tmp_path, X, weak=marked, strong=marked)
            loader = PairedLoader(*datasets, batch_size=10, ratio=3, rank=rank, world_size=2, **options)
            epochs += [[torch.cat(field).numpy() for field in zip(*loader, strict=True)] for _ in range(2)]
        return epochs

    runs = run(num_workers=2, persistent_workers=True)
    for ranks in (runs[0::2], runs[1::2]):
        x, y, weak, strong, index = map(np.concatenate, zip(*ranks, strict=True))
        assert sorted(x[:, 0]) == made.labeled.indices.tolist() and (y == x[:, 0] % 4).all()
        assert sorted(index) == list(range(120))
        assert (weak[:, 0] == made.unlabeled.indices[index]).all() and (weak[:, 0] == strong[:, 0]).all()
    draws = np.concatenate([epoch[field][:, 1:] for epoch in runs for field in (0, 2, 3)])
    assert len(np.unique(draws)) == draws.size
    before = random.getstate(), torch.get_rng_state()
    np.testing.assert_equal(run(num_workers=0), runs)
    assert random.getstate() == before[0] and torch.equal(torch.get_rng_state(), before[1])
    assert not np.array_equal(run(seed=1)[0][0], runs[0][0])


def test_an_epoch_can_be_resumed_and_its_length_set():
    loader = PairedLoader(*pair(split(X, Y, per_class=1)), batch_size=8, ratio=2, steps=20)
    second = [list(loader) for _ in range(2)][1]
    loader.set_epoch(1)
    assert len(second) == 20 and {(len(batch.x), len(batch.strong)) for batch in second} == {(8, 16)}
    assert all(torch.equal(a.strong, b.strong) for a, b in zip(loader, second, strict=True))


def test_scenes_are_drawn_equally_often():
    made = split(X, Y, per_class=1, scene=np.arange(200) < 20)
    batch = next(iter(PairedLoader(*pair(made), batch_size=1, ratio=2000)))
    assert (made.unlabeled.indices[batch.index] < 20).mean() == pytest.approx(0.5, abs=0.05)


def test_pictures_of_any_size_and_mode_make_batches_with_no_path(tmp_path):
    rng = np.random.default_rng(0)
    for number in range(30):
        (folder := tmp_path / "photos" / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        picture = Image.fromarray(rng.integers(256, size=(24, 24 + number, 3), dtype=np.uint8))
        picture.convert(["RGB", "L", "P"][number % 3]).save(folder / f"{number}.png")
    split(tmp_path / "photos", per_class=2, out=tmp_path / "s")
    loader = PairedLoader(*pair(tmp_path / "s"), batch_size=2, ratio=4, num_workers=1, multiprocessing_context="spawn")
    batch = next(iter(loader))
    assert all(isinstance(field, torch.Tensor) for field in batch)
    assert batch.x.shape == (2, 3, 24, 24) and batch.strong.shape == (8, 3, 24, 24)
    test = SplitDataset(tmp_path / "s", "test", size=16)
    assert test[0][0].shape == (3, 16, 16) and torch.equal(test[0][0], test[0][0])
    assert {label for _, label in SplitDataset(tmp_path / "s", "unlabeled", augment=False)} == {-1}


def test_a_data_set_with_targets_keeps_the_pools_targets_to_itself():
    class Own(torch.utils.data.TensorDataset):
        targets = torch.tensor(Y)

    data = Own(torch.tensor(X), Own.targets)
    made = split(data, per_class=2)
    weak, strong, position = SplitDataset(made, "unlabeled", weak=torch.Tensor.zero_, strong=torch.Tensor.neg_)[5]
    assert (weak, strong, position) == (0, -made.unlabeled.indices[5], 5)
    assert (data.tensors[0].numpy() == X).all()


def test_texts_go_to_the_users_views():
    made = split(pl.DataFrame({"text": [f"row {n}" for n in range(200)], "label": Y}), per_class=2)
    batch = next(iter(PairedLoader(*pair(made, weak=str.title, strong=str.upper), batch_size=2)))
    assert list(batch.strong) == [f"ROW {n}" for n in made.unlabeled.indices[batch.index]]
    with pytest.raises(InputError, match="your own weak="):
        SplitDataset(made, "labeled")[0]


@pytest.mark.parametrize("shape", [(16, 24), (16, 24, 3), (1, 1)])
def test_the_default_views(shape):
    torch.manual_seed(0)
    pixels = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
    picture, plain = Image.fromarray(pixels), torch.tensor(np.atleast_3d(pixels).transpose(2, 0, 1)) / 255
    assert torch.allclose(Plain()(picture), plain)
    strong = torch.stack([Strong(flip=True)(picture) for _ in range(200)])
    assert strong.shape[1:] == plain.shape and 0 <= strong.min() <= strong.max() <= 1 and strong.std(0).all()
    if shape != (1, 1):
        padded = torch.nn.functional.pad(plain, (3, 3, 2, 2), mode="reflect")
        shifts = torch.stack([padded[:, top : top + 16, left : left + 24] for top in range(5) for left in range(7)])
        gaps = torch.stack([(shifts - Weak()(picture)).abs().amax((1, 2, 3)) for _ in range(400)]).min(1)
        assert gaps.values.max() < 1e-6 and len(gaps.indices.unique()) == 35


def test_mistakes_are_named(tmp_path):
    made = split(X, Y, per_class=2, out=tmp_path)
    labeled, unlabeled = pair(made)
    for call, message in (
        (lambda: SplitDataset(tmp_path, "val"), "Pass the source"),
        (lambda: SplitDataset(tmp_path, "val", X[::-1]), "changed"),
        (lambda: PairedLoader(labeled, SplitDataset(made, "test")), "'unlabeled'"),
        (lambda: PairedLoader(labeled, pair(split(X, Y, per_class=2, seed=1))[1]), "different splits"),
        (lambda: PairedLoader(labeled, unlabeled, world_size=2), "pass a rank"),
        (lambda: PairedLoader(labeled, unlabeled, ratio=0), "1 or more"),
    ):
        with pytest.raises(InputError, match=message):
            call()


def test_weights_play_down_over_predicted_classes():
    predicted = torch.tensor([0] * 6 + [1] * 2)
    assert class_weights(predicted, 4).tolist() == pytest.approx([1 / 3, 1, 1, 1])
    assert class_weights(predicted, [0.75, 0.25]).tolist() == [1, 1]
    weights = sample_weights(predicted, torch.tensor([1.0, 0.5] * 4), 2)
    assert weights.tolist() == pytest.approx([2 / 3, 2 / 3 * np.exp(-0.5)] * 3 + [1, np.exp(-0.5)])
    with pytest.raises(InputError, match="from 0 to 1"):
        class_weights([2], 2)
