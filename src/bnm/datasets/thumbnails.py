"""Pictures as thumbnails, and thumbnails as shapes: their low frequencies, at unit length."""

import io
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from bnm.encode.pictures import open_picture
from bnm.graph.threads import blocks, in_parallel
from bnm.progress import Progress, silent

SIDE = 16
# Frequencies under this many half waves a picture survive halving a 32-pixel picture.
FREQUENCIES = 8
# A window of a picture: the share of each side that is kept, and how much of the rest is cut from the left and top.
WHOLE = (1.0, 0.5, 0.5)
# A thumbnail that varies by less than this many grey levels has no shape but the encoder's noise.
FLAT = 0.5
# Up to this many pixels, decoding takes less time than Pillow's own bookkeeping. The first PEEK pictures tell.
SMALL_AREA, PEEK = 64 * 64, 5
STAGE = "Reading pictures"
JPEG_START = b"\xff\xd8"
FILES_A_TASK = 64
ROWS_A_BLOCK = 4096
LUMA = np.array([0.299, 0.587, 0.114], np.float32)


@dataclass(frozen=True)
class Thumbnails:
    """What is kept of n pictures."""

    grey: np.ndarray  # (n, SIDE * SIDE) uint8
    colour: np.ndarray  # (n, 3) mean red, green and blue
    area: np.ndarray  # (n,) pixels in the picture; 0 where it cannot be read
    checksum: np.ndarray  # (n,) int64 of the file's length and bytes; 0 where there is no file

    @property
    def readable(self) -> np.ndarray:
        return self.area > 0

    def take(self, rows: np.ndarray) -> "Thumbnails":
        return Thumbnails(self.grey[rows], self.colour[rows], self.area[rows], self.checksum[rows])


def read_thumbnails(pictures: Sequence[Any] | np.ndarray, progress: Progress = silent) -> Thumbnails:
    """The thumbnails of files, or of uint8 arrays (height, width[, 3]). None and damaged files are not `readable`."""
    from PIL import ExifTags, Image

    n = len(pictures)
    found = Thumbnails(np.zeros((n, SIDE * SIDE), np.uint8), np.zeros((n, 3), np.float32), *np.zeros((2, n), np.int64))

    def shrink(row: int) -> Any:
        item, box = pictures[row], None
        if isinstance(item, np.ndarray):
            picture = Image.fromarray(item)
            area = picture.width * picture.height
        else:
            with open(item, "rb", buffering=0) as file:  # noqa: PTH123 (a Path for each file would take a tenth longer)
                content = file.read()
            found.checksum[row] = len(content) << 32 | zlib.crc32(content)
            picture = Image.open(io.BytesIO(content), formats=["JPEG"] if content.startswith(JPEG_START) else None)
            area = picture.width * picture.height
            turned = "exif" in picture.info and picture.getexif().get(ExifTags.Base.Orientation, 1) != 1
            if turned or picture.mode not in ("RGB", "L") or "transparency" in picture.info:
                picture = open_picture(Path(item))
            elif area > SMALL_AREA and (drafted := picture.draft(None, (2 * SIDE, 2 * SIDE))):
                box = drafted[1]
        small = picture.resize((SIDE, SIDE), Image.Resampling.BILINEAR, box, 4 if area > SMALL_AREA else None)
        found.area[row] = area
        return small

    def read(block: slice) -> None:
        # One strip for the block: each picture's own conversion to an array would take longer than shrinking it.
        strip = Image.new("RGB", (SIDE, SIDE * (block.stop - block.start)))
        for place, row in enumerate(range(block.start, block.stop)):
            try:
                strip.paste(shrink(row), (0, SIDE * place))
            except MemoryError:
                raise
            except Exception:
                continue  # Pillow's decoders raise many kinds of error on a damaged file.
        colours = np.asarray(strip, np.float32).reshape(-1, SIDE * SIDE, 3)
        found.grey[block], found.colour[block] = np.rint(colours @ LUMA), np.ones(SIDE**2) @ colours / SIDE**2

    read(slice(0, min(n, PEEK)))
    spans = [slice(PEEK + span.start, PEEK + span.stop) for span in blocks(n - PEEK, FILES_A_TASK)]
    # Small pictures are nearly all Python's work, which a second thread only slows down.
    if n and np.median(found.area[:PEEK]) <= SMALL_AREA:
        for done, span in enumerate(spans, 1):
            read(span)
            progress(STAGE, done, len(spans))
    else:
        in_parallel(read, spans, lambda done, total: progress(STAGE, done, total))
    return found


def shapes(grey: np.ndarray, window: tuple[float, ...] = WHOLE) -> tuple[np.ndarray, np.ndarray]:
    """Unit vectors (n, d) of a window of each thumbnail, and its contrast (n,) in grey levels.

    Each cosine wave is weighted by its frequency. Amplitudes in photographs fall as 1 / frequency, so all then count.
    """
    basis, weights = _basis(*window)
    vectors, contrast = np.empty((len(grey), len(weights)), np.float32), np.empty(len(grey), np.float32)
    for block in blocks(len(grey), ROWS_A_BLOCK):
        amplitudes = grey[block].astype(np.float32) @ basis
        contrast[block] = np.sqrt(np.einsum("nd,nd->n", amplitudes, amplitudes))
        amplitudes *= weights
        amplitudes[contrast[block] < FLAT] = 1
        vectors[block] = amplitudes / np.sqrt(np.einsum("nd,nd->n", amplitudes, amplitudes))[:, None]
    return vectors, contrast


@cache
def _basis(kept: float, left: float, top: float) -> tuple[np.ndarray, np.ndarray]:
    """The waves (SIDE², d) of a window, and their frequencies (d,)."""
    frequency = np.hypot(*np.indices((FREQUENCIES, FREQUENCIES))).ravel()
    used = (frequency > 0) & (frequency < FREQUENCIES)
    waves = np.kron(_waves(kept, top), _waves(kept, left))[used]
    return np.ascontiguousarray(waves.T, np.float32), frequency[used].astype(np.float32)


def _waves(kept: float, offset: float) -> np.ndarray:
    """(FREQUENCIES, SIDE): from a line of pixels to the amplitudes of the cosine waves along a part of it."""
    steps = (np.arange(SIDE) + 0.5) / SIDE

    def cosines(places: np.ndarray) -> np.ndarray:
        waves = np.cos(np.pi * np.outer(np.arange(SIDE), places))
        waves[1:] *= np.sqrt(2)
        return waves

    resample = cosines(offset * (1 - kept) + kept * steps).T @ cosines(steps) / SIDE
    return cosines(steps)[:FREQUENCIES] @ resample / SIDE
