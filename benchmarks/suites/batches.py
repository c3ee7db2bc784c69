"""`learn_many` and `choose_many` from arrays, sparse matrices and tables, beside three peers."""

import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd
import polars as pl
import pyarrow as pa

from benchmarks.checks import MAX_ERROR, MIN_REGRET_REMOVED, distance_from_direct_solve
from benchmarks.limits.choosing import choosing_a_batch
from benchmarks.limits.learning import learning_a_batch
from benchmarks.peers import BATCH_PEERS, ContextualBandits
from benchmarks.rows import Plan, Row, rates
from benchmarks.world import FURTHER_SIZES, SCORED_CHOICES, SIZES, Size, World
from stream_bandit import Bandit

_MOST_EVENTS, _MOST_CELLS = 1_000_000, 12_500_000
_TABLES = {"pandas": pd.DataFrame, "Polars": pl.DataFrame, "Arrow": pa.table}
_SHORTEST_ROUND, _LONGEST_ROUND = 0.005, 0.2  # seconds
_FEWEST_CHOICES, _MOST_CHOICES = 1_000, 200_000
_COMPARED_CHOICES = 20
# A peer that is this many times slower than another in its first round runs no more of them.
_OUT_OF_THE_RACE = 2
_ONE_BATCH = """
import sys, numpy as np
from stream_bandit import Bandit
actions, features, events = map(int, sys.argv[1:])
bandit, random = Bandit(), np.random.default_rng(0)
contexts = random.normal(size=(events, features))
bandit.learn_many(contexts, random.integers(actions, size=events), random.normal(size=events))
bandit.choose_many(contexts[:1_000])
if sys.platform == "linux":
    print(open("/proc/self/status").read().partition("VmHWM:")[2].split()[0])
"""

Work = Callable[[], int]


class Ours:
    """The public calls with default settings, on one form of the log."""

    def __init__(self, world: World, form: str) -> None:
        self.world, self.contexts = world, world.sparse if form == "sparse" else world.dense
        if form in _TABLES:
            columns = dict(zip(world.names, self.contexts.T.copy(), strict=True))
            self.contexts = _TABLES[form](columns)

    def reset(self) -> None:
        self.bandit = Bandit(actions=range(self.world.size.actions), seed=0)

    def learn_batch(self, count: int) -> None:
        self.bandit.learn_many(self.contexts, self.world.actions, self.world.rewards)
        self.bandit.choose(self.world.context(0))

    def choose_batch(self, count: int) -> None:
        self.decisions = self.bandit.choose_many(self.contexts[:count])

    def has_learned(self) -> bool:
        choices = self.bandit.choose_many(self.contexts[-SCORED_CHOICES:]).actions
        exact = distance_from_direct_solve(self.bandit, self.world) < MAX_ERROR
        return exact and self.world.regret_removed(choices) >= MIN_REGRET_REMOVED

    def chose_as_single_calls_do(self) -> bool:
        twin, many = self.bandit.copy(), self.decisions
        twin.position -= len(many)
        singles = (twin.choose(self.world.context(row)) for row in range(_COMPARED_CHOICES))
        return all(
            (one.action, one.propensity) == (many.actions[row], many.propensities[row])
            and abs(one.score - many.scores[row]) < MAX_ERROR
            for row, one in enumerate(singles)
        )


def measure(plan: Plan) -> Iterator[Row]:
    for size in (*SIZES, *FURTHER_SIZES):
        yield from cells(plan, size)
    yield from growth(plan)


