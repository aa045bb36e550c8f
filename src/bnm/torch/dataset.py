"""One subset of a split as a PyTorch data set."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import torch
from PIL import Image
from scipy import sparse

from bnm.datasets.index import read_split
from bnm.datasets.parts import CLASSIFICATION, SUBSETS
from bnm.datasets.source import MAIN, Source, rows_of
from bnm.datasets.subsets import Split
from bnm.encode.pictures import open_picture
from bnm.errors import InputError
from bnm.io.tables import reading
from bnm.torch.transforms import Plain, Strong, Weak

# Picture files must share a size to be batched. They keep the first one's short side, up to the usual size of models.
LARGEST_SIDE = 224


class SplitDataset(torch.utils.data.Dataset):
    """Items are `(weak view, class id)` for "labeled", `(weak view, strong view, position)` for "unlabeled", and
    `(plain view, class id)` for "val" and "test". With `augment=False` every subset gives the last form, where the
    pool's class id is -1. No item holds a path or an id.

    A view is any callable. It gets a PIL picture, a text, a vector, or a table's row as a dict. `data` is the source,
    if the split cannot name it; `size` and `flip` are for the default views.
    """

    def __init__(
        self,
        split: str | Path | Split,
        subset: str,
        data: Any = None,
        *,
        weak: Callable[[Any], Any] | None = None,
        strong: Callable[[Any], Any] | None = None,
        plain: Callable[[Any], Any] | None = None,
        augment: bool = True,
        size: int | None = None,
        flip: bool = False,
    ) -> None:
        split = read_split(split)
        if subset not in SUBSETS:
            raise InputError(f"subset is {subset!r}. Choose one of {', '.join(map(repr, SUBSETS))}.")
        if split.task != CLASSIFICATION:
            raise InputError(f"This split is for {split.task}. Export it as coco or voc for that task's own loaders.")
        own, source = split.subsets[subset], rows_of(split, data)
        kept = own.labels >= 0 if subset != "unlabeled" else np.ones(len(own), bool)
        self.subset, self.classes, self.digest = subset, split.classes, split.digest
        self.labels = own.labels[kept] if subset != "unlabeled" else np.full(len(own), -1)
        self.weights = None if subset != "unlabeled" or split.scenes is None else split.scenes["weight"].to_numpy()
        """If the pool is balanced by scene, each row's sampling weight."""
        self._items = _Items(source, source.find(own.ids)[kept])
        if size is None and source.rows["picture"].count() and not (weak and strong and plain):
            size = min(*_Items(source, source.find(split.labeled.ids[:1]))[0].size, LARGEST_SIDE)
        self.weak, self.strong = weak or Weak(size, flip), strong or Strong(size, flip)
        self.plain = plain or Plain(size)
        self.augment = augment and subset in ("labeled", "unlabeled")

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, position: int) -> tuple[Any, ...]:
        label, item = int(self.labels[position]), self._items[position]
        if self.augment and self.subset == "unlabeled":
            return self.weak(_copied(item)), self.strong(item), int(position) % len(self)
        return (self.weak if self.augment else self.plain)(item), label


class _Items:
    """Some rows' contents, held without polars, whose threads do not survive the fork of a worker."""

    def __init__(self, source: Source, rows: np.ndarray) -> None:
        chosen = source.take(rows)
        self.parts, self.positions = chosen.rows["part"].to_numpy().astype(str), chosen.rows["position"].to_numpy()
        self.held = {key: part.dataset if part.pixels is None else part.pixels for key, part in source.parts.items()}
        self.paths: np.ndarray | None = None
        self.values: Any = None
        if source.rows["picture"].count():
            # One block of bytes: a list of strings would be copied page by page into every worker.
            self.paths = np.array([(path or "").encode() for path in chosen.rows["picture"]])
        elif self.held[MAIN] is None:
            self.values = table = chosen.features()[0]
            if isinstance(table, pl.DataFrame) and all(kind.is_numeric() for kind in table.dtypes):
                self.values = table.to_numpy()
            elif isinstance(table, pl.DataFrame):
                self.values = table.to_series().to_list() if table.width == 1 else table.to_dicts()

    def __getitem__(self, position: int) -> Any:
        if self.paths is not None:
            with reading(path := Path(self.paths[position].decode())):
                return open_picture(path)
        if self.values is not None:
            return (
                self.values[[position]].toarray()[0] if sparse.issparse(self.values) else _copied(self.values[position])
            )
        held = self.held[self.parts[position]]
        item = held[int(self.positions[position])]
        # A data set gives its target too, which must not reach the model.
        return Image.fromarray(item) if isinstance(held, np.ndarray) else _copied(item[0])


def _copied(item: Any) -> Any:
    """A view may work in place."""
    return item.clone() if isinstance(item, torch.Tensor) else item.copy() if hasattr(item, "copy") else item
