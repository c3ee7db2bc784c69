"""A reward that cannot be decoded does not leave its impression to be learned as a zero."""

import random

import pytest

from stream_bandit_connectors.memory import MemoryStreams
from tests.support.registry import compile_protos, record_of

RNG = random.Random(0)
IDS = {
    "short": [f"e{n}" for n in range(6)],
    "hex": [RNG.randbytes(16).hex() for _ in range(6)],
    "integer": [RNG.randrange(20_000, 2**63) for _ in range(6)],
}


@pytest.fixture(params=["avro", "protobuf"])
def writer(request, registry, tmp_path):
    def of(ids):
        is_text = isinstance(ids[0], str)
        if request.param == "avro":
            kind = "string" if is_text else "long"
            return registry.avro(record_of("Click", reward="double", sku="string", id=kind))
        fields = f"double reward = 1; string sku = 2; {'string' if is_text else 'int64'} id = 4;"
        messages = compile_protos(tmp_path, click=f"message Click {{ {fields} }}")
        return registry.protobuf(messages["Click"])

    return of


@pytest.mark.parametrize("join", [{}, {"join_on": "id,action=sku"}], ids=["id", "link"])
@pytest.mark.parametrize("ids", IDS.values(), ids=IDS)
def test_only_the_impressions_of_unreadable_rewards_are_rejected(writer, ids, join):
    streams, write = MemoryStreams(**join), writer(ids)
    streams.send(*({"id": each, "action": "boots", "context": {}} for each in ids))
    clicks = [write({"id": each, "sku": "boots", "reward": 2.5}) for each in ids[:4]]
    streams.send(*clicks, kind="reward")
    streams.advance("1h")
    shown = [each.offset for each in streams.dead_letters if each.kind == "impression"]
    assert (streams.counts["examples"], sorted(shown)) == (2, [0, 1, 2, 3])


def test_a_few_records_with_many_possible_ids_are_no_run_of_unmatched_rewards():
    streams = MemoryStreams()
    streams.send({"id": "first", "action": "boots", "context": {}}, {"id": "first"})
    for n in range(8):
        streams.advance("1m")
        streams.send(b"\xff" + random.Random(n).randbytes(1_000), kind="reward")
        streams.send({"id": f"unclicked-{n}", "action": "boots", "context": {}})
    streams.advance("1h")
    assert (streams.counts["examples"], streams.counts["rejected"]) == (9, 8)
