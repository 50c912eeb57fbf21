"""What a pool's stacks are built on: the cluster, and the identities that outlive the pool's groups."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from poolkeeper.domain.pool.facts import ControlPlane
from poolkeeper.domain.pool.files import FileStore
from poolkeeper.domain.pool.spec import PoolSpec
from poolkeeper.stacks.iam import RoleRules


@dataclass(frozen=True)
class ClusterFoundation:
    cluster: str
    control_plane: ControlPlane
    # Those that the cluster's pools of this kind share.
    instance_profile_arn: str
    node_role_arn: str = ""
    rules: RoleRules = field(default_factory=RoleRules)
    files: FileStore | None = None
    own: Mapping[str, str] = field(default_factory=dict)  # the outputs of the pool's identity stack

    @property
    def partition(self) -> str:
        return self.control_plane.arn.split(":")[1]

    @property
    def region(self) -> str:
        return self.control_plane.arn.split(":")[3]

    def role_for(self, spec: PoolSpec) -> str:
        return spec.node_role_arn or (self.own["NodeRoleArn"] if spec.own_role else self.node_role_arn)

    def profile_for(self, spec: PoolSpec) -> str:
        if spec.own_role:
            return self.own["InstanceProfileArn"]
        return spec.instance_profile_arn or self.instance_profile_arn

    def security_groups_for(self, spec: PoolSpec) -> list[str]:
        own = [self.own["SecurityGroupId"]] if spec.own_security_group else []
        tagged = spec.node_security_group or self.control_plane.security_group_id
        return list(dict.fromkeys([tagged, *spec.security_groups, *own]))
