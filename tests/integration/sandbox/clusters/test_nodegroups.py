import base64

import pytest

from poolkeeper_sandbox.clusters.managed import operator, roll, service
from tests.integration.sandbox.clusters.computed import NODES, instance_id
from tests.integration.sandbox.clusters.rig import unique, until
from tests.integration.sandbox.compute.rig import refused, tags_of

GROUP_LABEL = "eks.amazonaws.com/nodegroup"


class Managed:
    def __init__(self, cloud):
        self.cloud, self.eks, self.name = cloud, cloud.eks, unique("group")
        self.named = {"clusterName": cloud.name, "nodegroupName": self.name}
        self.image, self.user_data = cloud.compute.add_image("good"), cloud.nodeadm()
        _, self.role = cloud.instance_role()

    def create(self, size=0, **params):
        sizes = {"minSize": 0, "maxSize": 5, "desiredSize": size}
        defaults = {"nodeRole": self.role, "subnets": self.cloud.subnets[:1], "scalingConfig": sizes}
        return self.eks.create_nodegroup(**self.named | defaults | params)["nodegroup"]

    def template(self, **data):
        made = self.cloud.ec2.create_launch_template(LaunchTemplateName=unique("own"), LaunchTemplateData=data)
        return {"id": made["LaunchTemplate"]["LaunchTemplateId"]}

    def describe(self):
        return self.eks.describe_nodegroup(**self.named)["nodegroup"]

    def reaches(self, status):
        return until(lambda: (found := self.describe())["status"] == status and found)

    def group(self):
        [name] = (each["name"] for each in self.describe()["resources"]["autoScalingGroups"])
        return self.cloud.scaling.describe_auto_scaling_groups(AutoScalingGroupNames=[name])["AutoScalingGroups"][0]

    def set_desired(self, size):
        name = self.group()["AutoScalingGroupName"]
        self.cloud.scaling.set_desired_capacity(AutoScalingGroupName=name, DesiredCapacity=size)

    def nodes(self, count):
        return self.cloud.ready_nodes(f"{GROUP_LABEL}%3D{self.name}", count)

    def guarded_pod(self):
        app = self.cloud.deploy({GROUP_LABEL: self.name})
        until(lambda: self.cloud.ready_pods(app))
        self.cloud.forbid_evictions(app)
        return app

    def outcome(self, reply):
        def read():
            ids = {"name": self.cloud.name, "nodegroupName": self.name, "updateId": reply["update"]["id"]}
            return self.eks.describe_update(**ids)["update"]

        return until(lambda: (update := read())["status"] != "InProgress" and update)

    def resources(self, data=None, **group):
        launch = {"ImageId": self.image, "UserData": self.user_data, **(data or {})}
        properties = {
            "ClusterName": self.cloud.name,
            "NodegroupName": self.name,
            "NodeRole": self.role,
            "Subnets": self.cloud.subnets[:1],
            "InstanceTypes": ["m5.large"],
            "ScalingConfig": {"MinSize": 0, "MaxSize": 5},
            "LaunchTemplate": {"Id": {"Ref": "Launch"}, "Version": {"Fn::GetAtt": ["Launch", "LatestVersionNumber"]}},
        }
        return {
            "Launch": ("EC2::LaunchTemplate", {"LaunchTemplateData": launch}),
            "Group": ("EKS::Nodegroup", properties | group),
        }


@pytest.fixture
def managed(cloud, monkeypatch):
    for module, name in ((operator, "DRAIN_SECONDS"), (operator, "DELETE_DRAIN_SECONDS"), (roll, "DRAIN_SECONDS")):
        monkeypatch.setattr(module, name, 1)
    yield Managed(cloud)
    cloud.compute.clear_faults()


