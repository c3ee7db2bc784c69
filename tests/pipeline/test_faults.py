import pytest

from tests.support.chaos import FAULTS, survive
from tests.support.kafka import CLIENTS


@pytest.mark.kafka
@pytest.mark.timeout(900)
@pytest.mark.parametrize("client", CLIENTS)
def test_three_workers_learn_each_impression_once_through_every_sort_of_fault(client):
    chaos = survive(0, [*FAULTS, "kill", "pause", "kill"], client)
    assert chaos.counts["examples"] > 1_000
    assert chaos.versions_seen > 3
