"""The real kubelet accepts the flags and the configuration that a pool gives it, and reads them as they were meant."""

import json
import re
import shlex
from itertools import product

import pytest

from poolkeeper.domain.pool.kubelet import SPELLINGS
from poolkeeper.stacks.karpenter import node_class_spec
from tests.judges import nodeadm
from tests.judges.kubelet import Refused, validate
from tests.judges.pools import KINDS, REGISTRATION, boot_document, parts_of
from tests.support.samples import OWN_HOME, refusals, spec

EVERY_SETTING = {
    "kubeReserved": {"cpu": "250m", "memory": "1Gi", "ephemeral-storage": "2Gi", "pid": "1000"},
    "systemReserved": {"cpu": "0.1", "memory": "100M"},
    "evictionHard": {"memory.available": "5%", "nodefs.available": "1Gi", "nodefs.inodesFree": "2.5%"},
    "evictionSoft": {"memory.available": "500Mi", "pid.available": "10%"},
    "evictionSoftGracePeriod": {"memory.available": "1m30s", "pid.available": "10s"},
    "evictionMaxPodGracePeriod": 60,
    "imageGCHighThresholdPercent": 70,
    "imageGCLowThresholdPercent": 50,
    "cpuCFSQuota": False,
    "clusterDNS": ["10.100.0.11", "fd00::a"],
    "podPidsLimit": -1,
    "containerLogMaxSize": "50Mi",
    "containerLogMaxFiles": 2,
    "cpuManagerPolicy": "static",
    "topologyManagerPolicy": "single-numa-node",
    "registryPullQPS": 0,
    "registryBurst": 20,
    "serializeImagePulls": True,
    "allowedUnsafeSysctls": ["net.core.somaxconn", "net.ipv4.*"],
    "shutdownGracePeriod": "1m0s",
    "shutdownGracePeriodCriticalPods": "20s",
    "featureGates": {"RotateKubeletServerCertificate": True, "MemoryQoS": False},
}
# Canonical's bootstrap.sh and Start-EKSBootstrap.ps1 write a file, and add our flags to the command line.
WINDOWS_DEFAULTS = {"featureGates": {"RotateKubeletServerCertificate": True}, "serverTLSBootstrap": True}
UBUNTU_DEFAULTS = {name: nodeadm.DEFAULTS[name] for name in ("evictionHard", "kubeReserved", "featureGates")}


def started(program, pool):
    """The configuration with which the pool's kubelet would run."""
    document = boot_document(pool)
    if pool.system == "ubuntu":
        return validate(program, UBUNTU_DEFAULTS, {}, shlex.split(shlex.split(document.splitlines()[-1])[-1]))
    if pool.system == "windows":
        return validate(program, WINDOWS_DEFAULTS, {}, shlex.split(re.search("-KubeletExtraArgs '(.*)'", document)[1]))
    given = [json.loads(part)["spec"]["kubelet"] for part in parts_of(document, "application/node.eks.aws")]
    ours = given[0] if given else {}
    karpenters = node_class_spec(pool, OWN_HOME).get("kubelet", {}) if pool.traits.provisions_for_pods else {}
    return validate(program, nodeadm.DEFAULTS, ours.get("config", {}) | karpenters, ours.get("flags", []))


def test_the_sample_has_every_setting():
    assert EVERY_SETTING.keys() == SPELLINGS.keys()


# Karpenter writes the flags of its Windows nodes, and Bottlerocket its own configuration.
@pytest.mark.parametrize(
    ("family", "kind"),
    [*product(("al2023", "ubuntu2404"), KINDS), ("windows2022", "self-managed"), ("windows2022", "managed")],
)
def test_every_setting_that_a_family_takes_reaches_its_kubelet(kubelet, family, kind):
    fields = {"imageFamily": family, "kind": kind, "maxPods": 20, **REGISTRATION}
    refused = {refusal.partition(":")[0] for refusal in refusals(fields | {"kubelet": EVERY_SETTING})}
    settings = {name: value for name, value in EVERY_SETTING.items() if f"kubelet.{name}" not in refused}
    running = started(kubelet, spec(**fields, kubelet=settings))
    assert len(settings) >= 15
    assert {name: running[name] for name in (*settings, "maxPods")} == settings | {"maxPods": 20}


