import json
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

import bnm
from bnm import InputError
from bnm.ask.strategies import STRATEGIES
from bnm.io import write_table
from bnm.io.store import PERSON, Store
from bnm.trace.project import read_project


def pairs_of(frame, **where):
    return set((frame.filter(**where) if where else frame).select("issue_id", "sha").rows())


@pytest.mark.parametrize("selection", [None, "cbst", "crest", "simis", "cbst-adjust"])
def test_finds_links_with_none_known(made, selection):
    table = bnm.trace_links(made.issues, made.commits, selection=selection).table
    accepted, true = pairs_of(table, status="accepted"), pairs_of(made.links)
    assert len(accepted & true) > 0.9 * max(len(accepted), len(true))
    assert set(table["sha"]) >= set(made.links["sha"]) and (table["reason"].str.len_chars() > 0).all()
    assert table.filter(status="accepted")["score"].min() > table.filter(status="uncertain")["score"].max()
    assert len(set(table.filter(status="accepted")["sha"]) & set(made.commits["sha"][120:])) <= 2


def test_cbst_adjust_takes_a_growing_share_and_less_of_the_majority(made):
    found = bnm.trace_links(made.issues, made.commits, selection="cbst-adjust", rounds=7)
    others, links = np.array([one.counts for one in found.learned.rounds]).T
    share = links / found.counts["accepted"]
    np.testing.assert_allclose(share, np.linspace(0.2, 0.5, 7), atol=0.02)
    assert (others / len(found.project.pairs) < share / 2).all()


def test_known_links_teach_what_the_prior_has_wrong(made):
    """Here every issue has a twin, and it is the twin's assignee who commits."""
    twins = made.issues.with_columns(id="TWIN-" + pl.col("id"))
    issues = pl.concat([made.issues.with_columns(assignee=pl.lit("boss")), twins])
    hidden = pairs_of(made.links[80:]) | pairs_of(made.links[:40])
    before, after = (bnm.trace_links(issues, made.commits, links=made.links[40:n], selection=None) for n in (40, 80))
    assert after.learned.weights["author is assignee"] < before.learned.weights["author is assignee"] - 0.2
    assert len(pairs_of(after.table) & hidden) >= len(pairs_of(before.table) & hidden)


def test_a_commit_may_have_two_issues_and_chinese_is_matched():
    day = datetime(2024, 5, 1)
    titles = [
        "登录页面验证码无法刷新",
        "导出报表时内存溢出",
        "搜索结果排序错误",
        "Upgrade the parser",
        "Tooltip flickers",
    ]
    issues = pl.DataFrame({"id": range(5), "title": titles, "created": day - timedelta(3), "closed": day})
    messages = ["修复验证码无法刷新的问题", "解决导出报表内存溢出", "Upgrade the parser\n\nTooltip flickers"]
    table = bnm.trace_links(issues, pl.DataFrame({"sha": list("abc"), "message": messages, "date": day})).table
    assert pairs_of(table, status="accepted") == {("0", "a"), ("1", "b"), ("3", "c"), ("4", "c")}


def test_bare_tables_and_missing_cells(made):
    issues = made.issues.with_columns(pl.col("closed").gather(pl.int_range(80).replace(0, None)), created=None)
    commits = made.commits.with_columns(pl.col("date", "author").gather(pl.int_range(150).replace(1, None)))
    for tables in ((issues, commits), (issues.select("id", "title"), commits.select("sha", "message"))):
        found = bnm.trace_links(*tables)
        assert (found.project.pairs.find(np.arange(2), np.arange(2)) >= 0).all()
        assert found.table["score"].is_finite().all() and len(pairs_of(made.links) & pairs_of(found.table)) > 80
    empty = bnm.trace_links(pl.DataFrame({"id": [1], "title": ""}), pl.DataFrame({"sha": ["a"], "message": ""}))
    assert empty.table.select("issue_id", "sha", "status").rows() == [("1", "a", "uncertain")]


def test_keys_are_given_and_a_key_to_an_absent_issue_is_not_relinked(made):
    keys = pl.Series(["APP-50 ", "APP-999 ", *[""] * 148])
    found = bnm.trace_links(made.issues, made.commits.with_columns(message=keys + pl.col("message")))
    first, second = (found.table.filter(sha=sha)["issue_id", "status"].rows() for sha in made.commits["sha"][:2])
    assert (first, second) == ([("APP-50", "given")], [("APP-1", "uncertain")])
    summary = found.summary()
    assert summary["known"] == {"from_keys": 1, "refused": 0, "outside_window": 1, "screened_out": 0}
    assert summary["left_out"] == {"keys to an unknown issue": {"count": 1, "names": ["APP-999"]}}


