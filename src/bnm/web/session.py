"""One person's labelling: which row each tab is shown, what its answers do, and the refits behind them."""

import logging
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from time import monotonic
from typing import Any

from bnm.api.result import Result
from bnm.errors import InputError
from bnm.io.labels import label_key, parse_labels
from bnm.io.store import AUDIT, PERSON, SUGGESTED, Store
from bnm.web.audits import Audits
from bnm.web.plateau import Plateau, earlier
from bnm.web.task import Fit, Task

# Classes on the number keys. With no more than these, each keeps its key, so that the fingers can learn it.
KEYS = 9
# Seconds for which a silent tab keeps its row from the others.
LEASE = 90
# Entries in the page's lists, and the characters of a row that name it there.
LISTED, EXCERPT = 12, 80
LONGEST_CLASS = 200

Json = dict[str, Any]


class Session:
    """Callers hold `lock` for every method but `export` and `close`."""

    def __init__(self, task: Task, store: Store) -> None:
        self.task, self.store, self.lock = task, store, threading.RLock()
        self.fit, self.fits = Fit(()), 0
        self._given, self._plateau = task.given(), Plateau()
        self._worker = ThreadPoolExecutor(1, "bnm-refit")
        self._leases: dict[str, tuple[int, float]] = {}
        self._suggested: set[int] = set()
        self._audits: Audits | None = None
        self._fitted: dict[int, str] = {}
        # The store's latest entry that was last read, sent to be fitted, and fitted.
        self._read = self._sent = self._landed = -1
        self._advice, self._failure = (False, ""), ""
        self._sync(refit=False)
        if (count := earlier(len(self._labels))) > 0:
            # An earlier sitting's last labels tell at once whether more would help.
            before = dict(islice(self._labels.items(), count))
            self._judge(task.refit(before, ()), before)
        self._sent = self._read
        self._land(task.refit(self._labels, self._passed), self._labels, self._read)

    def close(self) -> None:
        self._worker.shutdown(cancel_futures=True)

    def state(self, tab: str) -> Json:
        """All that the page shows beside the row. While an audit is open, nothing in it tells of our guesses."""
        self._sync()
        if tab in self._leases:
            self._leases[tab] = self._leases[tab][0], monotonic()
        audits, audit = self._audits, self._audits and self._audits.open
        shown = (answer for answer in reversed(self.store.answers.values()) if not audit or answer.chosen_by == AUDIT)
        held = {answer.row for answer in self.store.held_out()}
        recent: dict[int, str | None] = {}
        for answer in islice(shown, 4 * LISTED):
            if (answer.row in held) == bool(audit):
                recent.setdefault(answer.row, answer.label if audit else self._label(answer.row))
        suspects = [] if audit else [(row, guess) for row, guess in self.fit.suspects if row not in self._checked]
        return {
            "title": self.task.title,
            "rows": len(self.task.identity.ids),
            "labels": len(self._given) + sum(row not in self._given for row in self._labels),
            "classes": self._classes,
            "fixed": self.task.fixed,
            "accepted": self.fit.accepted,
            "plateau": self._advice[0],
            "advice": self._advice[1],
            "fits": self.fits,
            "refitting": self._landed != self._read,
            "failure": self._failure,
            "recent": [self._entry(row, label) for row, label in islice(recent.items(), LISTED)],
            "suspects": [self._entry(row, self._label(row)) | {"guess": guess} for row, guess in suspects[:LISTED]],
            "auditable": isinstance(self.fit.result, Result),
            "audit": audit and {"asked": len(audit.answers), "limit": audit.limit},
            "certificates": [one.message for one in audits.certificates.values()] if audits and not audit else [],
        }

    def next(self, tab: str) -> Json | None:
        """The row that this tab should answer now, if there is one."""
        self._sync()
        if self._audits and (row := self._audits.asked()) is not None:
            return self.card(row)
        now = monotonic()
        taken = {row for other, (row, seen) in self._leases.items() if other != tab and now - seen < LEASE}
        waiting = [entry for entry in self.fit.queue if entry[0] not in self._passed]
        if not waiting:
            return None
        row, reason = next((entry for entry in waiting if entry[0] not in taken), waiting[0])
        self._leases[tab] = row, now
        self._suggested.add(row)
        return self.card(row, f"Suggested: {reason}")

    def card(self, row: int, reason: str = "") -> Json:
        self._sync()
        auditing = self._may_answer(row)
        chances = {} if auditing or self._label(row) is not None else dict(self.fit.likeliest(row))
        rival = None if auditing else dict(self.fit.suspects).get(row)
        keyed = self._classes
        if len(keyed) > KEYS and not self.task.fixed:
            # In an audit the commonest labels stand in for the likeliest, and say nothing of this row.
            first = [] if auditing else [self._label(row), rival, *chances]
            keyed = [name for name in dict.fromkeys([*first, *self._commonest]) if name is not None]
        return {
            "row": row,
            "id": self.task.identity.ids[row],
            "reason": "Drawn at random for the audit" if auditing else f"Looks like {rival!r}" if rival else reason,
            "audit": auditing,
            "label": self._label(row, auditing),
            "guess": next(iter(chances), None),
            "choices": [{"label": name, "chance": chances.get(name)} for name in keyed[:KEYS]],
            "panels": [
                {
                    "title": panel.title,
                    "fields": [
                        {"name": one.name, "kind": one.kind, "value": "" if one.kind == "picture" else one.value}
                        for one in panel.fields
                    ],
                }
                for panel in self.task.show(row)
            ],
        }

    def answer(self, tab: str, row: int, label: str | None, audit: bool, was: str | None) -> Json:
        """Save a label, or a skip. `audit` and `was` are as on the row's card. It returns once that is on disk."""
        self._sync()
        if audit != self._may_answer(row):
            raise InputError("Not saved: an audit began or ended since this row was shown.")
        label, before = label if label is None else self._class(label), self._label(row, audit)
        # A correction does not change who chose the row.
        first = SUGGESTED if row in self._suggested else PERSON
        number = self.store.add({row: label}, AUDIT if audit else self._chosen.get(row, first))
        note = f"This replaces {before!r}, from another tab." if label and before not in (was, label, None) else ""
        return {"number": number, "label": label, "note": note, "card": self.next(tab)}

    def undo(self, number: int) -> Json | None:
        """Withdraw an answer, if it still stands, and show its row again."""
        self._sync()
        answer = self.store.answers.get(number)
        if answer is None:
            return None
        auditing = bool(self._audits and self._audits.open)
        if (answer.chosen_by == AUDIT) != auditing:
            raise InputError("An audit's answers can be undone only while it is open, and no others then.")
        self.store.undo(number)
        return self.next("") if auditing else self.card(answer.row)

    def start_audit(self, error: float, confidence: float, budget: int, label: str | None) -> None:
        self._sync()
        if self._audits is None or self._fitted != self._labels:
            raise InputError("An audit needs a model of all the labels. Wait for the refit, or label two classes.")
        self._audits.start(error=error, confidence=confidence, budget=budget, label=label)

    def stop_audit(self) -> None:
        if self._audits:
            self._audits.stop()

    def points(self) -> Any:
        return [] if self._audits and self._audits.open else self.fit.points

    def picture(self, row: int, place: int) -> str | None:
        """The path of the row's picture at this place among its pictures."""
        panels = self.task.show(row) if row < len(self.task.identity.ids) else ()
        paths = [field.value for panel in panels for field in panel.fields if field.kind == "picture"]
        return paths[place] if place < len(paths) else None

    def export(self) -> str:
        """Write the outputs for every answer so far."""

        def work() -> str:
            with self.lock:
                self._sync()
                if self._audits and self._audits.open:
                    raise InputError("Stop the audit first, so that its certificate is written too.")
            self._refit()
            with self.lock:
                if self._failure:
                    raise InputError(self._failure)
                fit, notes = self.fit, self.store.notes()
                certificates = list(self._audits.certificates.values()) if self._audits else []
            return self.task.export(fit, notes, certificates)

        return self._worker.submit(work).result()

    def _sync(self, refit: bool = True) -> None:
        """Take in the store's new entries, whoever wrote them."""
        self.store.sync()
        if self._read == self.store.latest:
            return
        answers = [answer for answer in self.store.answers.values() if answer.label is not None]
        self._read, self._labels = self.store.latest, self.store.labels()
        self._passed = {answer.row for answer in self.store.answers.values()}
        self._chosen = {answer.row: answer.chosen_by for answer in answers if answer.chosen_by != AUDIT}
        self._classes = list(dict.fromkeys([*self.task.classes, *(str(answer.label) for answer in answers)]))
        self._commonest = list(dict(Counter([*self._classes, *self._labels.values()]).most_common()))
        # A label that the person has looked at again is suspect no longer.
        looks = Counter(answer.row for answer in answers)
        self._checked = {row for row, count in looks.items() if count > 1 or row in self._given}
        if self._labels != self._fitted:
            self._audits = None
        if refit:
            self._worker.submit(self._refit)

    def _refit(self) -> None:
        """Answers that came during one refit share the next."""
        with self.lock:
            if self._sent == self._read:
                return
            self._sent, labels, passed = self._read, self._labels, self._passed
            if self._audits and self._audits.open:
                self._landed = self._sent
                return
        try:
            self._land(self.task.refit(labels, passed), labels, self._sent)
        except Exception as error:
            if not isinstance(error, InputError):
                logging.getLogger(__name__).exception("The refit failed")
            self._landed, self._failure = self._sent, f"The refit failed, but every answer is saved: {error}"

    def _land(self, fit: Fit, labels: dict[int, str], entry: int) -> None:
        advice = self._judge(fit, labels)
        with self.lock:
            self.fit, self._fitted, self._landed, self._advice, self._failure = fit, labels, entry, advice, ""
            self.fits += 1
            if labels != self._labels or not isinstance(fit.result, Result):
                self._audits = None
            elif self._audits is None:
                self._audits = Audits(self.store, fit.result)

    def _judge(self, fit: Fit, labels: dict[int, str]) -> tuple[bool, str]:
        known = {**self._given, **labels}
        return self._plateau.judge(fit, len(known), len(set(known.values())))

    def _may_answer(self, row: int) -> bool:
        """Raise unless the row may be shown now. Returns whether that is for an audit."""
        if not 0 <= row < len(self.task.identity.ids):
            raise InputError(f"There is no row {row}.")
        if self._audits is None or (audit := self._audits.open) is None:
            return False
        if row not in audit.answers and row not in audit.next():
            raise InputError("Not saved: an audit is open, and only its rows can be answered.")
        return True

    def _label(self, row: int, auditing: bool = False) -> str | None:
        if auditing and self._audits and self._audits.open:
            return self._audits.open.answers.get(row)
        return self._labels.get(row, self._given.get(row))

    def _class(self, typed: str) -> str:
        """The class that was meant: a known one in any spelling, or else a new one."""
        if typed in self._classes:
            return typed
        name = " ".join(typed.split())
        for known in self._classes:
            if label_key(known) == label_key(name):
                return known
        if self.task.fixed:
            raise InputError(f"{name!r} is not one of the classes.")
        if len(name) > LONGEST_CLASS or any(letter < " " or "\ud800" <= letter <= "\udfff" for letter in name):
            raise InputError(f"A class's name takes at most {LONGEST_CLASS} characters, and no control characters.")
        if parse_labels([*self._classes, name], minus_one_is_class=True).codes[-1] < 0:
            raise InputError(f"{name!r} would be read as no label. Skip the row, or choose another name.")
        return name

    def _entry(self, row: int, label: str | None) -> Json:
        texts = (one.value for panel in self.task.show(row) for one in panel.fields if one.kind == "text")
        return {"row": row, "label": label, "excerpt": (next(texts, "") or self.task.identity.ids[row])[:EXCERPT]}