def cells(plan: Plan, size: Size) -> Iterator[Row]:
    events = min(_MOST_EVENTS, _MOST_CELLS // size.features)
    world, peak = World(size, events, plan.seed), _peak_megabytes(size, events)
    forms = ["array", *["sparse"] * (size.active < size.features), *_TABLES]
    ours = {form: Ours(world, form) for form in forms}
    peers = {kind.name: kind(world, events) for kind in BATCH_PEERS}
    peers[f"{ContextualBandits.name} (chol)"] = ContextualBandits(world, events, method="chol")

    learning = {name: _learning(each, events) for name, each in (ours | peers).items()}
    own, theirs = _race(plan, learning, ours)
    taught = all(world.regret_removed(each.choices()) > 0 for each in peers.values())
    for form, each in ours.items():
        work, valid = f"learn a batch, {form}", taught and each.has_learned()
        row = Row(work, str(size), own[form], valid, theirs, peak_megabytes=peak)
        if row.verdict:
            row = replace(row, limit=learning_a_batch(plan, world, sparse=form == "sparse"))
        yield row

    choosing = {name: _choosing(each, events) for name, each in (ours | peers).items()}
    own, theirs = _race(plan, choosing, ours)
    for form, each in ours.items():
        work, valid = f"choose a batch, {form}", each.chose_as_single_calls_do()
        row = Row(work, str(size), own[form], valid, theirs, peak_megabytes=peak)
        yield replace(row, limit=choosing_a_batch(plan, world)) if row.verdict else row


def growth(plan: Plan) -> Iterator[Row]:
    """A choice must read every action, and both calls use every pair of a row's features."""
    usual, events = Size(100, 32, 32), 50_000
    small = Ours(World(usual, events, plan.seed), "array")
    for what, size, learn_needs, choose_needs in (
        ("events", usual, 1, 1),
        ("actions", Size(1000, 32, 32), 1, 10),
        ("features", Size(100, 320, 320), 100, 100),
    ):
        count = events * (1 if what == "features" else 10)
        large = Ours(World(size, count, plan.seed), "array")
        for call, work, needed, check in (
            ("learn", _learning, learn_needs, large.has_learned),
            ("choose", _choosing, choose_needs, large.chose_as_single_calls_do),
        ):
            both = {"small": work(small, events), "large": work(large, count)}
            measured = rates(plan.rounds, both)
            cost, name = measured["small"] / measured["large"], f"×10 {what}, {call} a batch"
            # The allowance is for a model that outgrows a cache.
            yield Row(name, str(size), cost, check(), {}, 1.5 * needed, "x", True)


def _race(
    plan: Plan, works: Mapping[str, Work], ours: Mapping[str, Ours]
) -> tuple[dict[str, float], dict[str, float]]:
    """Our rates and the peers'. The first round warms up, and stands for those that drop out."""
    first = rates(1, works)
    bar = max(rate for name, rate in first.items() if name not in ours) / _OUT_OF_THE_RACE
    racing = {name: work for name, work in works.items() if name in ours or first[name] >= bar}
    theirs = first | rates(plan.rounds, racing)
    return {name: theirs.pop(name) for name in ours}, theirs


def _learning(contestant: Any, events: int) -> Work:
    def learn_afresh(count: int) -> None:
        contestant.reset()
        contestant.learn_batch(count)

    return partial(_run, learn_afresh, events)


def _choosing(contestant: Any, events: int) -> Work:
    """At its best length: a short batch leaves a fixed cost, and a long one may outgrow a cache.

    Only a peer that is far too slow gets fewer than a thousand rows.
    """
    count, most, tried = 100, min(events, _MOST_CHOICES), {}
    while True:
        work = partial(_run, contestant.choose_batch, count)
        work()  # it may have to load a kernel
        start = time.perf_counter()
        work()
        seconds = time.perf_counter() - start
        if seconds >= _SHORTEST_ROUND or count == most:
            tried[work] = count / seconds
        if seconds > _LONGEST_ROUND or count == most:
            return max(tried, key=tried.__getitem__)
        count = min(most, max(_FEWEST_CHOICES, 3 * count))


def _run(call: Callable[[int], None], count: int) -> int:
    call(count)
    return count


def _peak_megabytes(size: Size, events: int) -> float | None:
    """Of a whole process that holds the log as an array, learns it and chooses."""
    command = [sys.executable, "-c", _ONE_BATCH, *map(str, (size.actions, size.features, events))]
    kibibytes = subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()
    return int(kibibytes) * 1024 / 1e6 if kibibytes else None
