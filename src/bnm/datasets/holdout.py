"""Sets the test and validation rows apart. Copies and groups move as whole units."""

import numpy as np
import polars as pl
from scipy import sparse

from bnm.datasets.buckets import components
from bnm.datasets.chance import HOLDOUT, apportion, by_class, fill, shuffled
from bnm.datasets.copies import same_value
from bnm.datasets.request import TEST, VAL, Request, share_of
from bnm.datasets.source import Source
from bnm.errors import InputError, first_few

TRAINING, IN_VAL, IN_TEST = range(3)


def own_places(source: Source, request: Request) -> np.ndarray:
    """(n,) where the source itself puts each row."""
    place = IN_VAL * source.own("val") + IN_TEST * source.own("test")
    return place * (source.rows["part"] == "test").to_numpy() if request.resplit else place


def held_in(source: Source, units: np.ndarray) -> sparse.csr_array:
    """(units, classes) how many of a unit's rows hold each class."""
    n = len(units)
    return sparse.csr_array((np.ones(n, np.int32), (units, np.arange(n)))) @ source.present


def hold_out(source: Source, sets: np.ndarray, pinned: np.ndarray, request: Request, notes: list[str]) -> np.ndarray:
    """(n,) TRAINING, IN_VAL or IN_TEST for each row. `sets` (n,) numbers the copies; `pinned` rows stay in training."""
    groups, units = source.rows["group"], sets
    if groups.count():
        units = components(sets.max() + 1, sets[same_value(groups)])[sets]
    own = own_places(source, request)
    place = np.zeros(units.max() + 1, np.int64)
    np.maximum.at(place, units, own)
    _check_moves(source, own, place[units], pinned, notes)

    held = held_in(source, units)
    sizes = np.bincount(units, source.known).astype(np.int64)
    order = shuffled(len(place), request.seed[0] if request.holdout_seed is None else request.holdout_seed, HOLDOUT)
    # Units with unlabelled rows come last, since they would take those out of the pool.
    order = order[np.argsort((sizes < np.bincount(units))[order], kind="stable")]
    order = order[(place[order] == TRAINING) & (sizes[order] > 0)]
    strata, count = _rarest(held), held.shape[1] + 1
    totals = np.bincount(strata[order], sizes[order], count).astype(np.int64)

    free = np.ones(len(place), bool)
    free[units[pinned]] = False
    # Every class keeps its last unit for training, so that it can have a label.
    last, entries = np.full(held.shape[1], -1), held[order].tocoo()
    np.maximum.at(last, entries.col, entries.row)
    free[order[last[last >= 0]]] = False
    base = unasked = int(source.known[own == TRAINING].sum())
    for name, code, asked, usual in (("test", IN_TEST, request.test, TEST), ("val", IN_VAL, request.val, VAL)):
        if (own == code).any():
            unused = f", so --{name} is not used" if asked else ""
            notes.append(f"The source's own {name} set of {(own == code).sum():,} rows is kept{unused}.")
            continue
        size = usual if asked is None else asked
        wanted = share_of(size, base) if size < 1 else int(size)
        order = order[free[order]]
        if (unasked := unasked - wanted) <= 0:
            raise InputError(f"--val and --test ask for all of the {base:,} rows that have labels. Ask for fewer.")
        chosen = _cut(by_class(order, strata, count), sizes, totals, wanted)
        place[chosen], free[chosen] = code, False
        if wanted and not len(chosen):
            raise InputError(f"No rows are left for {name}: {_culprits(source, units, place)}. Pass --{name} 0.")
        if (got := sizes[chosen].sum()) != wanted:
            notes.append(
                f"{name} has {got:,} labelled rows, not {wanted:,}: groups and copies stay whole, and every class "
                "keeps a row for training."
            )
    if strays := (~source.known & (place[units] != TRAINING)).sum():
        notes.append(f"{strays:,} rows in val or test have no label. Their class id is -1, and they are never scored.")
    return place[units]


def _rarest(held: sparse.csr_array) -> np.ndarray:
    """(units,) each unit's rarest class, or the number of classes if it holds none."""
    ranking = np.argsort(held.sum(axis=0), kind="stable")
    entries, rank = held.tocoo(), np.full(held.shape[0], len(ranking))
    np.minimum.at(rank, entries.row, np.argsort(ranking)[entries.col])
    return np.append(ranking, len(ranking))[rank]


def _cut(strata: list[np.ndarray], sizes: np.ndarray, totals: np.ndarray, wanted: int) -> np.ndarray:
    """Units with as near to `wanted` rows as can be, from each stratum in proportion to its rows in `totals`."""
    quotas = apportion(wanted, totals, np.array([sizes[units].sum() for units in strata]))
    taken = [fill(units, sizes, quota) for units, quota in zip(strata, quotas, strict=True)]
    short = quotas - np.array([sizes[units].sum() for units in taken])
    chosen = np.concatenate(taken)
    if (room := wanted - sizes[chosen].sum()) > 0:
        # What whole units left unfilled goes round the strata, starting with those that are shortest.
        rest = [np.setdiff1d(strata[s], taken[s], assume_unique=True) for s in np.argsort(-short, kind="stable")]
        spare = np.concatenate(rest)[np.argsort(np.concatenate([np.arange(len(r)) for r in rest]), kind="stable")]
        more = fill(spare, sizes, room)
        chosen, room = np.concatenate([chosen, more]), room - sizes[more].sum()
        if len(spare := np.setdiff1d(spare, more, assume_unique=True)):
            smallest = spare[sizes[spare].argmin()]
            if sizes[smallest] < 2 * room or not len(chosen):
                chosen = np.append(chosen, smallest)
    return chosen


def _check_moves(source: Source, own: np.ndarray, place: np.ndarray, pinned: np.ndarray, notes: list[str]) -> None:
    """Copies follow a row into the source's own val or test. A group that the source itself has torn is refused."""
    if not (moved := own != place).any():
        return
    groups = source.rows.select("group").with_columns(own=own).drop_nulls()
    if len(torn := groups.filter(pl.col("own").n_unique().over("group") > 1)["group"].unique(maintain_order=True)):
        raise InputError(
            f"The groups {first_few(torn)} have rows in more than one of the source's own training, val and test "
            "sets. Mend the source, or pass --resplit to cut those sets afresh."
        )
    if (moved & pinned).any():
        raise InputError(
            f"--indices lists {first_few(source.ids.filter(moved & pinned))}, which have copies in the source's own "
            "val or test set. Take them off the list, or pass --preset fixmatch to keep a published setting."
        )
    shown = first_few(source.ids.filter(moved), int(moved.sum()))
    notes.append(f"{moved.sum():,} rows joined the source's own val or test set, which holds a copy: {shown}.")


def _culprits(source: Source, units: np.ndarray, place: np.ndarray) -> str:
    left = source.rows.filter((place[units] == TRAINING) & source.known)
    if len(groups := left["group"].drop_nulls().unique(maintain_order=True)):
        return f"training needs the remaining groups, {first_few(groups)}, to have every class"
    return (
        f"training needs the remaining rows of the classes {first_few(source.classes)}, which are too few or all "
        "copies of each other (see --duplicates)"
    )
