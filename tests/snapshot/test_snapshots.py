import contextlib
import gc
import json
import random
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose

from stream_bandit import Bandit, InputError, load
from stream_bandit.snapshot import records
from stream_bandit.snapshot.reader import SnapshotReader
from stream_bandit.snapshot.writer import SnapshotWriter
from tests.support.bandits import estimates, made_log

X, ACTIONS, REWARDS = made_log()


def trained(**keywords):
    bandit = Bandit(**keywords)
    bandit.learn_many(X, ACTIONS, REWARDS)
    return bandit


def publish(writer, bandit, sequence):
    return writer.records(bandit, sequence=sequence, published_at=sequence / 2, extra=b"\xff")


def read(topic):
    reader = SnapshotReader()
    for key, value in topic:
        reader.add(key, value)
    return reader


def compacted(topic):
    last = {key: place for place, (key, _) in enumerate(topic)}
    return [record for place, record in enumerate(topic) if last[record[0]] == place]


@pytest.mark.parametrize(
    "keywords",
    [
        {},
        {"ridge": 2, "intercept": False},
        {"half_life": 50, "delay": "inf"},
        {"strategy": "thompson", "hash_features": 4, "actions": ["007", 2**70, "a,b\ud800"]},
    ],
)
def test_saving_and_loading_equals_never_having_saved(keywords, tmp_path):
    saved, unsaved = Bandit(seed=1, floor=0.3, **keywords), Bandit(seed=1, floor=0.3, **keywords)
    bandits = [saved, unsaved]
    for row in range(len(X)):
        context = {"x": X[row, 0], "kind": str(row // 70)}
        for bandit in bandits:
            bandit.learn(context, ACTIONS[row], REWARDS[row], time=row)
        if row == 99:
            saved.save(tmp_path / "p")
            bandits.append(load(tmp_path / "p"))
        first, second, *loaded = [bandit.choose(context) for bandit in bandits]
        assert (first.action, first.score) == (second.action, pytest.approx(second.score))
        assert loaded in ([], [first])
    assert bandits[2].settings == saved.settings


def test_a_damaged_file_is_refused_with_the_cause(tmp_path):
    path = tmp_path / "p"
    with pytest.raises(InputError, match="No such file"):
        load(path)
    trained().save(path)
    data = path.read_bytes()
    cases = [(data[:at], "cut short") for at in range(0, len(data), 13)]
    cases += [
        (data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :], "/p: ") for at in range(len(data))
    ]
    cases += [(data.replace(b"SBSN\1", b"SBSN\2"), "newer format"), (data + b"x", "altered")]
    for damaged, cause in [*cases, (b"id,click\n", "not a stream-bandit policy")]:
        path.write_bytes(damaged)
        with pytest.raises(InputError, match=cause):
            load(path)


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    def fail(_):
        raise OSError("disk full")

    Bandit(actions=["old"]).save(tmp_path / "p")
    monkeypatch.setattr("os.fsync", fail)
    with pytest.raises(OSError, match="disk full"):
        trained().save(tmp_path / "p")
    assert [path.name for path in tmp_path.iterdir()] == ["p"]
    assert list(load(tmp_path / "p").estimate({})) == ["old"]


def test_only_changes_are_published_also_after_a_resume():
    bandit, writer = trained(), SnapshotWriter()
    topic = publish(writer, bandit, 0) + publish(writer, bandit, 1)
    snapshot = read(topic).latest()
    assert (snapshot.version, snapshot.sequence, snapshot.published_at) == (1, 1, 0.5)
    assert snapshot.extra == b"\xff"
    bandit, writer = snapshot.bandit(), SnapshotWriter(resume=snapshot)
    assert [key for key, _ in publish(writer, bandit, 2)] == [b"manifest"]
    bandit.learn({"new": 1}, 2, 1)
    changes = publish(writer, bandit, 3)
    assert [key for key, _ in changes] == [b"action/2/0", b"idleness/0/0", b"index/0", b"manifest"]
    assert read(topic + changes).latest().version == 2


def test_a_resumed_writer_repairs_a_version_left_half_written():
    bandit, writer = trained(), SnapshotWriter()
    topic = publish(writer, bandit, 0)
    bandit.learn_many([{}, {}], [0, "lost"], [1, 1])
    topic += publish(writer, bandit, 1)[:-1]
    snapshot = read(topic).latest()
    topic += publish(SnapshotWriter(resume=snapshot), snapshot.bandit(), 1)
    assert read(compacted(topic)).latest().bandit().summary().examples == len(X)
    assert dict(topic)[b"action/lost/0"] is None


def test_a_reader_sees_only_whole_versions_under_any_compaction():
    bandit, writer, topic, truth = Bandit(), SnapshotWriter(), [], []
    for sequence in range(12):
        bandit.learn(X[sequence], ACTIONS[sequence], REWARDS[sequence])
        topic += publish(writer, bandit, sequence)
        truth.append(estimates(bandit, X[0]))
    survivors, chance = compacted(topic), random.Random(0)
    for kept in np.linspace(0, 1, 15):
        reader, seen = SnapshotReader(), [-1]
        for record in topic:
            if record in survivors or chance.random() < kept:
                reader.add(*record)
                if snapshot := reader.latest():
                    assert snapshot.sequence >= seen[-1]
                    seen.append(snapshot.sequence)
                    assert_allclose(estimates(snapshot.bandit(), X[0]), truth[snapshot.sequence])
        assert seen[-1] == 11
    partial = read(topic[-1:])
    assert (partial.latest(), partial.newest_sequence) == (None, 11)


def test_a_large_action_goes_in_pieces_that_are_deleted_when_it_shrinks():
    bandit, writer = Bandit(ridge=1, noise=1), SnapshotWriter()
    contexts = [{"a": str(row), "b": str(row)} for row in range(250)]
    bandit.learn_many(contexts, [0] * 250, [1] * 250)
    topic = publish(writer, bandit, 0)
    assert b"action/0/1" in dict(topic)
    assert max(len(value) for _, value in topic) <= 900_000
    assert_allclose(
        estimates(read(topic).latest().bandit(), contexts[9]), estimates(bandit, contexts[9])
    )
    bandit.learn_many([{"a": f"new{row}"} for row in range(9)], [1] * 9, [1] * 9)
    topic += publish(writer, bandit, 1)
    assert dict(topic)[b"action/0/1"] is None
    restored = read(topic).latest().bandit()
    assert restored.summary().dropped_fields == ("a",)
    assert_allclose(estimates(restored, contexts[9]), estimates(bandit, contexts[9]))


def test_a_client_solves_only_what_changed_and_draws_on_its_own():
    bandit, writer = trained(seed=0, floor=1), SnapshotWriter()
    topic = publish(writer, bandit, 0)
    client = read(topic).latest().bandit()
    client.choose(X[0])
    client.learn(X[0], 2, 100)
    for sequence, rebuilds in ((1, 2), (2, 1), (3, 3)):
        bandit.learn(X[0], 1, 9)
        if sequence == 3:
            bandit.refit()
        topic += publish(writer, bandit, sequence)
        client = read(topic).latest().bandit(client)
        assert client.summary().rebuilds == rebuilds
        assert_allclose(estimates(client, X[1]), estimates(bandit, X[1]))
    one, other = (read(topic).latest().bandit().choose_many(X).actions for _ in range(2))
    assert (one != other).any()


def test_a_thousand_reloads_hold_memory_flat():
    bandit, writer, reader, client = trained(), SnapshotWriter(), SnapshotReader(), None
    try:
        for sequence in range(1000):
            if sequence == 700:
                tracemalloc.start()
            bandit.learn(X[0], sequence % 3, 1)
            for record in publish(writer, bandit, sequence):
                reader.add(*record)
            client = reader.latest().bandit(client)
            client.choose(X[0])
        gc.collect()
        assert tracemalloc.get_traced_memory()[0] < 200_000
    finally:
        tracemalloc.stop()


def test_any_well_sealed_index_is_used_or_refused_cleanly():
    *sums, (key, value), _ = publish(SnapshotWriter(), trained(), 0)
    junk = [None, -1, 0, 1e308, 2**70, "x", "", [], [0], {}, [["a", "b"]], float("nan")]
    original, chance, usable = bytes(records.payload_of(value)), random.Random(0), 0
    for _ in range(1500):
        node = index = json.loads(original)
        while True:
            place = chance.choice(list(node) if isinstance(node, dict) else range(len(node)))
            if not (node[place] and isinstance(node[place], list | dict) and chance.random() < 0.8):
                break
            node = node[place]
        node[place] = chance.choice(junk)
        sealed = records.seal(key, json.dumps(index).encode())
        manifest = records.encode(records.Manifest(0, 1, 0.0, [records.digest_of(sealed)], b""))
        with contextlib.suppress(InputError):
            reader = read(
                [*sums, (key, sealed), (b"manifest", records.seal(b"manifest", manifest))]
            )
            if snapshot := reader.latest():
                assert sum(snapshot.bandit().probabilities(X[0]).values()) == pytest.approx(1)
                usable += 1
    assert 0 < usable < 750
