import json
from datetime import UTC, datetime

import pandas as pd
import polars as pl
import pytest

import bnm
from bnm import InputError
from bnm.trace.git import read_repository
from bnm.trace.known import take_keys
from bnm.trace.people import same_person
from bnm.trace.project import read_project
from bnm.trace.tables import Reader


def days(*moment):
    return pytest.approx(datetime(*moment, tzinfo=UTC).timestamp() / 86400, abs=1e-6)


def test_jira_export_with_repeated_columns(tmp_path):
    (path := tmp_path / "jira.csv").write_text(
        "Summary,Issue key,Issue id,Status,Resolution,Assignee,Created,Resolved,"
        "Labels,Labels,Description,Comment,Comment\n"
        'Login fails,APP-1,10001,Done,Done,Zoë Müller,01/Sep/26 9:00 AM,02/Sep/26 12:05 PM,a,b,"two\nlines",x,y\n'
        "Slow export,APP-2,10002,Open,,,13/Oct/26 11:30 PM,,,,,,\n",
        "utf-8",
    )
    first, second = Reader().issues(path).to_dicts()
    assert (first["id"], first["body"], first["assignee"]) == ("APP-1", "two\nlines", ["Zoë Müller"])
    assert (first["created"], first["closed"]) == (days(2026, 9, 1, 9), days(2026, 9, 2, 12, 5))
    assert (second["created"], second["closed"]) == (days(2026, 10, 13, 23, 30), None)


@pytest.mark.parametrize("assignees", [[], [{"id": "U_1", "login": "zoe", "name": "Zoë"}]])
def test_json_of_gh(tmp_path, assignees):
    issue = {"id": "I_kw", "title": "Crash", "body": "", "createdAt": "2024-01-02T03:04:05Z", "stateReason": ""}
    issue["author"] = {"id": "U_2", "is_bot": False, "login": "li", "name": "李雷"}
    rows = [issue | {"number": 12, "closedAt": None, "assignees": assignees}]
    rows += [issue | {"number": n, "closedAt": "0001-01-01T00:00:00Z", "assignees": []} for n in range(20, 49)]
    (path := tmp_path / "issues.json").write_text(json.dumps(rows))
    issues = (reader := Reader()).issues(path)
    assert issues.select("id", "reporter", "assignee").row(0) == ("12", ["li", "李雷"], ["zoe", "Zoë"] * len(assignees))
    assert issues["closed"].is_null().all()
    assert "--limit" in reader.notes[-1]


def test_mixed_zones_name_one_moment():
    dates = ["2024-03-01T12:00:00Z", "2024-03-01T20:00:00+08:00", "2024-03-01 07:00:00 -0500", "2024-03-01 12:00"]
    commits = Reader().commits(pl.DataFrame({"sha": list("abcd"), "message": "", "date": dates}))
    assert commits["date"].to_list() == [days(2024, 3, 1, 12)] * 4


def test_pandas_frames_read_as_polars_ones(made):
    issues = made.issues.with_columns(pl.col("closed", "body").shift(1))
    assert Reader().issues(pd.DataFrame(issues.to_dict(as_series=False))).equals(Reader().issues(issues))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda issues: issues.drop("title"), "no column 'title'"),
        (lambda issues: issues.clear(), "no rows"),
        (lambda issues: issues.with_columns(closed=pl.lit("soon")), "closed holds 'soon'"),
        (lambda issues: issues.with_columns(closed=pl.lit("01/02/2024")), "day or month"),
        (lambda issues: issues.with_columns(pl.col("id").shift(1)), "id is empty in row 0"),
        (lambda issues: issues.with_columns(created=datetime(2030, 1, 1)), "No commit was made"),
        (lambda issues: issues.rows(), "path or a data frame"),
    ],
)
def test_bad_issues_are_named(made, change, message):
    with pytest.raises(InputError, match=message):
        bnm.trace_links(change(made.issues), made.commits)


