import http.client
import json
from urllib.parse import urlsplit

import polars as pl
import pytest

from bnm.errors import InputError
from bnm.io.showing import Field
from bnm.web.server import MOST_REQUEST_BYTES, listen
from bnm.web.task import Panel


def request(session, path, body=None, headers=None):
    """To the test's own server, with the path exactly as given. `~` stands for the token."""
    url = urlsplit(session.url)
    connection = http.client.HTTPConnection(url.hostname, url.port, timeout=60)
    connection.request("GET" if body is None else "POST", path.replace("/~/", url.path), body, headers or {})
    reply = connection.getresponse()
    reply.content = reply.read()
    connection.close()
    return reply


def answer(row=20, label="ash", audit=False):
    return json.dumps({"tab": "t", "row": row, "label": label, "audit": audit, "was": None})


def test_only_this_machine_with_the_token_is_served(label, trees):
    session = label(trees(6))
    assert urlsplit(session.url).hostname == "127.0.0.1"
    for path in ("/", "/call/answer", "/wrong/call/answer", "/%C3%A9/"):
        assert request(session, path, answer()).status == 403
    strangers = [{"Host": "other.invalid"}, {"Host": "127.0.0.1.other.invalid"}, {"Origin": "null"}]
    for headers in [*strangers, {"Origin": "http://other.invalid"}, {"Origin": "http://127.0.0.1"}]:
        assert request(session, "/~/call/answer", answer(), headers).status == 403
    assert not session.store.answers
    reply = request(session, "/~/")
    assert reply.status == 200
    assert "default-src 'self'" in reply.headers["Content-Security-Policy"]
    assert request(session, "/~/call/answer", answer(), {"Host": "localhost:9000"}).status == 200


def test_no_file_but_a_picture_of_the_data_is_served(label, trees, monkeypatch):
    path = trees(6)
    session = label(path)
    monkeypatch.setattr(session.task, "show", lambda row: [Panel("", [Field("image", str(path), "picture")])])
    for wanted in ("picture/0/0", "picture/0/1", "picture/300/0", "picture/-1/0", "../server.py", "%2e%2e/server.py"):
        assert request(session, f"/~/{wanted}").status == 404


def test_bad_calls_are_refused_and_save_nothing(label, trees):
    session = label(trees(6))
    for body in ("", "[]", "{}", answer(row="1"), answer(label=3)):
        assert request(session, "/~/call/answer", body).status == 400
    assert request(session, "/~/call/close", "{}").status == 400
    for body in (answer(row=-1), answer(audit=True), *(answer(label=odd) for odd in (" ", "NaN", "a\0", "x" * 201))):
        assert request(session, "/~/call/answer", body).status == 409
    assert not session.store.answers


def test_a_request_past_the_limit_is_refused_before_it_ends(label, trees):
    """Neither body is ever finished, so a server that waited to hold it would not reply."""
    session, over = label(trees(6)), MOST_REQUEST_BYTES + 1
    unended = b"%x\r\n%s\r\n" % (over, answer().ljust(over).encode())
    for body, headers in ((b"", {"Content-Length": over}), (unended, {"Transfer-Encoding": "chunked"})):
        assert request(session, "/~/call/answer", body, headers).status == 413
    assert not session.store.answers
    assert request(session, "/~/call/answer", answer().ljust(MOST_REQUEST_BYTES)).status == 200


def test_an_answer_that_cannot_be_written_is_not_confirmed(label, trees):
    session = label(trees(6))
    session.store.path.unlink()
    reply = request(session, "/~/call/answer", answer())
    assert reply.status == 409
    assert b"Cannot use the label store" in reply.content


def test_a_port_in_use_is_named():
    with listen(0) as taken:
        assert taken.getsockname()[0] == "127.0.0.1"
        with pytest.raises(InputError, match="--port"):
            listen(taken.getsockname()[1])


def test_only_the_audits_own_draws_count_as_audit(label, trees, bnm_command):
    path = trees(12)
    session = label(path)
    with session.lock:
        suggested = session.next("t")["row"]
        session.answer("t", suggested, ["ash", "birch", "cedar"][suggested % 3], False, None)
    session.export()
    with session.lock:
        session.start_audit(0.05, 0.9, 300, None)
        card = session.next("t")
        assert (card["guess"], session.points(), session.state("t")["recent"]) == (None, [], [])
        with pytest.raises(InputError, match="only its rows"):
            session.answer("t", suggested, "ash", True, None)
        with pytest.raises(InputError, match="audit began"):
            session.answer("t", card["row"], "ash", False, None)
        session.answer("t", card["row"], None, True, None)
        session.stop_audit()
    session.export()
    certificate = json.loads((path.parent / "bnm-run" / "certificate.json").read_text())
    assert (certificate["asked"], certificate["wrong"]) == (1, 1)
    bnm_command("store", path, "--out", "answers.csv")
    assert pl.read_csv("answers.csv")["chosen_by"].to_list() == ["suggested"]
