"""Seeded streams of events, and the plain offline join that the pipeline must equal."""

import json
import random
from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

START = 1_700_000_000_000  # milliseconds, like every time here
RIDGE = 1.0
FEATURES = ["x", "y", "red", "blue"]
COMBINE = {"max": max, "sum": sum, "first": lambda v: v[0], "last": lambda v: v[-1]}
LINKED = {"join_on": "user,action=lines.item", "fields": "reward=lines.price"}


class Event(NamedTuple):
    kind: str
    stamp: int
    body: dict | bytes  # bytes are malformed

    @property
    def value(self):
        return self.body if isinstance(self.body, bytes) else json.dumps(self.body).encode()


@dataclass(frozen=True)
class Rules:
    window: int = 10_000
    grace: int = 2_000
    combine: str = "max"
    default_reward: float = 0.0
    credit: str | None = None  # for attribution

    def settings(self):
        times = {"window": f"{self.window}ms", "grace": f"{self.grace}ms"}
        own = {name: value for name, value in vars(self).items() if value is not None}
        return {**own, **times, **(LINKED if self.credit else {}), "ridge": RIDGE, "noise": 1}


def timeline(
    rng: random.Random, rules: Rules, count: int, start=START, spacing=None
) -> list[Event]:
    """Impressions with every sort of reward: on time, at the edges, late, repeated, orphaned."""
    if rules.credit:
        return _linked_timeline(rng, rules, count, start, spacing)
    window, grace, wait = rules.window, rules.grace, rules.window + rules.grace
    events, stamp = [], start

    def add(kind, at, body):
        events.append(Event(kind, at, {**body, "time": at} if rng.random() < 0.5 else body))

    for number in range(count):
        stamp += rng.randint(1, spacing or rng.choice([20, window // 5, window]))
        name = rng.choice([number, str(number), f"e{number}"])
        for copy in range(rng.choices([1, 2], [9, 1])[0]):
            context = {"x": rng.gauss(0, 1), "y": rng.random(), "colour": rng.choice(FEATURES[2:])}
            at = stamp + copy * rng.choice([1, grace, wait, wait + 1, 2 * wait])
            add("impression", at, {"id": name, "action": rng.choice("abc"), "context": context})
        edges = [0, window, window + 1, -grace, -grace - 1, 2 * window, 2 * window + 1]
        gaps = {rng.choice([*edges, *rng.sample(range(window), 9)]) for _ in range(3)}
        for gap in rng.sample(sorted(gaps), min(len(gaps), rng.choice([0, 0, 1, 1, 3]))):
            body = {"id": name, "reward": rng.randint(-2, 9)}
            body |= {"reward_id": rng.randint(0, 2)} if rng.random() < 0.3 else {}
            add("reward", stamp + gap, body)
            if rng.random() < 0.1:
                events.append(events[-1])
        if rng.random() < 0.05:
            add("reward", stamp, {"id": f"nobody-{number}"})
        if rng.random() < 0.05:
            events.append(Event(rng.choice(["impression", "reward"]), stamp, b"{oops %d" % number))
    return sorted(events, key=lambda event: event.stamp)


def _linked_timeline(rng, rules, count, start, spacing):
    """Few users and items, so that impressions vie for the lines of orders."""
    window, grace, wait = rules.window, rules.grace, rules.window + rules.grace
    events, stamp, users, used = [], start, rng.choice([1, 2, 8]), set()

    def add(kind, at, body):
        events.append(Event(kind, at, {**body, "time": at} if rng.random() < 0.5 else body))

    for number in range(count):
        stamp += rng.randint(1, spacing or rng.choice([20, window // 5, window]))
        user, item = rng.randrange(users), rng.choice("abc")
        name = {"id": number} if rng.random() < 0.7 else {}
        for copy in range(rng.choices([1, 2, 3], [7, 2, 1])[0]):
            context = {"x": rng.gauss(0, 1), "y": rng.random(), "colour": rng.choice(FEATURES[2:])}
            at = stamp + copy * rng.choice([1, grace, window // 2, wait, wait + 1])
            action = item if rng.random() < 0.8 else rng.choice("abc")
            if at not in used:  # a tie goes by a hash
                used.add(at)
                add("impression", at, {**name, "user": user, "action": action, "context": context})
        edges = [0, -1, window, window + 1, -grace, -grace - 1]
        for order in range(rng.choice([0, 0, 1, 1, 3])):
            at = stamp + rng.choice([*edges, *rng.sample(range(window), 6)])
            items = {item, *rng.sample("abcz", rng.randint(0, 2))}
            lines = [{"item": each, "price": rng.randint(-2, 9)} for each in sorted(items)]
            body = {"user": user if rng.random() < 0.8 else "nobody", "lines": lines}
            body["reward_id"] = f"{start}-{number}-{order}"
            for retry in range(rng.choices([1, 2], [4, 1])[0]):
                later = at + retry * rng.choice([1, grace, window])
                if (user, later) not in used:
                    used.add((user, later))
                    add("reward", later, body)
        if rng.random() < 0.05:
            events.append(Event(rng.choice(["impression", "reward"]), stamp, b"{oops %d" % number))
    return sorted(events, key=lambda event: event.stamp)


def offline_attribution(events: list[Event], rules: Rules) -> tuple[list[tuple[dict, float]], dict]:
    """The examples, and how many rewards were matched, duplicates and organic."""
    valid = [event for event in sorted(events, key=lambda e: e.stamp) if type(event.body) is dict]
    shown, seen, by_link = [], {}, defaultdict(list)
    for number, (kind, stamp, body) in enumerate(valid):
        name = body.get("id", f"none-{number}")
        if kind == "impression" and stamp - seen.get(name, -np.inf) > rules.window + rules.grace:
            seen[name] = stamp
            shown.append((body, values := []))
            by_link[body["user"], body["action"]].append((stamp, values))
    counts, orders = {"matched_rewards": 0, "duplicate_rewards": 0, "organic_rewards": 0}, set()
    for _, at, body in (event for event in valid if event.kind == "reward"):
        for line in body["lines"]:
            linked = by_link[body["user"], line["item"]]
            before = [values for stamp, values in linked if 0 <= at - stamp <= rules.window]
            after = [values for stamp, values in linked if 0 < stamp - at <= rules.grace]
            owners = (before[::-1] if rules.credit == "last" else before) + after
            if not owners:
                counts["organic_rewards"] += 1
            elif body["reward_id"] in orders:
                counts["duplicate_rewards"] += 1
            else:
                counts["matched_rewards"] += 1
                owners[0].append(line["price"])
        orders.add(body["reward_id"])
    combine = COMBINE[rules.combine]
    return [(body, combine(v) if v else rules.default_reward) for body, v in shown], counts


def offline_join(events: list[Event], rules: Rules) -> list[tuple[dict, float]]:
    if rules.credit:
        return offline_attribution(events, rules)[0]
    valid = [event for event in sorted(events, key=lambda e: e.stamp) if type(event.body) is dict]
    rewards, seen, examples = defaultdict(list), {}, []
    for kind, stamp, body in valid:
        if kind == "reward":
            rewards[str(body["id"])].append((stamp, body.get("reward", 1), body))
    for kind, stamp, body in valid:
        name = str(body["id"])
        if kind == "impression" and stamp - seen.get(name, -np.inf) > rules.window + rules.grace:
            seen[name], values = stamp, {}
            for at, value, reward in rewards[name]:
                if -rules.grace <= at - stamp <= rules.window:
                    values.setdefault(reward.get("reward_id", (reward.get("time"), value)), value)
            combined = COMBINE[rules.combine](list(values.values())) if values else None
            examples.append((body, rules.default_reward if combined is None else combined))
    return examples


def vector(context):
    colour = context["colour"]
    return np.array([1, context["x"], context["y"], colour == "red", colour == "blue"], float)


def assert_matches_offline(bandit, counts, events, rules, tolerance=1e-8):
    """The counts are exact, and the estimates are those of `numpy.linalg.solve`."""
    examples = offline_join(events, rules)
    valid = [event for event in events if type(event.body) is dict]
    impressions = sum(event.kind == "impression" for event in valid)
    expected = {
        "examples": len(examples),
        "impressions": impressions,
        "duplicates": impressions - len(examples),
        "pending": 0,
        "rewards": len(valid) - impressions,
        "rejected": len(events) - len(valid),
    }
    if rules.credit:
        fates = offline_attribution(events, rules)[1]
        expected |= {"rewards": sum(fates.values()), "late_rewards": 0, "orphan_rewards": 0}
        expected |= fates
    assert {name: counts[name] for name in expected} == expected
    summary = bandit.summary()
    assert (summary.examples, summary.reward_sum) == (len(examples), sum(r for _, r in examples))
    for action in {body["action"] for body, _ in examples}:
        rows = [(vector(body["context"]), r) for body, r in examples if body["action"] == action]
        x, r = map(np.array, zip(*rows, strict=True))
        precision = x.T @ x + RIDGE * np.eye(x.shape[1])
        for context in (examples[0][0]["context"], examples[-1][0]["context"]):
            probe = vector(context)
            mean = probe @ np.linalg.solve(precision, x.T @ r)
            width = np.sqrt(probe @ np.linalg.solve(precision, probe))
            found = bandit.estimate(context)[action]
            np.testing.assert_allclose(found, (mean, width), rtol=0, atol=tolerance)
