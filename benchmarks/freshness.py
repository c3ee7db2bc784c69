"""How long after its due time a client chooses with an example, under steady traffic."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from benchmarks.traffic import Fleet
from stream_bandit.pipeline.clients.client import BrokerClient
from stream_bandit.settings.fields import FieldSettings
from stream_bandit.settings.topics import TopicSettings
from tests.support.kafka import connect

#: Short, so that examples fall due while the traffic lasts.
SETTINGS = {"window": "1s", "grace": "1s", "delay": "2s"}
DELAY, SECONDS, TICK = 2, 8, 0.02


def delays(address: str, fleet: Fleet, per_second: float) -> tuple[np.ndarray, float]:
    """Seconds for each example that fell due under load, and the load that was reached."""
    traffic, each_tick, stamps = fleet.traffic, round(per_second * TICK), []
    before = traffic.impressions

    def send() -> float:
        started = time.time()
        for tick in range(round(SECONDS / TICK)):
            time.sleep(max(started + tick * TICK - time.time(), 0))
            stamps.append(now := int(time.time() * 1000))
            traffic.write(each_tick, now, apart=0, click_after=0)
        return len(stamps) * each_tick / (time.time() - started)

    topics, times, counts = TopicSettings(name=traffic.name), [0.0], [0]
    with (
        connect(address) as broker,
        BrokerClient(broker, topics, FieldSettings(), time.time) as client,
        ThreadPoolExecutor(1) as threads,
    ):
        client.policy.choose({"f0": 1.0})
        sending, version, deadline = threads.submit(send), client.version, time.time() + 120
        while not sending.done() or counts[-1] < len(stamps) * each_tick:
            assert time.time() < deadline, fleet.workers[0].log
            time.sleep(0.005)
            if client.version != version:
                version, policy = client.version, client.policy
                policy.choose({"f0": 1.0})
                counts.append(policy.provenance.rows - before)
                times.append(time.time())
    # Examples are learned in order of time, so a count says which of them a policy has.
    due = np.array(stamps) / 1000 + DELAY
    known = np.array(times)[np.searchsorted(counts, np.arange(1, len(due) + 1) * each_tick)]
    return (known - due)[due <= stamps[-1] / 1000], sending.result()
