"""A catalogue that turns over: new headlines every day, each offered for two days."""

import json
from contextlib import closing

import numpy as np
from confluent_kafka import Producer

from stream_bandit.pipeline.topics.snapshots import SnapshotFollower
from tests.support.kafka import Worker, await_counts, connect, eventually, fresh_name

DAY = 86_400
START = 1_700_006_400  # a midnight
SECTIONS = ("sport", "money", "travel")


def headlines(day, *, new, shown, offered=5):
    """A day's impressions with their rewards, in order of time. Sport is clicked most."""
    random = np.random.default_rng(day)
    menus = random.integers(max(day - 1, 0) * new, (day + 1) * new, (shown, offered)).tolist()
    devices, luck = random.integers(2, size=shown).tolist(), random.random(shown).tolist()
    for row, (menu, device) in enumerate(zip(menus, devices, strict=True)):
        yield {
            "id": f"{day}-{row}",
            "time": START + day * DAY + row * DAY // shown,
            "context": {"device": ("ios", "web")[device], "visits": row % 7},
            "action": f"h{menu[0]:07}",
            "candidates": [f"h{item:07}" for item in dict.fromkeys(menu)],
            "action_features": {"section": SECTIONS[menu[0] % 3]},
            "reward": float(luck[row] < (0.1 if menu[0] % 3 else 0.5) + 0.2 * device),
        }


def events_of(rows):
    """The rewards, and the impressions."""
    rewards = [{"id": row["id"], "time": row["time"] + 5} for row in rows if row["reward"]]
    return rewards, [{key: row[key] for key in row if key != "reward"} for row in rows]


def through_kafka(brokers, *, days, every, new, shown, **settings):
    """Feed `run`. After each `every` days yield the day, the worker and a reader's snapshot."""
    name, producer = fresh_name(), Producer({"bootstrap.servers": brokers, "linger.ms": 50})
    with connect(brokers) as broker, Worker(brokers, name, partitions=1, **settings) as worker:
        await_counts(broker, name, examples=0)
        with closing(SnapshotFollower(broker, f"{name}.snapshots")) as follower:
            for end in range(every, days + 1, every):
                for day in range(end - every, end):
                    both = events_of(list(headlines(day, new=new, shown=shown)))
                    for topic, events in zip(("rewards", "impressions"), both, strict=True):
                        for event in events:
                            stamp = event["time"] * 1000
                            producer.produce(f"{name}.{topic}", json.dumps(event), timestamp=stamp)
                        producer.flush()

                def learned(examples=end * shown):
                    snapshot = follower.poll(0.1)
                    return snapshot and snapshot.index.provenance.rows == examples and snapshot

                yield end, worker, eventually(learned, 300, lambda: worker.log)


def size_of(snapshot):
    """All that a reader from the start holds, which is what compaction leaves of the topic."""
    assert not snapshot.strays
    return sum(len(key) + len(value) for key, value in snapshot.values.items())
