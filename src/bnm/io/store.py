"""The label store: a person's answers in one SQLite file, as a log that is only ever added to."""

import json
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import quote

from bnm.errors import InputError, first_few
from bnm.io.header import name_key, usual_columns
from bnm.io.identity import Identity
from bnm.io.options import ReadOptions
from bnm.io.versions import refuse_newer

SUFFIXES = (".sqlite", ".sqlite3", ".db")
# What `--store` takes for no store at all.
NO_STORE = "none"
NO_SAMPLE = (
    "were suggested, so they are no random sample: the accuracy estimate is only a guide, and `bnm certify` gives a "
    "guarantee."
)
APPLICATION, VERSION = int.from_bytes(b"BNML"), 1
# Who or what chose a row: BNM, an audit's random draw, a labels file, or the person, as when correcting a label.
SUGGESTED, AUDIT, IMPORTED, PERSON = "suggested", "audit", "imported", "person"
# Seconds to wait for another process's write.
PATIENCE = 10
RESTORE = "It is damaged or cut short, or is no store. Restore it from a copy, or move it away."
# What to do, by SQLite's primary result code.
MENDS = {
    sqlite3.SQLITE_BUSY: "Another program is holding it. Close that, and try again.",
    **dict.fromkeys((sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR), "Check that its disk has free space, and try again."),
    **dict.fromkeys(
        (sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY, sqlite3.SQLITE_PERM),
        "Check that it is there and that it and its folder can be written to, or name another with --store.",
    ),
}
SCHEMA = (
    "CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL)",
    """CREATE TABLE log (
        number INTEGER PRIMARY KEY, id TEXT, id_column TEXT, digest TEXT, label TEXT, chosen_by TEXT, undoes INTEGER,
        time TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%SZ', 'now')))""",
    f"PRAGMA application_id = {APPLICATION}",
    f"PRAGMA user_version = {VERSION}",
)


@dataclass(frozen=True)
class Answer:
    """`label` is None for a skip. `row` is the position in today's data."""

    number: int
    row: int
    label: str | None
    chosen_by: str
    time: str


def is_store(path: str | Path) -> bool:
    return Path(path).suffix.lower() in SUFFIXES


def store_path(data: Path, options: ReadOptions) -> Path | None:
    """The store that `--store` names, or else the one beside the data. Each `--label` column has its own."""
    if options.store is not None:
        return None if str(options.store).lower() == NO_STORE else Path(options.store)
    data = data if data.name not in ("", "..") else data.resolve()
    own = options.label and not usual_columns([options.label], "label")
    task = f".{quote(name_key(str(options.label)), safe='')}" if own else ""
    return data.parent / f"{data.name}{task}.labels.sqlite"


