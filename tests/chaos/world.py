"""A snapshot of the table, AWS and Kubernetes, read past the product's API, and of what its user was told."""

import json
from dataclasses import dataclass, field

from tests.support.kinds import NODE_CLAIMS, NODE_CLASSES, NODE_POOLS
from tests.support.kube import path_of


@dataclass
class World:
    pools: dict = field(default_factory=dict)
    operations: dict = field(default_factory=dict)
    slots: set = field(default_factory=set)

    stacks: dict = field(default_factory=dict)
    groups: dict = field(default_factory=dict)  # by the names of their stacks
    templates: dict = field(default_factory=dict)
    instances: dict = field(default_factory=dict)
    node_pools: dict = field(default_factory=dict)
    node_classes: dict = field(default_factory=dict)
    claims: list = field(default_factory=list)
    executions: list = field(default_factory=list)
    nodes: dict = field(default_factory=dict)  # by instance id
    pods: dict = field(default_factory=dict)
    jobs: dict = field(default_factory=dict)

    accepted: set = field(default_factory=set)
    announced: set = field(default_factory=set)  # (operation, status)
    budgets: dict = field(default_factory=dict)  # app: (fewest Ready pods, minAvailable)
    showings: list = field(default_factory=list)  # of the untidy apps
    promises: dict = field(default_factory=dict)  # pool: the fields it must have, or None if it must be gone


def _items(box, partition, after="!"):
    pages = (box.aws("dynamodb").get_paginator("query")).paginate(
        TableName=box.outputs["TableName"],
        KeyConditionExpression="pk = :pk AND sk > :after",
        ExpressionAttributeValues={":pk": {"S": partition}, ":after": {"S": after}},
        ConsistentRead=True,
    )
    return list(pages.search("Items[]"))


def stored_operations(box, after="!"):
    return {item["sk"]["S"]: json.loads(item["doc"]["S"]) for item in _items(box, "OPERATIONS#demo", after)}


def stored_pools(box):
    pools = [json.loads(item["doc"]["S"]) for item in _items(box, "CLUSTER#demo", "POOL#")]
    return {pool["spec"]["name"]: pool for pool in pools}


def _launch_templates(ec2):
    def latest(name):
        versions = ec2.describe_launch_template_versions(LaunchTemplateName=name, Versions=["$Latest"])
        return versions["LaunchTemplateVersions"][0]["LaunchTemplateData"]

    names = [template["LaunchTemplateName"] for template in ec2.describe_launch_templates()["LaunchTemplates"]]
    return {name: latest(name) for name in names if not name.startswith("eks-")}  # EKS keeps copies of its own


def _running_executions(states):
    return [
        execution["executionArn"]
        for machine in states.list_state_machines()["stateMachines"]
        for execution in states.list_executions(stateMachineArn=machine["stateMachineArn"], statusFilter="RUNNING")[
            "executions"
        ]
    ]


def read_world(box, after, **told):
    """Of the operations, only those whose id sorts after `after`."""
    account = box.outputs["CreateNodePoolStateMachineArn"].split(":")[4]
    slots = _items(box, f"SLOTS#{account}#{box.info['region']}")
    groups = box.aws("autoscaling").describe_auto_scaling_groups()["AutoScalingGroups"]
    nodes = box.kube.call("GET", "/api/v1/nodes")["items"]
    pools = stored_pools(box)
    refs = [ref for pool in pools.values() for ref in [pool.get("stack"), *pool["leftovers"]] if ref]
    stack_of = {ref["group"]: ref["name"] for ref in refs if "group" in ref}

    def by_name(path):
        return {found["metadata"]["name"]: found for found in box.kube.call("GET", path)["items"]}

    return World(
        pools=pools,
        node_pools=by_name(NODE_POOLS),
        node_classes=by_name(NODE_CLASSES),
        claims=list(by_name(NODE_CLAIMS).values()),
        pods=by_name(path_of("pods")),
        jobs=by_name(path_of("jobs")),
        operations=stored_operations(box, after),
        slots={holder for item in slots for holder in item.get("holders", {}).get("SS", [])},
        stacks={stack["StackName"]: stack for stack in box.pool_stacks()},
        groups={stack_of.get(name := group["AutoScalingGroupName"], name): group for group in groups},
        templates=_launch_templates(box.aws("ec2")),
        instances=box.instances(),
        executions=_running_executions(box.aws("stepfunctions")),
        nodes={node["spec"]["providerID"].rpartition("/")[2]: node for node in nodes},
        **told,
    )
