import runpy
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_digits, make_moons

import bnm
from bnm.errors import InputError

torch = pytest.importorskip("torch", reason="needs the torch extra")
from torch import nn  # noqa: E402

from bnm.torch import Student  # noqa: E402

X, Y = make_moons(257, noise=0.1, random_state=0)


@pytest.fixture(autouse=True)
def one_thread():
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    yield
    torch.set_num_threads(before)


def network(outputs=2):
    return nn.Sequential(nn.Linear(2, 32), nn.BatchNorm1d(32), nn.ReLU(), nn.Dropout(0.1), nn.Linear(32, outputs))


def test_a_clone_learns_the_same_and_leaves_the_module_alone():
    module, names = network(), np.array(["up", "down"])[Y]
    weights, state = module[0].weight.clone(), torch.get_rng_state()
    first = Student(module, lr=0.02).fit(X, names)
    second = clone(first, safe=False).fit(sparse.csr_array(X), names)
    assert first.score(X, names) > 0.97 and np.array_equal(first.predict_proba(X), second.predict_proba(X))
    assert torch.equal(module[0].weight, weights) and torch.equal(torch.get_rng_state(), state)
    hidden = first.module_[:4](torch.tensor(X, dtype=torch.float32)).detach().numpy()
    assert first.embed(X) == pytest.approx(hidden, abs=1e-5)
    assert first.set_params(layer="0").embed(X).min() < 0


def test_sample_weights_set_the_odds():
    student = Student(nn.Linear(2, 5), lr=0.05).fit(np.zeros((100, 2)), [1, 3] * 50, [1, 4] * 50)
    assert student.predict_proba(np.zeros((1, 2)))[0] == pytest.approx([0.2, 0.8], abs=0.01)


@pytest.mark.parametrize(
    ("module", "rows", "message"),
    [(network(1), X, "2 classes"), (nn.Linear(3, 2), X, "cannot take rows"), (network(), ["a"] * 257, "numbers")],
)
def test_a_module_that_does_not_fit(module, rows, message):
    with pytest.raises(InputError, match=message):
        Student(module).fit(rows, Y)


def test_the_fixmatch_example_trains(tmp_path):
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples/fixmatch.py"))
    digits = load_digits(n_class=3)
    made = bnm.split((digits.images * 15).astype(np.uint8), digits.target, per_class=10, out=tmp_path)
    assert example["train"](made, epochs=12, seed=0) > 0.7
    assert (tmp_path / "pseudo_labels/epoch_5.npy").exists() and (tmp_path / "pseudo_labels/monitor.svg").exists()


def test_a_bare_module_is_the_student_of_a_run():
    given = np.where(np.arange(len(Y)) < 30, Y, -1)
    result = bnm.run(X, given, student=network())
    assert (result.labels == Y).mean() > 0.85
    assert isinstance(result.student, Student) and result.student.embed(X).shape == (257, 32)
