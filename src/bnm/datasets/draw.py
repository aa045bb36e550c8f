"""Draws the labelled rows from the training rows. Copies are drawn together, and after the rows that have none."""

from typing import Any

import numpy as np

from bnm.datasets.chance import LABELS, apportion, by_class, fill, shuffled
from bnm.datasets.holdout import held_in
from bnm.datasets.parts import CLASSIFICATION
from bnm.datasets.request import share_of
from bnm.datasets.source import Source
from bnm.errors import InputError, first_few

MEND = "Ask for another number, or pass --duplicates exact or none."


class Draw:
    """One seed's labelled sets of copies. Each call of `grow` adds to them, so smaller sizes lie inside larger ones."""

    def __init__(self, source: Source, sets: np.ndarray, training: np.ndarray, base: int, seed: int) -> None:
        """`training` (n,) marks the rows to draw from, and `base` is the number that a fraction is of."""
        self.source, self.sets, self.base = source, sets, base
        self.sizes = np.bincount(sets)
        self.held = held_in(source, sets)
        known = np.bincount(sets, source.known & training)
        if source.task == CLASSIFICATION:
            # Copies whose labels disagree stay in the pool. A copy with no label takes that of the others.
            eligible = (known > 0) & (np.diff(self.held.indptr) == 1)
            self.classes = np.append(self.held.indices, 0)[self.held.indptr[:-1]]
        else:
            eligible = known == self.sizes
        order = shuffled(len(self.sizes), seed, LABELS)
        order = order[eligible[order]]
        self.order = order[np.argsort(self.sizes[order] > 1, kind="stable")]
        self.taken = np.zeros(len(self.sizes), bool)

    def grow(self, kind: str, amount: Any, cap: int | None) -> np.ndarray:
        """(n,) the labelled rows, once they number `amount` of the `kind` per_class, fraction or budget; or all."""
        total = share_of(amount, self.base) if kind == "fraction" else amount
        if kind in ("fraction", "budget") and not 0 < total <= self.sizes[self.order].sum():
            raise InputError(
                f"--{kind} {amount} asks for {total:,} labels, but from 1 to {self.sizes[self.order].sum():,} can be "
                "had once val and test are set apart."
            )
        if kind == "all":
            self.taken[self.order] = True
        elif self.source.task == CLASSIFICATION:
            self._by_class(total, kind == "per_class", cap)
        elif cap is not None:
            raise InputError(f"--cap is for one class a row, not for {self.source.task}.")
        elif kind == "per_class":
            self._cover(total, thrifty=False)
        else:
            self._covering_total(total)
        return self.taken[self.sets]

    def _by_class(self, amount: int, each: bool, cap: int | None) -> None:
        names = self.source.classes
        members = by_class(self.order, self.classes, len(names))
        rows = np.array([self.sizes[own].sum() for own in members])
        most, largest = rows.copy(), rows.argmax()
        if cap is not None:
            most[largest] = min(most[largest], cap)
            if most.sum() < amount:
                raise InputError(
                    f"With at most {cap:,} of {names[largest]!r}, only {most.sum():,} of the {amount:,} labels can be "
                    f"had: the other classes have {most.sum() - most[largest]:,} rows. Raise --cap, or ask for fewer."
                )
        quotas = np.minimum(rows, amount) if each else apportion(amount, rows, most, one_each=True)
        # A set of copies that is larger than its class's quota is of no use, so other classes make up for it.
        fit = [self.sizes[own][self.sizes[own] <= quota].sum() for own, quota in zip(members, quotas, strict=True)]
        if not each and (fit < quotas).any() and all(fit) and np.minimum(most, fit).sum() >= amount:
            quotas = apportion(amount, rows, np.minimum(most, fit), one_each=True)
        for name, own, quota in zip(names, members, quotas, strict=True):
            chosen = _exactly(own[~self.taken[own]], self.sizes, quota - self.sizes[own[self.taken[own]]].sum())
            if chosen is None:
                raise InputError(
                    f"Class {name!r} cannot have exactly {quota:,} labels: copies stay together, and its rows come in "
                    f"sets of {first_few(np.sort(self.sizes[own])[::-1])}. {MEND}"
                )
            self.taken[chosen] = True

    def _cover(self, each: int, thrifty: bool) -> None:
        """Give every category `each` pictures, the rarest first. `thrifty` prefers pictures that serve several."""
        held = self.held[self.order]
        columns, counts = held.tocsc(), self.taken[self.order].astype(np.int64) @ held
        for category in np.argsort(np.diff(columns.indptr), kind="stable"):
            holders = np.sort(columns.indices[columns.indptr[category] : columns.indptr[category + 1]])
            holders = holders[~self.taken[self.order[holders]]]
            if thrifty:
                served = held[holders].sign() @ (counts < each) / self.sizes[self.order[holders]]
                holders = holders[np.argsort(-served, kind="stable")]
            for holder in holders:
                if counts[category] >= each:
                    break
                self.taken[self.order[holder]] = True
                counts += held[[holder]].toarray()[0]

    def _covering_total(self, total: int) -> None:
        before = self.taken.copy()
        for thrifty in (False, True):
            self.taken = before.copy()
            self._cover(1, thrifty)
            if (room := total - self.sizes[self.taken].sum()) >= 0:
                break
        else:
            rarest = [self.source.classes[c] for c in np.argsort(self.held.sum(axis=0)) if self.held[:, [c]].nnz]
            raise InputError(
                f"{total:,} labelled pictures were not enough for every category (the rarest are {first_few(rarest)}). "
                f"Ask for {total - room:,} or more."
            )
        chosen = _exactly(self.order[~self.taken[self.order]], self.sizes, room)
        if chosen is None:
            raise InputError(f"Exactly {total:,} pictures cannot be labelled while copies stay together. {MEND}")
        self.taken[chosen] = True


def _exactly(sets: np.ndarray, sizes: np.ndarray, wanted: int) -> np.ndarray | None:
    """Some of `sets` with `wanted` rows in all, of which as few as can be are copies. None if no choice adds up."""
    single, several = sets[sizes[sets] == 1], sets[sizes[sets] > 1]
    wanted, lacking = int(wanted), int(wanted) - len(single)
    if lacking <= 0:
        return single[:wanted]
    if sizes[chosen := fill(several, sizes, lacking)].sum() == lacking:
        return np.concatenate([single, chosen])
    # Bit t of sums[i] says that some of the first i sets hold t rows together.
    sums, within = [1], (1 << wanted + 1) - 1
    for size in sizes[several].tolist():
        sums.append((sums[-1] | sums[-1] << size) & within)
        if sums[-1] >> lacking & 1:
            break
    if not (reached := sums[-1] >> lacking):
        return None
    left = lacking + (reached & -reached).bit_length() - 1
    picked = single[: wanted - left].tolist()
    for i in reversed(range(len(sums) - 1)):
        if not sums[i] >> left & 1:
            picked.append(several[i])
            left -= int(sizes[several[i]])
    return np.array(picked, np.int64)
