import pytest

from stream_bandit import InputError


def test_comparing_without_newer_impressions_asks_for_more_traffic(shop):
    streams = shop(floor=1)
    streams.shadow("keen", floor=0.01)
    streams.visit(50)
    for _ in range(4):
        streams.advance("20m")
    with pytest.raises(InputError, match="compare again after more traffic"):
        streams.control.compare("keen", over="1m")
