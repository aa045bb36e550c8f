import itertools
import shutil

import numpy as np
import polars as pl
import pytest
from PIL import Image

from bnm import split, split_many
from bnm.datasets.buckets import PASSES, WINDOW, components, similar_pairs
from bnm.datasets.copies import find_copies
from bnm.datasets.parts import SourceOptions
from bnm.datasets.source import MAIN, read_source
from bnm.datasets.texts import OVERLAP, text_pairs


def sets_of(data, level="near"):
    source = read_source({MAIN: data}, SourceOptions())
    copies = find_copies(source, level)
    return {frozenset(source.ids.filter(copies.sets == key)) for key in copies.sets[copies.repeated]}


def test_sorting_finds_what_comparing_all_pairs_finds():
    rng = np.random.default_rng(0)
    bits = rng.random((3000, 256)) < 0.5
    bits[1500:] = bits[:1500] ^ (rng.random((1500, 256)) < 0.04)
    found = similar_pairs(np.packbits(bits, axis=1), 32)
    assert found.tolist() == [[row, row + 1500] for row in range(1500)]


def test_a_crowd_of_equal_rows_is_joined_without_comparing_all_pairs():
    found = similar_pairs(np.zeros((5000, 32), np.uint8), 32)
    assert len(found) <= 5000 * WINDOW * PASSES and components(5000, found).max() == 0


def test_copies_of_pictures_are_found_and_others_left_apart(photos, photo):
    def save(picture, name, **options):
        picture.save(photos / "dog" / name, **options)

    shutil.copy(photos / "cat/0.jpg", photos / "dog/0-again.jpg")
    save(photo(1), "1-rough.jpg", quality=30)
    save(photo(2), "2-other.webp")
    save(photo(3).resize((40, 30)), "3-small.jpg")
    save(photo(4).resize((500, 500)), "4-stretched.jpg")
    save(photo(5).convert("RGBA"), "5-alpha.png")
    save(photo(6).convert("CMYK"), "6-print.jpg")
    exif = Image.Exif()
    exif[0x0112] = 6
    save(photo(7).transpose(Image.Transpose.ROTATE_90), "7-turned.jpg", exif=exif)
    save(photo(8).crop((9, 6, 87, 66)), "8-middle.jpg")
    save(photo(9).crop((0, 0, 84, 63)), "9-corner.jpg")
    save(Image.eval(photo(10), lambda level: level // 2), "dark.jpg")
    (photos / "dog/broken.jpg").write_bytes(b"not a picture")
    (photos / "dog/empty.jpg").touch()
    made = {frozenset({f"cat/{path.name[0]}.jpg", f"dog/{path.name}"}) for path in photos.glob("dog/?-*")}
    assert len(made) == 10 and sets_of(photos) == made
    assert sets_of(photos, "exact") == {frozenset({"cat/0.jpg", "dog/0-again.jpg"})}
    assert "2 pictures are missing or damaged" in " ".join(split(photos, per_class=2).notes)


def test_faint_pictures_are_told_by_their_colour_and_flat_ones_must_be_equal():
    colours = np.array([[0, 0, 0], [200, 0, 0], [0, 102, 0], [200, 0, 1], [0, 0, 0]], np.uint8)
    flat = np.broadcast_to(colours[:, None, None], (5, 20, 20, 3))
    assert sets_of(flat) == {frozenset("04")}
    assert sets_of(flat + np.arange(20, dtype=np.uint8)[:, None] // 5) == {frozenset("04"), frozenset("13")}


def test_crops_of_one_source_share_a_subset(photos, photo, homes):
    for number, name in enumerate(["cat/scan7_crop1", "cat/scan7_crop2", "dog/scan7_tile_0_96", "cat/scan7"]):
        photo(500 + number).save(photos / f"{name}.jpg")
    for number in range(3):
        photo(600 + number).save(photos / f"cat/fur_patch_{number}.jpg")
    photo(700).save(photos / "dog/3_aug1.jpg")
    found = sorted(sets_of(photos), key=len)
    assert found[0] == {"dog/3.jpg", "dog/3_aug1.jpg"} and [len(one) for one in found] == [2, 4]
    for seed in range(4):
        home = homes(split(photos, per_class=2, seed=seed, group_pattern=r"/(\w+)_patch"))
        assert len({home[key] for key in found[1]}) == 1
        assert len({home[f"cat/fur_patch_{number}.jpg"].removeprefix("un") for number in range(3)}) == 1


@pytest.mark.parametrize("column", ["text", "review"])
def test_near_identical_texts(column):
    long = "My card was charged twice for the same order last Tuesday, and nobody has answered my emails since"
    texts = [long, long.replace("answered", "answerd"), "Where is my card?", "where  is my CARD", "Where is my cart?"]
    texts += [
        "",
        None,
        "",
        "!!!",
        "???",
        "请问我的银行卡什么时候能寄到家里来",
        "请问我的银行卡什么时候能寄到家里来呢？",
    ]
    assert sets_of(pl.DataFrame({column: texts})) == {frozenset("01"), frozenset("23"), frozenset({"10", "11"})}


def test_texts_agree_with_counting_all_pairs():
    rng = np.random.default_rng(0)
    words = ["".join(rng.choice(list("abcdefghijklmnop"), 5)) for _ in range(500)]
    rows = rng.integers(500, size=(150, 24))
    rows = np.vstack([rows, np.where(rng.random(rows.shape) < 0.06, 0, rows)])
    texts = list(dict.fromkeys(" ".join(words[word] for word in row) for row in rows))
    pieces = [{f" {text} "[i : i + 4] for i in range(len(text) - 1)} for text in texts]
    pairs = itertools.combinations(enumerate(pieces), 2)
    truth = {(i, j) for (i, a), (j, b) in pairs if len(a & b) >= OVERLAP * len(a | b)}
    found = set(map(tuple, text_pairs(texts).tolist()))
    assert found <= truth and len(found) >= 0.98 * len(truth) > 50


def test_copies_share_a_subset_under_every_seed(photos, photo, homes):
    for number in range(8):
        photo(number).resize((48, 36)).save(photos / f"cat/small {number}.png")
    for made in split_many(photos, per_class=[3, 16], seed=range(3)):
        home = homes(made)
        assert all(home[f"cat/{number}.jpg"] == home[f"cat/small {number}.png"] for number in range(8))
        assert made.label_counts()[0] in (3, 16)