class Store:
    """The answers in the file at `path`, matched to the rows of `identity`.

    Any number of processes may share the file, and `sync` takes in what the others added. One object serves one
    thread at a time.
    """

    def __init__(self, path: Path, identity: Identity, create: bool = False) -> None:
        self.path, self.identity = path, identity
        self.answers: dict[int, Answer] = {}
        """Those that were not undone, by number, oldest first."""
        self.lost: dict[int, str] = {}
        """Ids of answers whose rows are not in the data."""
        self.changed: set[int] = set()
        """Rows that hold something else than when they were answered."""
        self.latest = 0
        self._moved: dict[tuple[str, str], int] = {}
        if create:
            self._create()
        with self._opened() as db:
            db.execute("BEGIN")
            application, version, pages, page_size = (
                db.execute(f"PRAGMA {name}").fetchone()[0]
                for name in ("application_id", "user_version", "page_count", "page_size")
            )
            # SQLite reads the lost end of a last page as zeros, and so would drop answers without a word.
            if path.stat().st_size < pages * page_size:
                raise sqlite3.DatabaseError("its last page is not whole")
        if not pages:
            raise InputError(
                f"The label store {path} is empty: its making was interrupted, or it was cut short. Restore it from a "
                "copy, or delete it."
            )
        if application != APPLICATION:
            raise InputError(f"{path} is not a BNM label store. Name another file.")
        refuse_newer(path, version, VERSION)
        self._columns = self.setting("columns") or []
        self.sync()
        if create and not self.latest:
            self._columns = identity.columns
            self.keep("columns", self._columns)
        gone = [name for name in self._columns if name not in identity.columns]
        if gone and self.latest and identity.key is None:
            raise InputError(
                f"The data has no ids, so {path} knows its rows by their cells, but the columns {first_few(gone)} are "
                "gone. Put them back, or move the store away."
            )

    def add(self, labels: Mapping[int, str | None], chosen_by: str) -> int:
        """Write answers by row, all or none, and return the last one's number once they are on disk."""
        ids, key = self.identity.ids, self.identity.key
        digests = self.identity.digests(list(labels), self._columns)
        # A row with no id keeps the position that it was first answered under, so that its answers stay together.
        first = {row: name for (name, _), row in self._moved.items() if key is None}
        entries = [
            (first.get(row, ids[row]), key, digest, labels[row], chosen_by)
            for row, digest in zip(labels, digests, strict=True)
        ]
        with self._opened() as db:
            db.executemany("INSERT INTO log (id, id_column, digest, label, chosen_by) VALUES (?, ?, ?, ?, ?)", entries)
            (number,) = db.execute("SELECT last_insert_rowid()").fetchone()
        self.sync()
        return int(number)

    def undo(self, number: int) -> None:
        """Withdraw one answer. The row's answer before it, if any, counts again."""
        with self._opened() as db:
            db.execute("INSERT INTO log (undoes) VALUES (?)", (number,))
        self.sync()

    def setting(self, name: str) -> Any:
        with self._opened() as db:
            found = db.execute("SELECT value FROM settings WHERE name = ?", (name,)).fetchone()
            return found and json.loads(found[0])

    def keep(self, name: str, value: Any) -> None:
        with self._opened() as db:
            db.execute("INSERT OR REPLACE INTO settings VALUES (?, ?)", (name, json.dumps(value)))

    def sync(self) -> None:
        query = "SELECT number, id, id_column, digest, label, chosen_by, undoes, time FROM log WHERE number > ?"
        with self._opened() as db:
            entries = db.execute(f"{query} ORDER BY number", (self.latest,)).fetchall()
        rows = iter(self._follow([entry[1:4] for entry in entries if entry[6] is None]))
        for number, name, _, _, label, chosen_by, undoes, time in entries:
            if undoes is not None:
                self.answers.pop(undoes, None)
                self.lost.pop(undoes, None)
            elif (row := next(rows)) is not None:
                self.answers[number] = Answer(number, row, label, chosen_by, time)
            elif label is not None:
                self.lost[number] = name
            self.latest = number

    def held_out(self) -> list[Answer]:
        """The audit answers since the last other label.

        Learning from them would change the predictions that they certify. The next other label changes those anyway,
        and so sets them free.
        """
        found = []
        for answer in reversed(self.answers.values()):
            if answer.chosen_by == AUDIT:
                found.append(answer)
            elif answer.label is not None:
                break
        return found[::-1]

    def taught(self) -> dict[int, Answer]:
        """Each row's latest label, among those that may be learned from."""
        held = {answer.number for answer in self.held_out()}
        return {one.row: one for one in self.answers.values() if one.label is not None and one.number not in held}

    def labels(self) -> dict[int, str]:
        return {row: str(answer.label) for row, answer in self.taught().items()}

    def notes(self) -> list[str]:
        taught, held = self.taught(), {answer.row for answer in self.held_out()}
        notes = [f"Read {len(taught):,} labels from {self.path.name}."] if taught else []
        if suggested := sum(answer.chosen_by == SUGGESTED for answer in taught.values()):
            notes[0] += f" {suggested:,} {NO_SAMPLE}"
        if held:
            notes.append(f"{len(held):,} audit answers were not learned from, since that would void their certificate.")
        if self.lost:
            lost = first_few(dict.fromkeys(self.lost.values()))
            notes.append(f"{self.path.name} also keeps answers for rows that are not in the data: {lost}.")
        if changed := sorted(self.changed & taught.keys()):
            names = first_few(self.identity.ids.gather(changed), len(changed))
            notes.append(f"These rows have changed since they were labelled, and keep their labels: {names}.")
        return notes

    def refuse_other_data(self) -> None:
        """For a store found by its name alone: a new file under the old name may well reuse the ids."""
        rows = {answer.row for answer in self.answers.values()}
        if 2 * len(rows & self.changed) > len(rows):
            raise InputError(
                f"Most rows that {self.path} has answers for now hold something else. If they are still the same "
                f"rows, pass --labels {self.path}. If not, move the store away."
            )

    def _follow(self, entries: list[tuple[str, str | None, str]]) -> list[int | None]:
        """Today's row for each (id, id column, digest): by id where it is from today's column, else by content."""
        identity = self.identity
        rows = [identity.positions.get(name) for name, _, _ in entries]
        present = list({row for row in rows if row is not None})
        now = dict(zip(present, identity.digests(present, self._columns), strict=True))
        same = [row is not None and now[row] == digest for row, (_, _, digest) in zip(rows, entries, strict=True)]
        by_id = [key is not None and key == identity.key for _, key, _ in entries]
        taken = {row for place, row in enumerate(rows) if same[place] and not by_id[place]}
        for place, (name, _, digest) in enumerate(entries):
            row = rows[place]
            if by_id[place]:
                if row is not None:
                    (self.changed.discard if same[place] else self.changed.add)(row)
            elif not same[place]:
                # Copies share a digest, so each answered copy takes one that is still free.
                free = (row for row in self._by_digest.get(digest, ()) if row not in taken)
                rows[place] = row = self._moved[name, digest] if (name, digest) in self._moved else next(free, None)
                if row is not None:
                    self._moved[name, digest] = row
                    taken.add(row)
        return rows

    @cached_property
    def _by_digest(self) -> dict[str, list[int]]:
        found: dict[str, list[int]] = {}
        for row, digest in enumerate(self.identity.digests(range(len(self.identity.ids)), self._columns)):
            found.setdefault(digest, []).append(row)
        return found

    def _create(self) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with self._opened("rwc") as db:
                db.execute("BEGIN IMMEDIATE")
                if db.execute("SELECT count(*) FROM sqlite_master").fetchone()[0] == 0:
                    for statement in SCHEMA:
                        db.execute(statement)
        except BaseException:
            # An empty file would stop every later command on this data.
            with suppress(OSError):
                if not self.path.stat().st_size:
                    self.path.unlink()
            raise

    @contextmanager
    def _opened(self, mode: str = "rw") -> Iterator[sqlite3.Connection]:
        """One transaction. There is no write-ahead log, so the one file holds every answer, and can be copied."""
        try:
            uri = f"{self.path.absolute().as_uri()}?mode={mode}"
            with closing(sqlite3.connect(uri, PATIENCE, uri=True)) as db, db:
                db.execute("PRAGMA synchronous = EXTRA")
                yield db
        except (sqlite3.Error, json.JSONDecodeError) as error:
            mend = MENDS.get(getattr(error, "sqlite_errorcode", 0) & 0xFF, RESTORE)
            raise InputError(f"Cannot use the label store {self.path}: {error}. {mend}") from None
