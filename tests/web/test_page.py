import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from PIL import Image

from bnm.io import read_dataset
from bnm.io.identity import Identity
from bnm.io.showing import Field
from bnm.io.store import Store
from bnm.web.task import Fit, Panel

expect = pytest.importorskip("playwright.sync_api", reason="needs Playwright").expect
expect.set_options(timeout=20_000)
TRICK = '<img src=x onerror="window.ran=1"></script>{{7*7}}'


def visit(page, url):
    page.goto(url)
    expect(page.locator("#title")).not_to_be_empty()
    return page


def shown(page):
    return page.locator("#id").inner_text().removeprefix("id ")


def press(page, key):
    """Press a key that leads to another row, and return the id that was shown before."""
    before = shown(page)
    page.keyboard.press(key)
    page.wait_for_function("id => document.getElementById('id').textContent !== `id ${id}`", arg=before)
    return before


def type_class(page, name):
    page.locator("#search").fill(name)
    return press(page, "Enter")


def answer_truly(page):
    name, keyed = shown(page).partition("-")[0], page.locator("#choices bdi").all_inner_texts()
    return press(page, str(keyed.index(name) + 1)) if name in keyed else type_class(page, name)


def labels_in(path):
    data = read_dataset(path)
    return {
        name: data.labels.classes[code] for name, code in zip(data.ids, data.labels.codes, strict=True) if code >= 0
    }


def export(page):
    page.click("#export")
    expect(page.locator("#message")).to_contain_text("Wrote")


def test_from_no_labels_to_the_folder_that_run_writes(page, label, trees, bnm_command):
    path, asked = trees(), []
    page.on("request", lambda request: asked.append(request.url))
    session = label(path)
    visit(page, session.url).click("#export")
    expect(page.locator("#message")).to_contain_text("nothing to export yet")
    ids = [answer_truly(page) for _ in range(12)]
    expect(page.locator("#labels")).to_have_text("12")
    assert labels_in(path) == {name: name.partition("-")[0] for name in ids}
    assert len(set(ids)) == 12
    export(page)
    expect(page.locator("#accepted")).to_have_text(re.compile(r"\d+%"))
    expect(page.locator("#map")).to_be_visible()

    bnm_command("run", path, "--out", "again")
    assert {file.name for file in Path("bnm-run").iterdir()} == {file.name for file in Path("again").iterdir()}
    for name in ("predictions.csv", "pseudo_labels.csv", "model/manifest.json"):
        assert Path("bnm-run", name).read_bytes() == Path("again", name).read_bytes()
    assert all(url.startswith(session.url) for url in asked)


def test_skip_undo_and_correct(page, label, trees):
    path = trees(6)
    visit(page, label(path).url)
    skipped, first = press(page, "ArrowRight"), press(page, "Enter")
    assert labels_in(path)[first] == first.partition("-")[0]
    assert skipped not in labels_in(path)
    page.reload()
    expect(page.locator("#labels")).to_have_text("7")
    press(page, "ArrowLeft")
    assert shown(page) == first
    assert first not in labels_in(path)

    press(page, "1")
    page.locator("#recent button", has_text=first).click()
    expect(page.locator("#reason")).to_contain_text("Labelled “ash”")
    type_class(page, " CEDAR")
    assert labels_in(path)[first] == "cedar"


def test_a_suspect_label_in_the_data_is_corrected_without_changing_the_file(page, label, trees):
    path = trees(36)
    pl.read_csv(path).with_columns(label=pl.when(id="ash-0").then(pl.lit("cedar")).otherwise("label")).write_csv(path)
    before = path.read_bytes()
    visit(page, label(path).url).locator("#suspects button", has_text="cedar → ash?").click()
    expect(page.locator("#id")).to_have_text("id ash-0")
    press(page, "1")
    expect(page.locator("#suspects")).to_be_hidden()
    assert labels_in(path)["ash-0"] == "ash"
    assert path.read_bytes() == before


def test_search_among_150_classes_and_keys_that_must_not_fire(page, label, trees):
    path = trees(6)
    names = ["ash", "birch", "cedar", *(f"kind_{number}" for number in range(146)), "su 12"]
    session = label(path, *(f"--class={name}" for name in names))
    visit(page, session.url)
    expect(page.locator("#choices button")).to_have_count(9)
    first = shown(page)
    assert page.locator("#choices bdi").first.inner_text() == first.partition("-")[0]

    for odd in ({"isComposing": True}, {"keyCode": 229}, {"repeat": True}, {"ctrlKey": True}):
        page.dispatch_event("body", "keydown", {"key": "1", **odd})
    page.keyboard.type("su 1")
    expect(page.locator("#matches li")).to_have_text(["su 12", "Add the class “su 1”"])
    page.keyboard.press("Escape")
    page.keyboard.press("/")
    composer = page.context.new_cdp_session(page)
    composer.send("Input.imeSetComposition", {"text": "song", "selectionStart": 4, "selectionEnd": 4})
    page.keyboard.press("Enter")
    composer.send("Input.insertText", {"text": "松树"})
    expect(page.locator("#search")).to_have_value("松树")
    assert not session.store.answers

    assert press(page, "Enter") == first
    second = type_class(page, "14 kind")
    assert [labels_in(path)[name] for name in (first, second)] == ["松树", "kind_14"]


