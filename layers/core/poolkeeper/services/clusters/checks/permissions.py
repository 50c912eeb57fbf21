"""Whether the roles in a cluster's account can do their work. Reads are tried; changes are only simulated."""

from poolkeeper.aws.sessions import ACCESS_TAG
from poolkeeper.domain.cluster.address import ClusterAddress
from poolkeeper.domain.cluster.checks import Verdict, failed, passed, warning
from poolkeeper.domain.names import CLUSTER_TAG
from poolkeeper.services.context import Context


def check_permissions(context: Context, at: ClusterAddress) -> Verdict:
    aws, stack_role = context.aws_in(at.region, at.role_arn), context.stack_role(at.role_arn)
    template = "templates/target-account.yaml" if at.role_arn else "template.yaml"
    mend = f"Deploy this release's {template} in account {at.account}"
    allow = f"{mend}, and see that no permissions boundary or organisation's policy denies these"
    if reads := aws.permissions.denied_reads():
        return failed(f"{at.role_arn or 'the function'} is denied {', '.join(reads)}", allow)
    if not (trusted := aws.permissions.trusts_service(stack_role, "cloudformation")):
        cause = "does not exist" if trusted is None else "does not trust CloudFormation"
        return failed(f"the service role {stack_role} {cause}", mend)
    boundary = context.settings.role_rules(at.account).boundary_arn
    if boundary and not aws.permissions.policy_exists(boundary):
        return failed(f"the permissions boundary {boundary} does not exist", "Create it; every role of ours needs it")

    known = {
        "aws:RequestedRegion": at.region,
        f"aws:PrincipalTag/{ACCESS_TAG}": "write",
        f"aws:RequestTag/{CLUSTER_TAG}": at.eks_name,
        f"aws:ResourceTag/{CLUSTER_TAG}": at.eks_name,
    }
    denials = [
        (role, denial)
        for role, needs in _needs(context, at).items()
        for denial in aws.permissions.simulated_denials(role, needs, known)
    ]
    if denials:
        listed = "; ".join(f"{role.rpartition('/')[2]} is denied {denial.action}" for role, denial in denials)
        return (failed if any(denial.certain for _, denial in denials) else warning)(
            f"IAM's simulator says: {listed}", allow
        )
    return passed("the reads that were tried succeed, and IAM's simulator denies none of the main changes")


def _needs(context: Context, at: ClusterAddress) -> dict[str, dict[str, list[str]]]:
    """For each role, the actions on each resource."""

    def arn(service: str, resource: str) -> str:
        region = "" if service == "iam" else at.region
        return f"arn:{context.settings.partition}:{service}:{region}:{at.account}:{resource}"

    stack_role = context.stack_role(at.role_arn)
    group = arn("autoscaling", "autoScalingGroup:0:autoScalingGroupName/poolkeeper-check")
    needs = {
        stack_role: {
            group: ["autoscaling:CreateAutoScalingGroup", "autoscaling:DeleteAutoScalingGroup"],
            arn("ec2", "launch-template/lt-0"): ["ec2:CreateLaunchTemplate"],
            arn("eks", f"cluster/{at.eks_name}"): ["eks:CreateAccessEntry"],
            arn("iam", f"role{context.settings.role_path}poolkeeper-cluster-check"): ["iam:CreateRole"],
        }
    }
    if at.role_arn:
        needs[at.role_arn] = {
            arn("cloudformation", "stack/poolkeeper-check/0"): [
                "cloudformation:CreateStack",
                "cloudformation:DeleteStack",
            ],
            group: ["autoscaling:SetDesiredCapacity", "autoscaling:TerminateInstanceInAutoScalingGroup"],
            stack_role: ["iam:PassRole"],
        }
    return needs
