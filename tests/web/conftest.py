import threading
from contextlib import ExitStack

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

from bnm.cli import app, labelling
from bnm.web.server import listen, server_for
from bnm.web.session import Session

NAMES = ["ash", "birch", "cedar"]


@pytest.fixture
def bnm_command(tmp_path, monkeypatch):
    """Runs a command in this process, in a fresh folder, and returns what it printed."""
    monkeypatch.chdir(tmp_path)

    def command(*arguments):
        return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).output

    return command


@pytest.fixture
def trees(tmp_path):
    """Writes three blobs, with so many labels. A row's id starts with its true class."""

    def write(labels=0, rows=300):
        truth = np.arange(rows) % 3
        X = np.random.default_rng(0).normal(size=(rows, 6)) + 8 * np.repeat(np.eye(3), 2, axis=1)[truth]
        frame = pl.DataFrame(X.round(3)).with_columns(
            id=pl.Series([f"{NAMES[code]}-{row}" for row, code in enumerate(truth)]),
            label=pl.Series([NAMES[code] if row < labels else None for row, code in enumerate(truth)], dtype=pl.String),
        )
        frame.write_csv(tmp_path / "trees.csv")
        return tmp_path / "trees.csv"

    return write


@pytest.fixture
def serving():
    """Serves a task on a thread until the test ends. Returns the session, with its address as `url`."""
    with ExitStack() as stack:

        def start(task, store):
            session, listener = Session(task, store), stack.enter_context(listen(0))
            server, session.url = server_for(session, listener)
            thread = threading.Thread(target=server.run, args=[[listener]])
            thread.start()
            for step in (session.close, thread.join, lambda: setattr(server, "should_exit", True)):
                stack.callback(step)
            return session

        yield start


@pytest.fixture
def label(bnm_command, serving, monkeypatch):
    """Runs `bnm label` with these arguments, but serves from a thread."""
    sessions = []
    monkeypatch.setattr(labelling, "open_page", lambda task, store, *_: sessions.append(serving(task, store)))

    def start(*arguments):
        bnm_command("label", *arguments)
        return sessions[-1]

    return start
