"""`certify`: a random audit of a result, and what it proves."""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from bnm.api import arguments
from bnm.api.asking import checked_positions
from bnm.api.certificate import Certificate, fingerprint, prediction_table
from bnm.ask.bounds import most_hits
from bnm.ask.ladder import RIGHT, UNKNOWN, WRONG, Ladder
from bnm.errors import InputError, first_few
from bnm.io.labels import label_key
from bnm.learn.acceptance import RARE_SHARE

# Rows in one call of `ask`.
BATCH = 10
# A class is rare if its share of the predictions is under RARE_SHARE, and under this much of an even share.
RARE_OF_EVEN = 0.25
# In the audit of one class, the search for its missed rows gets this share of the risk, and of the labels at least.
MISSED_RISK, MISSED_LABELS = 0.25, 0.25
# Answers that mean "cannot tell", unless a class has that name.
CANNOT_TELL = (None, "?", -1, "nan", "<na>")


def certify(
    result: Any,
    ask: Callable[[np.ndarray], Any],
    error: float = 0.05,
    confidence: float = 0.9,
    budget: int = 300,
    seed: int = 0,
    label: Any = None,
) -> Certificate:
    """The largest set of the surest predictions whose error is at most `error`, at the stated `confidence`.

    ask: takes positions, a few at a time, and returns their true labels. None, for "cannot tell", counts as wrong.
    budget: the most rows to ask about. The audit stops sooner if all is certified, or no more could be.
    label: certify the predictions of this class alone, and bound how many of its rows they miss. Without it, rare
        classes are left out.
    """
    return Audit(result, error, confidence, budget, seed, label).run(ask)


