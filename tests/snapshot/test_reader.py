"""What the reader makes of records that a healthy writer would not send."""

import struct

import pytest

from stream_bandit import Bandit, InputError, load
from stream_bandit.snapshot import records
from stream_bandit.snapshot.reader import SnapshotReader
from stream_bandit.snapshot.writer import SnapshotWriter
from tests.support.bandits import made_log

PART = b"action/boots/0"


def version(sequence, examples=1, extra=b""):
    bandit = Bandit(ridge=1)
    bandit.learn_many([{}] * examples, ["boots"] * examples, [1] * examples)
    return SnapshotWriter().records(bandit, sequence=sequence, published_at=0, extra=extra)


def reading(*topic):
    reader = SnapshotReader()
    for key, value in topic:
        reader.add(key, value)
    return reader


@pytest.mark.parametrize(("sequence", "examples"), [(4, 1), (5, 2), (6, 2)])
def test_an_older_sequence_never_replaces_a_newer(sequence, examples):
    reader = reading(*version(5), *version(sequence, 2))
    assert reader.latest().bandit().summary().examples == examples
    assert reader.newest_sequence == max(5, sequence)


@pytest.mark.parametrize("other", [None, records.seal(PART, b"other")], ids=["deleted", "changed"])
def test_a_manifest_whose_part_is_gone_leaves_the_last_whole_version(other):
    reader = reading(*version(0), (PART, other), version(1)[-1])
    snapshot = reader.latest()
    assert (snapshot.sequence, reader.newest_sequence, snapshot.published()[PART]) == (0, 1, "")
    assert snapshot.bandit().summary().examples == 1


def test_a_manifest_alone_renews_only_the_version_that_it_names():
    assert reading(*version(0), version(1)[-1]).latest().sequence == 1
    assert reading(*version(0), version(1, 2)[-1]).latest().sequence == 0


def test_a_key_of_no_version_is_a_stray_until_it_is_deleted():
    stray, gone = (b"old/0", records.seal(b"old/0", b"")), (b"old/0", None)
    assert reading(stray, *version(0)).latest().strays == {b"old/0"}
    assert reading(stray, gone, *version(0)).latest().strays == set()
    assert reading(*version(0), stray, gone, (b"manifest", None)).latest().strays == set()


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (b"SBSN\1", "not written by stream-bandit"),
        (b"x" * 99, "not written by stream-bandit"),
        (b"SBSN\0" + records.seal(PART, b"")[5:], "does not match"),
        (b"SBSN\2" + records.seal(PART, b"")[5:], "newer format 2"),
        (records.seal(b"another key", b""), "does not match"),
        (records.seal(PART, b"a")[:-1] + b"b", "does not match"),
    ],
)
def test_a_corrupt_record_is_refused_and_changes_nothing(value, cause):
    reader = reading(*version(0))
    with pytest.raises(InputError, match=cause):
        reader.add(PART, value)
    assert not reader.latest().strays


def test_a_sealed_manifest_that_is_not_one_is_refused():
    with pytest.raises(InputError, match="manifest is corrupt"):
        reading((b"manifest", records.seal(b"manifest", b"[]")))


def test_a_version_that_lacks_a_part_or_a_section_is_refused():
    for cause, damaged in [("lacks the part", "parts"), ("section is corrupt", "sections")]:
        snapshot = reading(*version(0)).latest()
        getattr(snapshot.index, damaged).clear()
        with pytest.raises(InputError, match=f"cannot be used: .*{cause}"):
            snapshot.bandit()


@pytest.mark.parametrize(
    ("settings", "cause"), [({"colour": 1}, "colour"), ({"transform": "copy:copy"}, "if you trust")]
)
def test_a_snapshot_may_name_no_unknown_setting_and_no_code_to_import(settings, cause):
    snapshot = reading(*version(0)).latest()
    snapshot.index.settings.update(settings)
    with pytest.raises(InputError, match=cause):
        snapshot.bandit()


def test_a_seed_gives_a_restored_bandit_its_random_stream():
    snapshot = reading(*version(0)).latest()
    assert snapshot.bandit(seed=3).position == Bandit(seed=3).position


def framed(topic):
    return b"SBPOLICY" + b"".join(struct.pack("<II", len(k), len(v)) + k + v for k, v in topic)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lambda: framed(version(0, extra=bytes(8))[1:]), "whole policy"),
        (lambda: framed(version(0, extra=bytes(7))), "whole policy"),
        (lambda: framed(version(0, extra=bytes(7) + b"\x7f")), "whole policy"),
        (lambda: framed(version(0, extra=bytes(8))) + b"x", "goes on after"),
        (lambda: b"SBPOLICY" + struct.pack("<II", 0, 2**20), "cut short"),
        (lambda: b"SBPOLICY" + struct.pack("<II", 0, 2**20 + 1), "too long"),
        (lambda: b"id,click\n", "not a stream-bandit policy"),
    ],
)
def test_a_file_that_holds_no_whole_policy_is_refused_by_name(content, cause, tmp_path):
    with pytest.raises(InputError, match="cannot read"):
        load(tmp_path / "p")
    (tmp_path / "p").write_bytes(content())
    with pytest.raises(InputError, match=f"/p: .*{cause}"):
        load(tmp_path / "p")


def test_a_saved_bandit_with_shelves_goes_on_to_the_last_bit_as_the_loaded_one(tmp_path):
    x, actions, rewards = made_log(rows=40, features=2)
    shelves, saved = {"new": [0, 1], "sale": [1, 2]}, Bandit(seed=0)
    for row in range(len(x)):
        saved.learn(x[row], actions[row], rewards[row], shelf=list(shelves)[row % 2])
        saved.grid(x[row], shelves, 2, 2)
    saved.save(tmp_path / "p")
    assert load(tmp_path / "p").grid(x[0], shelves, 2, 2) == saved.grid(x[0], shelves, 2, 2)
