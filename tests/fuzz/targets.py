"""What the fuzzer feeds. A target takes any bytes, and may raise nothing: refusals are caught."""

import contextlib
import functools
import json
import math
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from stream_bandit import Bandit, InputError, load
from stream_bandit.events.batches import ImpressionBatch, Span, batch_from_bytes
from stream_bandit.events.decode import Decoder
from stream_bandit.events.records import KINDS, PlainRecord, Source
from stream_bandit.features.joined import Joined
from stream_bandit.settings.fields import FieldSettings
from stream_bandit.snapshot import records
from stream_bandit.snapshot.reader import SnapshotReader
from stream_bandit.snapshot.writer import SnapshotWriter

NOW = 1_772_355_600
CONTEXT = {"device": "ios", "visits": 3}
EVENTS = [
    b'{"id":"e1","time":"2026-03-01T09:00:00Z","action":"boots","context":{"d":"ios","v":3.5}}',
    b'{"id":7,"time":1772355600000,"action":7,"context":[1,2e3,null],"propensity":0.42}',
    b'{"action":"\\u00e9","context":{"a":{"b":[true,1]},"tags":["x","y"],"n":null}}',
    b'{"id":"e1","time":"2026-03-01 09:00:07.5+01:00","reward":-1.5,"reward_id":12}',
]
# Values at the edges, which changing single bytes would seldom reach.
TOKENS = [
    *(b"1e300", b"-1e300", b"1e-300", b"5e-324", b"1e999", b"NaN", b"-1", b"0", b"9" * 30),
    *(b"null", b"true", b"[]", b"{}", b'""', b'"inf"', b'"\\ud800"', b"[" * 40, b"\xff\xef\x7f"),
]
_PART = b"\n--\n"
_DECODERS = [Decoder(FieldSettings(), shared_topic=shared) for shared in (False, True)]


class Target(NamedTuple):
    run: Callable[[bytes], None]
    seeds: Callable[[], list[bytes]]


def decode(data, kind, decoder=_DECODERS[0]):
    lines = data.split(b"\n")
    stamps, keys = (NOW * 1000, -1, 2**62), (b"key", None)
    given = [PlainRecord(n, stamps[n % 3], keys[n % 2], line) for n, line in enumerate(lines)]
    return decoder.decode(Source(kind, 0), given, Span(0, len(lines)), NOW)


def events(data):
    """Every line is an event or a refusal, and the batch survives its topic."""
    for decoder in _DECODERS:
        seen = 0
        for kind in KINDS:
            batch, _, refusals = decode(data, kind, decoder)
            assert batch_from_bytes(batch.to_bytes()).rows.tobytes() == batch.rows.tobytes()
            for refusal in refusals:
                refusal.reason.encode()  # it becomes a header
            seen += len({*batch.rows["offset"].tolist(), *(each.offset for each in refusals)})
        assert seen == (data.count(b"\n") + 1) * (2 if decoder is _DECODERS[0] else 1)


def batches(data):
    try:
        batch = batch_from_bytes(data)
    except InputError:
        return
    if isinstance(batch, ImpressionBatch):
        bandit = Bandit(ridge=1, noise=1)
        refused = bandit.learn_valid(
            Joined(batch.contexts, batch.actions, np.ones(len(batch.rows)))
        )
        assert bandit.summary().examples + len(refused) == len(batch.rows)


def use(bandit):
    """A policy that was accepted must choose soundly, learn, and be written again."""
    for _ in range(2):
        chances = bandit.probabilities(CONTEXT, ["boots", "coat", 7])
        assert math.isclose(sum(chances.values()), 1), chances
        assert 0 < bandit.choose(CONTEXT).propensity <= 1 + 1e-12
        with contextlib.suppress(InputError):
            bandit.learn(CONTEXT, "boots", 1.0, time=NOW)
        bandit.refit()
    bandit.describe_actions()
    SnapshotWriter().records(bandit, sequence=0, published_at=0, extra=b"")


def read_and_use(pairs):
    reader = SnapshotReader()
    try:
        for key, value in pairs:
            reader.add(key, value)
        bandit = (snapshot := reader.latest()) and snapshot.bandit()
    except InputError:
        return
    if bandit:
        use(bandit)


def snapshot_records(data):
    """Keys and payloads in turn, each sealed so that it reaches its parser."""
    parts = data.split(_PART)
    pairs = zip(parts[::2], parts[1::2], strict=False)
    read_and_use((key, records.seal(key, value) if value else None) for key, value in pairs)


def resealed(data):
    """An index and its actions' sums, under digests that all agree."""
    index, *all_sums = data.split(_PART)
    pieces = {}
    with contextlib.suppress(ValueError, TypeError, LookupError, RecursionError):
        document = json.loads(index)
        for entry, sums in zip(document["sections"]["ridge"]["actions"], all_sums, strict=False):
            pieces |= (own := records.seal_pieces(records.part_key(f"action/{entry[0]}"), sums))
            document["parts"][f"action/{entry[0]}"] = list(map(records.digest_of, own.values()))
        index = json.dumps(document).encode()
    pieces |= (own := records.seal_pieces(records.INDEX, index))
    manifest = records.Manifest(0, 1, 0.0, list(map(records.digest_of, own.values())), b"")
    pieces[records.MANIFEST_KEY] = records.seal(records.MANIFEST_KEY, records.encode(manifest))
    read_and_use(pieces.items())


def policy_file(data):
    with tempfile.NamedTemporaryFile() as file:
        file.write(data)
        file.flush()
        try:
            bandit = load(file.name)
        except InputError:
            return
    use(bandit)


@functools.cache
def _bandits():
    made = []
    for settings in ({}, {"half_life": "1h", "strategy": "thompson"}, {"ridge": 1, "delay": "1d"}):
        made.append(bandit := Bandit(seed=0, **settings))
        for n in range(128):
            context = {"device": ("ios", "web")[n % 2], "visits": n % 5}
            bandit.learn(context, ("boots", 7, 7)[n % 3], n % 4 / 2, time=NOW - 200 + n)
    return made


def _payloads():
    for bandit in _bandits():
        written = SnapshotWriter().records(bandit, sequence=0, published_at=0, extra=b"")
        yield [(key, bytes(records.payload_of(value))) for key, value in written]


def _files():
    with tempfile.TemporaryDirectory() as folder:
        for number, bandit in enumerate(_bandits()):
            bandit.save(f"{folder}/{number}")
        return [path.read_bytes() for path in sorted(Path(folder).iterdir())]


TARGETS = {
    "events": Target(events, lambda: [*EVENTS, b"\n".join(EVENTS)]),
    "batches": Target(
        batches, lambda: [decode(b"\n".join(EVENTS), kind).batch.to_bytes() for kind in KINDS]
    ),
    "records": Target(
        snapshot_records, lambda: [_PART.join(map(_PART.join, each)) for each in _payloads()]
    ),
    "resealed": Target(
        resealed,
        lambda: [_PART.join(v for _, v in [index, *sums]) for *sums, index, _ in _payloads()],
    ),
    "files": Target(policy_file, _files),
}
