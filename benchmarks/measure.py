"""Interleaved rounds at one size, and the checks that make their figures count."""

import gc
import statistics
import time
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from benchmarks.contestants import River, StreamBandit, VowpalWabbit
from benchmarks.world import Size, World

EVENTS = 100_000
RIVER_EVENTS = 6_000
WABBIT_EVENTS = 3_000
# Its default, which is the fastest, and one that learns more from a short log. The better counts.
WABBIT_ESTIMATORS = ("mtr", "dr")
RIVER_SCORINGS = 3_000
# Neither peer has a call for batches, so its loop over single events stands in.
PEER_CALLS = {
    "learn_one": "learn_one",
    "learn_batch": "learn_one",
    "choose_one": "choose_one",
    "choose_batch": "choose_one",
    "alternate": "alternate",
}
MAX_ERROR = 1e-8
MIN_REGRET_REMOVED = 0.1


def measure(size: Size, rounds: int, seed: int) -> dict[str, Any]:
    world = World(size, EVENTS, seed)
    ours, river = StreamBandit(world), River(world, RIVER_EVENTS)
    wabbits = [VowpalWabbit(world, WABBIT_EVENTS, estimator) for estimator in WABBIT_ESTIMATORS]
    libraries = {River.name: [river], VowpalWabbit.name: wabbits}
    gc.freeze()  # the prepared input is not for any library's collections to walk
    rates: dict[tuple[object, str], list[float]] = defaultdict(list)
    error = 0.0
    for _ in range(rounds):
        for call, peer_call in PEER_CALLS.items():
            learns = call.startswith("learn")
            if learns:
                ours.reset()  # from nothing, so that every refit of the prior is on the clock
            counts = {ours: EVENTS if learns else EVENTS // 5}
            if call == peer_call:
                counts[river] = RIVER_EVENTS if learns else RIVER_SCORINGS // size.actions
                counts |= dict.fromkeys(wabbits, WABBIT_EVENTS)
            for contestant, count in counts.items():
                rates[contestant, call].append(_rate(getattr(contestant, call), count))
            if learns:
                error = max(error, ours.distance_from_direct_solve())
    # A dozen examples to an action are too few for it to show that it learns.
    wabbits[-1].study(100 * size.actions)
    learned = {
        name: max(world.regret_removed(each.choices()) for each in contestants)
        for name, contestants in ({ours.name: [ours]} | libraries).items()
    }
    cells = []
    for call, peer_call in PEER_CALLS.items():
        own = statistics.median(rates[ours, call])
        peers = {
            name: max(statistics.median(rates[each, peer_call]) for each in contestants)
            for name, contestants in libraries.items()
        }
        cells.append(
            {"call": call, "ours": own, "peers": peers, "ratio": own / max(peers.values())}
        )
    return {
        "size": str(size),
        "cells": cells,
        "error": error,
        "regret_removed": learned,
        "valid": error <= MAX_ERROR and min(learned.values()) >= MIN_REGRET_REMOVED,
    }


def _rate(call: Callable[[int], None], count: int) -> float:
    start = time.perf_counter()
    call(count)
    return count / (time.perf_counter() - start)