def test_two_tabs_get_different_rows_and_lose_no_answer(page, label, trees):
    path = trees(6)
    session = label(path)
    tabs = [visit(page, session.url), visit(page.context.new_page(), session.url)]
    ids = [answer_truly(tab) for _ in range(3) for tab in tabs]
    assert len(set(ids)) == 6
    press(page, "ArrowLeft")
    assert set(ids) - labels_in(path).keys() == {ids[-2]}

    for tab in tabs:
        tab.locator("#recent button", has_text=ids[0]).click()
        expect(tab.locator("#id")).to_have_text(f"id {ids[0]}")
    type_class(tabs[0], "elm")
    type_class(tabs[1], "fir")
    expect(tabs[1].locator("#message")).to_contain_text("replaces 'elm', from another tab")
    press(tabs[1], "ArrowLeft")
    assert labels_in(path)[ids[0]] == "elm"


def test_an_audit_hides_the_guess_survives_a_restart_and_is_void_after_a_label(page, label, trees, bnm_command):
    path = trees(12)
    visit(page, label(path).url).click("#certify summary")
    page.fill("[name=error]", "30")
    page.click("#start")
    expect(page.locator("#asked")).to_contain_text("0 of")
    for hint in ("#choices small", "#choices .guess", "#map:visible"):
        expect(page.locator(hint)).to_have_count(0)
    asked = [answer_truly(page) for _ in range(3)]
    press(page, "ArrowLeft")
    assert shown(page) == asked[-1]

    visit(page, label(path).url)
    expect(page.locator("#asked")).to_contain_text("2 of")
    assert shown(page) == asked[-1]
    while "audit" in page.locator("#reason").inner_text():
        asked.append(answer_truly(page))
    expect(page.locator("#certificates")).to_contain_text("Certified 288 of 288")
    assert not labels_in(path).keys() & set(asked)
    export(page)
    assert json.loads(Path("bnm-run/certificate.json").read_text())["asked"] == len(set(asked))
    bnm_command("run", path, "--out", "again")
    assert Path("bnm-run/predictions.csv").read_bytes() == Path("again/predictions.csv").read_bytes()

    page.keyboard.press("1")
    page.click("#resume")
    expect(page.locator("#reason")).to_contain_text("Suggested")
    expect(page.locator("#labels")).to_have_text("12")
    answer_truly(page)
    expect(page.locator("#certificates")).to_be_empty()
    export(page)
    assert not Path("bnm-run/certificate.json").exists()
    assert labels_in(path).keys() >= set(asked)


def test_users_text_stays_text(page, label, tmp_path):
    words = ["red apple pie", "green leek soup"]
    pl.DataFrame(
        {
            "id": [f"{TRICK}{row}" for row in range(20)],
            "text": [f"{TRICK} {words[row % 2]} {row}" for row in range(20)],
            TRICK: [f"{TRICK}{row % 2}" for row in range(20)],
            "label": [TRICK, "__proto__"] + [None] * 18,
        }
    ).write_csv(tmp_path / "<b>.csv")
    visit(page, label("<b>.csv", "--encoder", "tfidf", "--no-cache").url)
    press(page, "1")
    page.keyboard.press("/")
    for place in (".text", "dt", "dd", "#id", "#message", "#choices", "#recent", "#matches"):
        expect(page.locator(place).first).to_contain_text(TRICK)
    assert page.locator("img").count() == 0
    assert page.evaluate("window.ran") is None


class Pairs:
    """A task that is no data set."""

    title, classes, fixed = "pairs", ("link", "no link"), True
    identity = Identity(pl.Series(["A-1 abc", "A-2 def"]))

    def __init__(self, picture):
        self.picture = str(picture)

    def show(self, row):
        return [Panel("Issue", [Field("title", f"issue {row}")]), Panel("Commit", [Field("", self.picture, "picture")])]

    def given(self):
        return {}

    def refit(self, answers, passed):
        return Fit([(row, "next") for row in range(2) if row not in passed])


def test_any_task_is_shown_side_by_side_with_its_pictures(page, serving, tmp_path):
    Image.fromarray(np.zeros((30, 40), np.uint16)).save(tmp_path / "scan.tiff")
    store = Store(tmp_path / "pairs.sqlite", Pairs.identity, create=True)
    visit(page, serving(Pairs(tmp_path / "scan.tiff"), store).url)
    left, right = (panel.bounding_box() for panel in page.locator("article").all())
    assert left["y"] == right["y"]
    assert left["x"] + left["width"] <= right["x"]
    expect(page.locator("img")).to_have_js_property("naturalWidth", 40)
    press(page, "2")
    press(page, "1")
    expect(page.locator("#reason")).to_have_text("There are no more rows to suggest.")
    assert store.labels() == {0: "no link", 1: "link"}


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
def test_kill_9_loses_no_confirmed_answer_and_confirms_no_lost_one(page, trees, tmp_path):
    path = trees(6)
    command = [sys.executable, "-m", "bnm", "label", path, "--no-open"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=tmp_path) as server:
        try:
            visit(page, next(line.split()[1] for line in server.stdout if line.startswith("Open ")))
            confirmed = [answer_truly(page) for _ in range(5)]
        finally:
            server.send_signal(signal.SIGKILL)
    waiting = shown(page)
    page.keyboard.press("1")
    expect(page.locator("#message")).to_contain_text("nothing more is saved")
    assert shown(page) == waiting
    pl.read_csv(path).reverse().drop("label").write_csv(path)
    assert labels_in(path) == {name: name.partition("-")[0] for name in confirmed}
