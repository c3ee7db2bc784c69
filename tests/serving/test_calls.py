"""`serve --policy`, over HTTP."""

import base64
import json
import socket
import subprocess
import sys
import time
from urllib.parse import urlsplit

import pytest

from stream_bandit import Bandit
from stream_bandit.serving.calls import CALLS
from stream_bandit.serving.from_file import FileSource
from stream_bandit.settings.fields import FieldSettings
from tests.support.browser import visit
from tests.support.cli import run_cli
from tests.support.serving import Caller, serving

VISIT = {"context": {"device": "ios"}}


def source_in(folder, model="ridge", stored=True):
    bandit = Bandit(model=model)
    bandit.learn_many([VISIT["context"]] * 400, ["boots", "coat"] * 200, [1, 0] * 200)
    bandit.save(folder / "shop.policy")
    return FileSource(
        folder / "shop.policy", folder if stored else None, FieldSettings(), time.time
    )


@pytest.fixture(scope="module", params=["ridge", "fm"])
def shared(request, tmp_path_factory):
    with serving(source_in(tmp_path_factory.mktemp("served"), request.param)) as caller:
        yield caller


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.mark.parametrize("model", ["ridge", "fm"])
def test_each_example_of_the_docs_is_logged_as_answered_and_can_be_replayed(tmp_path, model):
    with serving(source_in(tmp_path, model)) as caller:
        one, many, ranked, page, _, receipt = (
            caller.ask(path, call.example).body for path, call in CALLS.items()
        )
        assert caller.ask("/v1/choose", CALLS["/v1/choose"].example).body == one
    cards = [card for shelf in page["shelves"] for card in shelf["cards"]]
    answered, keys = [one, *many["choices"], *ranked["choices"], *cards], ("id", "action", "policy")
    assert [[each[key] for key in (*keys, "propensity")] for each in answered] == [
        [each[key] for key in (*keys, "propensity")]
        for each in lines(tmp_path / "impressions.jsonl")
    ]
    assert receipt == {"id": "visit-17", "stored": True}
    files = [f"--{kind}={tmp_path / kind}.jsonl" for kind in ("impressions", "rewards")]
    options = f"--out={tmp_path}/new.policy", f"--until={time.time() + 3600}", "--json"
    replayed = run_cli("replay", *files, *options).json()
    assert (replayed["examples"], replayed["reward_sum"], replayed["rejected"]) == (9, 1, 0)


def test_a_decision_can_wait_until_shown_and_a_refused_batch_logs_nothing(tmp_path):
    with serving(source_in(tmp_path)) as caller:
        caller.post("choose-many", contexts=[{}, {}], ids=["seen", 7], shown=False)
        assert caller.ask("/v1/choose-many", {"contexts": [{}, {"x": 1e99}]}).status == 400
        caller.post("shown", id="seen")
    assert [event["id"] for event in lines(tmp_path / "impressions.jsonl")] == ["seen"]


def test_a_line_that_was_cut_short_does_not_spoil_the_next(tmp_path):
    (tmp_path / "rewards.jsonl").write_text('{"id": "cu')
    with serving(source_in(tmp_path)) as caller:
        caller.post("reward", id="whole")
    assert json.loads((tmp_path / "rewards.jsonl").read_text().split("\n")[1])["id"] == "whole"


def test_what_goes_nowhere_is_not_called_stored(tmp_path):
    with serving(source_in(tmp_path, stored=False)) as caller:
        assert not caller.post("reward", id=caller.post("choose", **VISIT)["id"])["stored"]
        assert (caller.health()["logged"], caller.health()["unlogged"]) == (0, 1)


def test_a_value_multiplies_a_described_candidates_score(shared):
    offer = VISIT | {"candidates": {"boots": {"price": 80}}}
    score = shared.post("choose", **offer)["score"]
    assert shared.post("choose", **offer, values={"boots": 8})["score"] == pytest.approx(8 * score)
    assert score > 0.5


@pytest.mark.parametrize(
    ("call", "body", "status", "named"),
    [
        ("choose", {}, 400, "context"),
        ("choose", {"context": {"age": 1e99}}, 400, '"age"'),
        ("choose", VISIT | {"candidats": []}, 400, "candidats"),
        ("choose", VISIT | {"candidates": []}, 400, "candidates"),
        ("choose", VISIT | {"candidates": ["a", 1.5]}, 400, "candidates[1]"),
        ("choose", VISIT | {"candidates": {"boots": {}, "coat": 3}}, 400, "coat"),
        ("choose", VISIT | {"candidates": list(range(10_001))}, 400, "candidates"),
        ("choose", VISIT | {"values": {"boots": "dear"}}, 400, "values"),
        ("choose", b'{"context": {"a": NaN}}', 400, "not JSON"),
        ("choose", b'{"context": {"a": "\xff"}}', 400, "not JSON"),
        pytest.param("choose", b'{"context":' + b'{"a":' * 99_000, 400, "nested", id="deep"),
        pytest.param("choose", b" " * (2**20 + 1), 413, "body", id="long"),
        ("choose-many", {"contexts": [{}] * 1_001}, 400, "contexts"),
        ("choose-many", {"contexts": [{}, {"a": [1, "b"]}]}, 400, "contexts[1]"),
        ("choose-many", {"contexts": [{}], "ids": []}, 400, "ids"),
        ("rank", VISIT | {"k": 0}, 400, "k:"),
        ("rank", VISIT | {"k": 1_000, "candidates": list(range(9_000))}, 400, "k is"),
        ("grid", VISIT | {"shelves": {}, "rows": 1, "columns": 1}, 400, "shelf"),
        ("shown", {"id": "never"}, 400, "id"),
        ("reward", {"id": "e1", "reward": "yes"}, 400, "reward"),
        ("reward", {"id": "e1", "reward": 1e200}, 400, "reward"),
        ("reward", {"id": "e1", "value": 0}, 400, "value"),
        ("nothing", {}, 404, "/docs"),
    ],
)
def test_a_bad_request_is_refused_with_its_field(shared, call, body, status, named):
    answer = shared.ask(f"/v1/{call}", body)
    assert answer.status == status
    assert named in answer.body["error"]