def test_keys_are_taken_and_hidden():
    messages = pl.Series(
        ["[APP-1] use UTF-8, app-22", "fix #3 (#4), not a/b#5 or #12ab00", "修复APP-7的问题", "XAPP-1"]
    )
    text, keys = take_keys(messages, pl.Series(["APP-1", "APP-2"]))
    assert keys == [(0, "APP-1"), (0, "APP-22"), (2, "APP-7")]
    assert text.to_list() == ["[] use UTF-8, ", "fix  (), not a/b#5 or #12ab00", "修复的问题", "XAPP-1"]
    assert take_keys(messages, pl.Series(["3"]))[1] == [(1, "3"), (1, "4")]


def test_short_hashes_and_unknown_names(made):
    shas = made.commits["sha"].to_list()
    commits = made.commits.with_columns(sha=pl.Series([shas[0], shas[1][:8], "abcd01", "abcd02", *shas[4:]]))
    links = [("APP-0", shas[0][:7].upper()), ("APP-1", shas[1]), ("APP-2", "abcd"), ("NO-1", shas[5]), ("APP-6", "f00")]
    project = read_project(made.issues, commits, links=pl.DataFrame(links, ["issue_id", "sha"], orient="row"))
    assert (project.known.commit.tolist(), project.known.issue.tolist()) == ([0, 1], [0, 1])
    assert list(project.missed.values()) == [["abcd"], ["NO-1"], ["f00"]]
    assert "unknown issue, 1 in all: 'NO-1'" in " ".join(project.notes)


def test_people_match_across_spellings():
    authors = pl.Series(["Zoë Müller <7+zm@users.noreply.github.com>", "李雷 <lei.li@example.com>", ""])
    people = pl.Series([["zoe.muller"], ["ZM"], ["other", "李雷"], ["Lei Li"], [], ["x@example.com"]])
    same = same_person(authors, people).grid([0, 1, 2], range(6)) > 0
    assert same.tolist() == [[1, 1, 0, 0, 0, 0], [0, 0, 1, 1, 0, 0], [0] * 6]


def test_repository_with_merges_odd_names_and_zones(repository):
    first = repository.commit("Add login\n\n/not a commit", "src/登录 ü.py", "a;b", date="2024-03-01T20:00:00+08:00")
    repository.git("switch", "-c", "side")
    empty = repository.commit("", "side.txt", date="2024-03-01T08:00:00-05:00")
    repository.git("switch", "main")
    bare = repository.commit("No files")
    repository.git("merge", "side", "-m", "Merge APP-1")
    commits = {row["sha"]: row for row in Reader().commits(read_repository(repository.folder)).to_dicts()}
    assert len(commits) == 4
    assert (commits[first]["files"], commits[first]["date"]) == (["a;b", "src/登录 ü.py"], days(2024, 3, 1, 12))
    assert commits[first]["author"].startswith("Zoë Müller <") and commits[first]["message"].endswith("/not a commit")
    assert [commits[empty][name] for name in ("message", "files", "date")] == ["", ["side.txt"], days(2024, 3, 1, 13)]
    assert commits[bare]["files"] == []
    found = bnm.trace_links(pl.DataFrame({"id": ["APP-1"], "title": ["Login"]}), repo=repository.folder)
    assert found.table.filter(status="given")["sha"].to_list() == [repository.git("rev-parse", "HEAD")]


def test_repository_is_only_read_and_nothing_in_it_runs(repository, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    repository.commit("$(touch ran) `touch ran`", "$(touch ran).py")
    for setting in ("core.pager", "core.fsmonitor", "diff.external"):
        repository.git("config", setting, f"touch {tmp_path / 'ran'}")

    def state():
        return {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}

    before = state()
    found = bnm.trace_links(pl.DataFrame({"id": ["1"], "title": ["; touch ran"]}), repo=repository.folder.name)
    assert len(found.table) == 1 and state() == before


def test_folders_that_will_not_do(repository, tmp_path):
    with pytest.raises(InputError, match="has no commits"):
        read_repository(repository.folder)
    repository.commit("one", "src/a")
    repository.commit("two", "src/b")
    repository.git("clone", "--depth", "1", repository.folder.as_uri(), str(tmp_path / "shallow"))
    (tmp_path / "plain").mkdir()
    for name, message in {
        "shallow": "git fetch --unshallow",
        "plain": "not a git repository",
        "absent": "not a folder",
        repository.folder / "src": "top folder",
    }.items():
        with pytest.raises(InputError, match=message):
            read_repository(tmp_path / name)
