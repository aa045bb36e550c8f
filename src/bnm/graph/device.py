"""Neighbour search on a PyTorch device. A GPU compares every pair of rows sooner than it could sort them into cells."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from bnm.errors import InputError, install
from bnm.graph.exact import BLOCK_VALUES, SPARE, Frame, measure, single
from bnm.graph.threads import blocks, in_parallel

if TYPE_CHECKING:
    import torch

# Scores held at a time: 1 GB of float32 on an accelerator, and what stays in the last-level cache on a CPU.
DEVICE_SCORES, CPU_SCORES = 2**28, 2**22


def torch_device(name: str) -> "torch.device":
    """The device of that name, once it is known to work."""
    try:
        import torch
    except ImportError:
        raise InputError(f"device is {name!r}, which needs PyTorch. {install('torch')}. Or leave it out.") from None
    try:
        device = torch.device(name)
        torch.ones(1, device=device).cpu()
    except (RuntimeError, AssertionError, ImportError, TypeError) as error:
        raise InputError(
            f"device is {name!r}, which PyTorch cannot use here: {str(error).splitlines()[0].rstrip('.')}. Name "
            "another, such as cuda or cuda:0, or leave the device out."
        ) from None
    return device


def compare_all(Z: np.ndarray, k: int, name: str, report: Callable[[int, int], None]) -> tuple[np.ndarray, np.ndarray]:
    """The k < n nearest other rows to each row of Z (n, d): int32 ids and float32 distances (n, k), ascending."""
    device = torch_device(name)
    import torch

    n, frame = len(Z), Frame.centred(Z)
    rows, step = torch.empty(Z.shape, dtype=torch.float32, device=device), BLOCK_VALUES // Z.shape[1] + 1
    for block in blocks(n, step):
        rows[block] = torch.from_numpy(frame.place(Z[block]))
    squares, count = (rows * rows).sum(dim=1), min(k + SPARE, n - 1)
    candidates = np.empty((n, count), np.int32)
    for block in blocks(n, (CPU_SCORES if device.type == "cpu" else DEVICE_SCORES) // n + 1):
        scores = torch.addmm(squares, rows[block], rows.T, alpha=-2)
        scores.diagonal(block.start).fill_(np.inf)
        candidates[block] = scores.topk(count, largest=False, sorted=False).indices.cpu().numpy()
        report(block.stop, n)
    found = in_parallel(lambda block: measure(Z, Z[block], candidates[block], k), blocks(n, step // count + 1))
    return np.vstack([ids for ids, _ in found]), single(np.vstack([apart for _, apart in found]))
