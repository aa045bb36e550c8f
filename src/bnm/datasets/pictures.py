"""Pictures that show the same thing, though re-encoded, resized or cropped.

Copies' shapes lie 0.03 to 0.15 apart and distinct photographs' over 0.6, but distinct product shots or digits come as
near as 0.08. So every limit depends on a picture's room: how far it is from the other pictures.
"""

from collections.abc import Callable

import numpy as np

from bnm.datasets.buckets import SEED, SKETCH_BYTES, similar_pairs
from bnm.datasets.thumbnails import FLAT, ROWS_A_BLOCK, SIDE, WHOLE, Thumbnails, shapes
from bnm.graph.threads import blocks, in_parallel

# Room is the distance to the third nearest of a sample, and at most a little over what is usual in the set.
ROOM_RANK, ROOM_SAMPLE, OVER_USUAL = 3, 512, 1.15
# With room r, shapes may be r (BASE + SLOPE r) apart, held within these bounds. Resizing moves a shape further than
# re-encoding does, so pictures of two sizes get RESIZED times as much.
BASE, SLOPE, RESIZED = 0.08, 0.24, 2.0
SURELY, AT_MOST = 0.03, 0.3
# Sketches of shapes AT_MOST apart differ in 25 of 256 bits on average.
MOST_BITS = 32
# Grey levels by which copies' mean colours may differ; and their contrasts, beyond a share of the larger.
COLOUR_GAP, CONTRAST_GAP, CONTRAST_SHARE = 6.0, 1.0, 0.15
# Thumbnails may differ by CONTRAST_GAP, and a share of the contrast: this much, and the blur of this many pixels.
PIXEL_SHARE, BLUR_PIXELS = 0.05, 4.0
# Under this contrast, rounding upsets a shape. Such pictures are copies if no thumbnail pixel differs by more than
# FAINT_GAP levels and no mean colour by more than half that. They are sketched on a grid of FAINT_STEP levels.
FAINT, FAINT_GAP, FAINT_STEP = 12.0, 2, 12.0
CROPS = [(kept, *at) for kept in (0.94, 0.88, 0.82, 0.76) for at in ((0.5, 0.5), (0, 0), (0, 1), (1, 0), (1, 1))]
# Crops multiply the search by 21, so they are sought among no more pictures than this, and in fewer passes.
CROP_PICTURES, CROP_PASSES = 50_000, 8
# With less room than this, as among digits, a window of one picture often looks like another picture.
CROP_ROOM = 0.55
# A crop seldom meets a window exactly, so it may be this share of its room away.
CROP_SHARE = 0.36
# Shapes are blind to colour. A crop's mean colour can move by at most the share that was cut away.
CROP_COLOUR_GAP = 255 * (1 - min(CROPS)[0] ** 2)
# A match within this factor of the best is as good. With MUCH_ROOM, no stranger is near enough to be any match.
BEST_MATCH, MUCH_ROOM = 1.1, 0.7


def picture_pairs(thumbnails: Thumbnails) -> np.ndarray:
    """Pairs (p, 2) of a picture and its copy, or, at another size, its middle or corner down to 3/4 of a side."""
    rows = np.flatnonzero(thumbnails.readable)
    if len(rows) < 2:
        return np.empty((0, 2), np.int64)
    pictures = _Pictures(thumbnails if len(rows) == len(thumbnails.area) else thumbnails.take(rows))
    pairs, apart = pictures.copies()
    area = pictures.area
    sure = pairs[(apart <= SURELY) | (area[pairs[:, 0]] == area[pairs[:, 1]])]
    if len(rows) <= CROP_PICTURES and np.ptp(area):
        pairs, apart = map(np.concatenate, zip((pairs, apart), pictures.crops(), strict=True))
    pairs, apart = (values[area[pairs[:, 0]] != area[pairs[:, 1]]] for values in (pairs, apart))
    # The wider limits must not make a resized or cut picture a bridge to a stranger. So unless it has much room, a pair
    # must be about the best match of both its pictures.
    best = np.full(len(rows), np.inf)
    np.minimum.at(best, pairs, apart[:, None])
    weak = apart > BEST_MATCH * best[pairs].min(axis=1)
    weak[weak] = pictures.room(pairs[weak, 0]) < MUCH_ROOM
    return rows[np.concatenate([sure, pairs[~weak], pictures.faint()])]


