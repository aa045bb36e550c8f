"""A split as the data of a run."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from bnm.datasets.index import FILES, read_split
from bnm.datasets.parts import CLASSIFICATION
from bnm.datasets.source import Source, rows_of
from bnm.datasets.subsets import Split
from bnm.errors import InputError
from bnm.io import Dataset, Labels, ReadOptions
from bnm.io.labels import WHOLE_NUMBER
from bnm.io.tables import Table


def read_split_dataset(path: str | Path, options: ReadOptions | None = None) -> Dataset:
    """The labelled and unlabelled rows of the split in `path`, with "val" and "test" in `held_out` if they have rows.

    Labels come from the index files alone, so those that the source holds for the pool stay hidden.
    """
    split = read_split(path)
    return split_dataset(split, rows_of(split), options)


def split_dataset(split: Split, source: Source, options: ReadOptions | None = None) -> Dataset:
    """As `read_split_dataset`. Of the `options`, only those that say what cells mean are used."""
    options, own = options or ReadOptions(), source.options.read
    if split.task != CLASSIFICATION:
        raise InputError(f"This split is for {split.task}, and a run needs one class a row. Export it as coco or voc.")
    if options.labels:
        raise InputError("A split's labels are fixed, so --labels does not apply. Add some with `bnm grow`.")
    for flag in ("id", "label", "group", "no_label", "classes"):
        if getattr(options, flag) and getattr(options, flag) != getattr(own, flag):
            raise InputError(f"The split has fixed its {flag.replace('_', '-')}. Leave out that flag, or split again.")
    chosen = {
        flag: getattr(options, flag) or getattr(own, flag) for flag in ("text", "image", "decimal", "date_format")
    }
    features, encoding = source.features(replace(own, **chosen, use={**own.use, **options.use}))
    names = np.array(split.classes)
    if all(WHOLE_NUMBER.fullmatch(name) and name == str(int(float(name))) for name in split.classes):
        names = names.astype(np.int64)
    classes, codes = np.unique(names, return_inverse=True)
    inputs = (split.folder, *(split.folder / name for name in FILES)) if split.folder else ()

    def dataset(rows: np.ndarray, labels: np.ndarray) -> Dataset:
        ids, groups = source.ids.gather(rows), source.rows["group"].gather(rows)
        return Dataset(
            ids=ids,
            features=features[rows],
            labels=Labels(np.append(codes, -1)[labels], classes),
            original=Table(features[rows] if isinstance(features, pl.DataFrame) else ids.to_frame()),
            inputs=(*inputs, *source.paths.values()),
            groups=groups if groups.count() else None,
            text=tuple(encoding.text or ()),
            image=tuple(encoding.image or ()),
            use=encoding.use,
        )

    labels = np.full(len(source), -1)
    labels[source.find(split.labeled.ids)] = split.labeled.labels
    training = np.union1d(source.find(split.labeled.ids), source.find(split.unlabeled.ids))
    held_out = {
        name: dataset(source.find(subset.ids)[scored], subset.labels[scored])
        for name, subset in (("val", split.val), ("test", split.test))
        if (scored := subset.labels >= 0).any()
    }
    return replace(dataset(training, labels[training]), held_out=held_out, notes=(f"Read a split: {split.counts}.",))
