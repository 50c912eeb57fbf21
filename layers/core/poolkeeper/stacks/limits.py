"""What AWS would refuse only after a stack operation had begun."""

import json
from dataclasses import replace

from poolkeeper.domain import limits
from poolkeeper.domain.errors import Complaints, Violation, violations_of
from poolkeeper.domain.pool.spec import PoolSpec
from poolkeeper.domain.resolve.room_rules import too_many_tags, too_much_user_data
from poolkeeper.stacks.foundation import ClusterFoundation
from poolkeeper.stacks.launch import user_data
from poolkeeper.stacks.pool import pool_template
from poolkeeper.stacks.tags import group_tags, instance_tags
from poolkeeper.stacks.template import body_of

# The identity stack may not exist yet; these are as long as its outputs can be.
_OWN = {"NodeRoleArn": "x" * 640, "InstanceProfileArn": "x" * 700, "SecurityGroupId": "sg-" + "0" * 17}


def check_limits(spec: PoolSpec, foundation: ClusterFoundation) -> list[Violation]:
    return violations_of(_complaints(spec, replace(foundation, own=_OWN)))


def _complaints(spec: PoolSpec, foundation: ClusterFoundation) -> Complaints:
    grouped, eks_name = spec.traits.has_stack, foundation.control_plane.name
    on_group = group_tags(spec, foundation.cluster, eks_name) if grouped else {}
    count = max(len(on_group), len(instance_tags(spec, foundation.cluster, eks_name))) + spec.traits.tags_added_by_owner
    if count > limits.TAGS_PER_RESOURCE:
        is_for_autoscaler = grouped and spec.autoscaling.enabled and not spec.autoscaling.built_in
        yield "tags", too_many_tags(count - len(spec.tags), is_for_autoscaler)
    for key in on_group:
        if len(key) > 128:
            field = "taints" if "/node-template/taint/" in key else "labels"
            yield field, f"Cluster Autoscaler needs the tag {key}, but a tag's key ends at 128 characters"
    if len(foundation.security_groups_for(spec)) > limits.GROUPS_PER_INTERFACE:
        yield "securityGroups", f"EC2 allows {limits.GROUPS_PER_INTERFACE}, with the cluster's and the pool's own"
    if complaint := _user_data(spec, foundation):
        yield complaint
    elif grouped and (size := _template_bytes(spec, foundation)) > limits.TEMPLATE_BYTES:
        yield "tags", f"they make a template of {size} bytes; CloudFormation allows {limits.TEMPLATE_BYTES}"
    elif (size := len(json.dumps(spec.wire()))) > limits.SPEC_BYTES:
        yield _largest(spec, *spec.wire()), f"the pool takes {size} bytes to store; the limit is {limits.SPEC_BYTES}"


def _user_data(spec: PoolSpec, foundation: ClusterFoundation) -> tuple[str, str] | None:
    size = len(user_data(spec, foundation))
    if spec.traits.provisions_for_pods:  # Karpenter adds the labels, its own among them, and a MIME part
        size += len(json.dumps(spec.labels)) + 1024
    if size <= limits.USER_DATA_BYTES:
        return None
    field = _largest(spec, "labels", "taints", "preBootstrapCommands", "bottlerocketSettings", "kubelet")
    return field, too_much_user_data(field, f"with the pool's other settings they make {size}")


def _template_bytes(spec: PoolSpec, foundation: ClusterFoundation) -> int:
    """A managed group's template is about as large as a self-managed one's."""
    widest = limits.NODES_PER_POOL, 2 * limits.NODES_PER_POOL
    return len(body_of(pool_template("x" * 128, spec, widest, foundation, "x" * 64)))


def _largest(spec: PoolSpec, *names: str) -> str:
    fields = spec.wire()
    return max(names, key=lambda name: len(json.dumps(fields.get(name))))
