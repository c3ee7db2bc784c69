"""A made-up history of clicks, as events in memory or in files, and as a joined log."""

import json
import random

import numpy as np

from stream_bandit.pipeline.broker import Outgoing
from tests.support.bandits import estimates

T0 = 1_772_355_600
PROBE = {"device": "ios", "x": 0.5}


def history(count=1_500, seed=0, step=7, alike=False):
    """Pairs of an impression and its click, which may be None."""
    rng, pairs = random.Random(seed), []
    for n in range(count):
        context = {"device": rng.choice(["ios", "web"])} | ({} if alike else {"x": rng.random()})
        shown = {"id": f"{seed}-{n}", "time": T0 + step * n + rng.randrange(1000) / 1000}
        click = shown | {"time": shown["time"] + rng.randrange(590), "reward": 1}
        shown |= {"action": rng.choice("abc"), "context": context, "propensity": 0.25}
        pairs.append((shown, click if rng.random() < 0.3 else None))
    return pairs


def events(pairs):
    return sorted((event for pair in pairs for event in pair if event), key=lambda e: e["time"])


def produce(broker, name, pairs):
    topics = [f"{name}.impressions", f"{name}.rewards"]
    for topic in topics:
        broker.create(topic, 3, {"retention.ms": "-1"})
    producer = broker.producer(topics)
    for event in events(pairs):
        value, stamp = json.dumps(event).encode(), int(event["time"] * 1000) + 40
        producer.send(Outgoing(topics["reward" in event], value, event["id"].encode(), None, stamp))
    producer.flush()
    producer.close()


def write_lines(path, rows):
    path.write_text("".join(f"{json.dumps(row)}\n" for row in rows if row))
    return path


def event_files(folder, pairs):
    shown, clicks = zip(*pairs, strict=True)
    impressions, rewards = (
        write_lines(folder / "i.jsonl", shown),
        write_lines(folder / "r.jsonl", clicks),
    )
    return ["--impressions", impressions, "--rewards", rewards]


def joined_log(folder, pairs, without=()):
    rows = [shown | {"reward": int(bool(click))} for shown, click in pairs]
    kept = [{name: value for name, value in row.items() if name not in without} for row in rows]
    return write_lines(folder / "log.jsonl", kept)


def outside(pairs, start, end):
    return [pair for pair in pairs if not T0 + start <= pair[0]["time"] < T0 + end]


def assert_learned(bandit, pairs):
    """The bandit is the one that learned just these, each once."""
    direct = type(bandit)()
    columns = [(each["context"], each["action"], int(bool(click))) for each, click in pairs]
    direct.learn_many(*zip(*columns, strict=True))
    direct.refit()
    bandit.refit()
    assert bandit.summary().examples == len(pairs)
    np.testing.assert_allclose(estimates(bandit, PROBE), estimates(direct, PROBE), 0, 1e-8)
