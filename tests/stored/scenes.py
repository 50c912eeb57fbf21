"""The moments at which the table is snapshotted.

A scene starts work in a new sandbox, holds it in flight, and returns the paths of the unfinished operations. It acts
only as a user can, and imports nothing of the product, so that the same scenes serve every format.
"""

import json
from collections.abc import Callable
from typing import NamedTuple

from tests.support import kinds
from tests.support.box import CLUSTER, ELASTIC, POOLS, QUICK
from tests.support.eksctl import resource, run_eksctl, tag_list
from tests.support.waiting import until

APPLY = f"{CLUSTER}/apply"
SMALL = {"instanceType": "m5.large", "size": 1}
EMPTY = {"instanceType": "m5.large", "size": 0, "autoscaling": ELASTIC | {"minSize": 0}}
PAUSE_WHEN_BLOCKED = QUICK | {"drain": {"timeout": 1}}
HOUR = 3600

# Parameters of template.yaml.
DOCUMENT_RIGHTS = {"DocumentRights": "cluster-admin", "WorkloadBoundary": "workloads"}
# No fault slows EKS down, so a task that waits for EKS is caught between two of its polls.
SLOW_POLLS = {"NodePollSeconds": 8}

READ_S3 = ["arn:aws:iam::aws:policy/AmazonS3ReadOnlyAccess"]
SEND_TO_QUEUES = {"Statement": [{"Effect": "Allow", "Action": "sqs:SendMessage", "Resource": "*"}]}
IRSA = {"name": "web", "namespace": "shop", "policyArns": READ_S3, "labels": {"team": "shop"}}
POD_IDENTITY = {"name": "worker", "namespace": "jobs", "type": "pod-identity", "policy": SEND_TO_QUEUES}
USERS_ROLE = {"name": "theirs", "roleArn": "arn:aws:iam::123456789012:role/theirs"}
NAMESPACE = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "tools"}}
CONFIG_MAP = {
    "apiVersion": "v1",
    "kind": "ConfigMap",
    "metadata": {"name": "settings", "namespace": "tools"},
    "data": {"colour": "red"},
}


class Scene(NamedTuple):
    stage: Callable
    parameters: dict


SCENES = {}


def scene(name, **parameters):
    def register(stage):
        SCENES[name] = Scene(stage, parameters)
        return stage

    return register


def document(**sections):
    return {"name": "demo", **sections}


def await_message(box, operation, words):
    def is_there():
        found = box.get(operation)
        assert "finishedAt" not in found, f"{operation} is {found['status']}: {found['statusMessage']}"
        return words in found["statusMessage"]

    until(is_there, f"{operation} to say {words!r}", lasting=True)


def await_operation(box, kind, cluster=CLUSTER):
    """The path of an unfinished operation of this type, once there is one."""

    def unfinished():
        operations = box.get(f"{cluster}/operations")["operations"]
        return [found["id"] for found in operations if found["type"] == kind and "finishedAt" not in found]

    return f"{cluster}/operations/{until(unfinished, f'an operation of type {kind}', lasting=True)[0]}"


def await_stacks(box, status, count=1):
    def statuses():
        return [stack["StackStatus"] for stack in box.aws("cloudformation").describe_stacks()["Stacks"]]

    until(lambda: statuses().count(status) >= count, f"{count} stacks in {status}", lasting=True)


def create_workload_boundary(box):
    policy = {"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Action": "s3:Get*", "Resource": "*"}]}
    box.aws("iam").create_policy(PolicyName="workloads", PolicyDocument=json.dumps(policy))


def install_addon(box, name):
    """Returns a later version than the one that was installed."""
    eks, addon = box.aws("eks"), {"clusterName": "demo", "addonName": name}
    version = eks.create_addon(**addon)["addon"]["addonVersion"]
    until(lambda: eks.describe_addon(**addon)["addon"]["status"] != "CREATING", name)
    return version.replace(".0-", ".1-")


def widget_definition(plural):
    version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": {"type": "object"}}}
    names = {"kind": "Widget", "plural": plural}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.example.com"},
        "spec": {"group": "example.com", "scope": "Namespaced", "names": names, "versions": [version]},
    }


