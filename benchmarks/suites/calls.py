"""Learn one, choose one, and the two in turn, beside five peers."""

import gc
import time
from collections.abc import Callable, Iterator
from functools import cache, partial

from benchmarks.caller import Caller
from benchmarks.checks import MIN_REGRET_REMOVED
from benchmarks.peers import PEERS
from benchmarks.peers.peer import Peer
from benchmarks.rows import Plan, Row, rates
from benchmarks.startup import peak_megabytes
from benchmarks.world import FURTHER_SIZES, SIZES, Size, World

CALLS = {"learn_one": "learn one", "choose_one": "choose one", "alternate": "choose, learn"}
VARIANTS = {
    "thompson": ("choose_one", "alternate"),
    "forgetting": ("learn_one", "alternate"),
    "candidates": ("choose_one", "alternate"),
}
LEARNED = 200_000
_MOST_VALUES = 6_250_000
_PEER_EVENTS = 4_000
_ROUND_SECONDS = 0.03
# A peer that is this many times slower than another in its first round runs no more of them.
_OUT_OF_THE_RACE = 4
_peak_megabytes = cache(peak_megabytes)


def measure(plan: Plan) -> Iterator[Row]:
    for size in (*SIZES, *FURTHER_SIZES):
        for form in ("mapping", "array"):
            yield from cells(plan, size, form)
    for variant in VARIANTS:
        for size in SIZES:
            yield from cells(plan, size, "mapping", variant)
    yield from growth(plan)


def cells(plan: Plan, size: Size, form: str, variant: str | None = None) -> Iterator[Row]:
    ours = _caller(size, form, plan.seed, variant)
    kinds = [kind for kind in PEERS if variant is None or variant in kind.variants]
    peers = [kind(ours.world, _PEER_EVENTS, variant) for kind in kinds]
    for peer in peers:
        peer.study(min(10 * size.actions, len(ours.log)))
    valid = all(_learns(kind, variant, plan.seed) for kind in kinds)
    gc.freeze()  # the prepared input is not for any library's collections to walk
    ours.learn_one(LEARNED)
    valid = valid and ours.equals_direct_solve() and ours.chooses_well()
    for call in VARIANTS[variant] if variant else CALLS:
        own = _round(ours, call, LEARNED) if call == "learn_one" else _sized(ours, call, 10**6)[0]
        trials = {peer.name: _sized(peer, call, peer.events) for peer in peers}
        first = {name: rate for name, (_, rate) in trials.items()}
        bar = max(first.values()) / _OUT_OF_THE_RACE
        racing = {name: work for name, (work, rate) in trials.items() if rate >= bar}
        theirs = first | rates(plan.rounds, {ours.name: own} | racing)
        work, rate = f"{CALLS[call]}, {variant or form}", theirs.pop(ours.name)
        yield Row(work, str(size), rate, valid, theirs, peak_megabytes=_peak_megabytes(size))
    gc.unfreeze()


def growth(plan: Plan) -> Iterator[Row]:
    """A choice must read every action, and an example adds to every pair of its features."""
    usual = Size(100, 32, 32)
    for what, size, call, needed in (
        ("events", usual, "learn_one", 1),
        ("actions", Size(1000, 32, 32), "learn_one", 1),
        ("actions", Size(1000, 32, 32), "choose_one", 10),
        ("features", Size(100, 320, 320), "learn_one", 100),
        ("features", Size(100, 320, 320), "choose_one", 100),
    ):
        # Each action gets as many examples as usual.
        count = LEARNED // 2 * (1 if what == "features" else 10)
        small, large = (_caller(each, "array", plan.seed) for each in (usual, size))
        work = {}
        for name, caller, learned in ("small", small, LEARNED // 2), ("large", large, count):
            if call == "learn_one":
                work[name] = _round(caller, call, learned)
            else:
                caller.learn_one(learned)
                work[name] = _sized(caller, call, 10**6)[0]
        measured = rates(1 if call == "learn_one" else plan.rounds, work)
        cost, valid = measured["small"] / measured["large"], large.equals_direct_solve()
        # The allowance is for a model that outgrows a cache.
        yield Row(f"×10 {what}, {CALLS[call]}", str(size), cost, valid, {}, 1.5 * needed, "x", True)


def _caller(size: Size, form: str, seed: int, variant: str | None = None) -> Caller:
    events = min(LEARNED // 2, _MOST_VALUES // size.active)
    world = World(size, events, seed, strings=form == "mapping")
    return Caller(world, world.contexts if form == "mapping" else world.dense, variant)


@cache
def _learns(kind: type[Peer], variant: str | None, seed: int) -> bool:
    """Through the timed call, on a log that is short enough for the slowest."""
    world = World(SIZES[0], 1_000, seed, strings=True)
    peer = kind(world, len(world.actions), variant)
    peer.learn_one(peer.events)
    return world.regret_removed(peer.choices()) >= MIN_REGRET_REMOVED


def _round(contestant: Caller | Peer, call: str, count: int) -> Callable[[], int]:
    return partial(_run, getattr(contestant, call), count)


def _run(call: Callable[[int], None], count: int) -> int:
    call(count)
    return count


def _sized(contestant: Caller | Peer, call: str, most: int) -> tuple[Callable[[], int], float]:
    """A round that lasts long enough, and its rate. A closing choice is a small part of it."""
    count, wanted = 1, _ROUND_SECONDS
    while True:
        work, start = _round(contestant, call, count), time.perf_counter()
        work()
        seconds = time.perf_counter() - start
        if count == 1 and call == "learn_one":
            wanted = max(wanted, min(10 * seconds, 0.25))
        if count == most or (seconds >= wanted and count > 1):
            return work, count / seconds
        count = min(most, max(2 * count, int(count * min(1.2 * wanted / seconds, 30))))
