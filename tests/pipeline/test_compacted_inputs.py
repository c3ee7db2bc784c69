import pytest

from stream_bandit import InputError
from stream_bandit.pipeline.topics.layout import Layout
from stream_bandit.settings.pipeline import PipelineSettings
from tests.support.kafka import connect, fresh_name


@pytest.mark.kafka
def test_an_input_may_be_compacted_only_after_its_events_are_due(brokers):
    def prepare(config):
        broker.create(
            f"{(name := fresh_name())}.rewards", 1, {"cleanup.policy": "compact"} | config
        )
        Layout(PipelineSettings.of(name=name, window="10m")).prepare(broker)

    with connect(brokers) as broker:
        with pytest.raises(InputError, match=r"rewards is compacted.* above 630000"):
            prepare({})
        prepare({"min.compaction.lag.ms": "3600000"})
