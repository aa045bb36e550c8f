"""The report, as a person sees it in a browser."""

import json
import re

import numpy as np
import polars as pl
import pytest
from sklearn.datasets import load_digits, make_blobs
from sklearn.neighbors import kneighbors_graph

import bnm
from bnm.api.report import write_report
from bnm.errors import InputError

MARKUP = '</script><img src=x onerror="window.ran=1"><!--{{ 7*7 }}&amp;'


def few(truth, each):
    y = np.full(len(truth), None, object)
    for name in np.unique(truth):
        y[np.flatnonzero(truth == name)[:each]] = name.item()
    return y


def blobs(rows, classes, each):
    X, truth = make_blobs(rows, 12, centers=classes, random_state=0)
    return X, few(truth, each), truth


def written(result, folder, **more):
    write_report(result, folder / "report.html", result.summary() | more)
    return folder / "report.html"


def mapped(path):
    """The map's rows by position: id, text, class, status, confidence, x, y and deciders."""
    data = json.loads(re.search(r'application/json">(.*?)</script>', path.read_text("utf-8"))[1])
    return {at: row for at, *row in data["rows"]}


def cells(page, selector):
    rows = page.locator(f"{selector} tr:has(td)").all_inner_texts()
    return [[cell.strip() for cell in row.split("\t")] for row in rows]


@pytest.fixture(scope="module")
def digits():
    X, truth = load_digits(return_X_y=True)
    # The first rows are one writer's, and so vouch for nothing.
    rows = np.random.default_rng(0).permutation(len(X))[:700]
    return bnm.run(X[rows], few(truth[rows], 5))


def test_a_run_folder_has_an_offline_report_with_the_verdict_first(digits, page, tmp_path):
    digits.save(tmp_path)
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto((tmp_path / "report.html").as_uri())
    assert requests == [page.url]
    sections = page.eval_on_selector_all("section", "all => all.map(one => one.id)")
    assert sections == ["verdict", "map", "classes", "calibration", "rounds", "findings", "input"]
    assert page.inner_text("h1") == digits.estimate.message
    assert f"{digits.accepted.sum()} accepted" in page.inner_text("#verdict")
    for name, _, labels, accepted, rate, *_ in cells(page, "#classes"):
        own = digits.accepted[(digits.labels == int(name)) & (digits.status != "given")]
        assert (labels, accepted, rate) == ("5", str(own.sum()), f"{own.mean():.0%}")
    assert page.locator("#calibration circle").count() == len(digits.summary()["calibration"]) > 0


def test_pointing_at_a_row_shows_it_and_the_labels_that_decided_it(digits, page, tmp_path):
    path, row = written(digits, tmp_path), int(np.flatnonzero(digits.accepted)[-1])
    page.goto(path.as_uri())
    page.fill("[type=search]", f"{row} {mapped(path)[row][1]}")
    box, (x, y) = page.locator("canvas").bounding_box(), mapped(path)[row][5:7]
    page.hover("canvas", position={"x": 20 + x * (box["width"] - 40), "y": 20 + y * (box["height"] - 40)})
    assert page.inner_text("#row h3") == str(digits.labels[row])
    assert re.findall(r"id (\d+)", page.inner_text("#row")) == [str(row), *(one.id for one in digits.explain(row, 3))]


def test_filters_and_zoom_redraw_the_map(digits, page, tmp_path):
    def picture():
        return page.eval_on_selector("canvas", "canvas => canvas.toDataURL()")

    page.goto(written(digits, tmp_path).as_uri())
    page.select_option("select", label="7")
    page.uncheck("[value=accepted]")
    page.press("canvas", "ArrowLeft")
    assert page.inner_text("#row h3") == "7" and "accepted" not in page.inner_text("#row")
    whole = picture()
    page.dblclick("canvas", position={"x": 2, "y": 2})
    assert picture() != whole
    page.click("#whole")
    assert picture() == whole


def test_markup_in_labels_texts_ids_and_columns_stays_text(page, tmp_path):
    X, y, truth = blobs(80, 2, 12)
    names = np.array(["</script><b>a", "<img src=x onerror=window.ran=1>"], object)
    y = [None if label is None else names[label] for label in y]
    y[0] = names[1 - truth[0]]
    frame = pl.DataFrame({"<i>words": [MARKUP] * 80} | {f"<u>{n}": column for n, column in enumerate(X.T)})
    result = bnm.run(frame, y, ids=[f"<s>{n}" for n in range(80)], use={"<i>words": "category"})
    page.goto(written(result, tmp_path, certificate={"message": MARKUP}, notes=[MARKUP]).as_uri())
    assert MARKUP in page.inner_text("#verdict #certificate") and "<u>3" in page.inner_text("#input")
    assert cells(page, "#suspects")[0][2:4] == [y[0], names[truth[0]]]
    page.get_by_role("button", name="<s>0", exact=True).click()
    assert MARKUP in page.inner_text("#row") and page.inner_text("#row h3") == y[0]
    assert page.locator("img, u, s").count() == 0 and page.evaluate("window.ran") is None

    page.set_content(result._repr_html_())
    assert {row[0] for row in cells(page, ".bnm")} == set(names) and page.inner_text("h1") == result.estimate.message
    assert page.locator("img, script").count() == 0


