"""What only the confluent-kafka connector has to get right."""

import sys
from contextlib import closing
from types import SimpleNamespace

import confluent_kafka
import pytest
from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import AdminClient

from stream_bandit.errors import InputError
from stream_bandit.pipeline.broker import BrokerError, Outgoing, Partition
from stream_bandit.pipeline.topics.reading import read_until
from stream_bandit_connectors.confluent import Client, silence
from stream_bandit_connectors.confluent.consumer import Consumer
from tests.support.cli import run_cli
from tests.support.kafka import connect, dead_address, eventually, fresh_name


def test_without_the_extra_the_install_command_is_given(monkeypatch):
    monkeypatch.setitem(sys.modules, "confluent_kafka", None)
    monkeypatch.delitem(sys.modules, "stream_bandit_connectors.confluent")
    with dead_address() as address:
        outcome = run_cli("inspect", "--brokers", address, "--name=shop", "--client=confluent")
    assert outcome.status == 2
    assert "pip install '.[confluent]'" in outcome.err


@pytest.mark.parametrize(
    ("key", "complaint"),
    [
        ("no.such", 'no property "no.such"'),
        ("compression.codec", 'given for "compression.codec"'),
        ("request.required.acks", "cannot be changed"),
        ("enable.ssl.certificate.verification", "cannot be changed"),
    ],
)
def test_a_bad_property_is_named_without_its_value(key, complaint):
    with dead_address() as address, pytest.raises(InputError, match=complaint) as caught:
        connect(address, "confluent", **{key: "tulip"})
    assert "tulip" not in str(caught.value)


def test_no_broker_is_one_error_and_nothing_on_stderr(capfd):
    with dead_address() as address, pytest.raises(BrokerError, match="refused"):
        Client(address, "shop", kafka={"bootstrap.timeout.ms": 100})
    assert capfd.readouterr().err == ""


def test_a_full_queue_refuses_and_closing_answers_the_rest(brokers):
    slow, answers = {"queue.buffering.max.messages": 2, "linger.ms": 60_000}, []
    with connect(brokers, "confluent", **slow) as broker:
        broker.create(topic := fresh_name(), 1, {})
        with closing(broker.producer([topic])) as producer:
            for _ in range(2):
                producer.send(Outgoing(topic, b""), answers.append)
            with pytest.raises(BrokerError, match="too much is waiting"):
                producer.send(Outgoing(topic, b""), answers.append)
    assert [type(answer) for answer in answers] == [BrokerError] * 2


def test_a_producer_goes_on_after_a_fatal_error(brokers):
    class Spent(list):
        poll = purge = staticmethod(lambda *_: 0)

        def produce(self, *_):
            raise KafkaException(KafkaError(KafkaError._FATAL))

    with connect(brokers, "confluent") as broker:
        broker.create(topic := fresh_name(), 1, {})
        with closing(broker.producer([topic])) as producer:
            producer._client = Spent()
            with pytest.raises(BrokerError):
                producer.send(Outgoing(topic, b"refused"))
            producer.send(Outgoing(topic, b"kept"))
            producer.flush()
        assert broker.ends(topic) == [1]


def test_a_header_name_that_is_not_text_does_not_stop_the_stream(brokers):
    class NotText(str):
        def encode(self, *_):
            return b"\xff"

    with connect(brokers, "confluent") as broker, connect(brokers) as writer:
        broker.create(topic := fresh_name(), 1, {})
        with closing(writer.producer([topic])) as producer:
            for _ in range(200):  # enough for the interpreter to specialise its calls
                producer.send(Outgoing(topic, b"odd", headers=[(NotText("x"), b"")]))
            producer.flush()
        with closing(broker.consumer({(partition := Partition(topic, 0)): 0})) as consumer:
            records = list(read_until(consumer, partition, 200))
    assert [(record.value, record.headers) for record in records] == [(b"odd", ())] * 200


def test_records_and_ends_of_partitions_in_one_fetch_are_told_apart():
    def message(number, offset, error=None):
        return confluent_kafka.Message("t", number, offset, value=b"%d" % offset, error=error)

    end = confluent_kafka.KafkaError(confluent_kafka.KafkaError._PARTITION_EOF)
    fetched = [message(0, 1), message(0, 3, end), message(0, 3), message(1, 0), message(1, 2, end)]
    client = SimpleNamespace(
        incremental_assign=lambda _: None, poll=lambda _: message(0, 0), consume=lambda *_: fetched
    )
    partitions = [Partition("t", 0), Partition("t", 1)]
    consumer = Consumer(lambda: client, dict.fromkeys(partitions, 0))
    polled = consumer.poll(partitions, 0)
    assert [[record.offset for record in polled[each]] for each in partitions] == [[0, 1, 3], [0]]
    assert [consumer.position(each) for each in partitions] == [4, 2]


@pytest.mark.kafka
def test_an_admin_client_that_gets_no_answer_is_replaced(brokers, monkeypatch):
    with connect(brokers, "confluent") as broker, dead_address() as address:
        broker.create(topic := fresh_name(), 2, {})
        broker._admin = AdminClient({"bootstrap.servers": address, "log_level": 0})
        with monkeypatch.context() as hurried:
            hurried.setattr("stream_bandit_connectors.confluent.broker._REQUEST_SECONDS", 0.2)
            with pytest.raises(BrokerError, match="Timed out"):
                broker.partitions(topic)
        assert broker.partitions(topic) == 2


@pytest.fixture
def cut_off(monkeypatch):
    """The configuration of a client that reaches no broker."""
    monkeypatch.setattr(silence, "_CHECK_EVERY", 0.2)
    monkeypatch.setattr(silence, "_ANSWER_WITHIN", 1.0)
    with dead_address() as address:
        yield {"bootstrap.servers": address, "log_level": 0}


def test_a_reader_that_is_cut_off_goes_on_where_it_was(brokers, cut_off):
    with connect(brokers, "confluent") as broker:
        broker.create(topic := fresh_name(), 1, {})
        with (
            closing(broker.producer([topic])) as producer,
            closing(broker.consumer({(partition := Partition(topic, 0)): 0})) as consumer,
        ):
            producer.send(Outgoing(topic, b"before"))
            producer.flush()
            records = list(read_until(consumer, partition, 1))
            consumer._client.close()
            consumer._client = confluent_kafka.Consumer(cut_off | {"group.id": "unused"})
            producer.send(Outgoing(topic, b"after"))
            producer.flush()
            records += read_until(consumer, partition, 2)
    assert [record.value for record in records] == [b"before", b"after"]


def test_a_writer_that_is_cut_off_is_replaced_once_another_reaches_kafka(brokers, cut_off):
    with connect(brokers, "confluent") as broker:
        broker.create(topic := fresh_name(), 1, {})
        with closing(broker.producer([topic])) as producer:
            working, tries, answers = producer._connect, [], []
            producer._connect = lambda: tries.append(1) or confluent_kafka.Producer(cut_off)
            producer._client = confluent_kafka.Producer(cut_off)
            producer.send(Outgoing(topic, b"waiting"), answers.append)
            eventually(lambda: len(tries) > 1)
            assert not answers
            producer._connect = working
            eventually(lambda: answers)
            producer.send(Outgoing(topic, b"kept"), answers.append)
            eventually(lambda: len(answers) > 1)
        assert (type(answers[0]), answers[1], broker.ends(topic)) == (BrokerError, None, [1])
