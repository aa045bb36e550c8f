import signal
import subprocess
import sys

import polars as pl


def test_page_shows_the_issue_beside_the_commit_and_answers_feed_the_links(page, command, made, tmp_path):
    files = ["--issues", "issues.csv", "--commits", "commits.csv", "--out", "out", "--page", "--no-open"]
    start = [sys.executable, "-m", "bnm", "trace", *files]
    with subprocess.Popen(start, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as server:
        try:
            page.goto(next(line for line in server.stdout if line.startswith("Open http")).split()[1])
            issue, commit = page.get_by_text("Issue APP-"), page.locator("text=/^Commit [0-9a-f]{10}$/")
            assert issue.bounding_box()["y"] == commit.bounding_box()["y"]
            name, sha = (part.text_content().split()[1] for part in (issue, commit))
            assert made.issues.filter(id=name)["title"].item() in page.inner_text("body")
            with page.expect_response("**/call/answer"):
                page.keyboard.press("1")
            with page.expect_response("**/call/export"):
                page.get_by_role("button", name="Export").click()
        finally:
            server.send_signal(signal.SIGINT)
    given = pl.read_csv(tmp_path / "out/links.csv").filter(status="given")
    assert [(one, whole[:10]) for one, whole in given["issue_id", "sha"].rows()] == [(name, sha)]