RUNS = {
    "ten rows": lambda: bnm.run(*blobs(10, 2, 1)[:2]),
    "150 classes": lambda: bnm.run(*blobs(900, 150, 2)[:2]),
    "every row labelled": lambda: bnm.run(*blobs(30, 2, 30)[:2]),
    "a class with no label": lambda: bnm.run(*blobs(60, 2, 4)[:2], classes=[0, 1, 2]),
    "classic": lambda: bnm.run(*blobs(200, 3, 5)[:2], method="classic"),
    "a graph and no rows": lambda: bnm.run(None, blobs(90, 3, 2)[1], graph=kneighbors_graph(blobs(90, 3, 2)[0], 5)),
    "an empty text": lambda: bnm.run(["a b", "", "c d", "a b e", "c d f", ""], [0, 0, 1, *[None] * 3], encoder="tfidf"),
}


@pytest.mark.parametrize("case", RUNS)
def test_every_kind_of_run_reads_on_a_phone(case, page, tmp_path):
    result = RUNS[case]()
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(written(result, tmp_path).as_uri())
    page.press("canvas", "ArrowRight")
    assert page.inner_text("#row h3") in map(str, result.classes)
    assert len(cells(page, "#classes")) == len(result.classes) and len(cells(page, "#rounds")) == len(result.rounds)
    assert not re.search(r"\b(None|nan|NaN|undefined|null)\b", page.inner_text("body"))
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_rows_changed_from_scores_are_listed_with_no_labels(page, tmp_path):
    X, _, truth = blobs(200, 2, 0)
    scores = np.where(np.eye(2)[truth], 0.8, 0.2)
    scores[:6] = np.where(np.eye(2)[truth[:6]], 0.48, 0.52)
    page.goto(written(bnm.run(X, scores=scores), tmp_path).as_uri())
    listed = {int(id_): (int(was), int(now)) for id_, _, was, now, _ in cells(page, "#changed")}
    assert listed == {row: (1 - truth[row], truth[row]) for row in range(6)}


def test_a_grave_finding_is_part_of_the_verdict(page, tmp_path):
    noise = np.random.default_rng(0).normal(size=(400, 8))
    result = bnm.run(noise, few(np.arange(400) % 4, 40))
    page.goto(written(result, tmp_path).as_uri())
    assert result.findings[0].message in page.inner_text("#verdict .grave")


@pytest.mark.parametrize(("each", "labels"), [(20, 60), (400, 1000)])
def test_a_large_run_is_sampled_but_keeps_its_labels_and_its_rare_rows(each, labels, tmp_path):
    X, truth = make_blobs([2500, 2500, 25], 6, random_state=0)
    y = few(truth, each)
    y[np.flatnonzero(truth == 2)[20:]] = None
    y[np.flatnonzero(truth == 0)[: 700 * (each > 20)]] = 0
    result = bnm.run(X, y)
    rows = mapped(written(result, tmp_path))
    given = {at for at, row in rows.items() if row[3] == "given"}
    assert len(given) == labels and len(rows) == labels + 2000
    assert sum(truth[at] == 2 for at in rows.keys() - given) >= 4
    assert all(at in given and y[at] == row[2] for row in rows.values() for at, _ in row[7])


def test_long_texts_ids_and_labels_that_need_escaping_stay_under_five_megabytes(tmp_path):
    X, y, _ = blobs(3200, 4, 260)
    frame = pl.DataFrame(X).with_columns(words=pl.lit("<" * 500))
    y = [None if label is None else "&" * 990 + str(label) for label in y]
    result = bnm.run(frame, y, ids=["'" * 300 + str(n) for n in range(3200)], use={"words": "category"})
    assert written(result, tmp_path).stat().st_size < 5e6


def test_report_writes_only_html_files(digits, tmp_path):
    (tmp_path / "data.csv").write_text("mine")
    with pytest.raises(InputError, match=r"ends in \.html"):
        digits.report(tmp_path / "data.csv")
    digits.report(str(tmp_path / "new" / "a.html"))
    assert (tmp_path / "data.csv").read_text() == "mine" and len(mapped(tmp_path / "new" / "a.html")) == 700