def create_empty_eksctl_stack(box, group):
    stacks, name = box.aws("cloudformation"), f"eksctl-demo-nodegroup-{group}"
    body = json.dumps({"Resources": {"SG": resource("EC2::SecurityGroup", GroupDescription="Nodes")}})
    tags = {"alpha.eksctl.io/cluster-name": "demo", "alpha.eksctl.io/nodegroup-name": group}
    stacks.create_stack(StackName=name, TemplateBody=body, Tags=tag_list(tags))
    until(lambda: stacks.describe_stacks(StackName=name)["Stacks"][0]["StackStatus"] == "CREATE_COMPLETE", name)


@scene("rollout")
def rollout(box):
    """A roll whose drain waits for a budget."""
    fields = {"size": 2, "instanceType": "m5.large", "autoscaling": ELASTIC, "defaultOptions": {"maxSurge": "50%"}}
    box.do("POST", POOLS, {"nodePools": {"web": fields | {"labels": {"team": "shop"}, "tags": {"cost-centre": "42"}}}})
    box.kube.serve("ledger", 1, 1, "web")
    roll = box.start("PATCH", f"{POOLS}/web", {"image": box.image(), "options": QUICK})
    await_message(box, roll, "ledger-pdb")
    return [roll]


@scene("apply", **DOCUMENT_RIGHTS)
def apply(box):
    """An apply with tasks that are done, a roll that a budget has paused, and tasks that wait for the roll."""
    create_workload_boundary(box)
    sections = {"serviceAccounts": [IRSA, POD_IDENTITY], "manifests": [NAMESPACE, CONFIG_MAP]}
    box.do("POST", APPLY, document(nodePools={"web": SMALL, "old": EMPTY}, **sections))
    box.kube.serve("ledger", 1, 1, "web")
    changed = document(
        addons={"kube-proxy": "default"},
        serviceAccounts=[IRSA, USERS_ROLE],
        manifests=[NAMESPACE, CONFIG_MAP | {"data": {"colour": "blue"}}],
        nodePools={"web": SMALL | {"image": box.image(), "options": PAUSE_WHEN_BLOCKED}, "new": SMALL},
        prune=True,
    )
    operation = box.start("POST", f"{APPLY}/prune", changed)
    box.wait(operation, "PAUSED")
    return [operation, await_operation(box, "update")]


@scene("apply-cancelled")
def apply_cancelled(box):
    """An apply that was cancelled with a rollback, while its child's stack is still being updated."""
    box.create("web", 1)
    box.fault("slow-stacks", seconds=HOUR)
    operation = box.start("POST", APPLY, document(nodePools={"web": SMALL | {"image": box.image()}}))
    await_stacks(box, "UPDATE_IN_PROGRESS")
    box.api("POST", f"{operation}/cancel", {"rollback": True})
    return [operation, await_operation(box, "update")]


@scene("cluster-task-addons", **SLOW_POLLS)
def addons(box):
    """EKS has been asked to update the first of two add-ons."""
    pinned = {"kube-proxy": install_addon(box, "kube-proxy"), "coredns": "default"}
    parent = box.start("POST", APPLY, document(addons=pinned))
    await_message(box, task := await_operation(box, "addons"), "kube-proxy")
    return [parent, task]


@scene("cluster-task-service-accounts", **DOCUMENT_RIGHTS)
def service_accounts(box):
    """One new service account is ready, and the stack of another is being created."""
    create_workload_boundary(box)
    box.do("POST", APPLY, document(serviceAccounts=[IRSA]))
    box.fault("slow-stacks", seconds=HOUR)
    parent = box.start("POST", APPLY, document(serviceAccounts=[IRSA, USERS_ROLE, POD_IDENTITY]))
    task = await_operation(box, "service-accounts")
    await_stacks(box, "CREATE_IN_PROGRESS")
    until(lambda: box.events(task, "ServiceAccountReady"), "the first service account")
    return [parent, task]


@scene("cluster-task-manifests", **DOCUMENT_RIGHTS)
def manifests(box):
    """A namespace and a definition are applied. The rest waits, since another definition has taken the kind's name."""
    box.kube.call("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", widget_definition("gadgets"))
    definition = widget_definition("widgets")
    definition["spec"]["versions"][0]["name"] = "v2"
    widget = {"apiVersion": "example.com/v2", "kind": "Widget", "metadata": {"name": "big", "namespace": "tools"}}
    parent = box.start("POST", APPLY, document(manifests=[NAMESPACE, definition, CONFIG_MAP, widget]))
    await_message(box, task := await_operation(box, "manifests"), "Applied 2 of 2")
    return [parent, task]


