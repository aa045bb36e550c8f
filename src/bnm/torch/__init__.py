"""PyTorch's side of a split: views of its rows, paired batches, loss weights, and a module as a run's student."""

from importlib.util import find_spec

from bnm.errors import install

if find_spec("torch") is None:
    raise ModuleNotFoundError(f"bnm.torch needs PyTorch. {install('torch')}", name="torch")

from bnm.torch.dataset import SplitDataset
from bnm.torch.loader import Batch, PairedLoader
from bnm.torch.student import Student
from bnm.torch.transforms import Plain, Strong, Weak
from bnm.torch.weights import class_weights, sample_weights

__all__ = [
    "Batch",
    "PairedLoader",
    "Plain",
    "SplitDataset",
    "Strong",
    "Student",
    "Weak",
    "class_weights",
    "sample_weights",
]
