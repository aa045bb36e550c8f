"""Splitting, auditing, finding duplicates and the pseudo-label store, at scale and beside their peers.

    python -m benchmarks.splits imagenet
    python -m benchmarks.splits store
    python -m benchmarks.splits duplicates PICTURES... [--tiles] [--peers PYTHON]

PICTURES are distinct: files, folders, or an MNIST-style `.gz`. PYTHON has imagededup and cleanvision installed.
"""

import argparse
import gzip
import json
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import polars as pl
from PIL import Image
from scipy.fft import idctn

from bnm import audit, split
from bnm.datasets import PseudoLabelStore, Split, Subset
from bnm.datasets.buckets import components
from bnm.datasets.copies import find_copies
from bnm.datasets.parts import SourceOptions
from bnm.datasets.source import MAIN, read_source
from bnm.datasets.thumbnails import SIDE, Thumbnails

IMAGENET, CLASSES, STORE_ROWS = 1_281_167, 1000, 5_000_000
TILE = (400, 300)
ROUNDS = 2
# A copy is made of every fifth picture, in these ways in turn: its format, least and greatest quality, and scale.
EVERY = 5
COPIES = [("jpg", 30, 60, 1), ("jpg", 60, 95, 1), ("webp", 75, 76, 1), *(("jpg", 85, 86, s) for s in (0.5, 0.75, 2))]
# Each peer on its defaults, on every core, with its imports left out of the time. imagededup's package imports
# torchvision for its CNN, which the hashes do not use.
PEERS = """
import json, sys, time, types
sys.modules["imagededup.methods.cnn"] = types.SimpleNamespace(CNN=None)
sys.modules["imagededup.utils.models"] = types.SimpleNamespace(CustomModel=None)
from cleanvision import Imagelab
from imagededup.methods import DHash, PHash

def hashed(kind):
    found = kind(verbose=False).find_duplicates(image_dir=sys.argv[1])
    return [[name, *others] for name, others in found.items() if others]

def cleanvision():
    lab = Imagelab(data_path=sys.argv[1], verbose=False)
    lab.find_issues({"near_duplicates": {}}, verbose=False)
    return lab.info["near_duplicates"]["sets"] + lab.info["exact_duplicates"]["sets"]

peers = {"imagededup PHash": lambda: hashed(PHash), "imagededup DHash": lambda: hashed(DHash)}
peers["CleanVision"] = cleanvision
results = {}
for name, find in peers.items():
    times = []
    while len(times) < int(sys.argv[3]) and sum(times) < 5:
        start = time.perf_counter()
        sets = find()
        times.append(time.perf_counter() - start)
    results[name] = min(times), sets
json.dump(results, open(sys.argv[2], "w"))
"""


def timed(function: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = function()
    return time.perf_counter() - start, result


def imagenet(scratch: Path) -> None:
    """Default settings on a list of paths. Only the reading of pictures is replaced, by ready thumbnails."""
    rng = np.random.default_rng(0)
    codes = np.sort(rng.integers(CLASSES, size=IMAGENET))
    names = [f"n{1440764 + 1013 * code:08}" for code in codes.tolist()]
    paths = [f"{name}/{name}_{row}.JPEG" for row, name in enumerate(names)]
    pl.DataFrame({"path": paths, "label": names}).write_csv(scratch / "train.csv")
    # Random pictures whose amplitudes fall as 1 / frequency, as those of photographs do. One in 200 is a noisy copy.
    waves = idctn(np.eye(SIDE**2).reshape(-1, SIDE, SIDE), axes=(1, 2), norm="ortho").reshape(SIDE**2, -1)
    waves = (150 * waves / np.maximum(np.hypot(*np.indices((SIDE, SIDE))), 1).reshape(-1, 1)).astype(np.float32)
    grey = np.clip(128 + rng.standard_normal((IMAGENET, SIDE**2), np.float32) @ waves, 2, 253).astype(np.uint8)
    grey[1::200] = grey[:-1:200] + rng.integers(-2, 3, size=grey[1::200].shape)
    area, checksum = rng.integers(10**5, 10**6, size=(2, IMAGENET))
    colour = np.repeat(grey.mean(axis=1, dtype=np.float32)[:, None], 3, axis=1)

    def ready(pictures: list[str], progress: Any = None) -> Thumbnails:
        return Thumbnails(*(values[: len(pictures)] for values in (grey, colour, area, checksum)))

    with patch("bnm.datasets.copies.read_thumbnails", ready), patch("bnm.datasets.vectors.read_thumbnails", ready):
        seconds, made = timed(lambda: split(scratch / "train.csv", fraction=0.1, out=scratch / "split"))
        print(f"split {seconds:.1f} s: {made}", *made.notes[:1])
        seconds, report = timed(lambda: audit(scratch / "split"))
        print(f"audit {seconds:.1f} s: {report}")


def store(scratch: Path) -> None:
    rng = np.random.default_rng(0)
    ids = pl.int_range(STORE_ROWS + CLASSES, eager=True).cast(pl.String)
    labeled, pool = Subset(ids[:CLASSES], np.arange(CLASSES)), Subset(ids[CLASSES:], np.full(STORE_ROWS, -1))
    empty = Subset(ids[:0], np.arange(0))
    opening, held = timed(lambda: PseudoLabelStore(Split(labeled, pool, empty, empty, tuple(ids[:CLASSES])), scratch))
    predicted, confidence = rng.integers(CLASSES, size=STORE_ROWS), rng.random(STORE_ROWS)
    writing, scanning = timed(lambda: held.write(0, predicted, confidence))[0], timed(held.stats)[0]
    print(f"open {opening:.2f} s, write {writing:.2f} s, scan {scanning:.2f} s")


def originals(places: list[Path], tiles: bool) -> Iterator[Image.Image]:
    for path in sorted(file for place in places for file in (place.rglob("*.jpg") if place.is_dir() else [place])):
        if path.suffix == ".gz":
            pixels = np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=16)
            yield from map(Image.fromarray, pixels.reshape(-1, 28, 28))
            continue
        picture = Image.open(path).convert("RGB")
        width, height = TILE if tiles else picture.size
        for left in range(0, picture.width - width + 1, width):
            for top in range(0, picture.height - height + 1, height):
                yield picture.crop((left, top, left + width, top + height))


