import base64

import pytest

from poolkeeper_sandbox.clusters.plane.certificates import Authority
from poolkeeper_sandbox.clusters.workers import nodes
from tests.integration.sandbox.clusters.rig import ACCOUNT, CLUSTER, REGION, condition, is_ready, until


def console_of(rig, machine):
    return until(lambda: rig.compute.console[machine.instance_id])


def test_a_node_takes_its_labels_and_taints_from_user_data_and_the_rest_from_its_instance(rig):
    machine = rig.ready_node("--node-labels=team=shop", "--register-with-taints=dedicated=shop:NoSchedule", gpus=1)

    node = rig.node(machine)
    assert node["spec"]["providerID"] == f"aws:///us-east-1a/{machine.instance_id}"
    assert {"key": "dedicated", "value": "shop", "effect": "NoSchedule"} in node["spec"]["taints"]
    assert node["metadata"]["labels"].items() >= {
        ("team", "shop"),
        ("kubernetes.io/arch", "amd64"),
        ("node.kubernetes.io/instance-type", "m5.large"),
        ("topology.kubernetes.io/zone", "us-east-1a"),
    }
    assert node["status"]["capacity"].items() >= {("cpu", "2"), ("pods", "29"), ("nvidia.com/gpu", "1")}
    assert node["status"]["allocatable"]["cpu"] == "1930m"


def test_a_node_registers_not_ready_then_turns_ready_and_holds_a_lease(rig):
    history = rig.history("/api/v1/nodes")
    name = rig.launch().private_dns_name
    states = (node for node in history if node["metadata"]["name"] == name)

    assert condition(next(states))["status"] == "False"
    assert any(is_ready(node) for node in states)
    lease = until(lambda: rig.find("/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases", name))
    assert lease["spec"]["holderIdentity"] == name


def test_every_node_runs_the_daemon_sets_of_eks_whatever_its_taints(rig):
    machine = rig.ready_node("--register-with-taints=dedicated:NoExecute")

    until(lambda: sum(map(is_ready, rig.pods_on(machine))) == 2)
    assert {pod["metadata"]["labels"]["k8s-app"] for pod in rig.pods_on(machine)} == {"aws-node", "kube-proxy"}


def test_an_instance_that_cannot_join_says_why_on_its_console(rig):
    foreign_authority = base64.b64encode(Authority().pem).decode()
    cases = {
        "its token is for cluster other": {"user_data": rig.user_data(name="other")},
        "i/o timeout": {"user_data": rig.user_data(apiServerEndpoint="https://other.invalid")},
        "unknown authority": {"user_data": rig.user_data(certificateAuthority=foreign_authority)},
        "is not the service CIDR": {"user_data": rig.user_data(cidr="10.100.0.0/16")},
        "could not find NodeConfig": {"user_data": b"#!/bin/bash\n/etc/eks/bootstrap.sh rig"},
        "[node-role.kubernetes.io/web]": {"user_data": rig.user_data("--node-labels=node-role.kubernetes.io/web=")},
        "is built for arm64": {"image_architecture": "arm64"},
        "Failed to start kubelet.service": {"image_behaviour": "never-joins"},
        "no EC2 IMDS role": {"role_arn": None},
        "no EC2_LINUX access entry": {"role_arn": rig.admitted_role(type="STANDARD")},
    }
    machines = {reason: rig.launch(**overrides) for reason, overrides in cases.items()}
    rig.ready_node()

    for reason, machine in machines.items():
        assert reason in console_of(rig, machine)
        assert rig.node(machine) is None


def test_a_kubelet_that_was_turned_away_joins_once_its_role_has_an_access_entry(rig):
    machine = rig.launch(role_arn=rig.aws.role())
    assert "Unauthorized" in console_of(rig, machine)

    rig.aws.eks.create_access_entry(clusterName=CLUSTER, principalArn=machine.role_arn, type="EC2_LINUX")

    assert until(lambda: is_ready(rig.node(machine)))


def test_an_instance_that_ends_while_booting_never_appears(rig):
    doomed = rig.launch()
    rig.compute.terminate(doomed.instance_id)
    rig.ready_node()

    assert rig.node(doomed) is None


def test_a_terminated_instance_takes_its_node_and_pods_with_it(rig):
    machine = rig.ready_node()
    rig.ready_pod(machine, {"sandbox.poolkeeper.io/stop-after": "600"})

    rig.compute.terminate(machine.instance_id)

    assert until(lambda: rig.node(machine) is None and not rig.pods_on(machine), seconds=10)


def test_a_new_instance_can_reuse_the_address_of_a_terminated_one(rig):
    old = rig.ready_node()
    rig.compute.terminate(old.instance_id)
    until(lambda: rig.node(old) is None)

    new = rig.ready_node(private_dns_name=old.private_dns_name)

    assert rig.node(new)["spec"]["providerID"].endswith(new.instance_id)
    assert rig.ready_pod(new)


@pytest.mark.parametrize(
    ("place", "reason"),
    [
        ((CLUSTER, ACCOUNT, REGION), "already exists"),
        (("a/b", ACCOUNT, REGION), "not a cluster name"),
        (("other", "42", REGION), "not an account id"),
        (("other", ACCOUNT, "moon-1"), "not a region"),
    ],
)
def test_a_cluster_that_exists_or_cannot_exist_is_refused(rig, place, reason):
    with pytest.raises(ValueError, match=reason):
        rig.clusters.add_cluster(*place)


def test_a_kubelet_writes_its_own_allocatable_figures_back_at_each_status_update(rig, monkeypatch):
    monkeypatch.setattr(nodes, "STATUS_SECONDS", 1.0)
    machine = rig.ready_node()
    path, own = f"/api/v1/nodes/{machine.private_dns_name}/status", rig.node(machine)["status"]["allocatable"]

    for _ in range(2):
        assert rig.kube.patch(path, {"status": {"allocatable": {"pods": "0"}}})["status"]["allocatable"]["pods"] == "0"
        until(lambda: rig.node(machine)["status"]["allocatable"] == own, seconds=15)
