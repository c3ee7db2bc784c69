"""The central test: whatever the order, batching, partitioning and faults, the offline result."""

import random
from collections import Counter

import pytest

from stream_bandit.join import joiner, journal, lanes
from stream_bandit.pipeline.broker import BrokerError
from stream_bandit.pipeline.workers import stage, store
from stream_bandit.snapshot import reader
from stream_bandit_connectors.memory import broker
from tests.support.simulation import Simulation

SEEDS = 250
# Few seeds need the guards against fencing and unfinished batches, so these are tried first.
LIKELY_SEEDS = (688, 172, 72, 56)


def test_every_run_equals_the_offline_join_and_a_direct_solve():
    faults = Counter()
    for seed in range(SEEDS):
        simulation = Simulation(seed).run()
        simulation.check()
        faults += simulation.faults
    for role in ("decoder", "learner"):
        for call in ("transactor", "consumer", "poll", "commit"):
            for point in (f"before {call}", f"after {call}"):
                assert sum(n for (who, at, _), n in faults.items() if (who, at) == (role, point))
    assert {fault for _, _, fault in faults} == {"kill", "error", "pause"}


def without_learner_fencing(patch):
    commit = broker._Transactor.commit

    def unfenced(self, *arguments):
        self.epoch = self.broker.epochs[self.transactional_id]
        commit(self, *arguments)

    patch.setattr(broker._Transactor, "commit", unfenced)


def without_decoder_fencing(patch):
    commit = broker._Transactor.commit

    def unfenced(self, records, offsets=None, assignment=None):
        if assignment:
            current = self.broker.groups[assignment.group].generation
            assignment = assignment._replace(generation=current)
        commit(self, records, offsets, assignment)

    patch.setattr(broker._Transactor, "commit", unfenced)


def without_atomic_commits(patch):
    commit, rng = broker._Transactor.commit, random.Random(0)

    def halfway(self, records, *arguments):
        if rng.random() < 0.1:
            commit(self, records[:-1])
            raise BrokerError("the connection was lost halfway")
        commit(self, records, *arguments)

    patch.setattr(broker._Transactor, "commit", halfway)


def fencing_after_the_restore(patch):
    start = store.LearnerStore.__init__

    def late(self, faulty, *arguments):
        start(self, faulty, *arguments)
        self._transactor = faulty.transactor(self._layout.learner, 0)

    patch.setattr(store.LearnerStore, "__init__", late)


def keeping_memory_after_an_error(patch):
    patch.setattr(stage.Stage, "step", lambda self, _: bool((s := self.current()) and s.step(0)))


def without_unfinished_batches(patch):
    patch.setattr(joiner.Joiner, "reopen", lambda *_: None)


def without_journalled_states(patch):
    apply = journal.Journal._apply
    patch.setattr(
        journal.Journal, "_apply", lambda self, entry: entry.table == "states" or apply(self, entry)
    )


def closing_by_the_clock_alone(patch):
    patch.setattr(joiner.Joiner, "_final_through", lambda self: (2**61, None))


def closing_out_of_order(patch):
    patch.setattr(joiner.Joiner, "_read_through", lambda *_: 2**61)


def without_skipping_repeats(patch):
    add = joiner.Joiner.add

    def trusting(self, source, batch, *arguments):
        self.lanes[source].next = min(self.lanes[source].next, batch.span.first)
        add(self, source, batch, *arguments)

    patch.setattr(joiner.Joiner, "add", trusting)


def counting_rejections_again(patch):
    start = lanes.Lane.__init__

    def forgetful(self, cursor):
        start(self, cursor)
        self.counted = 0

    patch.setattr(lanes.Lane, "__init__", forgetful)


def without_snapshot_digests(patch):
    def trusting(self, part, digests, values):
        keys = reader.records.listed(part, digests)
        values |= {key: self._values[key] for key in keys if key in self._values}
        return True

    patch.setattr(reader.SnapshotReader, "_collect", trusting)


@pytest.mark.parametrize(
    "remove",
    [
        without_learner_fencing,
        without_decoder_fencing,
        without_atomic_commits,
        fencing_after_the_restore,
        keeping_memory_after_an_error,
        without_unfinished_batches,
        without_journalled_states,
        closing_by_the_clock_alone,
        closing_out_of_order,
        without_skipping_repeats,
        counting_rejections_again,
        without_snapshot_digests,
    ],
)
def test_the_simulation_fails_without_each_guard(remove, monkeypatch):
    remove(monkeypatch)
    for seed in [*LIKELY_SEEDS, *range(4 * SEEDS)]:
        try:
            Simulation(seed).run().check()
        except AssertionError, ValueError, RuntimeError:
            monkeypatch.undo()
            Simulation(seed).run().check()  # with the guard, the same seed passes
            return
    pytest.fail("no seed needed this guard")
