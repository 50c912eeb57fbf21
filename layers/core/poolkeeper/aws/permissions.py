"""What a session or a role may do, found out without changing anything."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from botocore.exceptions import ClientError

from poolkeeper.aws.clients import Adapter, paged
from poolkeeper.aws.errors import is_denial, is_retryable, tolerating

# The action, and a cheap call of it. That the thing is not found is as good an answer as any.
_READS: tuple[tuple[str, str, dict[str, Any]], ...] = (
    ("autoscaling:DescribeAutoScalingGroups", "describe_auto_scaling_groups", {"MaxRecords": 1}),
    ("cloudformation:DescribeStacks", "describe_stacks", {"StackName": "poolkeeper-check"}),
    ("ec2:DescribeInstances", "describe_instances", {"MaxResults": 5}),
    ("ec2:DescribeSubnets", "describe_subnets", {"MaxResults": 5}),
    ("ssm:GetParameter", "get_parameter", {"Name": "/aws/service/eks/optimized-ami/check"}),
)


@dataclass(frozen=True)
class Denial:
    action: str
    certain: bool


class Permissions(Adapter):
    def denied_reads(self) -> list[str]:
        denied = []
        for action, method, parameters in _READS:
            try:
                getattr(self._clients.get(action.partition(":")[0]), method)(**parameters)
            except ClientError as error:
                if is_retryable(error):
                    raise
                if is_denial(error):
                    denied.append(action)
        return denied

    def trusts_service(self, role_arn: str, service: str) -> bool | None:
        """None if there is no such role."""
        with tolerating("NoSuchEntity"):
            role = self._iam.get_role(RoleName=role_arn.rpartition("/")[2])["Role"]
            return f'"{service}.' in json.dumps(role["AssumeRolePolicyDocument"]) if role["Arn"] == role_arn else None
        return None

    def role_exists(self, name: str) -> bool:
        with tolerating("NoSuchEntity"):
            self._iam.get_role(RoleName=name)
            return True
        return False

    def policy_exists(self, arn: str) -> bool:
        with tolerating("NoSuchEntity"):
            self._iam.get_policy(PolicyArn=arn)
            return True
        return False

    def simulated_denials(
        self, role_arn: str, needs: Mapping[str, Sequence[str]], context: Mapping[str, str]
    ) -> list[Denial]:
        """`needs` has the actions for each resource. A grant that hangs on a key that we did not give counts as one."""
        entries = [
            {"ContextKeyName": k, "ContextKeyValues": [v], "ContextKeyType": "string"} for k, v in context.items()
        ]
        denials, caller = [], {"PolicySourceArn": role_arn, "ContextEntries": entries}
        for resource, actions in needs.items():
            asked = {"ActionNames": list(actions), "ResourceArns": [resource], **caller}
            for result in paged(self._iam, "simulate_principal_policy", "EvaluationResults", **asked):
                parts = [result, *result.get("ResourceSpecificResults", [])]
                by_organization = not result.get("OrganizationsDecisionDetail", {}).get("AllowedByOrganizations", True)
                undecided = any(part.get("MissingContextValues") for part in parts)
                decision = result["EvalDecision"]
                if decision != "allowed" and (decision == "explicitDeny" or by_organization or not undecided):
                    # The simulator misjudges an organisation's policies that have conditions.
                    denials.append(Denial(result["EvalActionName"], certain=not (undecided or by_organization)))
        return denials
