"""Weights for the loss on pseudo-labels, which play down the classes that a model predicts too often."""

from typing import Any

import numpy as np
import torch

from bnm.datasets.store import as_array
from bnm.errors import InputError
from bnm.learn.selection import soft_weights


def class_weights(predicted: Any, priors: Any) -> torch.Tensor:
    """(classes,) min(1, expected share / predicted share), from the pool's `predicted` class ids (n,).

    `priors` is the expected shares or counts, or the number of classes for even shares.
    """
    predicted, expected = as_array(predicted), as_array(priors).astype(np.float64)
    expected = expected if expected.ndim else np.ones(int(expected))
    if expected.ndim != 1 or not (expected >= 0).all() or not expected.any():
        raise InputError(f"priors must be a number of classes, or a share from 0 for each, not {priors!r}.")
    if (
        predicted.ndim != 1
        or predicted.dtype.kind not in "iu"
        or ((predicted < 0) | (predicted >= len(expected))).any()
    ):
        raise InputError(f"predicted must be one class id from 0 to {len(expected) - 1} for each row.")
    counts, due = np.bincount(predicted, minlength=len(expected)), expected / expected.sum() * len(predicted)
    return torch.tensor(np.divide(due, counts, out=np.ones(len(due)), where=counts > due), dtype=torch.float32)


def sample_weights(predicted: Any, confidence: Any, priors: Any) -> torch.Tensor:
    """(n,) each row's class weight, times SoftMatch's weight for its `confidence` (n,)."""
    by_class, predicted, confidence = class_weights(predicted, priors), as_array(predicted), as_array(confidence)
    if confidence.shape != predicted.shape or not np.isfinite(confidence).all():
        raise InputError(f"confidence must be a finite number for each of the {len(predicted):,} rows.")
    return torch.tensor(by_class.numpy()[predicted] * soft_weights(confidence), dtype=torch.float32)
