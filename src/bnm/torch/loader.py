"""Batches of labelled and unlabelled rows together."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils.data import DataLoader, default_collate

from bnm.errors import InputError
from bnm.torch.dataset import SplitDataset

# FixMatch's.
BATCH, RATIO = 64, 7
LABELED, UNLABELED, VIEWS = range(3)


class Batch(NamedTuple):
    """Weak views `x` of labelled rows with their class ids `y`, and two views of the pool's rows at `index`."""

    x: Any
    y: torch.Tensor
    weak: Any
    strong: Any
    index: torch.Tensor


class PairedLoader:
    """Each step gives `batch_size` labelled rows and `ratio` times as many unlabelled ones, on each rank.

    An epoch is one pass over the pool, shared out among the ranks, unless `steps` sets its length; the labelled rows
    go round as often as needed. A batch depends only on the seed, epoch, step and rank, not on the workers. `rank` and
    `world_size` come from `torch.distributed` unless given. Other keywords go to `DataLoader`.
    """

    def __init__(
        self,
        labeled: SplitDataset,
        unlabeled: SplitDataset,
        batch_size: int = BATCH,
        ratio: float = RATIO,
        *,
        steps: int | None = None,
        seed: int = 0,
        rank: int | None = None,
        world_size: int | None = None,
        **options: Any,
    ) -> None:
        for name, dataset in (("labeled", labeled), ("unlabeled", unlabeled)):
            if getattr(dataset, "subset", None) != name or not dataset.augment or not len(dataset):
                raise InputError(f"{name} must be a SplitDataset of {name!r}, with rows and with augment=True.")
        if labeled.digest != unlabeled.digest:
            raise InputError(
                "labeled and unlabeled come from different splits, so one could hold the other's test rows."
            )
        distributed = torch.distributed.is_available() and torch.distributed.is_initialized()
        if world_size is None:
            world_size = torch.distributed.get_world_size() if distributed else 1
        if rank is None:
            rank = torch.distributed.get_rank() if distributed else 0 if world_size == 1 else -1
        if not 0 <= rank < world_size:
            raise InputError(f"With world_size={world_size}, pass a rank from 0 to {world_size - 1}.")
        sizes = batch_size, round(batch_size * ratio)
        if min(sizes) < 1 or (steps is not None and steps < 1) or seed < 0:
            raise InputError(
                f"batch_size, batch_size × ratio and steps must be 1 or more, and seed 0 or more, not {batch_size}, "
                f"{sizes[1]}, {steps} and {seed}."
            )
        self.epoch = 0
        """The next epoch. It rises by one with every pass."""
        steps = steps or -(-len(unlabeled) // (sizes[1] * world_size))
        self._plan = _Plan(labeled, unlabeled, sizes, steps, seed, rank, world_size)
        # With a generator of its own, the DataLoader leaves the global one alone.
        options = {"generator": torch.Generator(), **options}
        steps_of = _Steps(labeled, unlabeled, options.pop("collate_fn", default_collate))
        self._loader = DataLoader(steps_of, batch_size=None, sampler=self._plan, collate_fn=Batch._make, **options)

    def set_epoch(self, epoch: int) -> None:
        """Make `epoch` the next, as when resuming."""
        self.epoch = epoch

    def __len__(self) -> int:
        return len(self._plan)

    def __iter__(self) -> Iterator[Batch]:
        self._plan.epoch, self.epoch = self.epoch, self.epoch + 1
        return iter(self._loader)


class _Plan:
    """Each step's rows and the seed of its views. It runs in the main process, which alone knows the epoch."""

    def __init__(
        self,
        labeled: SplitDataset,
        unlabeled: SplitDataset,
        sizes: tuple[int, int],
        steps: int,
        seed: int,
        rank: int,
        world_size: int,
    ) -> None:
        self.datasets, self.sizes, self.steps = (labeled, unlabeled), sizes, steps
        self.seed, self.rank, self.world_size, self.epoch = seed, rank, world_size, 0

    def __len__(self) -> int:
        return self.steps

    def __iter__(self) -> Iterator[tuple[np.ndarray, np.ndarray, int]]:
        seeds = np.random.SeedSequence([self.seed, self.epoch, VIEWS, self.rank]).generate_state(self.steps)
        return zip(self._rows(LABELED), self._rows(UNLABELED), seeds.tolist(), strict=True)

    def _rows(self, side: int) -> np.ndarray:
        """(steps, size): this rank's share of a stream that is the same on every rank."""
        dataset, total = self.datasets[side], self.steps * self.world_size * self.sizes[side]
        rng = np.random.default_rng([self.seed, self.epoch, side])
        if dataset.weights is None:
            rounds = np.tile(np.arange(len(dataset)), (-(-total // len(dataset)), 1))
            stream = rng.permuted(rounds, axis=1).ravel()[:total]
        else:
            stream = rng.choice(len(dataset), total, p=dataset.weights / dataset.weights.sum())
        return stream.reshape(self.steps, self.world_size, -1)[:, self.rank]


class _Steps(torch.utils.data.Dataset):
    """Makes a whole batch from a step of the plan."""

    def __init__(self, labeled: SplitDataset, unlabeled: SplitDataset, collate: Any) -> None:
        self.labeled, self.unlabeled, self.collate = labeled, unlabeled, collate

    def __getitem__(self, step: tuple[np.ndarray, np.ndarray, int]) -> tuple[Any, ...]:
        given, pool, seed = step
        with _seeded(seed):
            first, second = [self.labeled[row] for row in given], [self.unlabeled[row] for row in pool]
            return (*self.collate(first), *self.collate(second))


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """Seed the three global generators that a user's view may draw from, and put them back afterwards."""
    # ruff: disable[NPY002]
    states = random.getstate(), np.random.get_state(), torch.get_rng_state()
    random.seed(seed)
    np.random.seed(seed)
    torch.default_generator.manual_seed(seed)
    try:
        yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])
        torch.set_rng_state(states[2])
    # ruff: enable[NPY002]
