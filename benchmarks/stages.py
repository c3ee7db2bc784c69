"""The processor time that each stage takes for an event, on a real broker. See scripts/soak."""

import gc
import time
from contextlib import closing

from benchmarks.soak import DAY, PARTITIONS, write_events
from stream_bandit.pipeline.layout import Layout
from stream_bandit.pipeline.stage import decoder_stage, learner_stage
from stream_bandit.settings.pipeline import PipelineSettings
from tests.support.broker import LocalBroker
from tests.support.kafka import connect

# The first part is not timed: it pays for imports and for the early, frequent refits.
WARM_UP, TIMED = 300_000, 700_000


def drain(stage) -> float:
    started, idle_steps = time.process_time(), 0
    while idle_steps < 10:
        idle_steps = 0 if stage.step(0.1) or not stage.session else idle_steps + 1
    return time.process_time() - started


def main() -> None:
    gc.set_threshold(100_000)  # as `run` does
    topics = {"impressions_topic": "impressions", "rewards_topic": "rewards"}
    settings, start = PipelineSettings.of(name="stages", **topics), round(time.time()) - 8 * DAY
    with LocalBroker() as kafka, connect(kafka.address) as broker:
        for topic in topics.values():
            broker.create(topic, PARTITIONS, {"retention.ms": "-1"})
        Layout(settings).prepare(broker)
        with (
            closing(decoder_stage(broker, settings, time.time)) as decoder,
            closing(learner_stage(broker, settings, time.time)) as learner,
        ):
            for day, count in enumerate((WARM_UP, TIMED)):
                write_events(kafka.address, count, start + day * DAY)
                seconds = {"decoder": drain(decoder), "learner": drain(learner)}
            assert learner.session._joiner.ledger.counts.examples == WARM_UP + TIMED
    for name, total in seconds.items():
        print(f"{name}: {total / TIMED * 1e6:.1f} µs an impression, {TIMED / total:,.0f} a second")


if __name__ == "__main__":
    main()
