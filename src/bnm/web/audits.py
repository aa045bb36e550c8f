"""The page's audits of one fit. Their targets and answers are in the label store, so they outlive the server."""

from typing import Any

from bnm.api.certificate import Certificate
from bnm.api.certifying import Audit
from bnm.api.result import Result
from bnm.io.store import Store

SETTING = "audits"


class Audits:
    """One overall audit, and one for each class. `open` is the one that is being answered, if any."""

    def __init__(self, store: Store, result: Result) -> None:
        self._store, self._result = store, result
        self._audits: dict[str | None, Audit] = {}
        self.certificates: dict[str | None, Certificate] = {}
        self.open: Audit | None = None
        for saved in store.setting(SETTING) or ():
            # Counting the labels is quick, and rules out nearly every other fit.
            if saved["given"] == result.counts["given"]:
                audit = Audit(result, **saved["target"])
                if audit.fingerprint == saved["fingerprint"]:
                    audit.limit = saved["limit"]
                    self._take_up(audit)
                    self.open = audit if saved["open"] else self.open

    def start(self, **target: Any) -> None:
        """The same target again takes up its audit, or extends it by its budget. It never draws a second sample."""
        audit = Audit(self._result, **target)
        earlier = self._audits.get(audit.label)
        if earlier is not None and _target(earlier) == _target(audit):
            audit.limit = earlier.limit + audit.budget * (len(earlier.answers) >= earlier.limit)
        self._take_up(audit)
        self.open = audit
        self._save()

    def asked(self) -> int | None:
        """The open audit's next row. Rows that another audit has asked about are answered from the store."""
        row = None if self.open is None else self._replay(self.open)
        if row is None:
            self.stop()
        return row

    def stop(self) -> None:
        if self.open is not None:
            self.open = None
            # A corrected answer may have served the other audits too.
            for audit in list(self._audits.values()):
                self._take_up(audit)
            self._save()

    def _take_up(self, audit: Audit) -> None:
        self._replay(audit)
        self._audits[audit.label], self.certificates[audit.label] = audit, audit.certificate(bool(audit.answers))

    def _replay(self, audit: Audit) -> int | None:
        known = {answer.row: answer.label for answer in self._store.held_out()}
        for row, label in list(audit.answers.items()):
            if row not in known:
                audit.forget(row)
            elif known[row] != label:
                audit.answer(row, known[row])
        while len(rows := audit.next()):
            if (row := int(rows[0])) not in known:
                return row
            audit.answer(row, known[row])
        return None

    def _save(self) -> None:
        given = self._result.counts["given"]
        saved = [
            {"target": _target(one), "limit": one.limit, "open": one is self.open, "fingerprint": one.fingerprint}
            for one in self._audits.values()
        ]
        self._store.keep(SETTING, [one | {"given": given} for one in saved])


def _target(audit: Audit) -> dict[str, Any]:
    return {name: getattr(audit, name) for name in ("error", "confidence", "budget", "label")}
