"""What a pool's stacks are built on: what the pools of its kind share in a cluster, and its own identity."""

from dataclasses import replace

from poolkeeper.domain.cluster.records import Cluster
from poolkeeper.domain.pool.facts import ControlPlane
from poolkeeper.domain.pool.kinds import Kind
from poolkeeper.domain.pool.spec import PoolSpec
from poolkeeper.services.context import Context
from poolkeeper.services.execution.run import PoolRun
from poolkeeper.stacks.foundation import ClusterFoundation


def foundation_of(run: PoolRun, spec: PoolSpec) -> ClusterFoundation:
    ref = run.operation.work.identity_stack
    stack = run.aws.stacks.describe(ref.id or ref.name) if ref else None
    foundation = shared_foundation(run.context, run.cluster, run.control_plane, spec.kind)
    return replace(foundation, own=stack.outputs) if stack else foundation


def shared_foundation(context: Context, cluster: Cluster, plane: ControlPlane, kind: Kind) -> ClusterFoundation:
    assert cluster.identity
    role, profile = cluster.identity.shared_by(kind)
    rules = context.settings.role_rules(cluster.account)
    return ClusterFoundation(cluster.name, plane, profile, role, rules, cluster.identity.files)
