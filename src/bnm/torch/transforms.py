"""Plain, weak and strong views of a picture or a vector. Their chance comes from PyTorch's generator."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageEnhance, ImageOps

from bnm.errors import InputError

# FixMatch's: a weak view moves by up to an eighth of a side; a strong one then gets two changes and a grey square.
SHIFT, CHANGES, CUTOUT, GREY = 0.125, 2, 0.5, 127
# For vectors: the noise in a weak view, as a share of each value, and the share of values that a strong view drops.
NOISE, DROP = 0.05, 0.25


def _enhance(kind: Any) -> Callable[[Image.Image, float], Image.Image]:
    return lambda picture, level: kind(picture).enhance(0.05 + 1.8 * level)


def _warp(entry: int) -> Callable[[Image.Image, float], Image.Image]:
    """Shear or move about the centre by up to 0.3, through one `entry` of the affine matrix."""

    def warp(picture: Image.Image, level: float) -> Image.Image:
        matrix, axis, amount = [1.0, 0, 0, 0, 1, 0], entry // 3, 0.6 * level - 0.3
        if entry % 3 == 2:
            matrix[entry] = amount * picture.size[axis]
        else:
            matrix[entry], matrix[3 * axis + 2] = amount, -amount * picture.size[1 - axis] / 2
        return picture.transform(picture.size, Image.Transform.AFFINE, matrix, Image.Resampling.BILINEAR)

    return warp


# RandAugment's changes, each with a level from 0 to 1.
OPERATIONS: list[Callable[[Image.Image, float], Image.Image]] = [
    lambda picture, level: picture,
    lambda picture, level: ImageOps.autocontrast(picture),
    lambda picture, level: ImageOps.equalize(picture),
    lambda picture, level: ImageOps.posterize(picture, 4 + int(5 * level)),
    lambda picture, level: ImageOps.solarize(picture, 1 + int(255 * level)),
    lambda picture, level: picture.rotate(60 * level - 30, Image.Resampling.BILINEAR),
    *map(_enhance, (ImageEnhance.Brightness, ImageEnhance.Color, ImageEnhance.Contrast, ImageEnhance.Sharpness)),
    *map(_warp, (1, 2, 3, 5)),
]


@dataclass(frozen=True)
class Plain:
    """A picture as a float tensor (channels, height, width) from 0 to 1, or a vector as a float tensor.

    With a `size`, the picture's middle is scaled to that square. `flip` lets the other views mirror it, which suits
    photographs but not digits or text.
    """

    size: int | None = None
    flip: bool = False

    def __call__(self, item: Any) -> torch.Tensor:
        if isinstance(item, Image.Image):
            if self.size and item.size != (self.size, self.size):
                item = ImageOps.fit(item, (self.size, self.size), Image.Resampling.BILINEAR)
            pixels = self._picture(item if item.mode in ("L", "RGB") else item.convert("RGB"))
            planes = np.atleast_3d(pixels).transpose(2, 0, 1)
            return torch.from_numpy(np.multiply(planes, 1 / 255, dtype=np.float32, order="C"))
        if isinstance(item, str | dict):
            raise InputError("The default views are for pictures and numbers. Pass your own weak= and strong=.")
        return self._vector(torch.tensor(np.asarray(item), dtype=torch.float32))

    def _picture(self, picture: Image.Image) -> np.ndarray:
        return np.asarray(picture)

    def _vector(self, vector: torch.Tensor) -> torch.Tensor:
        return vector


class Weak(Plain):
    """A small shift with mirrored borders, or a little noise."""

    def _picture(self, picture: Image.Image) -> np.ndarray:
        pixels, (*moves, mirror) = np.asarray(picture), torch.rand(3).tolist()
        for axis, move in enumerate(moves):
            last, most = pixels.shape[axis] - 1, int(SHIFT * pixels.shape[axis])
            places = np.arange(last + 1) + int(move * (2 * most + 1)) - most
            pixels = pixels.take(last - np.abs(last - np.abs(places)), axis)
        return pixels[:, ::-1] if self.flip and mirror < 0.5 else pixels

    def _vector(self, vector: torch.Tensor) -> torch.Tensor:
        return vector * (1 + NOISE * torch.randn(vector.shape))


class Strong(Weak):
    """The weak view, then RandAugment and Cutout; or with some values dropped."""

    def _picture(self, picture: Image.Image) -> np.ndarray:
        picture = Image.fromarray(super()._picture(picture))
        *changes, place, (extent, _) = torch.rand(CHANGES + 2, 2).tolist()
        for which, level in changes:
            picture = OPERATIONS[int(which * len(OPERATIONS))](picture, level)
        pixels, half = np.array(picture), extent * CUTOUT * min(picture.size) / 2
        middles = (share * side for share, side in zip(place, pixels.shape, strict=False))
        pixels[tuple(slice(max(round(middle - half), 0), round(middle + half)) for middle in middles)] = GREY
        return pixels

    def _vector(self, vector: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.dropout(super()._vector(vector), DROP)
