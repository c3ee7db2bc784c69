import pytest

from tests.support.registry import MockRegistry


@pytest.fixture
def registry():
    with MockRegistry() as mock:
        yield mock
