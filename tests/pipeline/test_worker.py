import threading
import time

import pytest

from stream_bandit.errors import OperationError
from stream_bandit.pipeline.broker import BrokerError
from stream_bandit.pipeline.workers import worker
from stream_bandit.settings.pipeline import PipelineSettings
from stream_bandit_connectors.memory import MemoryBroker, MemoryStreams, broker


@pytest.fixture
def hanging():
    broker, released = MemoryBroker(time.time), threading.Event()

    def committed(*_):
        released.wait()
        return {}

    broker.committed = committed
    yield broker
    released.set()


def run(broker, stop):
    worker.run_worker(broker, PipelineSettings.of(name="shop", stage="decoder"), time.time, stop)


def test_a_stage_that_hangs_ends_the_worker_and_says_where(hanging, monkeypatch):
    monkeypatch.setattr(worker, "_LONGEST_STEP", 0.5)
    with pytest.raises(OperationError, match=r"the decoder is stuck in .* committed"):
        run(hanging, threading.Event())


def test_a_stage_that_hangs_does_not_keep_the_worker_from_stopping(hanging, monkeypatch):
    monkeypatch.setattr(worker, "_TIME_TO_STOP", 0.1)
    threading.Timer(0.5, (stop := threading.Event()).set).start()
    run(hanging, stop)
    assert any(thread.name == "decoder" for thread in threading.enumerate())


def test_a_commit_that_fails_halfway_leaves_no_consumer_open(monkeypatch):
    def fail(self, records, *_):
        next(iter(records))
        raise BrokerError("the connection was lost")

    streams, opened = MemoryStreams(), []
    streams.send({"id": 1, "action": "boots", "context": {}}, {"id": 1, "reward": "oops"})
    assert streams.counts["pending"] == 1
    consumer = streams._broker.consumer
    streams._broker.consumer = lambda offsets: opened.append(consumer(offsets)) or opened[-1]
    monkeypatch.setattr(broker._Transactor, "commit", fail)
    with pytest.raises(BrokerError) as failure:
        streams.advance("1h")
    assert failure.tb  # it keeps the frames alive, as a cycle does
    assert [each.positions for each in opened] == [{}]
