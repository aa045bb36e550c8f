"""A label store's answers, laid over the labels that files give."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from bnm.errors import first_few
from bnm.io.identity import Identity
from bnm.io.labels import Labels, label_key, parse_labels
from bnm.io.options import ReadOptions
from bnm.io.store import Store, is_store, store_path


def open_store(data: Path, identity: Identity, options: ReadOptions, create: bool = False) -> Store | None:
    """The data's own store. One that `--store` names must exist, unless it is to be made."""
    path = store_path(data, options)
    if path is None or not (create or options.store or path.exists()):
        return None
    store = Store(path, identity, create)
    if options.store is None and not any(path.resolve() == Path(named).resolve() for named in options.labels):
        store.refuse_other_data()
    return store


def with_stores(
    labels: Labels, data: Path | None, identity: Identity, options: ReadOptions
) -> tuple[Labels, list[Path]]:
    """The labels once the stores in `--labels`, and last the data's own, have had their say; and those stores."""
    stores = [Store(Path(path), identity) for path in options.labels if is_store(path)]
    if data is not None and (own := open_store(data, identity, options)):
        stores = [*(store for store in stores if not store.path.samefile(own.path)), own]
    for store in stores:
        labels = with_store(labels, store, options)
    return labels, [store.path for store in stores]


def with_store(labels: Labels, store: Store, options: ReadOptions) -> Labels:
    return with_answers(labels, store.labels(), store.identity, options, store.notes())


def with_answers(
    labels: Labels, answers: Mapping[int, str], identity: Identity, options: ReadOptions, notes: list[str]
) -> Labels:
    """`labels` with `answers` by row in their place. An answer may bring a new class, even beside declared ones."""
    if not answers:
        return replace(labels, notes=(*labels.notes, *notes))
    rows, codes = np.fromiter(answers, int), labels.codes.copy()
    names = [str(name) for name in labels.classes.tolist()]
    usual = {label_key(name): name for name in names}
    spelling = {
        text: text if text in names else usual.setdefault(label_key(text), text)
        for text in dict.fromkeys(answers.values())
    }
    places = {name: place for place, name in enumerate(dict.fromkeys([*names, *spelling.values()]))}
    codes[rows] = [places[spelling[text]] for text in answers.values()]
    corrected = rows[(labels.codes[rows] >= 0) & (labels.codes[rows] != codes[rows])]
    if len(corrected):
        ids = first_few(identity.ids.gather(corrected), len(corrected))
        notes = [*notes, f"The label store corrects the labels of {ids}."]
    # A class whose every label was corrected, such as a misspelt one, is gone.
    used = set(np.unique(codes).tolist())
    kept = [name if options.classes or place in used else None for name, place in places.items()]
    parsed = parse_labels(
        kept, classes=options.classes and kept, no_label=options.no_label, minus_one_is_class=True, from_text=True
    )
    return Labels(np.append(parsed.codes, -1)[codes], parsed.classes, (*labels.notes, *notes))