def write_pictures(places: list[Path], tiles: bool, folder: Path) -> None:
    rng = np.random.default_rng(0)
    filters = Image.Resampling.BILINEAR, Image.Resampling.BICUBIC, Image.Resampling.LANCZOS
    folder.mkdir()
    for number, picture in enumerate(originals(places, tiles)):
        picture.save(folder / f"{number}.{'png' if picture.mode == 'L' else 'jpg'}", quality=92)
        if number % EVERY == 0:
            suffix, least, most, scale = COPIES[number // EVERY % len(COPIES)]
            copy = picture.resize([round(side * scale) for side in picture.size], filters[rng.integers(3)])
            copy.save(folder / f"{number}-again.{suffix}", quality=int(rng.integers(least, most)))


def duplicates(folder: Path, peers: str | None, scratch: Path) -> None:
    def ours() -> list[list[str]]:
        source = read_source({MAIN: folder}, SourceOptions())
        copies = find_copies(source, "near")
        return source.rows.with_columns(key=copies.sets).group_by("key").agg("id")["id"].to_list()

    results = {"BNM": min(timed(ours) for _ in range(ROUNDS))}
    if peers:
        command = [peers, "-c", PEERS, folder, scratch / "peers.json", str(ROUNDS)]
        if (done := subprocess.run(command, capture_output=True, text=True)).returncode:
            raise SystemExit(done.stderr)
        results |= json.loads((scratch / "peers.json").read_text())
    rows = {path.stem: row for row, path in enumerate(folder.iterdir())}
    distinct = [row for name, row in rows.items() if name.isdecimal()]
    planted = np.array([(row, rows[name.partition("-")[0]]) for name, row in rows.items() if not name.isdecimal()])
    print(f"{len(distinct):,} pictures and {len(planted):,} copies")
    for name, (seconds, sets) in results.items():
        pairs = [(rows[Path(own[0]).stem], rows[Path(other).stem]) for own in sets for other in own[1:]]
        found = components(len(rows), np.array(pairs, int).reshape(-1, 2))
        caught = (found[planted[:, 0]] == found[planted[:, 1]]).mean()
        joined = (np.bincount(found[distinct])[found[distinct]] > 1).mean()
        print(f"{name:18} {seconds:7.3f} s  caught {caught:.1%}  joined {joined:.2%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("measure", choices=["imagenet", "store", "duplicates"])
    parser.add_argument("pictures", nargs="*", type=Path)
    parser.add_argument("--tiles", action="store_true", help="cut the pictures into tiles of 400 × 300")
    parser.add_argument("--peers", help="the Python of an environment with imagededup and cleanvision")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        if args.measure == "duplicates":
            write_pictures(args.pictures, args.tiles, scratch / "pictures")
            duplicates(scratch / "pictures", args.peers, scratch)
        else:
            {"imagenet": imagenet, "store": store}[args.measure](scratch)


if __name__ == "__main__":
    main()