def test_a_node_group_has_its_own_scaling_group_whose_size_eks_learns_late(cloud, managed, monkeypatch):
    monkeypatch.setattr(operator, "SIZE_LAG_SECONDS", 3600)
    taint = {"key": "dedicated", "value": "shop", "effect": "PREFER_NO_SCHEDULE"}
    created = managed.create(1, labels={"team": "shop"}, taints=[taint], tags={"cost": "42"})
    assert (created["status"], "resources" in created) == ("CREATING", False)
    managed.reaches("ACTIVE")

    group, [node] = managed.group(), managed.nodes(1)
    hooks = cloud.scaling.describe_lifecycle_hooks(AutoScalingGroupName=group["AutoScalingGroupName"])
    assert group["AutoScalingGroupName"].startswith(f"eks-{managed.name}-")
    assert {hook["LifecycleHookName"] for hook in hooks["LifecycleHooks"]} == {"Launch-LC-Hook", "Terminate-LC-Hook"}
    assert tags_of(group)["k8s.io/cluster-autoscaler/enabled"] == "true"
    assert "cost" not in tags_of(group) | tags_of(cloud.instance(instance_id(node)))
    assert node["metadata"]["labels"]["team"] == "shop"
    assert {"key": "dedicated", "value": "shop", "effect": "PreferNoSchedule"} in node["spec"]["taints"]
    cloud.eks.tag_resource(resourceArn=created["nodegroupArn"], tags={"more": "1"})
    cloud.eks.untag_resource(resourceArn=created["nodegroupArn"], tagKeys=["cost"])
    assert cloud.eks.list_tags_for_resource(resourceArn=created["nodegroupArn"])["tags"] == {"more": "1"}

    managed.set_desired(2)
    managed.nodes(2)
    with refused("InvalidParameterException", "Minimum capacity 2 can't be greater than desired size 1"):
        cloud.eks.update_nodegroup_config(**managed.named, scalingConfig={"minSize": 2})
    monkeypatch.setattr(operator, "SIZE_LAG_SECONDS", 0)
    until(lambda: managed.describe()["scalingConfig"]["desiredSize"] == 2)

    labels = {"addOrUpdateLabels": {"tier": "web"}, "removeLabels": ["team"]}
    assert managed.outcome(cloud.eks.update_nodegroup_config(**managed.named, labels=labels))["status"] == "Successful"
    relabelled = cloud.ready_nodes(f"{GROUP_LABEL}%3D{managed.name},tier%3Dweb,!team", 2)
    assert instance_id(node) in map(instance_id, relabelled)


def test_scaling_down_and_deleting_end_nodes_whatever_their_budgets_and_the_access_entry_stays(cloud, managed):
    managed.create(1)
    managed.reaches("ACTIVE")
    app = managed.guarded_pod()

    cloud.eks.update_nodegroup_config(**managed.named, scalingConfig={"desiredSize": 0})
    managed.nodes(0)
    until(lambda: not cloud.ready_pods(app))
    managed.set_desired(1)
    until(lambda: cloud.ready_pods(app))

    assert cloud.eks.delete_nodegroup(**managed.named)["nodegroup"]["status"] == "DELETING"
    until(lambda: managed.name not in cloud.eks.list_nodegroups(clusterName=cloud.name)["nodegroups"])
    managed.nodes(0)
    with refused("ResourceNotFoundException"):
        managed.describe()
    entry = cloud.eks.describe_access_entry(clusterName=cloud.name, principalArn=managed.role)["accessEntry"]
    assert entry["type"] == "EC2_LINUX"


def test_a_new_template_version_replaces_every_node_and_only_force_passes_a_budget(cloud, managed):
    template = managed.template(InstanceType="m5.large")
    managed.create(1, launchTemplate=template)
    managed.reaches("ACTIVE")
    managed.guarded_pod()
    [old] = managed.nodes(1)
    cloud.ec2.create_launch_template_version(
        LaunchTemplateId=template["id"], LaunchTemplateData={"InstanceType": "m5.large"}
    )
    change = managed.named | {"launchTemplate": template | {"version": "2"}}

    started = cloud.eks.update_nodegroup_version(**change)
    with refused("ResourceInUseException", "not in Active State"):
        cloud.eks.update_nodegroup_config(**managed.named, scalingConfig={"maxSize": 6})
    assert [error["errorCode"] for error in managed.outcome(started)["errors"]] == ["PodEvictionFailure"]
    assert managed.describe()["launchTemplate"]["version"] == "1"
    managed.nodes(1)

    assert managed.outcome(cloud.eks.update_nodegroup_version(**change, force=True))["status"] == "Successful"
    assert instance_id(managed.nodes(1)[0]) != instance_id(old)
    assert (managed.group()["DesiredCapacity"], managed.group()["MaxSize"]) == (1, 5)


