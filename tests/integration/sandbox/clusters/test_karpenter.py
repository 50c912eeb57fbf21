import os
import time
from datetime import UTC, datetime

import pytest

from poolkeeper_sandbox.clusters.karpenter import disruption
from poolkeeper_sandbox.clusters.karpenter.budgets import allowance
from poolkeeper_sandbox.clusters.karpenter.definitions import CLAIMS, CLASSES, POOLS
from poolkeeper_sandbox.clusters.plane.api import KubeError
from tests.integration.sandbox.clusters.computed import BUDGETS, DEPLOYMENTS, NODES, instance_id
from tests.integration.sandbox.clusters.rig import condition, is_ready, unique, until
from tests.integration.sandbox.compute.rig import tags_of

LABEL = "karpenter.sh/nodepool"
KEEP = {"consolidateAfter": "Never", "budgets": [{"nodes": "0"}]}


def one_of(key, *values):
    return {"key": key, "operator": "In", "values": values}


class Pool:
    def __init__(self, cloud, node_class=None, template=None, **spec):
        self.cloud, self.kube, self.name = cloud, cloud.kube, unique("pool")
        self.selector = {LABEL: self.name}
        self.reference = {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": self.name}
        self.role, _ = cloud.instance_role("EC2_LINUX")
        self.image = cloud.compute.add_image("good")
        class_spec = {
            "amiFamily": "AL2023",
            "amiSelectorTerms": [{"id": self.image}],
            "role": self.role,
            "subnetSelectorTerms": [{"id": subnet} for subnet in cloud.subnets],
            "securityGroupSelectorTerms": [{"id": cloud.security_group}],
        }
        self.create(CLASSES, "karpenter.k8s.aws", "EC2NodeClass", class_spec | (node_class or {}))
        self.requirements = [
            one_of("node.kubernetes.io/instance-type", "m5.large", "c5.large"),
            one_of("karpenter.sh/capacity-type", "on-demand"),
        ]
        own = {"nodeClassRef": self.reference, "requirements": self.requirements} | (template or {})
        spec = {"template": {"metadata": {"labels": {"team": "shop"}}, "spec": own}, "disruption": KEEP} | spec
        self.uid = self.create(POOLS, "karpenter.sh", "NodePool", spec)["metadata"]["uid"]

    def create(self, path, group, kind, spec, **metadata):
        metadata = {"name": self.name} | metadata
        return self.kube.create(path, {"apiVersion": f"{group}/v1", "kind": kind, "metadata": metadata, "spec": spec})

    def claim(self, **spec):
        owner = {"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "name": self.name, "uid": self.uid}
        spec = {"nodeClassRef": self.reference, "requirements": self.requirements} | spec
        metadata = {"name": unique("own"), "labels": self.selector, "ownerReferences": [owner]}
        return self.create(CLAIMS, "karpenter.sh", "NodeClaim", spec, **metadata)["metadata"]["name"]

    def read(self, path):
        return {"status": {}} | self.kube.get(f"{path}/{self.name}")

    def change(self, path, **spec):
        self.kube.patch(f"{path}/{self.name}", {"spec": spec})

    def claims(self):
        return [{"status": {}} | claim for claim in self.cloud.labelled(CLAIMS, f"{LABEL}%3D{self.name}")]

    def nodes(self, count):
        return self.cloud.ready_nodes(f"{LABEL}%3D{self.name}", count)

    def serve(self, replicas=1, **options):
        app = self.cloud.deploy(self.selector, replicas, **options)
        until(lambda: len(self.cloud.ready_pods(app)) == replicas)
        return app

    def pass_by(self):
        """Returns when the controller has made some whole passes, each seen by a condition that it renews."""
        for _ in range(3):
            self.change(POOLS, weight=self.read(POOLS)["spec"].get("weight", 0) + 1)
            generation = self.read(POOLS)["metadata"]["generation"]
            until(lambda: condition(self.read(POOLS)).get("observedGeneration") == generation)  # noqa: B023


@pytest.fixture
def cloud(cloud, monkeypatch):
    monkeypatch.setattr(disruption, "CALM_SECONDS", 0.5)
    assert cloud.clusters.add_fault({"kind": "karpenter", "cluster": cloud.name})
    yield cloud
    cloud.clusters.clear_faults()
    cloud.compute.clear_faults()


def test_pending_pods_get_nodes_that_suit_them_within_the_pool_s_limits(cloud):
    taint = {"key": "dedicated", "value": "shop", "effect": "NoSchedule"}
    user_data = "apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\nspec: {kubelet: {flags: [--node-labels=own=1]}}"
    node_class = {"tags": {"cost": "42"}, "userData": user_data, "kubelet": {"maxPods": 20}}
    pool = Pool(cloud, node_class, {"taints": [taint]}, limits={"cpu": "4"})
    until(lambda: is_ready(pool.read(POOLS)))
    assert [image["id"] for image in pool.read(CLASSES)["status"]["amis"]] == [pool.image]

    intolerant = cloud.deploy(pool.selector)
    zoned = pool.selector | {"topology.kubernetes.io/zone": "us-east-1b"}
    app = cloud.deploy(zoned, 3, "1500m", tolerations=[{"key": "dedicated", "operator": "Exists"}])
    until(lambda: len(cloud.ready_pods(app)) == 2)
    pool.pass_by()

    node, _ = pool.nodes(2)
    assert (len(pool.claims()), cloud.ready_pods(intolerant), pool.read(POOLS)["status"]["nodes"]) == (2, [], 2)
    expected = {"team": "shop", "own": "1", "node.kubernetes.io/instance-type": "c5.large"}
    assert expected.items() <= node["metadata"]["labels"].items()
    assert (node["spec"]["taints"], node["status"]["capacity"]["pods"]) == ([taint], "20")
    instance = cloud.instance(instance_id(node))
    assert {"cost": "42", LABEL: pool.name}.items() <= tags_of(instance).items()
    assert (instance["ImageId"], instance["Placement"]["AvailabilityZone"]) == (pool.image, "us-east-1b")
    for name in (app, intolerant):
        cloud.kube.delete(f"{DEPLOYMENTS}/{name}")
    pool.change(POOLS, disruption={"consolidateAfter": "0s", "budgets": [{"nodes": "100%"}]})
    until(lambda: not pool.claims())
    assert cloud.instance(instance_id(node))["State"]["Name"] == "terminated"


def test_the_heavier_pool_serves_first_and_one_whose_class_finds_nothing_is_not_ready(cloud):
    shared = {"requirements": [one_of("tier", "batch"), one_of("karpenter.k8s.aws/instance-family", "m5")]}
    light, heavy = Pool(cloud, None, shared, weight=1), Pool(cloud, None, shared, weight=50)
    broken = Pool(cloud, {"amiSelectorTerms": [{"id": "ami-0123456789abcdef0"}]}, shared, weight=99)
    until(lambda: condition(broken.read(POOLS)).get("status") == "False")

    app = cloud.deploy({"tier": "batch"})
    until(lambda: cloud.ready_pods(app))

    assert (len(light.claims()), len(heavy.claims()), len(broken.claims())) == (0, 1, 0)
    assert heavy.nodes(1)[0]["metadata"]["labels"]["karpenter.sh/capacity-type"] == "spot"
    assert condition(broken.read(CLASSES), "AMIsReady")["reason"] == "AMINotFound"


def test_a_drifted_node_is_replaced_unless_a_budget_or_an_annotation_forbids(cloud):
    pool = Pool(cloud)
    app = pool.serve()
    [old], image = pool.nodes(1), cloud.compute.add_image("good")
    path = f"{NODES}/{old['metadata']['name']}"

    def drift():
        return condition(pool.claims()[0], "Drifted").get("reason")

    pool.change(POOLS, template={"metadata": {"labels": {"team": "other"}}})
    until(lambda: drift() == "NodePoolDrifted")
    pool.change(POOLS, template={"metadata": {"labels": {"team": "shop"}}})
    pool.change(CLASSES, tags={"a": "1"})
    until(lambda: drift() == "NodeClassDrift")
    pool.change(CLASSES, tags=None, amiSelectorTerms=[{"id": image}])
    until(lambda: drift() == "AMIDrift")
    cloud.kube.patch(path, {"metadata": {"annotations": {"karpenter.sh/do-not-disrupt": "true"}}})
    pool.pass_by()
    pool.change(POOLS, disruption={"budgets": [{"nodes": "0", "reasons": ["Empty"]}]})
    pool.pass_by()
    assert len(pool.claims()) == 1

    cloud.kube.patch(path, {"metadata": {"annotations": None}})
    until(lambda: [claim["status"].get("imageID") for claim in pool.claims()] == [image])
    until(lambda: cloud.ready_pods(app))


def test_a_claim_from_someone_else_is_launched_past_the_limits_and_given_up_without_capacity(cloud):
    pool = Pool(cloud, limits={"cpu": "0"})
    until(lambda: is_ready(pool.read(POOLS)))

    pool.claim()
    [node] = pool.nodes(1)
    assert "team" not in node["metadata"]["labels"]
    pool.change(POOLS, template={"metadata": {"labels": {"team": "other"}}})
    pool.pass_by()
    assert condition(pool.claims()[0], "Drifted") == {}

    cloud.compute.add_fault({"kind": "no-stock"})
    name = pool.claim()
    [event] = until(lambda: cloud.items("/api/v1/events", involvedObject_name=name))
    assert event["reason"] == "InsufficientCapacityError"
    until(lambda: len(pool.claims()) == 1)


def test_a_deleted_claim_waits_for_its_pods_budgets_but_not_past_its_grace_period(cloud):
    patient, hasty = Pool(cloud), Pool(cloud, None, {"terminationGracePeriod": "1s"})
    apps = [pool.serve() for pool in (patient, hasty)]
    [held], [ended] = patient.nodes(1), hasty.nodes(1)
    for pool, app in zip((patient, hasty), apps, strict=True):
        cloud.forbid_evictions(app)
        cloud.kube.delete(f"{CLAIMS}/{pool.claims()[0]['metadata']['name']}")

    until(lambda: cloud.instance(instance_id(ended))["State"]["Name"] == "terminated")
    patient.nodes(2)
    assert cloud.ready_pods(apps[0])[0]["spec"]["nodeName"] == held["metadata"]["name"]
    cloud.kube.delete(f"{BUDGETS}/{apps[0]}")
    assert instance_id(patient.nodes(1)[0]) != instance_id(held)


def test_a_node_expires_whatever_the_pool_s_budget(cloud):
    pool = Pool(cloud)
    until(lambda: is_ready(pool.read(POOLS)))
    pool.claim(expireAfter="3s")

    until(lambda: not pool.claims())

    filters = [{"Name": f"tag:{LABEL}", "Values": [pool.name]}]
    [reservation] = cloud.ec2.describe_instances(Filters=filters)["Reservations"]
    assert reservation["Instances"][0]["State"]["Name"] == "terminated"


def test_deleting_a_pool_takes_all_its_nodes_but_only_while_karpenter_s_own_pod_runs(cloud):
    home, pool = Pool(cloud), Pool(cloud)
    pool.serve(2, cpu="1500m")
    controller = home.serve()
    path = f"{DEPLOYMENTS}/{controller}"
    cloud.kube.patch(path, {"metadata": {"labels": {"app.kubernetes.io/name": "karpenter"}}, "spec": {"replicas": 0}})
    until(lambda: not cloud.ready_pods(controller))

    cloud.kube.delete(f"{POOLS}/{pool.name}")
    cloud.kube.delete(f"{CLASSES}/{pool.name}")
    until(lambda: all("deletionTimestamp" in claim["metadata"] for claim in pool.claims()), 60)
    deadline = time.monotonic() + 1.5
    while time.monotonic() < deadline:
        assert not any("deletionTimestamp" in node["metadata"] for node in pool.nodes(2))

    cloud.kube.patch(path, {"spec": {"replicas": 1}})
    until(lambda: not cloud.find(CLASSES, pool.name))
    assert (pool.claims(), pool.nodes(0)) == ([], [])
    assert len(cloud.iam.list_instance_profiles_for_role(RoleName=pool.role)["InstanceProfiles"]) == 1
    cloud.kube.delete(path)


@pytest.mark.skipif(
    "POOLKEEPER_TEST_DATA" not in os.environ, reason="needs Karpenter's CRDs; see docs/internals/development.md"
)
def test_the_real_definitions_judge_a_manifest(cloud):
    with pytest.raises(KubeError, match="exactly one of"):
        Pool(cloud, {"instanceProfile": "beside-a-role"})


def test_the_strictest_budget_in_its_time_holds_and_percentages_round_up():
    office = {"nodes": "0", "schedule": "0 9 * * mon-fri", "duration": "8h", "reasons": ["Drifted"]}
    pool = {"spec": {"disruption": {"budgets": [{"nodes": "20%"}, office]}}}
    friday, saturday = (datetime(2026, 12, day, 16, 59, tzinfo=UTC) for day in (25, 26))

    asked = [("Drifted", friday), ("Empty", friday), ("Drifted", saturday), ("Drifted", friday.replace(hour=17))]

    assert [allowance(pool, reason, 11, moment) for reason, moment in asked] == [0, 3, 3, 3]
    assert allowance({"spec": {}}, "Empty", 11, friday) == 2