@scene("cluster-task-prune", **DOCUMENT_RIGHTS, **SLOW_POLLS)
def prune(box):
    """A pruned manifest is held by its finalizer."""
    held = CONFIG_MAP | {"metadata": {"name": "held", "namespace": "tools", "finalizers": ["example.com/hold"]}}
    box.do("POST", APPLY, document(manifests=[NAMESPACE, CONFIG_MAP, held]))
    parent = box.start("POST", f"{APPLY}/prune", document(manifests=[NAMESPACE, CONFIG_MAP], prune=True))
    await_message(box, task := await_operation(box, "manifests"), "to go")
    return [parent, task]


@scene("cluster-task-version", **SLOW_POLLS)
def version(box):
    """EKS has been asked to upgrade the control plane. An add-on and a pool are still to follow."""
    install_addon(box, "kube-proxy")
    box.create("web", 1)
    parent = box.start("PATCH", CLUSTER, {"version": "1.35", "options": QUICK})
    await_message(box, task := await_operation(box, "version"), "EKS is updating")
    return [parent, task]


@scene("cluster-task-control-plane")
def control_plane(box):
    """The stack of a control plane that a document has made is being updated."""
    cluster = "/v1/clusters/own"
    first = {"name": "own", "region": box.info["region"], "version": "1.34", "controlPlane": {}}
    box.do("POST", f"{cluster}/apply", first)
    box.fault("slow-stacks", seconds=HOUR)
    parent = box.start("POST", f"{cluster}/apply", first | {"controlPlane": {"logging": ["audit"]}})
    await_stacks(box, "UPDATE_IN_PROGRESS")
    return [parent, await_operation(box, "control-plane", cluster)]


@scene("cluster-task-load-balancers", DecommissionClusters="true", **DOCUMENT_RIGHTS, **SLOW_POLLS)
def load_balancers(box):
    """A decommission has deleted a Service, and waits for a controller to delete its load balancer."""
    create_workload_boundary(box)
    box.do("POST", APPLY, document(serviceAccounts=[IRSA], nodePools={"web": EMPTY}))
    create_empty_eksctl_stack(box, "old")
    service = {"metadata": {"name": "front"}, "spec": {"type": "LoadBalancer", "ports": [{"port": 80}]}}
    box.kube.call("POST", "/api/v1/namespaces/default/services", service)
    owned = tag_list({"kubernetes.io/cluster/demo": "owned"})
    source = tag_list({"kubernetes.io/service-name": "default/front"})
    subnets = box.aws("eks").describe_cluster(name="demo")["cluster"]["resourcesVpcConfig"]["subnetIds"]
    box.aws("elbv2").create_load_balancer(Name="front", Subnets=subnets[:2], Tags=owned + source)
    tags = [{"ResourceType": "volume", "Tags": owned}]
    box.aws("ec2").create_volume(Size=1, AvailabilityZone=f"{box.info['region']}a", TagSpecifications=tags)
    parent = box.start("POST", f"{CLUSTER}/decommission", {"confirm": "demo", "removeVolumes": True})
    await_message(box, task := await_operation(box, "load-balancers"), "controllers")
    return [parent, task]


@scene("cluster-task-eksctl-stacks", DecommissionClusters="true")
def eksctl_stacks(box):
    """A decommission has deleted the first of eksctl's two stacks."""
    for group in ("first", "second"):
        create_empty_eksctl_stack(box, group)
    box.fault("slow-stacks", seconds=8)
    parent = box.start("POST", f"{CLUSTER}/decommission", {"confirm": "demo"})
    task = await_operation(box, "eksctl-stacks")
    until(lambda: box.events(task, "StackDeleted"), "the first stack to go")
    box.fault("slow-stacks", seconds=HOUR)
    await_stacks(box, "DELETE_IN_PROGRESS")
    return [parent, task]


@scene("growth")
def growth(box):
    """A fixed-size pool grows beside its paused roll, and the new node is not Ready yet."""
    web = box.create("web", 1)
    box.kube.serve("ledger", 1, 1, "web")
    roll = box.start("PATCH", web, {"image": box.image(), "options": PAUSE_WHEN_BLOCKED})
    box.wait(roll, "PAUSED")
    box.fault("slow-nodes", seconds=HOUR)
    scale = box.start("POST", f"{web}/scale", {"delta": 1})
    await_message(box, scale, "new nodes to be Ready")
    return [roll, scale]