def test_eks_refuses_what_a_node_group_or_its_template_may_not_have(cloud, managed, monkeypatch):
    custom = managed.template(ImageId=managed.image)
    for reason, params in {
        "desiredSize is required": {"scalingConfig": {"minSize": 0, "maxSize": 1}},
        "reserved prefixes": {"labels": {"eks.amazonaws.com/x": "y"}},
        "63 characters": {"labels": {"example.com/" + "k" * 60: "y"}},
        "not a valid instance type": {"instanceTypes": ["m7g.large"]},
        "not supported for Kubernetes": {"amiType": "AL2_x86_64"},
        "equal to Cluster": {"version": "1.33"},
        "trust relationships": {"nodeRole": cloud.aws.role()},
        "instance profile": {"launchTemplate": managed.template(IamInstanceProfile={"Name": "own"})},
        "Spot": {"launchTemplate": managed.template(InstanceMarketOptions={"MarketType": "spot"})},
        "both": {"launchTemplate": managed.template(InstanceType="m5.large"), "instanceTypes": ["m5.large"]},
        "diskSize": {"launchTemplate": custom, "diskSize": 30},
        "other than CUSTOM": {"launchTemplate": custom, "amiType": "AL2023_x86_64_STANDARD"},
        "custom AMIs": {"launchTemplate": custom, "version": "1.34"},
    }.items():
        with refused("InvalidParameterException", reason):
            managed.create(**params)
    with refused("ResourceLimitExceededException", "450"):
        managed.create(scalingConfig={"minSize": 0, "maxSize": 451, "desiredSize": 0})

    managed.create(launchTemplate=managed.template(UserData=base64.b64encode(b"#!/bin/sh").decode()))
    assert "MIME" in managed.reaches("CREATE_FAILED")["health"]["issues"][0]["message"]
    with refused("ResourceInUseException"):
        managed.create()
    monkeypatch.setattr(service, "MAX_GROUPS", len(cloud.eks.list_nodegroups(clusterName=cloud.name)["nodegroups"]))
    with refused("ResourceLimitExceededException"):
        Managed(cloud).create()


def test_health_names_failed_launches_and_only_a_creation_notices_nodes_that_never_join(cloud, managed, monkeypatch):
    monkeypatch.setattr(operator, "JOIN_SECONDS", 2)
    # With a custom image, EKS adds nothing to the user data.
    unjoinable, doomed = managed.template(ImageId=managed.image), Managed(cloud)
    doomed.create(1, launchTemplate=unjoinable)
    managed.create(0, launchTemplate=unjoinable, instanceTypes=["c5.large"])
    managed.reaches("ACTIVE")

    cloud.compute.add_fault({"kind": "no-stock", "instanceType": "c5.large"})
    managed.set_desired(1)
    assert [issue["code"] for issue in managed.reaches("DEGRADED")["health"]["issues"]] == ["AsgInstanceLaunchFailures"]
    cloud.compute.clear_faults()
    assert managed.reaches("ACTIVE")["health"]["issues"] == []
    assert [issue["code"] for issue in doomed.reaches("CREATE_FAILED")["health"]["issues"]] == ["NodeCreationFailure"]

    cloud.eks.delete_access_entry(clusterName=cloud.name, principalArn=managed.role)
    assert [issue["code"] for issue in managed.reaches("DEGRADED")["health"]["issues"]] == ["AccessDenied"]
    with refused("InvalidRequestException", "health has issues"):
        cloud.eks.update_nodegroup_config(**managed.named, scalingConfig={"maxSize": 6})


def test_a_stack_needs_a_desired_size_at_first_replays_it_and_leaves_the_size_alone_without_it(cloud, managed):
    assert "desiredSize is required" in cloud.stack(unique("sizeless"), managed.resources(), "ROLLBACK_COMPLETE")
    sized = {"ScalingConfig": {"MinSize": 0, "MaxSize": 5, "DesiredSize": 0}}
    cloud.stack(managed.name, managed.resources(**sized), "CREATE_COMPLETE")

    managed.set_desired(1)
    cloud.stack(managed.name, managed.resources(**sized, Tags={"a": "1"}), "UPDATE_COMPLETE")
    assert (managed.group()["DesiredCapacity"], managed.describe()["tags"]["a"]) == (0, "1")
    managed.set_desired(1)
    cloud.stack(managed.name, managed.resources(Labels={"late": "yes"}), "UPDATE_COMPLETE")
    assert managed.group()["DesiredCapacity"] == 1
    until(lambda: cloud.labelled(NODES, "late%3Dyes"))

    replaced = managed.resources(InstanceTypes=["m6i.large"])
    assert "custom-named" in cloud.stack(managed.name, replaced, "UPDATE_ROLLBACK_COMPLETE")


def test_a_stack_refuses_a_template_change_beside_another_and_its_rollback_rolls_the_nodes(cloud, managed):
    sized = {"ScalingConfig": {"MinSize": 0, "MaxSize": 5, "DesiredSize": 1}}
    cloud.stack(managed.name, managed.resources(**sized), "CREATE_COMPLETE")
    [old] = managed.nodes(1)

    changed = managed.resources({"EbsOptimized": True}, **sized)
    reasons = cloud.stack(managed.name, changed, "UPDATE_ROLLBACK_COMPLETE", Tags=[{"Key": "a", "Value": "1"}])

    assert "cannot be combined with other updates" in reasons
    assert instance_id(managed.nodes(1)[0]) != instance_id(old)
    cloud.cfn.delete_stack(StackName=managed.name)
    managed.nodes(0)


def test_a_page_token_that_eks_did_not_give_is_refused(cloud):
    with refused("InvalidParameterException"):
        cloud.eks.list_nodegroups(clusterName=cloud.name, nextToken="mine")