def test_estimate_follows_the_truth_and_ignores_suggested_links(made):
    good = bnm.trace_links(made.issues, made.commits, links=made.links[:60]).summary()["estimate"]
    assert good["commits"] == 60 and good["recall"]["value"] > 0.85 and good["precision"]["low"] > 0.85
    wrong = made.links[:60].with_columns(pl.col("issue_id").shift(-1)).drop_nulls()
    assert bnm.trace_links(made.issues, made.commits, links=wrong).summary()["estimate"]["recall"]["value"] < 0.2
    asked = made.links[:60].with_columns(label=pl.lit("yes"))
    assert bnm.trace_links(made.issues, made.commits, links=asked).summary()["estimate"]["recall"] is None


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_sheets_never_repeat_a_pair_and_answers_stand(made, strategy):
    sheets, true = [], pairs_of(made.links)
    for _ in range(3):
        sheet = bnm.trace_links(made.issues, made.commits, links=sheets).suggest(10, strategy)
        labels = ["yes" if pair in true else "no" for pair in sheet["issue_id", "sha"].rows()]
        sheets.append(sheet.with_columns(label=pl.Series(labels)))
    asked, table = pl.concat(sheets), bnm.trace_links(made.issues, made.commits, links=sheets).table
    assert len(pairs_of(asked)) == 30 and pairs_of(table, status="given") == pairs_of(asked, label="yes")
    assert not pairs_of(table) & pairs_of(asked, label="no")


def test_command_writes_a_folder_and_takes_a_sheet_back(command, tmp_path):
    sheet = tmp_path / "sheet.csv"
    assert "Known links outside it: 0" in command("--suggest", sheet, "-n", 3)
    assert {path.name for path in (tmp_path / "out").glob("[!.]*")} == {"links.csv", "summary.json", "report.html"}
    first = (tmp_path / "out/links.csv").read_text()
    assert first.startswith("issue_id,sha,score,status,reason\n")
    command("--links", sheet)
    assert (tmp_path / "out/links.csv").read_text() == first
    filled = pl.read_csv(sheet).with_columns(label=pl.Series(["Yes", "no", None]))
    filled.write_csv(sheet)
    with pytest.raises(InputError, match="may hold labels"):
        command("--suggest", sheet)
    with pytest.raises(InputError, match="would change the input"):
        command("--links", tmp_path / "out/links.csv")
    command("--links", sheet)
    assert pairs_of(pl.read_csv(tmp_path / "out/links.csv"), status="given") == pairs_of(filled[:1])
    filled.with_columns(label=pl.lit("maybe")).write_csv(sheet)
    with pytest.raises(InputError, match="'maybe'"):
        command("--links", sheet)


@pytest.mark.parametrize("suffix", ["xlsx", "json", "parquet"])
def test_an_unanswered_sheet_holds_no_links(made, tmp_path, suffix):
    write_table(bnm.trace_links(made.issues, made.commits).suggest(5), sheet := tmp_path / f"sheet.{suffix}")
    assert bnm.trace_links(made.issues, made.commits, links=sheet).counts["given"] == 0


def test_own_guesses_are_never_read_as_known(made):
    guessed = bnm.trace_links(made.issues, made.commits, links=made.links[:4]).table
    assert bnm.trace_links(made.issues, made.commits, links=guessed).counts["given"] == 4


def test_command_reads_the_pages_answers(command, made, tmp_path):
    identity = read_project(made.issues, made.commits).pairs.identity()
    row = identity.positions[" ".join(made.links.row(0))]
    Store(tmp_path / "issues.csv.links.labels.sqlite", identity, create=True).add({row: "yes"}, PERSON)
    for flags, given in (((), 1), (("--store", "none"), 0)):
        command(*flags)
        assert json.loads((tmp_path / "out/summary.json").read_text())["counts"]["given"] == given


def test_users_text_stays_text(made, tmp_path):
    issues = made.issues.with_columns(id="=1+" + pl.col("id"), title=pl.col("title") + " <script>x</script>")
    bnm.trace_links(issues, made.commits).save(tmp_path)
    report = (tmp_path / "report.html").read_text("utf-8")
    assert "&lt;script&gt;x" in report and "<script" not in report
    assert (tmp_path / "links.csv").read_text().splitlines()[1].startswith("'=1+APP-")
