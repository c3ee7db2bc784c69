import pytest

from tests.support.chaos import ATTRIBUTION_RULES, FAULTS, survive
from tests.support.kafka import CLIENTS


@pytest.mark.kafka
@pytest.mark.timeout(900)
@pytest.mark.parametrize("client", CLIENTS)
def test_three_workers_learn_each_impression_once_through_every_sort_of_fault(client):
    chaos = survive(0, [*FAULTS, "kill", "pause", "kill"], client)
    assert chaos.counts["examples"] > 1_000
    assert chaos.versions_seen > 3


@pytest.mark.kafka
@pytest.mark.timeout(900)
def test_three_workers_credit_each_order_once_through_faults():
    chaos = survive(0, ["kill", "pause", "kill"], CLIENTS[0], ATTRIBUTION_RULES)
    assert min(chaos.counts["matched_rewards"], chaos.counts["organic_rewards"]) > 500
