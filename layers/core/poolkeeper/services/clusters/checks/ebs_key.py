"""Whether nodes can have volumes under the account's default EBS key. If not, they end just after their launch."""

from poolkeeper.aws.ebs_keys import CustomerKey
from poolkeeper.aws.errors import AwsError, code_of, is_denial, message_of
from poolkeeper.aws.key_policy import LAUNCH_OPERATIONS, KeyPolicy
from poolkeeper.domain.cluster.address import ClusterAddress
from poolkeeper.domain.cluster.checks import Verdict, failed, passed, warning
from poolkeeper.services.clusters.checks.linked_roles import AUTO_SCALING
from poolkeeper.services.context import Context


def check_ebs_key(context: Context, at: ClusterAddress) -> Verdict:
    aws = context.aws_in(at.region, at.role_arn)
    ours, scaling = context.launch_role(at.role_arn), AUTO_SCALING.arn(context.settings.partition, at.account)

    def grants(key_id: str, roles: list[str]) -> str:
        operations = " ".join(LAUNCH_OPERATIONS)
        commands = [
            f"`aws kms create-grant --region {at.region} --key-id {key_id} --grantee-principal {role} "
            f"--operations {operations}`"
            for role in roles
        ]
        # KMS refuses a grant to a role that does not exist.
        first = (
            [AUTO_SCALING.command] if scaling in roles and not aws.permissions.role_exists(AUTO_SCALING.name) else []
        )
        return " and ".join([*first, *commands])

    key_id = aws.ebs_keys.default_key_id()
    try:
        if not key_id or not (key := aws.ebs_keys.customer_key(key_id)):
            return passed("the default EBS key is AWS's own, which the whole account may use")
        if key.state != "Enabled":
            return _unusable(key, at)
        policy = aws.ebs_keys.policy(key)
    except AwsError as error:
        if code_of(error) == "NotFoundException":
            return failed(f"the default EBS key {key_id} does not exist", f"Go back to AWS's key: {_reset(at)}")
        if not is_denial(error):
            raise
        return warning(
            f"the default EBS key {key_id} is a customer's, and who may use it cannot be read: {message_of(error)}",
            f"Unless its policy admits both roles already, run {grants(key_id or '', [ours, scaling])}",
        )
    answers = {ours: policy.admits(ours, has_own_rights=True), scaling: policy.admits(scaling, has_own_rights=False)}
    if not (unadmitted := [role for role, admitted in answers.items() if not admitted]):
        return passed(f"the default EBS key {key.arn} admits the role that launches nodes, and Auto Scaling's")
    return _not_admitted(key, policy, answers, grants(key.arn, unadmitted))


def _not_admitted(key: CustomerKey, policy: KeyPolicy, answers: dict[str, bool | None], grants: str) -> Verdict:
    ending = "so nodes would end just after their launch"
    if denied := [role for role in answers if policy.denies(role)]:
        which = f"--region {key.arn.split(':')[3]} --key-id {key.arn} --policy-name default"
        return failed(
            f"the policy of the default EBS key {key.arn} denies {' and '.join(denied)}, {ending}",
            f"Take them out of the Deny: `aws kms get-key-policy {which} --query Policy --output text > policy.json`, "
            f"edit it, and `aws kms put-key-policy {which} --policy file://policy.json`",
        )
    if refused := [role for role, admitted in answers.items() if admitted is False]:
        message = f"the default EBS key {key.arn} does not admit {' or '.join(refused)}, {ending}"
        return failed(message, f"Change the key's policy, or run {grants}")
    doubted = " and ".join(role for role, admitted in answers.items() if admitted is None)
    message = f"whether the default EBS key {key.arn} admits {doubted} depends on conditions that cannot be judged here"
    return warning(message, f"If nodes end just after their launch, change the key's policy, or run {grants}")


def _unusable(key: CustomerKey, at: ClusterAddress) -> Verdict:
    steps = {"Disabled": ["enable-key"], "PendingDeletion": ["cancel-key-deletion", "enable-key"]}.get(key.state, [])
    restore = " and ".join(f"`aws kms {step} --region {at.region} --key-id {key.arn}`" for step in steps)
    remedy = f"Run {restore}, or go back to AWS's key" if restore else "Make it usable, or go back to AWS's key"
    return failed(f"the default EBS key {key.arn} is {key.state}", f"{remedy}: {_reset(at)}")


def _reset(at: ClusterAddress) -> str:
    return f"`aws ec2 reset-ebs-default-kms-key-id --region {at.region}`"
