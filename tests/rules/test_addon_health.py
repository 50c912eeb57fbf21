"""An apply waits for the health of the add-ons that it installs."""

import pytest

from poolkeeper.domain.cluster.addons import Addon
from tests.rules.test_addons import eks

__all__ = ["eks"]
DRIVER = "aws-ebs-csi-driver"


@pytest.fixture
def degraded_apply(world, eks):
    def create(name, version, settings, token):
        eks.installed[name] = Addon(version, "DEGRADED", "its pods have no rights")

    eks.create_addon, eks.addon = create, eks.installed.get
    world.create("web", 1)
    [node] = world.names()
    world.kube.api.patch("nodes", node, {"status": {"nodeInfo": {"kubeletVersion": "v1.34.0"}}})
    return world.start("apply", name="demo", addons={DRIVER: {"rights": "elsewhere"}})


def test_an_addon_that_stays_degraded_fails_the_apply(world, degraded_apply):
    failed = world.finish(degraded_apply, "FAILED")
    assert f"Add-on {DRIVER} is DEGRADED: its pods have no rights" in failed.status_message


def test_a_cancel_ends_the_wait_at_the_next_look(world, degraded_apply):
    world.until(lambda: "to be healthy" in world.read(degraded_apply).status_message)
    world.cancel(degraded_apply)
    cancelled = world.finish(degraded_apply, "CANCELLED", seconds=30)
    assert [task.status for task in cancelled.tasks] == ["SUCCEEDED", "CANCELLED"]
