"""Which cells a row visits, and how many it takes to reach the promised recall.

A row x whose cell has the centre a visits the cell with the centre b if the plane halfway between them is near:

    |b - a| / 2 - (x - a).(b - a) / |b - a|  <=  margin * reach(x)

A visit serves both sides, so a pair is found if either row visits the other's cell. The exact neighbours of a sample
tell the margin that each of their pairs needs, and so the least margin that finds enough of them.
"""

from dataclasses import dataclass

import numpy as np

from bnm.graph.cells import Cells
from bnm.graph.exact import BLOCK_VALUES
from bnm.graph.threads import blocks, in_parallel

# The share of true neighbours that the search finds, at least.
RECALL = 0.95
# The sample must beat RECALL by this many standard errors.
SAFETY = 3
# The share of pairs that may be lost by looking only at the cells nearest a row's own.
OVERLOOKED = 0.005
# One reach for all rows needs the fewest visits where density is even, but starves sparse clusters and swamps dense
# ones. So a row's reach is the typical radius, held within this factor of its own.
LEEWAY = 1.3


@dataclass(frozen=True)
class Plan:
    nearby: np.ndarray  # (cells, width): the cells that each cell's rows may visit
    margins: np.ndarray  # (n,) float32: margin * reach
    recall: float  # on the sample

    def visits(self, cells: Cells, home: int) -> tuple[np.ndarray, np.ndarray]:
        """The rows of one cell and the other cells that they visit, as pairs."""
        start, stop = cells.bounds[home : home + 2]
        steps, lengths = _steps(cells.centres[home], cells.centres[self.nearby[home]])
        borders = (cells.rows[start:stop] - cells.centres[home]) @ (steps / -lengths[:, None]).T
        borders += lengths / 2
        rows, places = np.divmod(np.flatnonzero(borders <= self.margins[start:stop, None]).astype(np.int32), len(steps))
        return (start + rows).astype(np.int32), self.nearby[home, places]


def plan(cells: Cells, nearby: np.ndarray, radii: np.ndarray, sample: np.ndarray, truth: np.ndarray) -> Plan:
    """The cheapest visits that find RECALL of the `sample` rows' true neighbours `truth` (s, k).

    `radii` (n,) is each row's distance to its k-th neighbour within its own cell.
    """
    homes = cells.homes()
    typical = np.quantile(radii[sample], 0.5, method="lower")
    reach = np.clip(typical, radii / LEEWAY, radii * LEEWAY)
    # Every pair twice: the sample's row visits the neighbour's cell, or the other way round.
    rows = np.stack([np.repeat(sample, truth.shape[1]), truth.ravel()])
    hosts = homes[rows[::-1]]

    def assess(block: slice) -> tuple[np.ndarray, np.ndarray]:
        visitor, host = rows.ravel()[block], hosts.ravel()[block]
        own = cells.centres[homes[visitor]]
        steps, lengths = _steps(own, cells.centres[host])
        borders = lengths / 2 - np.einsum("pd,pd->p", cells.rows[visitor] - own, steps) / lengths
        matches = nearby[homes[visitor]] == host[:, None]
        return borders, np.where(matches.any(axis=1), matches.argmax(axis=1), nearby.shape[1])

    assessed = in_parallel(assess, blocks(rows.size, BLOCK_VALUES // cells.rows.shape[1] + 1))
    borders, ranks = (np.concatenate(column).reshape(rows.shape) for column in zip(*assessed, strict=True))
    width = min(np.quantile(ranks.min(axis=0), 1 - OVERLOOKED, method="higher") + 1, nearby.shape[1])
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        needs = np.where((ranks == 0) | (borders <= 0), 0, borders / reach[rows])
        needs = np.where(ranks < width, needs, np.inf).min(axis=0).reshape(truth.shape)
        margin = _enough(needs)
        # A row with k copies in its cell is finished; one whose cell has too few rows visits all that it may.
        margins = np.select([reach == 0, reach == np.inf], [-np.inf, np.inf], margin * reach).astype(np.float32)
    return Plan(nearby[:, 1:width], margins, float(np.mean(needs <= margin)))


def probes(cells: Cells, sample: np.ndarray, truth: np.ndarray) -> int:
    """How many of its nearest cells an unseen row must visit to find RECALL of its neighbours, as none visits it."""
    points, centres = (
        np.asarray(rows, np.float64) - cells.rows[sample[0]] for rows in (cells.rows[sample], cells.centres)
    )
    halves = np.einsum("cd,cd->c", centres, centres) / 2
    hosts = cells.homes()[truth]

    def rank(block: slice) -> np.ndarray:
        scores = halves - points[block] @ centres.T
        return (scores[:, None, :] <= np.take_along_axis(scores, hosts[block], axis=1)[:, :, None]).sum(axis=2)

    return int(_enough(np.vstack(in_parallel(rank, blocks(len(sample), BLOCK_VALUES // len(centres) + 1)))))


def _steps(origins: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The vectors from origins to targets, and their lengths, which are never zero."""
    steps = targets - origins
    return steps, np.sqrt(np.einsum("cd,cd->c", steps, steps) + np.finfo(np.float32).tiny)


def _enough(needs: np.ndarray) -> float:
    """The least effort that meets RECALL of `needs` (s, k) with SAFETY, or all that can be met.

    A row's pairs are found or lost together, so the standard error is taken over rows.
    """
    possible = needs[np.isfinite(needs)].max(initial=0)
    recalls = np.mean(needs <= np.quantile(needs, RECALL, method="higher"), axis=1)
    share = min(RECALL + SAFETY * recalls.std() / np.sqrt(len(needs)), 1)
    return float(min(np.quantile(needs, share, method="higher"), possible))
