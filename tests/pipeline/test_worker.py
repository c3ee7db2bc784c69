import threading
import time

import pytest

from stream_bandit.errors import OperationError
from stream_bandit.pipeline import worker
from stream_bandit.settings.pipeline import PipelineSettings
from stream_bandit_connectors.memory import MemoryBroker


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