class _Pictures:
    """The three searches. Each proposes pairs by their sketches, then measures them."""

    def __init__(self, thumbnails: Thumbnails) -> None:
        self.grey, self.colour, self.area = thumbnails.grey, thumbnails.colour, thumbnails.area
        self.vectors, self.contrast = shapes(self.grey)
        some = np.linspace(0, len(self.grey) - 1, min(len(self.grey), ROOM_SAMPLE), dtype=int)
        self.sample, self.most_room = self.vectors[some], np.inf
        self.most_room = OVER_USUAL * np.median(self.room(some))

    def room(self, rows: np.ndarray) -> np.ndarray:
        def measure(some: np.ndarray) -> np.ndarray:
            cosines = self.vectors[some] @ self.sample.T
            for _ in range(ROOM_RANK - 1):
                cosines[np.arange(len(some)), cosines.argmax(axis=1)] = -1
            return np.sqrt(np.maximum(2 - 2 * cosines.max(axis=1), 0))

        return np.minimum(_by_block(measure, rows), self.most_room)

    def copies(self) -> tuple[np.ndarray, np.ndarray]:
        """Pairs of whole pictures, and the distances between their shapes."""

        def measure(pairs: np.ndarray) -> np.ndarray:
            a, b = pairs.T
            apart, contrast = np.linalg.norm(self.vectors[a] - self.vectors[b], axis=1), self.contrast[a]
            agree = (apart <= AT_MOST) & (contrast >= FLAT) & (self._tint(pairs) <= COLOUR_GAP)
            share = PIXEL_SHARE + BLUR_PIXELS / np.sqrt(self.area[pairs].min(axis=1))
            agree[agree] = self._gaps(pairs[agree]).std(axis=1) <= (CONTRAST_GAP + share * contrast)[agree]
            agree &= _alike(contrast, self.contrast[b])
            room = self.room(a[agree])
            limit = room * (BASE + SLOPE * room) * np.where(self.area[a] == self.area[b], 1, RESIZED)[agree]
            agree[agree] = apart[agree] <= np.maximum(limit, SURELY)
            return np.where(agree, apart, np.inf)

        pairs = similar_pairs(_sketches(self.vectors, lambda sides: sides > 0), MOST_BITS)
        apart = _by_block(measure, pairs)
        return pairs[np.isfinite(apart)], apart[np.isfinite(apart)]

    def crops(self) -> tuple[np.ndarray, np.ndarray]:
        """Pairs of a picture and another that has a window like it, and the distances between those."""
        room = self.room(np.arange(len(self.grey)))
        rows = np.flatnonzero((room >= CROP_ROOM) & (self.contrast >= FAINT / 2))
        n, grey = len(rows), self.grey[rows]
        views = in_parallel(lambda window: shapes(grey, window), [WHOLE, *CROPS])
        vectors, contrast = (np.concatenate(parts) for parts in zip(*views, strict=True))
        a, b = similar_pairs(_sketches(vectors, lambda sides: sides > 0), MOST_BITS, CROP_PASSES, among=n).T
        apart = np.linalg.norm(vectors[a] - vectors[b], axis=1)
        agree = (b >= n) & (apart <= np.minimum(CROP_SHARE * room[rows[a]], AT_MOST)) & _alike(contrast[a], contrast[b])
        pairs = rows[np.column_stack([a, b % max(n, 1)])]
        agree &= self._tint(pairs) <= CROP_COLOUR_GAP
        return pairs[agree], apart[agree]

    def faint(self) -> np.ndarray:
        """Pairs of nearly flat pictures that are the same.

        Wholly flat thumbnails prove nothing: blank pages, clear skies and star fields all have them. Such pictures
        are copies only if their files are.
        """
        rows = np.flatnonzero((self.contrast >= FLAT) & (self.contrast < FAINT))
        quarters = self.grey[rows].reshape(-1, 2, SIDE // 2, 2, SIDE // 2).mean(axis=(2, 4), dtype=np.float32)
        tones = np.hstack([quarters.reshape(-1, 4), self.colour[rows]])
        pairs = rows[similar_pairs(_sketches(tones, lambda sides: sides % FAINT_STEP < FAINT_STEP / 2), MOST_BITS)]

        def same(some: np.ndarray) -> np.ndarray:
            return (np.abs(self._gaps(some)).max(axis=1) <= FAINT_GAP) & (self._tint(some) <= FAINT_GAP / 2)

        return pairs[_by_block(same, pairs)]

    def _gaps(self, pairs: np.ndarray) -> np.ndarray:
        return np.subtract(self.grey[pairs[:, 0]], self.grey[pairs[:, 1]], dtype=np.float32)

    def _tint(self, pairs: np.ndarray) -> np.ndarray:
        return np.abs(self.colour[pairs[:, 0]] - self.colour[pairs[:, 1]]).max(axis=1)


def _alike(contrast: np.ndarray, other: np.ndarray) -> np.ndarray:
    return np.abs(contrast - other) <= CONTRAST_GAP + CONTRAST_SHARE * np.maximum(contrast, other)


def _sketches(vectors: np.ndarray, bit: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """One `bit` of each of 256 random projections."""
    raw = np.random.PCG64(SEED).random_raw((vectors.shape[1], 8 * SKETCH_BYTES))
    planes = (raw / 2.0**64 - 0.5).astype(np.float32)
    return _by_block(lambda some: np.packbits(bit(some @ planes), axis=1), vectors)


def _by_block(function: Callable[[np.ndarray], np.ndarray], rows: np.ndarray) -> np.ndarray:
    spans = blocks(len(rows), ROWS_A_BLOCK) or [slice(0)]
    return np.concatenate(in_parallel(lambda span: function(rows[span]), spans))
