"""A column of picture paths, through a vision model."""

import hashlib
import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from bnm.encode.balance import unit_rows
from bnm.encode.cache import Batches, cached_vectors
from bnm.encode.cells import Column
from bnm.encode.hub import is_accelerator, load_torch_model, loading, locate
from bnm.encode.inputs import Table
from bnm.encode.options import TFIDF, Job
from bnm.encode.plain import Features
from bnm.errors import InputError, first_few
from bnm.graph.threads import blocks, cores, in_parallel

DEFAULT = "facebook/dinov2-small"
MEND = "--encoder takes another picture model's name or folder; each needs PyTorch."
# Pictures in memory at a time, each already at the model's size. More overflow the processor's cache.
PICTURES_A_CORE = 2
# On a GPU, where a batch of the default model then takes about 0.5 GB.
PICTURES_A_DEVICE = 64
# A JPEG is decoded at a half, a quarter or an eighth of its size while both sides stay over this.
DRAFT_SIDE = 512
# Models enlarge the short side to some 256 pixels, so a thin strip would take gigabytes. Its middle is kept.
LONGEST_ASPECT = 16
# Pillow's own, which it checks in the header.
SIZE_LIMIT = "the limit of 178 megapixels"


def open_picture(path: Path) -> Any:
    """The picture as a viewer shows it: upright, 8-bit RGB, and on white where it is transparent."""
    from PIL import Image, ImageOps

    with Image.open(path) as file:
        file.draft(None, (DRAFT_SIDE, DRAFT_SIDE))
        picture = ImageOps.exif_transpose(file)
    if picture.mode.startswith(("I", "F")):
        # Pillow would clip 16-bit and float grey at 255. Scanners seldom fill the range, so stretch what is there.
        grey = np.nan_to_num(np.asarray(picture, np.float32), posinf=0, neginf=0)
        grey -= min(grey.min(), 0)
        picture = Image.fromarray(np.round(grey * (255 / (grey.max() or 1))).astype(np.uint8))
    if picture.has_transparency_data:
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
    width, height = (min(side, LONGEST_ASPECT * min(picture.size)) for side in picture.size)
    if (width, height) != picture.size:
        left, top = (picture.width - width) // 2, (picture.height - height) // 2
        picture = picture.crop((left, top, left + width, top + height))
    return picture.convert("RGB")


@dataclass(frozen=True)
class Pictures:
    """Unit vectors from a hub model or a folder, at a fixed revision."""

    name: str
    model: str
    revision: str
    width: int

    @classmethod
    def fit(cls, column: Column, model: str | Path | None, job: Job) -> tuple["Pictures", Features]:
        if model == TFIDF:
            raise InputError(f"{column.where} holds pictures, and --encoder tfidf is for text. Leave out --encoder.")
        keys = _keys(column, job)
        if any(keys):
            block = cls(column.name, *locate(model or DEFAULT, MEND), width=0)
            vectors, filled = block._features(column, keys, job)
            if filled.any():
                return replace(block, width=vectors.shape[1]), (vectors, filled)
        raise InputError(
            f"{column.where} has no picture that can be read: {first_few(column.strings())}. "
            f"Check the files and {SIZE_LIMIT}; relative paths start from {Path(job.root or '').resolve()}."
        )

    def encode(self, table: Table, job: Job) -> Features:
        column = table[self.name]
        return self._features(column, _keys(column, job), job)

    def _features(self, column: Column, keys: list[bytes | None], job: Job) -> Features:
        names = column.strings()
        huge: list[int] = []

        def compute(rows: list[int]) -> Batches:
            prepare, embed = _load_picture_model(self.model, self.revision, job.device)

            from PIL.Image import DecompressionBombError

            def read(row: int) -> Any:
                try:
                    picture = open_picture(Path(job.root or "", names[row]))
                except MemoryError:
                    raise
                except DecompressionBombError:
                    huge.append(row)
                    return None
                except Exception:
                    # Pillow's decoders raise many kinds of error on a damaged file.
                    return None
                return prepare(picture)

            size = PICTURES_A_DEVICE if is_accelerator(job.device) else PICTURES_A_CORE * cores()
            for batch in blocks(len(rows), size):
                # A device would wait for one core's decoding. Without one, the model is the slow part.
                ready = in_parallel(read, rows[batch]) if job.device else map(read, rows[batch])
                if pixels := {row: one for row, one in zip(rows[batch], ready, strict=True) if one is not None}:
                    yield list(pixels), embed(list(pixels.values()))

        vectors = cached_vectors(f"picture {self.revision}", keys, compute, self.width, job, "Encoding pictures")
        filled = np.einsum("ij,ij->i", vectors, vectors) > 0
        if bad := [names[row] for row in np.flatnonzero(~filled)]:
            job.notes.append(
                f"{column.where} has {len(bad):,} of {len(names):,} pictures missing or unreadable: {first_few(bad)}."
            )
        if huge:
            job.notes.append(
                f"Among them, {first_few(names[row] for row in sorted(huge))} exceed {SIZE_LIMIT}. Save them smaller."
            )
        return vectors, filled


def _keys(column: Column, job: Job) -> list[bytes | None]:
    """Each file's digest; None where there is no file to read."""
    names = column.strings()
    keys: list[bytes | None] = [None] * len(names)
    for row, name in enumerate(names):
        path = Path(job.root or "", name)
        if os.path.isfile(path) and os.access(path, os.R_OK):  # noqa: PTH113 (it never raises)
            with path.open("rb") as stream:
                keys[row] = hashlib.file_digest(stream, "sha256").digest()
        job.progress("Reading pictures", row + 1, len(names))
    return keys


@lru_cache(maxsize=1)
def _load_picture_model(
    model: str, revision: str, device: str | None
) -> tuple[Callable[[Any], Any], Callable[[list[Any]], np.ndarray]]:
    """A function from a picture to the model's input, and one from a list of those to (n, d) unit vectors."""
    folder, network, pooler_trained = load_torch_model(model, revision, MEND, device)
    import torch
    from PIL import Image
    from transformers import AutoImageProcessor

    place = network.device
    # CLIP and its kin hold a text model too.
    network = getattr(network, "vision_model", network)

    def prepare(picture: Any) -> Any:
        return processor(picture, return_tensors="pt")["pixel_values"]

    def embed(pixels: list[Any]) -> np.ndarray:
        with torch.inference_mode():
            output = network(pixel_values=torch.cat(pixels).to(place))
        pooled = output.get("pooler_output") if pooler_trained else None
        if pooled is None:
            hidden = output.last_hidden_state
            pooled = hidden[:, 0] if hidden.ndim == 3 else hidden.mean((2, 3))
        return unit_rows(pooled.flatten(1).cpu().numpy())

    with loading(model, MEND):
        # Named, so that the vectors are the same with and without torchvision.
        processor = AutoImageProcessor.from_pretrained(folder, trust_remote_code=False, backend="pil")
        embed([prepare(Image.new("RGB", (2, 1))), prepare(Image.new("RGB", (1, 2)))])
    return prepare, embed