class Audit:
    """An audit that can be put down and taken up again: its arguments and its answers are all of its state.

    `predictions` is a `Result`, or a frame with the columns of predictions.csv. The rest is as for `certify`. Read
    `certificate()` at any time: the guarantee holds wherever the audit stops.
    """

    def __init__(
        self,
        predictions: Any,
        error: float = 0.05,
        confidence: float = 0.9,
        budget: int = 300,
        seed: int = 0,
        label: Any = None,
    ):
        self.error = arguments.share(error, "error", ends=False)
        self.confidence = arguments.share(confidence, "confidence", ends=False)
        self.budget, self.seed = arguments.whole_number(budget, "budget", 1), arguments.whole_number(seed, "seed", 0)
        self.limit = self.budget
        """The most rows to ask about. Raise it to go on past the budget; the guarantee still holds."""
        self.answers: dict[int, Any] = {}
        """True labels by position, with None for "cannot tell"."""
        self.table = table = prediction_table(predictions)
        self.fingerprint = fingerprint(table)
        names, guess = table["label"].unique().sort(), table["label"].rank("dense").to_numpy().astype(int) - 1
        self._names, self._guess = names.to_numpy(), guess
        self._known = set(map(_key, self._names))
        self._pool = pool = (table["status"] != "given").to_numpy()

        counts = np.bincount(guess[pool], minlength=len(names))
        rare = counts < pool.sum() * min(RARE_SHARE, RARE_OF_EVEN / len(names))
        self.label, self.left_out, audited = None, self._names[rare & (counts > 0)].tolist(), pool & ~rare[guess]
        if label is not None:
            place = arguments.positions([label], self._names, "label (or --class)")[0]
            self.label, self.left_out, audited = self._names[place], [], pool & (guess == place)
        # Other predictions get another sample, for they may have learned from this one's answers.
        rng = np.random.default_rng([self.seed, int(self.fingerprint, 16), *str(self.label).encode()])
        sure, rows = table["confidence"].to_numpy(), np.flatnonzero(audited)
        self._ranked = rows[np.argsort(-sure[rows], kind="stable")]
        self._others = rng.permutation(np.flatnonzero(pool & ~audited & (label is not None)))
        self._missed_risk = (1 - self.confidence) * MISSED_RISK * (label is not None)
        planned = self.budget - min(int(self.budget * MISSED_LABELS), len(self._others))
        self._ladder = Ladder(sure[self._ranked], self.error, 1 - self.confidence - self._missed_risk, planned, rng)
        self._shuffle, self._wrong = rng.random(len(table)), np.full(len(table), UNKNOWN, np.int8)

    def next(self, n: int = 1) -> np.ndarray:
        """The positions of up to n rows to ask about; none once the audit is over. It changes nothing."""
        left = self.limit - len(self.answers)
        n = max(min(arguments.whole_number(n, "n", 0), left), 0)
        others = self._others[self._wrong[self._others] == UNKNOWN]
        searched = len(self._others) - len(others)
        owed = int(np.clip(int(self.limit * MISSED_LABELS) - searched, 0, len(others)))
        # The two samples are asked in step and shuffled, so that a row's turn does not give the prediction away.
        due = int(np.clip(int((len(self.answers) + n) * MISSED_LABELS) - searched, 0, min(n, owed)))
        own = self._ranked[self._ladder.next(self._wrong[self._ranked], n - due, left - owed)]
        rows = np.concatenate([own, others[: n - len(own)]])
        return rows[np.argsort(self._shuffle[rows])]

    def answer(self, row: int, label: Any) -> None:
        """Record or correct the true label of the row at this position. None, for "cannot tell", counts as wrong."""
        row = int(checked_positions([row], len(self.table), "row")[0])
        if self._pool[row]:
            key = _key(label)
            self.answers[row] = None if key in CANNOT_TELL and key not in self._known else label
            self._wrong[row] = RIGHT if key == _key(self._names[self._guess[row]]) else WRONG

    def forget(self, row: int) -> None:
        """Take an answer back."""
        self.answers.pop(row, None)
        self._wrong[row] = UNKNOWN

    def run(self, ask: Callable[[np.ndarray], Any]) -> Certificate:
        """Ask until the audit is over."""
        if not callable(ask):
            raise InputError(f"ask is a {type(ask).__name__}. Pass a function from positions to their true labels.")
        while len(rows := self.next(BATCH)):
            found = ask(rows.copy())
            labels = list(found) if np.iterable(found) and not isinstance(found, str) else [found]
            if len(labels) != len(rows):
                raise InputError(f"ask returned {len(labels)} labels for {len(rows)} rows. Return one for each.")
            for row, label in zip(rows, labels, strict=True):
                self.answer(row, label)
        return self.certificate()

    def certificate(self, forecast: bool = True) -> Certificate:
        """What the answers so far prove. The `forecast` of what more labels would buy takes most of the time."""
        verdicts = self._wrong[self._ranked]
        best = self._ladder.standing(verdicts)[0]
        size, accepted = 0 if best is None else best.size, np.zeros(len(self.table), bool)
        # Leaving out the rows that are known to be wrong only lowers the error.
        accepted[self._ranked[:size][verdicts[:size] != WRONG]] = True
        finished, more = not len(self.next()), None
        if forecast and size < len(verdicts):
            labels = self.budget if finished else self.limit - len(self.answers)
            more = {"labels": labels, "rows": max(self._ladder.forecast(verdicts, labels) - size, 0)}
        known = self._known | {None}
        strange = list(dict.fromkeys(str(label) for label in self.answers.values() if _key(label) not in known))
        return Certificate(
            accepted=accepted,
            error=self.error,
            confidence=self.confidence,
            label=self.label,
            considered=len(verdicts),
            asked=len(self.answers),
            wrong=int((self._wrong == WRONG).sum()),
            finished=finished,
            left_out=tuple(self.left_out),
            missed=None if self.label is None else self._missed(accepted),
            more=more,
            notes=(f"The answers {first_few(strange)} name no predicted class, and count as wrong.",) * bool(strange),
            budget=self.budget,
            limit=self.limit,
            seed=self.seed,
            fingerprint=self.fingerprint,
            answers={
                self.table["id"][row]: None if label is None else str(label) for row, label in self.answers.items()
            },
            _table=self.table,
        )

    def _missed(self, accepted: np.ndarray) -> int:
        """An upper bound on the class's rows that are neither given nor `accepted`."""
        # A row is of the class unless an answer says otherwise.
        cleared, keys = np.zeros(len(accepted), bool), (None, _key(self.label))
        cleared[[row for row, label in self.answers.items() if _key(label) not in keys]] = True
        waiting = np.flatnonzero(self._wrong[self._others] == UNKNOWN)
        drawn = self._others[: waiting[0] if len(waiting) else None]
        elsewhere = most_hits(len(self._others), len(drawn), int((~cleared[drawn]).sum()), self._missed_risk)
        return elsewhere + int((~accepted & ~cleared)[self._ranked].sum())


def _key(label: Any) -> Hashable:
    """Predictions are held as text, so answers are compared as text."""
    return None if label is None else label_key(str(label))
