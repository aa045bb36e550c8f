"""A PyTorch module behind scikit-learn's interface, so that it can be the student of a run."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from bnm.errors import InputError, first_few
from bnm.graph.threads import blocks

# A few hundred rows give few steps an epoch, too few for AdamW to move the weights.
FEWEST_STEPS = 300


class Student(ClassifierMixin, BaseEstimator):
    """Trains a copy of `module`, which maps float rows (batch, d) to logits (batch, classes), by AdamW.

    The trained copy is `module_`. `embed` gives the input of the module's last `Linear` layer; or the output of the
    submodule named `layer`; or the module's own method `embed`, if it has one. `random_state` is the run's seed,
    or else 0, unless it is given.
    """

    def __init__(
        self,
        module: torch.nn.Module,
        *,
        epochs: int = 20,
        batch_size: int = 128,
        lr: float = 3e-3,
        weight_decay: float = 0.01,
        layer: str | None = None,
        device: str = "cpu",
        random_state: int | None = None,
    ) -> None:
        self.module, self.layer, self.device, self.random_state = module, layer, device, random_state
        self.epochs, self.batch_size, self.lr, self.weight_decay = epochs, batch_size, lr, weight_decay

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> "Student":
        """Minimise the weighted cross-entropy, from the weights that `module` has."""
        X = _rows(X)
        self.classes_, codes = np.unique(y, return_inverse=True)
        weights = np.ones(len(codes)) if sample_weight is None else np.asarray(sample_weight, np.float64)
        if not X.shape[0] == len(codes) == len(weights) or not (weights >= 0).all() or not weights.any():
            raise InputError("X, y and sample_weight must have the same length, with weights from 0 and some above.")
        if min(self.epochs, self.batch_size) < 1:
            raise InputError(f"epochs and batch_size must be 1 or more, not {self.epochs} and {self.batch_size}.")
        rows = np.flatnonzero(weights)
        targets = torch.tensor(codes, device=self.device)
        scale = torch.tensor(weights / weights[rows].mean(), dtype=torch.float32, device=self.device)
        # Batches of even size: a last one of a single row would break batch normalisation.
        batches = max(len(rows) // self.batch_size, 1)
        epochs = max(self.epochs, -(-FEWEST_STEPS // batches))
        seed = self.random_state or 0
        rng, device = np.random.default_rng(seed), torch.device(self.device)
        with torch.random.fork_rng([device] if device.type == "cuda" else []), torch.enable_grad():
            torch.default_generator.manual_seed(seed)
            if device.type == "cuda":
                with torch.cuda.device(device):
                    torch.cuda.manual_seed(seed)
            self.module_ = copy.deepcopy(self.module).to(device)
            self._columns = self._match_outputs(X)
            optimiser = torch.optim.AdamW(self.module_.parameters(), self.lr, weight_decay=self.weight_decay)
            schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, epochs * batches)
            self.module_.train()
            for _ in range(epochs):
                for batch in np.array_split(rng.permutation(rows), batches):
                    logits = self.module_(self._tensor(X[batch]))[:, self._columns]
                    losses = torch.nn.functional.cross_entropy(logits, targets[batch], reduction="none")
                    loss = (losses * scale[batch]).mean()
                    optimiser.zero_grad()
                    loss.backward()
                    optimiser.step()
                    schedule.step()
                if not loss.isfinite():
                    raise InputError(f"The student's loss became {loss.item()}. Lower lr, or scale the features.")
        self.module_.eval()
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """(n, classes), in the order of `classes_`."""
        return self._apply(lambda rows: self.module_(rows)[:, self._columns].softmax(dim=1), X)

    def predict(self, X: Any) -> np.ndarray:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]

    def embed(self, X: Any) -> np.ndarray:
        """(n, d) the trained module's own features."""
        check_is_fitted(self)
        own = getattr(self.module_, "embed", None)
        # A submodule of that name is usually the first layer, not the features.
        if self.layer is None and callable(own) and not isinstance(own, torch.nn.Module):
            return self._apply(own, X)
        named = dict(self.module_.named_modules())
        if self.layer is not None and self.layer not in named:
            raise InputError(f"layer {self.layer!r} is not in the module, which has {first_few(list(named)[1:])}.")
        linear = [part for part in named.values() if isinstance(part, torch.nn.Linear)]
        seen: list[torch.Tensor] = []
        hooks = [
            part.register_forward_hook(lambda _, given, made: seen.append(given[0] if self.layer is None else made))
            for part in (linear if self.layer is None else [named[self.layer]])
        ]

        def features(rows: torch.Tensor) -> torch.Tensor:
            seen.clear()
            logits = self.module_(rows)
            return seen[-1] if seen else logits

        try:
            return self._apply(features, X)
        finally:
            for hook in hooks:
                hook.remove()

    def _match_outputs(self, X: Any) -> list[int]:
        """The output of each class. Integer classes may leave some outputs unused."""
        try:
            with torch.no_grad():
                shape = tuple(self.module_.eval()(self._tensor(X[:2])).shape)
        except (RuntimeError, ValueError) as error:
            raise InputError(f"The student's module cannot take rows of shape {X.shape[1:]}: {error}") from None
        classes = self.classes_
        if len(shape) == 2 and shape[1] == len(classes):
            return list(range(len(classes)))
        if len(shape) == 2 and classes.dtype.kind in "iu" and 0 <= classes[0] <= classes[-1] < shape[1]:
            return classes.tolist()
        raise InputError(f"The student's module gives shape {shape[1:]} a row, but there are {len(classes)} classes.")

    def _apply(self, function: Callable[[torch.Tensor], torch.Tensor], X: Any) -> np.ndarray:
        check_is_fitted(self)
        X = _rows(X)
        with torch.no_grad():
            parts = [function(self._tensor(X[block])).flatten(1).cpu() for block in blocks(X.shape[0], self.batch_size)]
        return torch.cat(parts).float().numpy()

    def _tensor(self, rows: Any) -> torch.Tensor:
        return torch.tensor(rows.toarray() if sparse.issparse(rows) else rows, dtype=torch.float32, device=self.device)


def _rows(X: Any) -> Any:
    rows = X.tocsr() if sparse.issparse(X) else np.asarray(X, np.float32 if hasattr(X, "columns") else None)
    if rows.ndim < 2 or not rows.shape[0] or rows.dtype.kind not in "biuf":
        raise InputError(f"A neural student takes rows of numbers, not {rows.dtype} of shape {rows.shape}.")
    return rows
