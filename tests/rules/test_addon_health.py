"""An apply waits for the health of the add-ons that it installs."""

from poolkeeper.domain.cluster.addons import Addon
from tests.rules.test_addons import eks

__all__ = ["eks"]
DRIVER = "aws-ebs-csi-driver"


def test_an_addon_that_stays_degraded_fails_the_apply(world, eks):
    def create(name, version, settings, token):
        eks.installed[name] = Addon(version, "DEGRADED", "its pods have no rights")

    eks.create_addon, eks.addon = create, eks.installed.get
    world.create("web", 1)
    [node] = world.names()
    world.kube.api.patch("nodes", node, {"status": {"nodeInfo": {"kubeletVersion": "v1.34.0"}}})
    failed = world.do("apply", name="demo", addons={DRIVER: {"rights": "elsewhere"}}, expect="FAILED")
    assert f"Add-on {DRIVER} is DEGRADED: its pods have no rights" in failed.status_message
