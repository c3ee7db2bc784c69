"""What share of a log a policy has learned from."""

from dataclasses import replace

import numpy as np
import pytest

from stream_bandit import Bandit, load
from stream_bandit.features.batch import ContextBatch
from stream_bandit.features.joined import Details, Joined
from stream_bandit.ids import IdColumn
from stream_bandit.model.provenance import MOST_STRETCHES, Provenance
from stream_bandit.snapshot.provenance import store
from stream_bandit.stretches import milliseconds, within

T0, ROWS = 1_772_355_600, 20_000
TIMES = {
    "none": lambda rng, rows: None,
    "fine": lambda rng, rows: T0 + np.sort(rng.random(rows)) * 86_400,
    "seconds": lambda rng, rows: T0 + np.sort(rng.integers(600, size=rows)).astype(float),
    "a grid": lambda rng, rows: T0 + np.arange(rows, dtype=float),
}


def made(seed, distinct=10**7, times="none", rows=ROWS):
    rng = np.random.default_rng(seed)
    contexts = ContextBatch.build(rng.integers(distinct, size=(rows, 1)))[0]
    actions = IdColumn([0, 1, 2], rng.integers(3, size=rows).astype(np.int32))
    return Joined(contexts, actions, (rng.random(rows) < 0.1) * 1.0, TIMES[times](rng, rows))


def share(learned, log):
    return Provenance().extended(learned).overlap([log]).share


@pytest.mark.parametrize("times", TIMES)
@pytest.mark.parametrize("distinct", [1, 4, 300, 5_000, 10**7])
def test_the_same_rows_are_found_and_fresh_ones_raise_no_alarm(distinct, times):
    for seed in range(5):
        log, order = made(seed, distinct, times), np.random.default_rng(seed).permutation(ROWS)
        assert share(log, log.take(order)) == 1
        assert not share(log, made(100 + seed, distinct, times))
        assert not share(log.take(order[: ROWS // 2]), log.take(order[ROWS // 2 :]))


@pytest.mark.parametrize(("distinct", "times"), [(10**7, "none"), (10**7, "fine"), (4, "fine")])
def test_a_subset_and_a_superset_give_their_shares(distinct, times):
    log = made(0, distinct, times)
    quarter = log.take(np.arange(0, ROWS, 4))
    assert share(log, quarter) == pytest.approx(1, abs=0.01)
    assert share(quarter, log) == pytest.approx(0.25, abs=0.04)


def test_rows_too_much_alike_cannot_be_told():
    log = made(0, distinct=4)
    assert share(log, log.take(np.arange(ROWS // 2))) is None


def test_spelling_further_columns_and_times_do_not_hide_a_row():
    values, rewards = np.random.default_rng(0).normal(size=500), np.ones(500)
    one = ContextBatch.build([{"x": x, "device": "ios", "new": 0} for x in values.tolist()])[0]
    other = [{"device": "ios", "more": 1 + n, "x": np.float32(x)} for n, x in enumerate(values)]
    learned = Joined(one, IdColumn.of([7] * 500), rewards, T0 + values)
    log = Joined(ContextBatch.build(other)[0], IdColumn.of(["7"] * 500), rewards)
    assert share(learned, log) == share(learned, replace(log, times=T0 + values.round())) == 1


def test_it_does_not_depend_on_batches_and_survives_a_file(tmp_path):
    log, whole, pieces = made(0, 300, "fine"), Bandit(), Bandit()
    whole.learn_valid(log)
    for rows in np.array_split(np.random.default_rng(1).permutation(ROWS), 37):
        pieces.learn_valid(log.take(rows))
    pieces.save(tmp_path / "p")
    assert store(load(tmp_path / "p").provenance) == store(whole.provenance)
    assert len(whole.provenance.stretches) <= MOST_STRETCHES
    assert within(whole.provenance.stretches, milliseconds(log.times)).all()


def test_weights_count_and_refused_rows_are_not_noted():
    contexts, bandit = ContextBatch.build([{}] * 3)[0], Bandit(ridge=1)
    details = Details(weights=np.array([3, np.nan, -1]))
    refused = bandit.learn_valid(Joined(contexts, IdColumn.of("aaa"), np.ones(3), None, details))
    assert (list(refused), bandit.provenance.rows) == ([2], 2)
    assert bandit.estimate({})["a"][0] == pytest.approx(4 / 5)


def test_a_matrix_has_the_fingerprints_of_its_rows():
    log = made(0, times="fine", rows=300)
    values = np.random.default_rng(0).normal(size=(300, 3)).round()
    dense = ContextBatch.build(values)[0]
    sparse = ContextBatch(dense.names, dense.starts, dense.codes, dense.values)
    one, other = (Provenance().extended(replace(log, contexts=each)) for each in (dense, sparse))
    assert one.timed.prints.tolist() == other.timed.prints.tolist()
