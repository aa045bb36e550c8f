import json
import os
import shutil
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

from bnm import audit, grow_split, split, split_many
from bnm.datasets import PRESETS, is_split, read_split, read_split_dataset
from bnm.errors import InputError
from bnm.io import ReadOptions


def numbered(sizes):
    y = np.repeat(np.arange(len(sizes)), sizes)
    return np.arange(len(y), dtype=float)[:, None], y


@pytest.mark.parametrize("seed", range(60))
def test_subsets_are_disjoint_and_complete_and_keep_copies_and_groups(seed, homes):
    rng = np.random.default_rng(seed)
    n, classes = rng.integers(60, 300), rng.integers(2, 7)
    content = rng.integers(rng.choice([n, 4 * n, 10**9]), size=n)
    y = np.where(rng.random(n) < rng.choice([0, 0.3]), -1, (content + (rng.random(n) < 0.03)) % classes)
    groups = rng.integers(n // 2, size=n) if seed % 2 and content.max() > n else None
    size = [{"per_class": 3}, {"fraction": 0.1}, {"budget": 11}][seed % 3]
    made = split(content[:, None], y, group=groups, seed=seed, **size)

    assert sorted(np.concatenate([subset.indices for subset in made.subsets.values()])) == list(range(n))
    home = np.array([homes(made)[str(row)] for row in range(n)])
    assert all(len(set(home[content == value])) == 1 for value in content)
    if groups is not None:
        side = np.where(home == "unlabeled", "labeled", home)
        assert all(len(set(side[groups == value])) == 1 for value in groups)
    if "per_class" not in size:
        assert len(made.labeled) == size.get("budget", round((y >= 0).sum() / 10))
    elif not any("give what they have" in note for note in made.notes):
        assert made.label_counts().tolist() == [3] * classes
    given = y[made.labeled.indices]
    assert (made.labeled.labels == given)[given >= 0].all()
    assert audit(made, group=groups, shift=False).passed


@pytest.mark.parametrize("n", [15, 25, 35, 99, 104, 105, 1234])
def test_a_tenth_is_exactly_a_tenth(n):
    made = split(*numbered([n // 3, n - n // 3]), fraction=0.1)
    assert len(set(made.labeled.ids)) == len(made.val) == round(n / 10)
    assert len(made.test) == round(n / 5)


def test_held_out_sets_have_the_sources_class_shares():
    made = split(*numbered([700, 200, 100]), per_class=2)
    assert np.bincount(made.test.labels).tolist() == [140, 40, 20]
    assert np.bincount(made.val.labels).tolist() == [70, 20, 10]


def test_every_row_is_equally_likely_to_be_labelled():
    made = split_many(*numbered([10, 10]), per_class=3, val=0, test=0, seed=range(300))
    times = np.bincount(np.concatenate([one.labeled.indices for one in made]), minlength=20)
    assert np.abs(times - 90).max() < 4 * np.sqrt(300 * 0.3 * 0.7)


def test_a_small_class_gives_what_it_has():
    made = split(*numbered([50, 3, 1]), per_class=5, val=0, test=0)
    assert made.label_counts().tolist() == [5, 3, 1]
    assert "'1 (3)', '2 (1)'" in made.notes[-1]


def test_the_cap_holds_the_largest_class():
    assert split(*numbered([5000, 600, 300]), budget=500, cap=150).label_counts().tolist() == [150, 233, 117]
    with pytest.raises(InputError, match="at most 150 of '0'"):
        split(*numbered([5000, 100]), budget=500, cap=150)


@pytest.mark.parametrize("sizes", [{"per_class": [9, 1, 4]}, {"fraction": [0.05, 0.3, 0.1]}, {"budget": [5, 6, 7]}])
def test_sizes_nest_and_seeds_share_their_test_set(table, tmp_path, sizes):
    made = split_many(table, seed=[1, 2], out=tmp_path / "many", **sizes)
    assert len({read_split(folder).digest for folder in (tmp_path / "many").iterdir()}) == 6
    assert len({(tuple(one.val.ids), tuple(one.test.ids)) for one in made}) == 1
    for small, medium, large in (made[:3], made[3:]):
        assert set(small.labeled.ids) < set(medium.labeled.ids) < set(large.labeled.ids)
    ((kind, amounts),) = sizes.items()
    assert split(table, seed=2, holdout_seed=1, **{kind: max(amounts)}).digest == made[-1].digest
    with pytest.raises(InputError, match="Name one of 'seed-1_"):
        read_split(tmp_path / "many")


def test_the_order_of_a_listing_changes_nothing(photos, table, tmp_path, monkeypatch):
    before = split(photos, per_class=4, seed=3)
    walk = os.walk
    monkeypatch.setattr(os, "walk", lambda *a, **k: [(p, d, f[::-1]) for p, d, f in walk(*a, **k)][::-1])
    assert split(photos, per_class=4, seed=3).digest == before.digest != split(photos, per_class=4, seed=4).digest
    pl.read_csv(table, infer_schema=False).reverse().write_csv(tmp_path / "reversed.csv")
    options = {"per_class": 4, "group": "patient"}
    assert split(tmp_path / "reversed.csv", **options).digest == split(table, **options).digest


def test_a_seed_gives_the_same_rows_in_every_version():
    assert split(*numbered([10, 10]), per_class=2, seed=1).labeled.indices.tolist() == [5, 6, 14, 15]


def test_the_files(photos, tmp_path):
    before = {path: path.stat().st_mtime_ns for path in photos.rglob("*")}
    made = split(photos, per_class=4, seed=1, out=tmp_path / "s", author="Ann\nLee")
    lines = (tmp_path / "s/labeled.txt").read_text().splitlines()
    assert {"# seed: 1", "# author: Ann Lee", f"# source: {photos.resolve()}"} <= set(lines)
    names = (tmp_path / "s/class_names.txt").read_text().splitlines()
    rows = [line.rsplit(" ", 1) for line in lines if not line.startswith("#")]
    assert Counter((path.split("/")[0], names[int(code)]) for path, code in rows) == {(n, n): 4 for n in names}
    assert all(
        line[0] == "#" or line.endswith(".jpg") for line in (tmp_path / "s/unlabeled.txt").read_text().splitlines()
    )
    assert is_split(tmp_path / "s") and not is_split(photos)
    assert read_split(tmp_path / "s").digest == made.digest
    assert before == {path: path.stat().st_mtime_ns for path in photos.rglob("*")}


def test_class_weights_even_out_the_labels(tmp_path):
    split(*numbered([300, 100]), budget=40, out=tmp_path)
    assert pl.read_csv(tmp_path / "class_weights.csv").rows() == [(0, 0, 30, 0.666667), (1, 1, 10, 2.0)]


def test_awkward_ids_and_classes_come_back(tmp_path):
    ids = ["#1", "\\#2", "a b 3", "seed: 4", "-5", "é 6 7", "=7", "8\u2028x", "# task: x", "10"]
    frame = pl.DataFrame({"id": ids, "x": range(10), "label": ["#a 1", "=b()"] * 5})
    made = split(frame, per_class=2, out=tmp_path)
    again = read_split(tmp_path)
    assert sorted(again.ids) == sorted(ids) and again.digest == made.digest
    assert "'=b()" in (tmp_path / "class_weights.csv").read_text()


def test_a_split_is_replaced_only_on_request_and_keeps_its_class_ids(photos, photo, tmp_path):
    out = tmp_path / "s"
    split(photos, per_class=4, out=out)
    (out / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="--overwrite"):
        split(photos, per_class=5, out=out)
    with pytest.raises(InputError, match="would change the source"):
        split(photos, per_class=5, out=photos / "s")
    (photos / "ant").mkdir()
    photo(999).save(photos / "ant/0.jpg")
    assert split(photos, per_class=5, out=out, overwrite=True).classes == ("cat", "dog", "sea lion", "ant")
    assert (out / "notes.txt").read_text() == "mine"
    assert split(photos, per_class=1, classes=out / "class_names.txt").classes[-1] == "ant"


def test_a_failed_write_leaves_the_earlier_split(table, tmp_path, monkeypatch):
    made = split(table, per_class=4, out=tmp_path / "s")
    rename, calls = os.replace, iter(range(100))

    def failing(origin, target):
        if next(calls) == 8:
            raise KeyboardInterrupt
        rename(origin, target)

    monkeypatch.setattr(os, "replace", failing)
    with pytest.raises(KeyboardInterrupt):
        split(table, per_class=5, out=tmp_path / "s", overwrite=True)
    assert read_split(tmp_path / "s").digest == made.digest and len(list((tmp_path / "s").iterdir())) == 6


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("test.txt", lambda text: text[:-30], "cut short"),
        ("test.txt", lambda text: text[:-2], "cut short"),
        ("val.txt", lambda text: "", "lost its header"),
        ("labeled.txt", lambda text: text.replace("bnm-split 1", "bnm-split 2"), "Upgrade"),
        ("class_names.txt", lambda text: "odd\nnormal\nrare\n", "other classes"),
        ("unlabeled_weights.csv", lambda text: text[:200], "weight"),
    ],
)
def test_damaged_files_are_refused(table, tmp_path, name, change, message):
    split(table, per_class=4, scene="site", out=tmp_path / "s")
    path = tmp_path / "s" / name
    path.write_text(change(path.read_text()))
    with pytest.raises(InputError, match=message):
        read_split(tmp_path / "s")


def test_the_sources_own_test_set_and_pool_are_kept(photos, photo, tmp_path, homes):
    root = tmp_path / "own"
    shutil.copytree(photos, root / "train")
    for number, place in enumerate(["test/cat", "test/dog", "unlabeled", "unlabeled"]):
        (root / place).mkdir(parents=True, exist_ok=True)
        photo(900 + number).save(root / place / f"{number}.png")
    shutil.copy(root / "test/cat/0.png", root / "train/cat/again.png")
    made = split(root, per_class=2, test=0.3)
    assert list(made.test.ids) == ["test/cat/0.png", "test/dog/1.png", "train/cat/again.png"]
    assert homes(made)["unlabeled/2.png"] == homes(made)["unlabeled/3.png"] == "unlabeled"
    assert "--test is not used" in " ".join(made.notes)


def test_data_sets_with_targets_and_their_own_test_set_and_pool():
    rng = np.random.default_rng(0)
    train, test, pool = (
        SimpleNamespace(data=rng.integers(256, size=(n, 8, 8, 3), dtype=np.uint8), targets=y, classes=["zebra", "ant"])
        for n, y in ((40, [0, 1] * 20), (6, [1] * 6), (5, [-1] * 5))
    )
    made = split(train, per_class=4, test_from=test, unlabeled_from=pool)
    assert made.classes == ("zebra", "ant") and (made.labeled.labels == made.labeled.indices % 2).all()
    assert list(made.test.ids) == [f"test/{row}" for row in range(6)] and made.test.labels.tolist() == [1] * 6
    assert {f"unlabeled/{row}" for row in range(5)} < set(made.unlabeled.ids)
    assert audit(made).passed


def test_every_form_of_the_same_rows_gives_the_same_split(tmp_path):
    X, y = numbered([30, 20])
    np.savez(tmp_path / "rows.npz", X=X, y=y)
    frame = pd.DataFrame({"x": X[:, 0], "Label": y}, index=[7] * 50)
    frame.to_csv(tmp_path / "rows.csv")
    forms = [
        (X, y),
        (sparse.csr_array(X), y),
        (X.tolist(), list(y)),
        (frame,),
        (tmp_path / "rows.npz",),
        (tmp_path / "rows.csv",),
    ]
    assert len({split(*form, per_class=3).digest for form in forms}) == 1


def test_a_listing_of_paths_and_classes(photos, tmp_path):
    paths = sorted(photos.rglob("*.jpg"))
    (photos / "all.txt").write_text(
        "".join(f"{p.relative_to(photos).as_posix()} {n // 20}\n" for n, p in enumerate(paths))
    )
    made = split(photos / "all.txt", per_class=2, out=tmp_path / "s")
    assert made.ids.equals(split(photos, per_class=2).ids) and audit(tmp_path / "s").passed


def test_groups(table, homes):
    home = homes(split(table, per_class=4, group="patient"))
    sides = {(int(key) // 5, name.removeprefix("un")) for key, name in home.items()}
    assert len(sides) == 40 and Counter(home.values())["test"] == 40
    with pytest.raises(InputError, match="groups, 'only'"):
        split(*numbered([20, 20]), per_class=2, group=["only"] * 40)
    torn = pl.read_csv(table).with_columns(split=pl.Series(["test"] * 23 + ["train"] * 177))
    with pytest.raises(InputError, match=r"groups 'p4' .* --resplit"):
        split(torn, per_class=2, group="patient")
    assert len(split(torn, per_class=2, group="patient", resplit=True).test) == 40


def test_copies_are_labelled_last_and_counts_stay_exact():
    X, y = np.array([0, 1, 2, 3, 3, 4, 4, 4, 10, 11, 12, 13, 14, 15, 16, 17])[:, None], [0] * 8 + [1] * 8
    drawn = {k: X[split(X, y, per_class=k, val=0, test=0).labeled.indices[:k], 0].tolist() for k in (3, 4, 6)}
    assert drawn[3] == [0, 1, 2] and drawn[4][2:] == [3, 3] and drawn[6] == [0, 1, 2, 4, 4, 4]
    with pytest.raises(InputError, match=r"Class 'b' cannot have exactly 4 .* sets of 3, 3"):
        split(np.array([1, 2, 3, 4, 5, 5, 5, 6, 6, 6])[:, None], list("aaaabbbbbb"), per_class=4, val=0, test=0)


def test_presets(table):
    assert len(split(*numbered([60] * 10), preset="cifar10-250").labeled) == 250
    assert PRESETS["coco-2pct"] == {"fraction": (0.02,)}
    made = split(np.zeros((50, 2)), [0, 1] * 25, preset="fixmatch", per_class=4)
    assert made.header["preset"] == "fixmatch" and not len(made.val) and len(made.unlabeled) == 40
    assert set(made.labeled.ids) < set(made.unlabeled.ids) and audit(made).passed


def test_published_lists(photos, tmp_path):
    np.save(tmp_path / "list.npy", [41, 0, 22])
    (tmp_path / "list.json").write_text(json.dumps({"label": [41, 0, 22]}))
    (tmp_path / "positions.txt").write_text("41\n0\n22\n")
    (tmp_path / "paths.txt").write_text("sea lion/1.jpg\r\ncat/0.jpg\r\ndog/10.jpg")
    for name in ("list.npy", "list.json", "positions.txt", "paths.txt"):
        made = split(photos, indices=tmp_path / name)
        assert list(made.labeled.ids) == ["cat/0.jpg", "dog/10.jpg", "sea lion/1.jpg"]
    for listing, message in (([60], "not among"), ([-1], "not among"), ([1, 1], "twice"), ([0.5], "positions or ids")):
        with pytest.raises(InputError, match=message):
            split(photos, indices=listing)


def test_scenes_get_equal_weight(table, tmp_path):
    split(table, per_class=2, scene="site", out=tmp_path / "s")
    sums = read_split(tmp_path / "s").scenes.group_by("scene").agg(pl.col("weight").sum())
    assert sums["weight"].to_list() == pytest.approx([134 / 3] * 3)
    X = np.random.default_rng(0).normal(np.repeat([0, 50], [180, 20])[:, None], size=(200, 3))
    made = split(X, [0, 1] * 100, per_class=2, scene_clusters=2)
    assert made.scenes["weight"].filter(made.unlabeled.indices >= 180).sum() == pytest.approx(len(made.unlabeled) / 2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "how many labels"),
        ({"per_class": 0}, "--per-class must be"),
        ({"per_class": [1, 2]}, "split_many"),
        ({"fraction": 10}, "0.1 for 10%"),
        ({"fraction": 0.001}, "asks for 0 labels"),
        ({"budget": 190}, "from 1 to 140"),
        ({"per_class": 1, "budget": 5}, "only one"),
        ({"per_class": 1, "cap": 5}, "--cap"),
        ({"per_class": 1, "val": 0.5, "test": 0.5}, "all of the 200 rows"),
        ({"per_class": 1, "val": float("nan")}, "--val must be"),
        ({"per_class": 1, "seed": -1}, "--seed"),
        ({"per_class": 1, "group": "ward"}, "no column 'ward'"),
        ({"per_class": 1, "group_pattern": "("}, "regular expression"),
        ({"per_class": 1, "id": "site"}, "repeat: 'north'"),
        ({"per_class": 1, "classes": ["normal"]}, "'odd', 'rare'"),
        ({"preset": "cifar"}, "cifar10-40"),
        ({"preset": "fixmatch", "per_class": 1, "val": 0.1}, "sets --val itself"),
    ],
)
def test_bad_requests_name_their_cause(table, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        split(table, out=tmp_path / "s", **options)
    assert not (tmp_path / "s").exists()


def test_growing_makes_a_new_version(table, tmp_path):
    first = split(table, per_class=2, scene="site", out=tmp_path / "s")
    a, b, c, d = first.unlabeled.ids[:4]
    (tmp_path / "new.csv").write_text(f"id,label\n{a},RARE\n{b},new kind\n{c},\n")
    second = grow_split(tmp_path / "s", tmp_path / "new.csv")
    assert second.folder == tmp_path.resolve() / "s-v2" and read_split(tmp_path / "s").digest == first.digest
    assert (second.header["version"], second.header["grown from"]) == ("2", first.digest)
    assert second.classes == (*first.classes, "new kind")
    assert dict(zip(second.labeled.ids, second.labeled.labels, strict=True)).items() >= {a: 2, b: 3}.items()
    third = grow_split(second.folder, [c, d])
    assert third.folder.name == "s-v3" and len(third.labeled) == 10 and audit(third.folder).passed
    assert third.val.ids.equals(first.val.ids) and third.test.ids.equals(first.test.ids)
    for rows, message in (([first.test.ids[0]], "never change"), (["x"], "not in this"), ({a: "odd"}, "another label")):
        with pytest.raises(InputError, match=message):
            grow_split(third, rows)


def test_growing_takes_copies_along():
    X = np.array([0, 1, 2, 3, 9, 9])[:, None]
    grown = grow_split(split(X, [0, 1, 0, 1, 1, 1], per_class=1, val=0, test=0), np.array([4]))
    assert grown.labeled.indices[-2:].tolist() == [4, 5] and audit(grown).passed


def test_a_run_sees_only_the_splits_labels(table, tmp_path):
    made = split(table, per_class=3, classes=["rare", "odd", "normal"], group="patient", out=tmp_path / "s")
    data, truth = read_split_dataset(tmp_path / "s"), pl.read_csv(table, schema_overrides={"id": pl.String})
    assert set(data.ids) == {*made.labeled.ids, *made.unlabeled.ids} and (data.labels.codes >= 0).sum() == 9
    assert data.features.columns == data.original.frame.columns == ["a", "b", "site"]
    for part in (data, data.held_out["val"], data.held_out["test"]):
        rows, known = truth[part.ids.cast(int)], part.labels.codes >= 0
        assert part.features["a"].equals(rows["a"])
        assert part.labels.classes[part.labels.codes[known]].tolist() == rows["label"].filter(known).to_list()
    with pytest.raises(InputError, match="bnm grow"):
        read_split_dataset(tmp_path / "s", ReadOptions(labels=("more.csv",)))
    truth.with_columns(a=-pl.col("a")).write_csv(table)
    with pytest.raises(InputError, match="changed"):
        read_split_dataset(tmp_path / "s")


def test_a_project_can_be_moved(photos, tmp_path):
    (tmp_path / "a").mkdir()
    split(photos.rename(tmp_path / "a/photos"), per_class=2, out=tmp_path / "a/s")
    (tmp_path / "a").rename(tmp_path / "b")
    data = read_split_dataset(tmp_path / "b/s")
    assert (
        data.image == ("image",)
        and data.features["image"][0] == (tmp_path.resolve() / "b/photos" / data.ids[0]).as_posix()
    )


def test_a_test_set_and_a_pool_in_files_of_their_own(table, tmp_path):
    rows = pl.read_csv(table, infer_schema=False).select("a", "b", kind="label")
    rows[:150].write_csv(tmp_path / "train.csv")
    rows[149:180].select("kind", "b", "a").write_csv(tmp_path / "test.csv")
    rows[180:].drop("kind").write_csv(tmp_path / "pool.csv")
    files = {"test_from": tmp_path / "test.csv", "unlabeled_from": tmp_path / "pool.csv"}
    made = split(tmp_path / "train.csv", label="kind", per_class=2, out=tmp_path / "s", **files)
    assert made.test.ids[0] == "149" and len(made.test) == 32 and audit(made.folder).passed
    data = read_split_dataset(made.folder)
    assert data.features.columns == ["a", "b"]
    assert data.features.filter(data.ids == "unlabeled/3")["a"].item() == float(rows["a"][183])


@pytest.mark.parametrize(
    ("rows", "message"), [([[1], [1, 2]], "differ in shape"), ([[1]], "2 labels for the 1 rows"), ({}, "not dict")]
)
def test_bad_rows_in_memory(rows, message):
    with pytest.raises(InputError, match=message):
        split(rows, [0, 1], per_class=1)


def test_a_fraction_is_met_though_one_class_is_mostly_one_row():
    X, y = np.random.default_rng(0).normal(size=(600, 3)), np.repeat([0, 1], 300)
    X[5:300] = X[5]
    labelled = split(X, y, fraction=0.1, val=0, test=0).labeled.indices
    assert np.bincount(y[labelled]).tolist() == [5, 55]
