import pytest

from tests.families.model import StandIn


@pytest.fixture(scope="session")
def stand_in():
    return StandIn()
