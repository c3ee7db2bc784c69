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
    good = streams.control.standing().served
    for _ in range(6):
        assert sum(choice.action == "c" for choice in streams.visit(300)) < 60
    standing = streams.control.standing()
    assert good == streams.client.version < standing.gate.held <= standing.newest
    assert "the gate holds back version" in caplog.text
    assert streams.counts["examples"] == 11 * 300 + 4_000
    assert streams.control.versions()[-1].version == good


def test_a_hold_survives_a_restart_and_ends_when_the_model_recovers(shop):
    streams = shop(gate=True, gate_examples=300, floor=0.3, half_life="1m")
    for _ in range(4):
        streams.visit(300)
    poison(streams)
    for _ in range(3):
        streams.visit(300, 2)
    held = streams.control.standing().gate
    assert held.held
    streams._workers[0]._learner._drop()
    streams.advance(1)
    assert streams.control.standing().gate == held
    for _ in range(6):
        streams.visit(300, 120)
    assert streams.control.standing().gate.held is None
    assert streams.client.version > held.held


def test_good_models_pass(shop):
    streams, served, held = shop(gate=True, gate_examples=200), set(), set()
    for _ in range(40):
        served.add(streams.visit(200)[0].policy)
        held.add(streams.control.standing().gate.held)
    assert len(served) > 10
    assert len(held - {None}) <= 1
