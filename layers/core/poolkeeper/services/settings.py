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
    observe_seconds: int
    notification_topic_arn: str = ""
    schedule_function_arn: str = ""
    schedule_role_arn: str = ""
    schedule_queue_arn: str = ""
    external_id: str = ""
    account_access: str = "read"
    permissions_boundary: str = ""
    node_boundary_arn: str = ""
    control_plane_boundary_arn: str = ""
    launch_role_arn: str = ""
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
        pairs = (tag.partition("=") for tag in self.role_tags)
        boundary = self._boundary(account, "poolkeeper-nodes", self.node_boundary_arn)
        return RoleRules(self.role_path, boundary, {key: value for key, _, value in pairs})

    def workload_rules(self, account: str) -> RoleRules:
        boundary = f"arn:{self.partition}:iam::{account}:policy/{self.workload_boundary}"
        return replace(self.role_rules(account), boundary_arn=boundary)

    def control_plane_rules(self, account: str) -> RoleRules:
        boundary = self._boundary(account, "poolkeeper-control-planes", self.control_plane_boundary_arn)
        return replace(self.role_rules(account), boundary_arn=boundary)

    def _boundary(self, account: str, path: str, at_home: str) -> str:
        """The customer's boundary, or else ours, which a target account's template names after the deployment."""
        if at_home and account == self.account:
            return at_home
        name = self.permissions_boundary or f"{path}/{path}-{self.deployment}"
        return f"arn:{self.partition}:iam::{account}:policy/{name}"
