"""Progress bars and printing."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic
from typing import Any

import typer

from bnm.progress import Progress

# Away from a terminal, stages are named only once a command has run this many seconds.
PATIENCE = 2


@contextmanager
def progress_bars() -> Iterator[Progress]:
    """Bars on standard error; in a log, a line for each stage of a long run."""
    stages: dict[str, Any] = {}
    if not sys.stderr.isatty():
        start = monotonic()

        def log(stage: str, done: int, total: int) -> None:
            if stage not in stages and monotonic() - start > PATIENCE:
                stages[stage] = None
                typer.echo(f"{stage}...", err=True)

        yield log
        return
    from rich import progress
    from rich.console import Console

    with progress.Progress(console=Console(stderr=True), transient=True) as bars:

        def show(stage: str, done: int, total: int) -> None:
            if stage not in stages:
                stages[stage] = bars.add_task(stage)
            bars.update(stages[stage], completed=done, total=total)

        yield show


def say(text: str) -> None:
    """Print text that may hold users' values, without the control characters that a terminal would obey."""
    typer.echo("".join(letter if letter.isprintable() or letter == "\n" else " " for letter in text))


def say_json(value: Any) -> None:
    import json

    typer.echo(json.dumps(value, indent=1, ensure_ascii=False, default=str))
