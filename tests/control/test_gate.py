import pytest


def poison(streams, rows=4_000):
    """Events that were never shown, and that praise the worst action."""
    for number in range(rows):
        event = {"id": f"{streams.now}-{number}", "context": {"device": str(number % 2)}}
        streams.send(event | {"action": "c", "propensity": 1}, {"id": event["id"]})
    streams.advance(5)


@pytest.mark.parametrize("model", ["ridge", "fm"])
def test_a_poisoned_model_never_reaches_readers(shop, model, caplog):
    streams = shop(model=model, gate=True, gate_examples=300, floor=0.15)
    for _ in range(5):
        streams.visit(300)
    poison(streams)
    assert streams.policy.probabilities({"device": "0"})["c"] > 0.8
    for _ in range(12):
        assert sum(choice.action == "c" for choice in streams.visit(300)) < 60
    standing = streams.control.standing()
    assert standing.served == streams.client.version < standing.gate.held <= standing.newest
    assert "the gate holds back version" in caplog.text
    assert streams.counts["examples"] == 17 * 300 + 4_000
    assert streams.control.versions()[-1].version <= standing.served


def test_good_models_pass(shop):
    streams, served, held = shop(gate=True, gate_examples=200), set(), set()
    for _ in range(40):
        served.add(streams.visit(200)[0].policy)
        held.add(streams.control.standing().gate.held)
    assert len(served) > 10
    assert len(held - {None}) <= 1
