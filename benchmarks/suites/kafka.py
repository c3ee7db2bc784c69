"""From the topics of a real broker to a snapshot, through `run` in processes of its own."""

import statistics
from collections.abc import Iterator

import numpy as np

from benchmarks import freshness, peer_loop
from benchmarks.formats import measure_formats
from benchmarks.limits.kafka import READING, Backlog
from benchmarks.rows import Limit, Plan, Row
from benchmarks.traffic import PARTITIONS, SIZE, Fleet, Traffic, megabytes, real_broker

TARGETS = {"kafka-python": 3.0, "confluent": 6.0}
BACKLOG, SMALL_BACKLOG, PEER_BACKLOG = 1_000_000, 100_000, 30_000
# Ten minutes hold 10,000 impressions that are this many milliseconds apart.
SPARSE = 60
#: The job needs the same for each impression. The rest is allowed for noise.
NO_GROWTH = 1.25


def measure(plan: Plan) -> Iterator[Row]:
    yield from measure_formats(plan)
    with real_broker() as address:
        with (
            Fleet(address, plan.seed) as default,
            Fleet(address, plan.seed, client="confluent") as confluent,
        ):
            fleets = dict(zip(TARGETS, (default, confluent), strict=True))
            speeds = list(throughput(address, fleets, plan))
            yield from speeds
            yield from growth(address, default, plan)
        yield from fresh(address, speeds[0].ours / 2, plan.seed)


def throughput(address: str, fleets: dict[str, Fleet], plan: Plan) -> Iterator[Row]:
    theirs = Traffic(address, plan.seed)
    theirs.write(PEER_BACKLOG, start=1)
    for fleet in fleets.values():
        fleet.warm_up()
    peer_rounds, alone, rounds = [], [], {client: [] for client in fleets}
    for _ in range(plan.rounds):
        peer_rounds.append(peer_loop.run_loop(address, theirs))
        backlog = Backlog(address, fleets["confluent"].traffic)
        for client, fleet in fleets.items():
            rounds[client].append(fleet.learn(BACKLOG).per_second)
        alone.append(backlog.read())
    peer_rates, peer_checks = zip(*peer_rounds, strict=True)
    for client, fleet in fleets.items():
        yield Row(
            f"Kafka to snapshot, {client}",
            SIZE,
            statistics.median(rounds[client]),
            fleet.valid and all(peer_checks),
            {peer_loop.NAME: statistics.median(peer_rates)},
            TARGETS[client],
            peak_megabytes=megabytes(fleet.workers[0], "VmHWM"),
            limit=Limit(READING, statistics.median(alone)) if client == "confluent" else None,
        )


def growth(address: str, fleet: Fleet, plan: Plan) -> Iterator[Row]:
    """The processor time of all workers for an impression, over that of the usual case."""

    def row(change: str, cost: float, usual: float, of: Fleet = fleet) -> Row:
        work, peak = f"Kafka, {change}", max(megabytes(each, "VmHWM") for each in of.workers)
        return Row(work, SIZE, cost / usual, of.valid, {}, NO_GROWTH, "x", True, peak)

    largest = fleet.last.microseconds
    yield row("×10 events", largest, fleet.learn(SMALL_BACKLOG).microseconds)
    count = 2 * SMALL_BACKLOG
    usual = fleet.learn(count, SPARSE).microseconds
    yield row("×10 window", fleet.learn(count, SPARSE // 10).microseconds, usual)
    with Fleet(address, plan.seed, 10 * PARTITIONS) as wide:
        wide.warm_up()
        costs = [
            [each.learn(count, SPARSE).microseconds for each in (wide, fleet)]
            for _ in range(plan.rounds)
        ]
        cost, narrow = np.median(costs, axis=0).tolist()
        yield row("×10 partitions", cost, narrow, wide)
    for workers in (2, 4):
        fleet.grow(workers)
        fleet.learn(SMALL_BACKLOG)
        yield row(f"{workers} workers", fleet.learn(count, SPARSE).microseconds, usual)


def fresh(address: str, load: float, seed: int) -> Iterator[Row]:
    with Fleet(address, seed, **freshness.SETTINGS) as fleet:
        fleet.warm_up()
        delays, reached = freshness.delays(address, fleet, load)
        valid = fleet.valid and delays.min() > 0  # nothing was learned before it was due
    work = f"due to chosen with, p99 at {reached:,.0f}/s"
    yield Row(work, SIZE, float(np.quantile(delays, 0.99)), bool(valid), {}, 1, " s", True)
