"""Arrays laid out for the kernels, which read whole vectors."""

import math

import numpy as np

# Floats in a cache line, and in the widest vector. Loads that straddle two lines run at half speed.
LINE = 16
# Members that the kernel tests at once: the bits of an int64. Arrays that it reads this way need that much to spare.
SPAN = 64


def aligned(shape: tuple[int, ...], dtype: type) -> np.ndarray:
    """An empty array that starts on a cache line."""
    size = math.prod(shape)
    array: np.ndarray = np.empty(size + LINE, dtype)
    return array[-(array.ctypes.data // array.itemsize) % LINE :][:size].reshape(shape)


def padded(rows: np.ndarray) -> np.ndarray:
    """The rows with columns of zeros added, up to a multiple of LINE."""
    return np.pad(rows, [(0, 0), (0, -rows.shape[1] % LINE)])
