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
PEER_EVENTS = 8_000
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
    ours = StreamBandit(world)
    river, wabbit = River(world, PEER_EVENTS), VowpalWabbit(world, PEER_EVENTS)
    gc.freeze()  # the prepared input is not for any library's collections to walk
    rates: dict[tuple[str, str], list[float]] = defaultdict(list)
    error = 0.0
    for _ in range(rounds):
        for call, peer_call in PEER_CALLS.items():
            learns = call.startswith("learn")
            if learns:
                ours.reset()  # from nothing, so that every refit of the prior is on the clock
            count = EVENTS if learns else EVENTS // 5
            rates[ours.name, call].append(_rate(getattr(ours, call), count))
            if learns:
                error = max(error, ours.distance_from_direct_solve())
            if call == peer_call:
                count = PEER_EVENTS if learns else RIVER_SCORINGS // size.actions
                rates[river.name, call].append(_rate(getattr(river, call), count))
                rates[wabbit.name, call].append(_rate(getattr(wabbit, call), PEER_EVENTS))
    learned = {each.name: world.regret_removed(each.choices()) for each in (ours, river, wabbit)}
    cells = []
    for call, peer_call in PEER_CALLS.items():
        own = statistics.median(rates[ours.name, call])
        peers = {
            peer.name: statistics.median(rates[peer.name, peer_call]) for peer in (river, wabbit)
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
