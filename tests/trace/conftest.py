"""A made-up project whose true links are known, and a real git repository."""

import os
import shutil
import subprocess
from datetime import datetime, timedelta
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

from bnm.cli import app


@pytest.fixture(scope="session")
def made():
    """Commits 0 to 119 belong to issues 0 to 79, the first 40 of which have two. Commits from 120 have no issue."""
    rng, start = np.random.default_rng(0), datetime(2024, 1, 1)
    words = ["".join(rng.choice(list("bcdfghklmnprtaiou"), 6)) for _ in range(600)]
    issues, commits = [], []
    for row in range(80):
        topic, created = rng.choice(words[:400], 6, replace=False), start + timedelta(days=2 * row)
        closed = created + timedelta(days=float(rng.uniform(3, 30)))
        issues.append((f"APP-{row}", " ".join(topic[:4]), " ".join(topic), created, closed, f"dev{row % 4}", "Fixed"))
    for row in range(150):
        _, _, body, _, closed, person, _ = issues[row % 80]
        topic = body.split() if row < 120 else list(rng.choice(words[400:], 6))
        message = " ".join([*rng.choice(topic, rng.integers(2, 5), replace=False), rng.choice(words)])
        date = closed - timedelta(days=float(rng.uniform(0, 2 if row < 120 else 30)))
        commits.append((rng.bytes(20).hex(), message, person, date, f"src/{topic[0]}.py;README.md"))
    issues = pl.DataFrame(issues, ["id", "title", "body", "created", "closed", "assignee", "resolution"], orient="row")
    commits = pl.DataFrame(commits, ["sha", "message", "author", "date", "files"], orient="row")
    links = pl.DataFrame({"issue_id": [f"APP-{row % 80}" for row in range(120)], "sha": commits["sha"][:120]})
    return SimpleNamespace(issues=issues, commits=commits, links=links)


@pytest.fixture
def command(made, tmp_path):
    """Runs `bnm trace` on the made-up project's files, into `out`."""
    for name in ("issues", "commits"):
        getattr(made, name).write_csv(tmp_path / f"{name}.csv")

    def run(*more):
        files = ["--issues", tmp_path / "issues.csv", "--commits", tmp_path / "commits.csv", "--out", tmp_path / "out"]
        return CliRunner().invoke(app, ["trace", *map(str, [*files, *more])], catch_exceptions=False).output

    return run


@pytest.fixture
def repository(tmp_path):
    if shutil.which("git") is None:
        pytest.skip("needs git on PATH")
    folder = tmp_path / "-my repo"
    folder.mkdir()

    def git(*arguments, date="2024-03-01T12:00:00Z", author="Zoë Müller"):
        who = {"NAME": author, "EMAIL": "7+zoe@users.noreply.github.com", "DATE": date}
        settings = {f"GIT_{role}_{name}": value for role in ("AUTHOR", "COMMITTER") for name, value in who.items()}
        settings |= {"PATH": os.environ["PATH"], "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
        done = subprocess.run(["git", *arguments], cwd=folder, env=settings, check=True, capture_output=True)
        return done.stdout.decode().strip()

    def commit(message, *paths, **who):
        for path in paths:
            (folder / path).parent.mkdir(exist_ok=True)
            (folder / path).write_text(message, "utf-8")
        git("add", "-A")
        git("commit", "--allow-empty", "--allow-empty-message", "-m", message, **who)
        return git("rev-parse", "HEAD")

    git("init", "-b", "main")
    return SimpleNamespace(folder=folder, git=git, commit=commit)
