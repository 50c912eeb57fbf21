"""A node group's health issues, from what has become of its resources."""

from collections.abc import Iterator

from poolkeeper_sandbox.clusters.managed.nodegroup import Nodegroup, issue
from poolkeeper_sandbox.compute.calls import Document
from poolkeeper_sandbox.compute.ec2.network import backend
from poolkeeper_sandbox.compute.roles import find_role
from poolkeeper_sandbox.compute.scaling import purchasing
from poolkeeper_sandbox.compute.scaling.groups import Group

# With any other issue, a group cannot be updated.
PASSING = ("AsgInstanceLaunchFailures", "InstanceLimitExceeded", "InsufficientFreeAddresses", "ClusterUnreachable")


def issues(nodegroup: Nodegroup, group: Group) -> Iterator[Document]:
    if group.deleting:
        yield issue("AutoScalingGroupNotFound", f"AutoScalingGroup {group.name} not found.", group.name)
        return
    ec2, role = backend(nodegroup.place), nodegroup.settings["nodeRole"]
    used = purchasing.specification(group.settings)
    if nodegroup.template_id not in ec2.launch_templates:
        problem = "We couldn't find the Amazon EC2 launch template for your managed node group."
        yield issue("Ec2LaunchTemplateNotFound", problem, str(nodegroup.template_id))
    elif (used["LaunchTemplateId"], used["Version"]) != (nodegroup.template_id, str(nodegroup.template_version)):
        problem = "The Auto Scaling group's launch template version does not match the one that Amazon EKS created."
        yield issue("Ec2LaunchTemplateVersionMismatch", problem, used["LaunchTemplateId"])
    if set(group.zones) != set(nodegroup.settings["subnets"]):
        problem = f"The Amazon AutoScalingGroup {group.name} has subnets which are not expected by Amazon EKS."
        yield issue("AutoScalingGroupInvalidConfiguration", problem, group.name)
    if find_role(role) is None:
        yield issue("IamNodeRoleNotFound", "We couldn't find the IAM role for your managed node group.", role)
    elif nodegroup.cluster.entry_for(role) is None:
        yield issue("AccessDenied", "Your worker nodes do not have access to the cluster.", role)
    if group.failed_launches and len(group.capacity) < group.desired:
        cause = next((activity.message or "" for activity in group.activities if activity.status == "Failed"), "")
        code = "InsufficientFreeAddresses" if "free addresses" in cause else "AsgInstanceLaunchFailures"
        yield issue(code, f"Could not launch instances. {cause}", group.name)