def test_a_body_in_chunks_is_read_up_to_the_limit(shared):
    assert shared.ask("/v1/choose", iter([b'{"context"', b": {}}"])).status == 200
    assert shared.ask("/v1/choose", iter([b" " * 2**16] * 17)).status == 413


def test_a_caller_that_waits_for_leave_to_send_gets_it_and_then_each_answer(shared):
    body = json.dumps(VISIT).encode()
    head = b"POST /v1/choose HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n" % len(body)
    with socket.create_connection(("127.0.0.1", urlsplit(shared.url).port), 60) as connection:
        connection.sendall(head + b"Expect: 100-continue\r\n\r\n")
        assert connection.recv(1_000) == b"HTTP/1.1 100 Continue\r\n\r\n"
        connection.sendall(body + head + b"Connection: close\r\n\r\n" + body)
        answers = b"".join(iter(lambda: connection.recv(1_000), b"")).split(b"HTTP/1.1 200 OK")
    assert len(answers) == 3
    assert all("action" in json.loads(each.partition(b"\r\n\r\n")[2]) for each in answers[1:])


def test_endless_headers_are_cut_off(shared):
    with socket.create_connection(("127.0.0.1", urlsplit(shared.url).port), 60) as connection:
        connection.sendall(b"GET /healthz HTTP/1.1\r\nHost: localhost\r\nX: ")
        with pytest.raises(ConnectionError):
            connection.sendall(b"x" * 2**26)


def test_offered_candidates_do_not_pile_up(shared, monkeypatch):
    monkeypatch.setattr("stream_bandit.serving.newcomers.MAX_NEWCOMERS", 50)
    for first in range(0, 600, 20):
        chosen = shared.post("choose", **VISIT, candidates=list(range(first, first + 20)))
        assert first <= chosen["action"] < first + 20
    assert len(shared.post("rank", **VISIT, k=1_000)["choices"]) <= 2 + 50 + 20


def test_a_callers_path_is_no_label(shared):
    shared.ask("/private")
    text = shared.ask("/metrics").body
    assert 'requests_total{route="other",status="404"}' in text
    assert "private" not in text


@pytest.mark.parametrize("header", [{"Origin": "null"}, {"Host": "127.0.0.1.example"}])
def test_without_a_token_a_web_page_cannot_post(shared, header):
    assert shared.ask("/v1/reward", {"id": "e1"}, **header).status == 403


def test_with_a_token_only_its_holder_can_call(tmp_path):
    (tmp_path / "token").write_text("s3cret\n")
    basic = "Basic " + base64.b64encode(b"me:s3cret").decode()
    with serving(source_in(tmp_path), token_file=tmp_path / "token") as caller:
        for wrong in "", "Bearer s3cre", "s3cret", "Bearer é", basic:
            assert caller.ask("/v1/choose", VISIT, Authorization=wrong).status == 401
        assert caller.ask("/v1/choose", VISIT, Authorization="Bearer s3cret").status == 200
        assert [caller.ask(path).status for path in ("/", "/metrics", "/healthz")] == [
            401,
            401,
            200,
        ]
        assert Caller(caller.url, Authorization=basic).ask("/metrics").status == 200


def test_an_address_beyond_loopback_needs_a_token():
    outcome = run_cli("serve", "--policy", "unread.policy", "--host", "0.0.0.0")
    assert outcome.status == 2
    assert "needs a token" in outcome.err


def test_the_docs_page_shows_each_call_and_asks_for_nothing(tmp_path):
    with serving(source_in(tmp_path)) as caller, visit(f"{caller.url}/docs") as seen:
        assert {f"POST {path}" for path in CALLS} < set(seen.page.locator("h3").all_inner_texts())
        assert (seen.requests, seen.problems) == ([f"{caller.url}/docs"], [])


def test_schemathesis_finds_no_server_error(tmp_path):
    checks = "not_a_server_error,status_code_conformance,response_schema_conformance"
    options = f"--checks={checks}", "--seed=1", "--max-examples=10", "--phases=examples,fuzzing"
    with serving(source_in(tmp_path)) as caller:
        command = [sys.executable, "-m", "schemathesis.cli", "run", f"{caller.url}/openapi.json"]
        done = subprocess.run([*command, *options], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "Tested: 8" in done.stdout