@pytest.mark.parametrize("family", ["al2023", "ubuntu2404", "windows2022"])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"evictionHard": {}, "kubeReserved": {}, "featureGates": {}},
        {"imageGCHighThresholdPercent": 100, "imageGCLowThresholdPercent": 0},
        {"imageGCHighThresholdPercent": 81},
        {"imageGCLowThresholdPercent": 84},
        {"registryBurst": 1, "evictionMaxPodGracePeriod": 2**31 - 1},
    ],
    ids=json.dumps,
)
def test_the_ends_of_each_range_start_a_kubelet(kubelet, family, settings):
    running = started(kubelet, spec(imageFamily=family, kubelet=settings))
    assert all(running[name] == value for name, value in settings.items() if value != {})


@pytest.mark.parametrize("kind", ["self-managed", "karpenter"])
@pytest.mark.parametrize(("period", "critical"), [("0s", "0s"), ("10s", "2s"), ("29s", "5s"), ("30s", "30s")])
def test_a_shutdown_shorter_than_nodeadms_share_for_critical_pods_starts_a_kubelet(kubelet, kind, period, critical):
    running = started(kubelet, spec(kind=kind, kubelet={"shutdownGracePeriod": period}))
    assert (running["shutdownGracePeriod"], running["shutdownGracePeriodCriticalPods"]) == (period, critical)


@pytest.mark.parametrize("family", ["al2023", "ubuntu2404"])
def test_naming_one_threshold_or_reservation_keeps_the_images_others(kubelet, family):
    settings = {"evictionHard": {"memory.available": "5%"}, "kubeReserved": {"memory": "1Gi"}}
    running = started(kubelet, spec(imageFamily=family, kubelet=settings))
    assert {name: running[name] for name in settings} == {
        name: nodeadm.DEFAULTS[name] | given for name, given in settings.items()
    }


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("al2023", {"featureGates": {"GracefulNodeShutdown": False}, "shutdownGracePeriod": "1m"}),
        ("al2023", {"featureGates": {"RotateKubeletServerCertificate": False}}),
        ("windows2022", {"featureGates": {"RotateKubeletServerCertificate": False}}),
    ],
    ids=json.dumps,
)
def test_a_feature_gate_that_the_image_relies_on_cannot_be_turned_off(kubelet, family, settings):
    plain = spec(imageFamily=family)
    unchecked = plain.model_validate(plain.wire() | {"kubelet": settings})
    with pytest.raises(Refused):
        started(kubelet, unchecked)
    [refusal] = refusals({"imageFamily": family, "kubelet": settings})
    assert refusal.startswith("kubelet.featureGates: ")


def test_turning_graceful_shutdown_off_takes_nodeadms_periods_away(kubelet):
    gates = {"GracefulNodeShutdown": False, "GracefulNodeShutdownBasedOnPodPriority": False}
    running = started(kubelet, spec(kubelet={"featureGates": gates}))
    assert running["featureGates"]["GracefulNodeShutdown"] is False


@pytest.mark.parametrize(
    ("drop_in", "flags", "complaint"),
    [
        ({"shutdownGracePeriod": "10s"}, [], "shutdownGracePeriodCriticalPods"),
        ({"maxPods": "20"}, [], "maxPods"),
        ({}, ["--pod-pids-limit=1"], "unknown flag"),
        ({}, ["--node-labels=node-role.kubernetes.io/web="], "node-role.kubernetes.io/web"),
        ({}, ["--register-with-taints=a=b:Never"], "invalid taint effect"),
    ],
)
def test_the_kubelet_refuses_what_is_wrong(kubelet, drop_in, flags, complaint):
    with pytest.raises(Refused, match=complaint):
        validate(kubelet, nodeadm.DEFAULTS, drop_in, flags)
