"""How much the decoder commits at a time."""

from contextlib import closing
from itertools import count

import pytest

from stream_bandit.events.batches import batch_from_bytes
from stream_bandit.events.records import IMPRESSION, Source
from stream_bandit.pipeline.broker import Outgoing, Partition
from stream_bandit.pipeline.topics.layout import Layout
from stream_bandit.pipeline.workers.stage import decoder_stage
from stream_bandit.settings.pipeline import PipelineSettings
from stream_bandit_connectors.memory import MemoryBroker


@pytest.mark.parametrize(
    ("in_a_poll", "age", "tick", "committed"),
    [
        pytest.param(2_000, 60, 0, 16_000, id="a backlog"),
        pytest.param(100, 60, 0, 100, id="few records"),
        pytest.param(2_000, 1, 0, 2_000, id="live traffic"),
        pytest.param(2_000, 60, 1, 2_000, id="slow decoding"),
    ],
)
def test_only_polls_of_a_backlog_share_a_transaction(in_a_poll, age, tick, committed):
    clock = count(1.0 + age, tick).__next__
    broker, shown = MemoryBroker(lambda: 1.0, in_a_poll), Partition("shop.impressions", 0)
    layout = Layout(settings := PipelineSettings.of(name="shop", partitions=1))
    layout.prepare(broker)
    for n in range(17_000):
        broker.append(Outgoing(shown.topic, b'{"id":"e%d","action":"a","context":{}}' % n))
    with closing(decoder_stage(broker, settings, clock)) as decoder:
        assert decoder.step(0)
    assert broker.committed(layout.decoders, [shown]) == {shown: committed}
    decoded = layout.decoded_partition(Source(IMPRESSION, 0))
    written = broker.consumer({decoded: 0}).poll([decoded], 0)[decoded]
    offsets = [at for each in written for at in batch_from_bytes(each.value).rows["offset"]]
    assert offsets == list(range(committed))
