"""A deployment's settings. Each is the environment variable of the same name in capitals."""

from dataclasses import replace
from typing import Annotated

from pydantic import BaseModel, BeforeValidator

from poolkeeper.stacks.iam import RoleRules

_Listed = Annotated[tuple[str, ...], BeforeValidator(lambda text: [*filter(None, map(str.strip, text.split(",")))])]


class Settings(BaseModel, frozen=True):
    aws_region: str
    deployment: str
    table_name: str
    event_bus_name: str
    state_machine_prefix: str
    function_roles: str
    stack_role_arn: str
    node_poll_seconds: int
    boot_poll_seconds: int
    stack_poll_seconds: int
    change_set_poll_seconds: int
    abort_grace_seconds: int
    sweep_age_seconds: int
    max_stack_operations: int
    retention_days: int
    notification_topic_arn: str = ""
    schedule_function_arn: str = ""
    schedule_role_arn: str = ""
    schedule_queue_arn: str = ""
    external_id: str = ""
    account_access: str = "read"
    permissions_boundary: str = ""
    node_boundary_arn: str = ""
    role_path: str = "/poolkeeper-clusters/"
    role_tags: _Listed = ()
    allowed_node_roles: _Listed = ()
    allowed_node_policies: _Listed = ()
    adoptable_groups: _Listed = ()
    manage_clusters: bool = True
    decommission_clusters: bool = False
    document_rights: str = "none"
    workload_boundary: str = ""
    allowed_workload_roles: _Listed = ()

    @property
    def partition(self) -> str:
        return self.state_machine_prefix.split(":")[1]

    @property
    def account(self) -> str:
        return self.state_machine_prefix.split(":")[4]

    def role_rules(self, account: str) -> RoleRules:
        """Every role has a boundary, or making roles would be a way to any right."""
        name = self.permissions_boundary or f"poolkeeper-nodes/poolkeeper-nodes-{self.deployment}"
        at_home = self.node_boundary_arn if account == self.account else ""
        boundary = at_home or f"arn:{self.partition}:iam::{account}:policy/{name}"
        pairs = (tag.partition("=") for tag in self.role_tags)
        return RoleRules(self.role_path, boundary, {key: value for key, _, value in pairs})

    def workload_rules(self, account: str) -> RoleRules:
        boundary = f"arn:{self.partition}:iam::{account}:policy/{self.workload_boundary}"
        return replace(self.role_rules(account), boundary_arn=boundary)

    def control_plane_rules(self, account: str) -> RoleRules:
        """Our own boundary is for nodes. Without the customer's, the role is bounded by the one policy that it has."""
        rules, own_policy = self.role_rules(account), f"arn:{self.partition}:iam::aws:policy/AmazonEKSClusterPolicy"
        return rules if self.permissions_boundary else replace(rules, boundary_arn=own_policy)
