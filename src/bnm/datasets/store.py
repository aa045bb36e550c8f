"""Pseudo-labels on disk: one `.npy` file for each refresh, tied to its split."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np

from bnm.datasets.index import read_split
from bnm.datasets.monitor import (
    STALL_REFRESHES,
    THRESHOLD,
    EpochStats,
    Schedule,
    even_entropy,
    threshold_factors,
    warnings_of,
)
from bnm.datasets.pages import render
from bnm.datasets.parts import CLASSIFICATION
from bnm.datasets.source import MAIN
from bnm.datasets.subsets import Split
from bnm.errors import InputError, first_few
from bnm.io.atomic import refuse_inside, writing
from bnm.io.versions import damaged, refuse_newer

FORMAT, VERSION = "bnm-pseudo-labels", 1
TITLE = re.compile(rf"{FORMAT} (\d+) ?(.*)")
FOLDER = "pseudo_labels"
FILE = re.compile(r"epoch_(0|[1-9]\d*)\.npy")
# Half-precision softmax misses a sum of 1 by about this much.
SUM_ERROR = 0.02


class PseudoLabelStore:
    """A class and a confidence for each unlabelled row of `split`, in the order of `unlabeled.txt`, by epoch.

    `folder` is `pseudo_labels/` in the split's, unless given. `threshold` is one number, one for each class, or a
    mapping from class names. `priors` is the pool's class shares, if they are not those of the labelled rows.
    """

    def __init__(
        self,
        split: str | Path | Split,
        folder: str | Path | None = None,
        *,
        threshold: float | Sequence[float] | Mapping[str, float] = THRESHOLD,
        priors: Sequence[float] | None = None,
        schedule: Schedule | None = None,
    ) -> None:
        self.split, self.schedule = read_split(split), schedule or Schedule()
        if self.split.task != CLASSIFICATION or not len(self.split.unlabeled):
            raise InputError(f"The store needs unlabelled rows with one class each, but this is {self.split}.")
        if folder is None and self.split.folder is None:
            raise InputError("This split was not written to a folder, so the store needs a folder of its own.")
        self.folder = Path(folder or Path(str(self.split.folder), FOLDER))
        refuse_inside(self.folder, [Path(self.split.header[MAIN])] if MAIN in self.split.header else [])
        self.threshold = self._by_class(threshold, "threshold")
        shares = self.split.label_counts() if priors is None else self._by_class(priors, "priors")
        if not shares.any():
            raise InputError("The classes' expected shares are all 0. Pass priors with some above 0.")
        self.priors = shares / shares.sum()
        # A field's title is saved in the file's header, so the tie is written and replaced with the data itself.
        title = f"{FORMAT} {VERSION} {self.split.digest}"
        self._dtype = np.dtype([((title, "class"), "<i4"), ("confidence", "<f4")])

    @property
    def epochs(self) -> list[int]:
        """The epochs that have a file, ascending."""
        return sorted(int(match[1]) for path in self.folder.glob("*.npy") if (match := FILE.fullmatch(path.name)))

    def due(self, epoch: int, scores: Sequence[float] = ()) -> bool:
        """Whether to refresh after `epoch`, given the validation `scores` so far."""
        earlier = [done for done in self.epochs if done < epoch]
        return not earlier or epoch - earlier[-1] >= self.schedule.interval(scores)

    def write(self, epoch: int, predicted: Any, confidence: Any = None) -> Path:
        """Store class ids (n,) with their `confidence` (n,), or else probabilities (n, classes). Tensors will do."""
        path, n, classes = self._path(epoch), len(self.split.unlabeled), len(self.split.classes)
        if later := [done for done in self.epochs if done > epoch]:
            raise InputError(
                f"{self.folder} holds the later epochs {first_few(later)}, from an earlier training. Call "
                f"clear(since={epoch}) first, or choose another folder."
            )
        if self.epochs:
            self.read()
        predicted = as_array(predicted)
        if confidence is None:
            if predicted.shape != (n, classes) or not (np.abs(predicted.sum(axis=1) - 1) <= SUM_ERROR).all():
                raise InputError(
                    f"Pass probabilities of shape {(n, classes)} whose rows sum to 1, or class ids with their "
                    f"confidence. This has shape {predicted.shape}; logits need a softmax."
                )
            predicted, confidence = predicted.argmax(axis=1), predicted.max(axis=1)
        confidence = as_array(confidence)
        if predicted.shape != (n,) or confidence.shape != (n,):
            shapes = f"{predicted.shape} and {confidence.shape}"
            raise InputError(f"The split has {n:,} unlabelled rows, but classes and confidence have shapes {shapes}.")
        if predicted.dtype.kind not in "iu" or not 0 <= predicted.min() <= predicted.max() < classes:
            raise InputError(
                f"Class ids must be integers from 0 to {classes - 1}, not {first_few(np.unique(predicted))}."
            )
        if not 0 <= confidence.min() <= confidence.max() <= 1:
            raise InputError(f"Confidence must lie from 0 to 1, not from {confidence.min()} to {confidence.max()}.")
        entries = np.empty(n, self._dtype)
        entries["class"], entries["confidence"] = predicted, confidence
        with writing(path) as file:
            np.save(file, entries)
        return path

    def read(self, epoch: int | None = None) -> np.ndarray:
        """The epoch's entries, or the latest's: a read-only memory map with the fields `class` and `confidence`."""
        if epoch not in (None, *self.epochs) or not self.epochs:
            wanted = "any epoch" if epoch is None else f"epoch {epoch}"
            raise InputError(f"{self.folder} has no pseudo-labels for {wanted}. Write them first.")
        epoch = self.epochs[-1] if epoch is None else epoch
        path = self._path(epoch)
        try:
            entries = np.lib.format.open_memmap(path, mode="r")
        except (ValueError, EOFError, SyntaxError, TokenError):
            raise damaged(path, f"Call clear(since={epoch}), and write that epoch again.") from None
        title = next(filter(None, (TITLE.match(str(key)) for key in entries.dtype.fields or ())), None)
        if not title:
            raise InputError(f"{path} was not written by this store, so its split is unknown. Move it away.")
        refuse_newer(path, int(title[1]), VERSION)
        if title[2] != self.split.digest or len(entries) != len(self.split.unlabeled):
            raise InputError(f"{path} is stale: it was written for another split. Call clear(), or use another folder.")
        return entries

    def clear(self, since: int = 0) -> None:
        """Delete the files from epoch `since` on, the latest first, so that an interruption leaves no gap."""
        for epoch in reversed(self.epochs):
            if epoch >= since:
                self._path(epoch).unlink()

    def thresholds(self, epoch: int | None = None) -> np.ndarray:
        """(classes,) the store's thresholds, lowered for the classes that lagged at `epoch`."""
        entries = self.read(epoch)
        confident = np.bincount(entries["class"][self.accepted(epoch)], minlength=len(self.priors))
        return self.threshold * threshold_factors(confident, self.priors)

    def accepted(self, epoch: int | None = None, threshold: Any = None) -> np.ndarray:
        """(n,) whether each row's confidence reaches its class's threshold: the store's, or the one given."""
        entries = self.read(epoch)
        limits = self.threshold if threshold is None else self._by_class(threshold, "threshold")
        return np.asarray(entries["confidence"] >= limits.astype(np.float32)[entries["class"]])

    def stats(self, epoch: int | None = None) -> EpochStats:
        """The monitors of one epoch, or of the latest."""
        entries = self.read(epoch)
        shares = np.bincount(entries["class"], minlength=len(self.priors)) / len(entries)
        mean, accepted = float(entries["confidence"].mean(dtype=np.float64)), float(self.accepted(epoch).mean())
        return EpochStats(self.epochs[-1] if epoch is None else epoch, mean, even_entropy(shares), accepted, shares)

    def history(self) -> list[EpochStats]:
        return [self.stats(epoch) for epoch in self.epochs]

    def warnings(self) -> list[str]:
        """Sentences on a collapse or a stall at the latest epoch. Empty if all is well."""
        recent = [self.stats(epoch) for epoch in self.epochs[-STALL_REFRESHES:]]
        return warnings_of(recent, self.priors, self.split.classes)

    def plot(self, path: str | Path | None = None) -> Path:
        """Draw the monitors by epoch as SVG, by default into `monitor.svg` in the store's folder."""
        self.read()
        path = Path(path or self.folder / "monitor.svg")
        if path.suffix.lower() != ".svg":
            raise InputError(f"The plot is SVG, so its name must end in .svg, not {path.name!r}.")
        with writing(path) as file:
            file.write(render("monitor.svg", history=self.history()).encode())
        return path

    def _path(self, epoch: int) -> Path:
        if not FILE.fullmatch(name := f"epoch_{epoch}.npy"):
            raise InputError(f"epoch must be a whole number from 0, not {epoch!r}.")
        return self.folder / name

    def _by_class(self, values: Any, name: str) -> np.ndarray:
        classes = self.split.classes
        if isinstance(values, Mapping):
            named = {str(key): value for key, value in values.items()}
            if unknown := [key for key in named if key not in classes]:
                raise InputError(f"{name} names {first_few(unknown)}, but the classes are {first_few(classes)}.")
            values = [named.get(key, THRESHOLD if name == "threshold" else 0) for key in classes]
        array = as_array(values).astype(np.float64)
        if array.shape not in ((), (len(classes),)) or not ((array >= 0) & (array <= 1)).all():
            raise InputError(f"{name} must lie from 0 to 1, for each of the {len(classes)} classes, not {values!r}.")
        return np.broadcast_to(array, len(classes))


def as_array(values: Any) -> np.ndarray:
    """An array of the values, which may be a tensor on any device."""
    if hasattr(values, "detach"):
        values = (values.float() if values.is_floating_point() else values).detach().cpu().numpy()
    return np.asarray(values)
