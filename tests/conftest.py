import logging
import os
from collections.abc import Iterator
from pathlib import Path

import pytest

from tests.support.broker import LocalBroker, missing_programs

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"

# Otherwise whichever test compiles first would find the announcement among its warnings.
logging.getLogger("stream_bandit.compiled").setLevel(logging.ERROR)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    for item in items:
        if "brokers" in getattr(item, "fixturenames", ()):
            item.add_marker(pytest.mark.kafka)


def pytest_runtest_setup(item: pytest.Item) -> None:
    if item.get_closest_marker("kafka") and (missing := missing_programs()):
        reason = f"the Kafka tests need {' and '.join(missing)}"
        if os.environ.get("CI") == "true":
            pytest.fail(f"{reason}, and CI may not skip them", pytrace=False)
        pytest.skip(reason)


@pytest.fixture(scope="session")
def brokers() -> Iterator[str]:
    """The `host:port` of a real broker that all tests share, so each needs its own topics."""
    if address := os.environ.get("STREAM_BANDIT_TEST_BROKERS"):
        yield address
    else:
        with LocalBroker() as broker:
            yield broker.address


@pytest.fixture(scope="session")
def shared_data() -> Path:
    """The folder of real logs, which is not part of the repository."""
    if not SHARED_DATA.is_dir():
        pytest.skip("the real logs are not on this machine")
    return SHARED_DATA
