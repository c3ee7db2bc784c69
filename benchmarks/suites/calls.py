"""Learn one, choose one, and the two in turn, beside five peers."""

import gc
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial

from benchmarks.caller import Caller
from benchmarks.checks import MIN_REGRET_REMOVED
from benchmarks.limits.calls import alternating, choosing_one, learning_one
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
LEARNED = 100_000
# A long log is cut to fit in memory, and gone through again. Each action must still get more
# distinct examples than there are features, or the rewards would seem to have no noise.
_MOST_VALUES = {"mapping": 6_250_000, "array": 16_000_000}
_PEER_EVENTS = 4_000
_ROUND_SECONDS = 0.03
# A peer that is this many times slower than another in its first round runs no more of them.
_OUT_OF_THE_RACE = 4
# Over the growth that the job needs, for a model that outgrows a cache.
_ALLOWANCE = 1.5
_LIMITS = {"learn_one": learning_one, "choose_one": choosing_one, "alternate": alternating}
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
    calls = VARIANTS[variant] if variant else CALLS
    if "learn_one" not in calls:
        ours.learn_one(LEARNED)
    for call in calls:
        own = _round(ours, call, LEARNED) if call == "learn_one" else _sized(ours, call, 10**6)[0]
        trials = {peer.name: _sized(peer, call, peer.events) for peer in peers}
        first = {name: rate for name, (_, rate) in trials.items()}
        bar = max(first.values()) / _OUT_OF_THE_RACE
        racing = {name: work for name, (work, rate) in trials.items() if rate >= bar}
        theirs = first | rates(plan.rounds, {ours.name: own} | racing)
        work, rate = f"{CALLS[call]}, {variant or form}", theirs.pop(ours.name)
        if call != "alternate":
            valid = valid and ours.equals_direct_solve()
        valid = valid and ours.chooses_well()
        row = Row(work, str(size), rate, valid, theirs, peak_megabytes=_peak_megabytes(size))
        yield replace(row, limit=_LIMITS[call](plan, ours)) if row.verdict else row
    gc.unfreeze()


def growth(plan: Plan) -> Iterator[Row]:
    """A choice must read every action, and an example adds to every pair of its features."""
    for what, size, times, needed in (
        ("events", SIZES[1], 10, {"learn_one": 1}),
        ("actions", Size(1000, 32, 32), 10, {"learn_one": 1, "choose_one": 10}),
        ("features", Size(100, 320, 320), 1, {"learn_one": 100, "choose_one": 100}),
    ):
        usual, large = (_caller(each, "array", plan.seed) for each in (SIZES[1], size))
        for call, factor in needed.items():
            if call == "learn_one":  # `times` gives each action as many examples as usual, or more
                work = _round(usual, call, LEARNED), _round(large, call, times * LEARNED)
            else:
                work = _sized(usual, call, 10**6)[0], _sized(large, call, 10**6)[0]
            rounds = 1 if call == "learn_one" else plan.rounds
            first, second = rates(rounds, dict(zip(("usual", "large"), work, strict=True))).values()
            yield Row(
                f"×10 {what}, {CALLS[call]}",
                str(size),
                first / second,
                large.equals_direct_solve(),
                target=_ALLOWANCE * factor,
                unit="x",
                less_is_better=True,
            )


def _caller(size: Size, form: str, seed: int, variant: str | None = None) -> Caller:
    events = min(LEARNED, _MOST_VALUES[form] // size.active)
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
