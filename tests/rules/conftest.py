import pytest

from tests.fakes.fleet import Fleet
from tests.fakes.world import World


@pytest.fixture
def world():
    return World()


@pytest.fixture
def fleet():
    """Clusters dev and prod, each with a pool web of one node on the first release."""
    fleet = Fleet()
    fleet.add_cluster("dev", env="dev")
    fleet.add_cluster("prod", env="prod")
    return fleet
