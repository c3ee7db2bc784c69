"""Ids in a context, wherever they sit, are dropped by name while their events are learned."""

import hashlib

from stream_bandit_connectors.memory import MemoryStreams
from tests.support.cli import run_cli


def test_ids_in_values_lists_and_keys_are_dropped_and_named(tmp_path, caplog):
    streams = MemoryStreams(window="1s", grace="0s")
    for n in range(3000):
        context = {"x": n % 7, "page": {"url": f"https://shop.example/{n}"}, "tags": [f"t{n}"]}
        context["seen"] = {hashlib.sha256(b"%d" % n).hexdigest(): 1}
        streams.send({"id": n, "action": n % 3, "context": context})
    streams.advance("1m")
    now = streams.policy.summary()
    assert (now.examples, now.features) == (3000, 1)
    assert sorted(now.dropped_fields) == ["page.url", "seen.*", "tags"]
    streams.policy.save(tmp_path / "policy")
    for text in (caplog.text, run_cli("inspect", tmp_path / "policy").out):
        assert all(word in text for word in (*now.dropped_fields, "--hash-features N"))
