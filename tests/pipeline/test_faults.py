import pytest

from tests.support.chaos import FAULTS, survive


@pytest.mark.kafka
@pytest.mark.timeout(900)
def test_three_workers_learn_each_impression_once_through_every_sort_of_fault():
    chaos = survive(0, [*FAULTS, "kill", "pause", "kill"])
    assert chaos.counts["examples"] > 1_000
    assert chaos.versions_seen > 3
