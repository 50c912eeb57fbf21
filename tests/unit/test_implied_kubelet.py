"""What Poolkeeper adds to a pool's kubelet settings reaches a stored pool with its next roll, and not sooner."""

import pytest

from poolkeeper.domain.plan.plan import changes_between
from poolkeeper.stacks.boot.kubelet import kubelet_config
from poolkeeper.stacks.launch import user_data
from tests.support.samples import FOUNDATION, spec


@pytest.mark.parametrize(
    "fields",
    [
        {"kubelet": {"shutdownGracePeriod": "10s"}},
        {"imageFamily": "ubuntu2404", "kubelet": {"evictionHard": {"memory.available": "5%"}}},
    ],
)
def test_a_stored_pool_keeps_its_hash_and_user_data_until_it_rolls(fields):
    new = spec(**fields)
    stored = new.model_copy(update={"implied_kubelet": None})
    again = spec(stored, **fields)
    assert (again.config_hash, changes_between(stored, again)) == (stored.config_hash, [])
    assert user_data(again, FOUNDATION) == user_data(stored, FOUNDATION) != user_data(new, FOUNDATION)
    assert user_data(spec(stored, volumeSize=99), FOUNDATION) == user_data(new, FOUNDATION)


def test_on_ubuntu_a_reservation_of_cpu_keeps_the_images_reservation_of_memory():
    pool = spec(imageFamily="ubuntu2404", instanceType="t3.medium", kubelet={"kubeReserved": {"cpu": "1"}})
    assert kubelet_config(pool)["kubeReserved"] == {"cpu": "1", "memory": "442Mi", "ephemeral-storage": "1Gi"}
