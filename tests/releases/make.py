"""Write this release's fixtures: python -m tests.releases.make"""

import json
import random
from importlib.metadata import version

from stream_bandit_connectors.memory import MemoryStreams
from tests.releases.stored import FOLDER, MODELS, answers_of, arms_of, dump_topics

START = 1_772_355_600
SETTINGS = {"name": "shop", "window": "1m", "grace": "5s", "partitions": 2, "seed": 0}
ITEMS = {"boots": {"price": 80, "colour": "red"}, "coat": {"price": 120}, 7: {}, "hat": {}}
LIKED = {"ios": "boots", "web": "coat", "télé": 7}
CONTEXTS = [{}, {"device": "ios", "visits": 3}, {"device": "télé", "visits": 1, "unknown": 2}]
COUNTS = ("examples", "impressions", "rewards", "duplicates", "rejected", "pending", "late_rewards")


def visit(streams, rng, visitors):
    """Return the ids of the impressions that got no click."""
    unclicked = []
    for device in rng.choices(list(LIKED), k=visitors):
        context = {"device": device, "visits": rng.randrange(5)}
        choice = streams.client.choose(
            context, list(ITEMS), id=f"e{rng.getrandbits(32)}", unit=rng.randrange(50)
        )
        if rng.random() < (0.7 if choice.action == LIKED[device] else 0.1):
            streams.client.reward(choice.id)
        else:
            unclicked.append(choice.id)
    return unclicked


def record(folder, model):
    """Dump a bandit in the midst of its work, and note how it ends when it is left to go on."""
    settings = SETTINGS | {"model": model}
    streams, rng = MemoryStreams(**settings), random.Random(0)
    streams.advance(START)
    streams.stock(ITEMS)
    streams.send({"id": "broken", "action": "boots", "context": 5})
    for _ in range(3):
        visit(streams, rng, 50)
        streams.advance("2m")
    streams.policy.save(folder / f"{model}.policy")
    answers, examples = answers_of(streams.policy, CONTEXTS), streams.counts["examples"]

    pinned = streams.control.pin()
    streams.control.split(0.5)
    streams.control.retire(["hat"])
    streams.advance(1)
    learned = visit(streams, rng, 30)
    streams.advance("50s")
    pending = visit(streams, rng, 20)
    streams.advance("20s")
    assert streams.counts["pending"] == 20
    arms = arms_of(streams.client, 40)
    streams.stalled = True
    undecoded = visit(streams, rng, 10)
    dump_topics(streams._broker, folder / f"{model}.topics.json.gz")

    time, streams.stalled = streams.now, False
    # Only the join's stored memory can tell that the first of these is late, and not an orphan.
    rewards = [{"id": ids[0]} for ids in (learned, pending, undecoded)]
    streams.send(*rewards)
    streams.advance("5m")
    assert streams.counts["late_rewards"] == 1
    lift = streams.lift
    expected = {
        "policy": {"examples": examples, "contexts": CONTEXTS, "answers": answers},
        "topics": {
            "settings": settings,
            "time": time,
            "pinned": pinned,
            "retired": ["hat"],
            "arms": arms,
            "later_rewards": rewards,
            "final_counts": {name: streams.counts[name] for name in COUNTS},
            "final_examples": streams.policy.summary().examples,
            "final_reward_sum": streams.policy.summary().reward_sum,
            "final_arm_sizes": [lift.bandit.impressions, lift.baseline.impressions],
        },
    }
    (folder / f"{model}.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    release = FOLDER / version("stream-bandit")
    if release.exists():
        raise SystemExit(f"{release} exists, and a release's fixtures never change")
    release.mkdir()
    for each in MODELS:
        record(release, each)