@scene("evacuation")
def evacuation(box):
    """Budgets hold up the drains of two nodes: one has a spot notice, and Auto Scaling is ending the other."""
    instances = {}
    for name, fields in {"spot": {"capacityType": "spot"}, "web": {}}.items():
        [node] = box.get(f"{box.create(name, 1, **fields)}/nodes")["nodes"]
        instances[name] = node["instanceId"]
        box.kube.serve(name, 1, 1, name)
    terminate = box.aws("autoscaling").terminate_instance_in_auto_scaling_group
    terminate(InstanceId=instances["web"], ShouldDecrementDesiredCapacity=False)
    box.fault("spot-interruption", instanceId=instances["spot"])

    def blocked():
        operations = box.get(f"{CLUSTER}/operations")["operations"]
        paths = [f"{CLUSTER}/operations/{found['id']}" for found in operations if "-pdb" in found["statusMessage"]]
        return len(paths) == len(instances) and paths

    return until(blocked, "both drains to wait for their budgets", lasting=True)


@scene("batch")
def batch(box):
    """Of three pools in one request, the empty one is created and two wait for their nodes."""
    box.fault("slow-nodes", seconds=HOUR)
    pools = {"empty": EMPTY, "web": SMALL, "jobs": SMALL | {"autoscaling": ELASTIC}}
    parent = box.start("POST", POOLS, {"nodePools": pools})

    def waiting_for_nodes():
        operations = box.get(f"{CLUSTER}/operations")["operations"]
        paths = [f"{CLUSTER}/operations/{found['id']}" for found in operations if found["nodes"]]
        return len(paths) == 2 and paths

    children = until(waiting_for_nodes, "two pools to launch their nodes", lasting=True)
    until(lambda: box.get(f"{POOLS}/empty")["status"] == "READY", "the empty pool")
    return [parent, *children]


@scene("rollback")
def rollback(box):
    """A roll has failed because its canary never joined, and its stack is being set back."""
    web = box.create("web", 2)
    roll = box.start("PATCH", web, {"image": box.image("never-joins"), "options": {"joinTimeout": 8}})
    until(lambda: box.get(roll)["nodes"], "the canary")
    box.fault("slow-stacks", seconds=HOUR)
    await_stacks(box, "UPDATE_IN_PROGRESS")
    return [roll]


@scene("kinds")
def every_kind(box):
    """The fleet is paused during rolls of a Karpenter pool and an adopted one. Another pool sleeps by its schedule."""
    schedules = [
        {"name": "night", "cron": "0 20 * * MON-FRI", "timeZone": "Europe/Berlin", "size": 0},
        {"name": "morning", "cron": "0 7 * * MON-FRI", "timeZone": "Europe/Berlin", "size": "previous"},
    ]
    autoscaling = {"enabled": True, "minSize": 0, "maxSize": 3, "builtIn": {"softGracePeriod": 599}}
    run_eksctl(box)
    box.do("POST", f"{POOLS}/adopted/adopt", {"group": "old"})
    box.do("POST", f"{POOLS}/adopted-managed/adopt", {"group": "mng"})
    box.create("managed", 1, kind="managed")
    kinds.create(box, "karpenter", "karpenter", 1)
    scaled = box.create("scaled", 1, autoscaling=autoscaling, schedules=schedules)
    until(lambda: box.get(f"{scaled}/decisions")["decisions"], "the autoscaler to find the node idle", lasting=True)
    box.fault("clock", at="2099-07-06T18:00:00Z")  # a Monday, 20:00 in Berlin
    until(lambda: (pool := box.get(scaled))["size"] == 0 and "operationId" not in pool, "the night", lasting=True)

    soak = {"options": {"health": {"soak": HOUR}}}
    rolls = [
        box.start("PATCH", f"{POOLS}/karpenter", {"image": box.image()} | soak),
        box.start("PATCH", f"{POOLS}/adopted", {"imageFamily": "al2023"} | soak),
    ]
    for roll in rolls:
        until(lambda roll=roll: box.events(roll, "Retiring"), "the roll to retire a node", lasting=True)
    box.api("POST", "/v1/fleet/pause")
    for roll in rolls:
        box.wait(roll, "PAUSED")
    return rolls
