"""Good records wait, and only stray ones become dead letters."""

import logging
import ssl

import pytest
import trustme

from stream_bandit.errors import InputError
from stream_bandit.pipeline.broker import Outgoing
from stream_bandit.pipeline.decoding.translation import CannotDecodeError
from stream_bandit.settings.schemas import Reading
from stream_bandit_connectors.memory import MemoryStreams
from stream_bandit_connectors.schemas import SchemaRegistry
from tests.support.cli import run_cli
from tests.support.kafka import dead_address
from tests.support.registry import MockRegistry, record_of

CLICK = record_of("Click", id="long")


def send_clicked(streams, write, count=30):
    for n in range(count):
        streams.send({"id": n, "action": "boots", "context": {}})
        streams.send(write({"id": n}), kind="reward")
    streams.advance("1h")


def progress(streams):
    return streams.counts["examples"], streams.policy.summary().reward_sum, streams.dead_letters


@pytest.mark.parametrize("status", [500, 401, 403, 404])
def test_rewards_wait_for_the_registry_and_no_zero_is_learned_meanwhile(registry, status):
    streams, write = MemoryStreams(schema_registry=quick(registry.url)), registry.avro(CLICK)
    registry.status = status
    send_clicked(streams, write, 3)
    assert progress(streams) == (0, 0, [])
    registry.status = None
    streams.advance("1s")
    assert progress(streams) == (3, 3, [])


def quick(url, **properties):
    return SchemaRegistry(url, {"max.retries": "0", **properties})


def test_many_records_of_an_unknown_schema_wait_until_it_is_there(registry):
    with MockRegistry() as other:
        streams = MemoryStreams(schema_registry=quick(registry.url))
        send_clicked(streams, other.avro(CLICK))
        assert progress(streams) == (0, 0, [])
        registry.schemas = other.schemas
    streams.advance("1s")
    assert progress(streams) == (30, 30, [])


def test_framed_records_without_a_registry_wait_unless_told_otherwise(registry):
    send_clicked(streams := MemoryStreams(), write := registry.avro(CLICK))
    assert progress(streams) == (0, 0, [])
    send_clicked(streams := MemoryStreams(reject_unreadable=True), write)
    assert [each.value for each in streams.dead_letters] == [write({"id": n}) for n in range(30)]
    assert "--schema-registry" in streams.dead_letters[0].reason


def test_stray_records_do_not_stop_the_stream(registry):
    streams, write = MemoryStreams(schema_registry=quick(registry.url)), registry.avro(CLICK)
    strays = [b"\0\0\0\0\x63junk", write({"id": 1}) + b"more"]
    for _ in range(10):
        streams.send(*strays, kind="reward")
        send_clicked(streams, write)
    examples, rewards, letters = progress(streams)
    assert (examples, rewards, [each.value for each in letters]) == (300, 300, strays * 10)
    assert "does not have its schema, 99" in letters[0].reason
    assert "bytes are left over" in letters[1].reason


def from_text(value, topic):
    assert topic.startswith("test.")
    return value if topic.endswith("impressions") else {"id": int(value)}


def test_a_decoder_function_reads_any_other_format():
    streams = MemoryStreams(decoder=f"{__name__}:from_text")
    streams.send(b"nonsense", kind="reward")
    send_clicked(streams, lambda event: b"%d" % event["id"])
    examples, rewards, [letter] = progress(streams)
    assert (examples, rewards, letter.value) == (30, 30, b"nonsense")
    assert "the decoder function fails on it: ValueError" in letter.reason


def test_a_decoder_function_that_loses_a_connection_is_asked_again():
    def decode(value, topic):
        if down:
            raise ConnectionError
        return from_text(value, topic)

    down, streams = True, MemoryStreams(decoder=decode)
    send_clicked(streams, lambda event: b"%d" % event["id"], 1)
    assert progress(streams) == (0, 0, [])
    down = False
    streams.advance("1s")
    assert progress(streams) == (1, 1, [])


def test_a_login_over_tls_works_and_a_wrong_one_is_not_shown(tmp_path, monkeypatch, caplog):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(ca := str(tmp_path / "ca.pem"))
    monkeypatch.setenv("LOGIN", "me:hunter2")
    caplog.set_level(logging.DEBUG)
    with MockRegistry(b"me:hunter2", tls) as mock:
        mock.register("s", {"schema": '"long"'})
        right = {"ssl.ca.location": ca, "basic.auth.user.info": "env:LOGIN"}
        assert quick(mock.url, **right).reader(1, Reading())(b"\2") == 1
        with pytest.raises(CannotDecodeError, match="CERTIFICATE_VERIFY_FAILED"):
            quick(mock.url).reader(1, Reading())
        with pytest.raises(CannotDecodeError, match="refuses the login") as refused:
            quick(mock.url, **right | {"basic.auth.user.info": "me:hunter3"}).reader(1, Reading())
    for secret in ("hunter", "bWU6aHVudGVy"):
        assert secret not in caplog.text + str(refused.value)


def test_a_registry_that_is_not_there_is_named():
    with dead_address() as address, pytest.raises(CannotDecodeError, match=f"{address}.*refused"):
        quick(f"http://{address}").reader(1, Reading())


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("--schema-registry=http://me:hunter2@127.0.0.1", "has a login in its URL"),
        ("--schema-registry=127.0.0.1:1", "expected a URL"),
        ("--registry=basic.auth.user.info=me:hunter2", "other users can see"),
        ("--registry=bearer.auth.token=hunter2", "other users can see"),
        ("--registry=timeout=1", "need --schema-registry"),
        ("--schema-registry=http://127.0.0.1:1 --registry=tmeout=1", "tmeout"),
        ("--schema-registry=http://127.0.0.1:1 --registry=ssl.ca.location=x", "https://"),
        ("--schema-registry=https://127.0.0.1:1 --registry=ssl.ca.location=x", "PEM"),
    ],
)
def test_wrong_settings_are_refused_at_the_start(arguments, complaint, tmp_path):
    with dead_address() as address:
        where = ["--brokers", address, "--name=shop", "--out", tmp_path / "out"]
        outcome = run_cli("replay", *where, *arguments.split())
    assert (outcome.status, complaint in outcome.err, "hunter" in outcome.err) == (2, True, False)


def test_a_decoder_that_cannot_be_imported_is_refused():
    with pytest.raises(InputError, match=r"decoder absent:read cannot be loaded.*PYTHONPATH"):
        MemoryStreams(decoder="absent:read")


def test_the_learner_reads_framed_items_and_drops_fields_from_its_dead_letters(registry):
    streams = MemoryStreams(schema_registry=quick(registry.url), drop_context="mail", model="fm")
    item = registry.avro(record_of("Item", n="int"))({"n": 5})
    streams._broker.append(Outgoing("test.catalogue", item, b"boots"))
    streams.send({"id": 1, "action": "boots", "context": {"mail": "a@b"}}, {"id": 1, "reward": "x"})
    streams.advance("1h")
    assert list(streams.policy.catalogue.ids) == ["boots"]
    assert [b"a@b" in each.value for each in streams.dead_letters] == [False, False]
