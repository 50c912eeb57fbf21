"""Whether the account has the service-linked roles that pools need, or lets Poolkeeper's first use create them."""

from dataclasses import dataclass

from poolkeeper.aws.sessions import ACCESS_TAG
from poolkeeper.domain.cluster.address import ClusterAddress
from poolkeeper.domain.cluster.checks import Verdict, failed, passed, warning
from poolkeeper.services.context import Context


@dataclass(frozen=True)
class LinkedRole:
    name: str
    service: str

    def arn(self, partition: str, account: str) -> str:
        return f"arn:{partition}:iam::{account}:role/aws-service-role/{self.service}/{self.name}"

    @property
    def command(self) -> str:
        return f"`aws iam create-service-linked-role --aws-service-name {self.service}`"


AUTO_SCALING = LinkedRole("AWSServiceRoleForAutoScaling", "autoscaling.amazonaws.com")
_NODE_GROUPS = LinkedRole("AWSServiceRoleForAmazonEKSNodegroup", "eks-nodegroup.amazonaws.com")
_SPOT = LinkedRole("AWSServiceRoleForEC2Spot", "spot.amazonaws.com")
_NEEDED_FOR = {AUTO_SCALING: "self-managed and managed pools", _NODE_GROUPS: "managed pools", _SPOT: "Spot pools"}


def check_linked_roles(context: Context, at: ClusterAddress) -> Verdict:
    permissions = context.aws_in(at.region, at.role_arn).permissions
    if not (missing := [role for role in _NEEDED_FOR if not permissions.role_exists(role.name)]):
        return passed("the service-linked roles of Auto Scaling, managed node groups and Spot exist")
    denials = {}
    for role in missing:
        # A stack creates the roles of its groups, but Spot's is created by the first launch.
        creator = context.launch_role(at.role_arn) if role is _SPOT else context.stack_role(at.role_arn)
        needs = {role.arn(context.settings.partition, at.account): ["iam:CreateServiceLinkedRole"]}
        known = {"iam:AWSServiceName": role.service, f"aws:PrincipalTag/{ACCESS_TAG}": "write"}
        if denied := permissions.simulated_denials(creator, needs, known):
            denials[role] = denied[0]
    if denials:
        listed = "; ".join(f"{role.name}, for {_NEEDED_FOR[role]}" for role in denials)
        stops_every_group = AUTO_SCALING in denials and denials[AUTO_SCALING].certain
        return (failed if stops_every_group else warning)(
            f"the account lacks these, and IAM's simulator says that Poolkeeper may not create them: {listed}",
            f"In account {at.account}, run {' and '.join(role.command for role in denials)}",
        )
    message = f"the first pool that needs them creates {', '.join(role.name for role in missing)}"
    if _SPOT in missing:
        message += f". Karpenter usually may not, so before its first Spot pool run {_SPOT.command}"
    return passed(message)
