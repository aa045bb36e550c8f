"""Finds the largest top-confidence set whose error is under a target, from a random audit.

The sets are nested: rungs of a ladder. All rows are put in one random order, and a rung's sample is its own rows in
that order, up to the first with no answer. So every answer serves each rung that holds its row, and no choice of what
to ask next can bias a sample. Rungs are tested from small to large, and a climb ends at the first that has not passed
(fixed-sequence testing). A wrong certificate needs the first bad rung to pass, which has one test's risk.
"""

from dataclasses import dataclass

import numpy as np

from bnm.ask.bounds import allowed_errors

UNKNOWN, RIGHT, WRONG = -1, 0, 1
# Each rung has this many times the rows of the one below.
GROWTH = 1.04
# The main climb starts at this share of the rows that would meet the target if confidence were exact,
START = 0.3
# but at no less than this share of all rows.
LEAST_START = 0.02
# In case its first rung is bad, a second climb starts this many times lower, with this share of the risk.
FALLBACK_DEPTH, FALLBACK_RISK = 6, 0.1
# A rung is given up when its chance of passing with the labels that are left is under this.
HOPELESS = 0.02


@dataclass(frozen=True)
class Rung:
    """The evidence on the `size` surest rows: `errors` among the first `draws` of their sample."""

    size: int
    risk: float
    draws: int
    errors: int
    passed: bool


class Ladder:
    """Rows are known by rank, surest first. `verdicts` (rows,) hold UNKNOWN, RIGHT or WRONG for each."""

    def __init__(self, confidence: np.ndarray, error: float, risk: float, budget: int, rng: np.random.Generator):
        """`confidence` (rows,) is falling."""
        self.error, self.budget, self._doubt = error, budget, 1 - confidence.astype(np.float64)
        self._order, self._samples = rng.permutation(len(confidence)), dict[int, np.ndarray]()
        rows = len(confidence)
        hoped = int((np.cumsum(self._doubt) <= error * np.arange(1, rows + 1)).sum())
        # A set smaller than this can be checked row by row for no more labels than a test takes.
        least = min(np.log(risk) / np.log1p(-error), rows * START)
        start = max(START * hoped, LEAST_START * rows, least)
        self._climbs = [(_sizes(rows, start), risk * (1 - FALLBACK_RISK))]
        self._climbs.append((_sizes(rows, max(start / FALLBACK_DEPTH, least / 2)), risk * FALLBACK_RISK))

    def standing(self, verdicts: np.ndarray) -> tuple[Rung | None, list[Rung]]:
        """The largest rung that is certified, and the next rung of each climb that would better it."""
        passed, waiting = list[Rung](), list[Rung]()
        for sizes, risk in self._climbs:
            for size in sizes:
                rung = self._test(size, risk, verdicts)
                (passed if rung.passed else waiting).append(rung)
                if not rung.passed:
                    break
        best = max(passed, key=lambda rung: rung.size, default=None)
        return best, [rung for rung in waiting if best is None or rung.size > best.size]

    def next(self, verdicts: np.ndarray, n: int, left: int) -> np.ndarray:
        """Up to n ranks to ask about, of `left` that may still be asked; none if asking is over."""
        verdicts, asked = verdicts.copy(), list[int]()
        while len(asked) < min(n, left):
            waiting, spare = self.standing(verdicts)[1], left - len(asked)
            rung = next((rung for rung in waiting if self._hope(rung, verdicts, spare) >= HOPELESS), None)
            if rung is None:
                break
            # A batch is planned as if each answer were right, so that it follows the climb.
            sample, allowed = self._sample(rung.size), self._allowed(rung.size, rung.risk, rung.draws + spare)
            known = verdicts[sample[: len(allowed)]]
            needed = np.argmax(np.cumsum(known == WRONG) <= allowed) + 1
            more = sample[:needed][known[:needed] == UNKNOWN][: min(n, left) - len(asked)]
            verdicts[more] = RIGHT
            asked += more.tolist()
        return np.array(asked, np.intp)

    def forecast(self, verdicts: np.ndarray, more: int) -> int:
        """The rows that `more` further answers would certify, if errors went on as they have so far."""
        verdicts, owed = verdicts.copy(), 0.5
        known = verdicts != UNKNOWN
        # Confidence says where errors fall, and the audit how many there are.
        doubt = self._doubt + self.error / 10
        rates = doubt * ((verdicts == WRONG).sum() + 1) / (doubt[known].sum() + 1)
        step = max(more // 20, 1)
        for left in range(more, 0, -step):
            for rank in self.next(verdicts, step, left):
                wrong, owed = divmod(owed + min(rates[rank], 1), 1)
                verdicts[rank] = WRONG if wrong else RIGHT
        best = self.standing(verdicts)[0]
        return 0 if best is None else best.size

    def _sample(self, size: int) -> np.ndarray:
        if size not in self._samples:
            self._samples[size] = self._order[self._order < size].astype(np.int32)
        return self._samples[size]

    def _allowed(self, size: int, risk: float, draws: int) -> np.ndarray:
        """For at least `draws` draws, or all rows. Whole budgets, so that few are ever computed."""
        return allowed_errors(size, self.error, risk, self.budget, (draws // self.budget + 1) * self.budget)

    def _test(self, size: int, risk: float, verdicts: np.ndarray) -> Rung:
        sample, reach = self._sample(size), self.budget + 1
        while (known := verdicts[sample[:reach]]).min() != UNKNOWN and reach < size:
            reach *= 2
        errors = np.cumsum(known[: known.argmin()] if known.min() == UNKNOWN else known)
        draws = len(errors)
        passed = bool((errors <= self._allowed(size, risk, draws)[:draws]).any())
        return Rung(size, risk, draws, int(errors[-1]) if draws else 0, passed)

    def _hope(self, rung: Rung, verdicts: np.ndarray, left: int) -> float:
        """About the chance that the rung passes within `left` more answers. It steers the asking, not the claim."""
        from scipy.special import bdtr

        allowed = self._allowed(rung.size, rung.risk, rung.draws + left)
        known = verdicts[self._sample(rung.size)[: len(allowed)]]
        cost, slack = np.cumsum(known == UNKNOWN), allowed - np.cumsum(known == WRONG)
        possible = (cost <= left) & (slack >= 0)
        # A hopeful rate: as if there had been one error fewer, and as many more right answers as hold one error.
        rate = max(rung.errors - 1, 0) / (rung.draws + 1 / self.error)
        return float(bdtr(np.minimum(slack, cost)[possible], cost[possible], rate).max(initial=0))


def _sizes(rows: int, start: float) -> list[int]:
    """Rungs from about `start` up to all `rows`."""
    steps = int(np.log(max(rows, 1) / max(start, 1)) / np.log(GROWTH))
    return sorted({round(rows / GROWTH**step) for step in range(steps + 1)} - {0})
