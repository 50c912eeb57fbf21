import pytest

from tests.fakes.world import World


@pytest.fixture
def world():
    return World()
