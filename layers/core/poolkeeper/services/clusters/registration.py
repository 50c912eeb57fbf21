"""Registering a cluster, and forgetting one."""

from poolkeeper.aws.sessions import RoleRefused
from poolkeeper.domain.cluster.address import ClusterAddress
from poolkeeper.domain.cluster.protection import refuse_to_delete_cluster
from poolkeeper.domain.cluster.records import Cluster, StackRef
from poolkeeper.domain.document.document import REGISTRATION_FIELDS
from poolkeeper.domain.errors import Conflict, Finding, Invalid, Violation
from poolkeeper.domain.names import cluster_stack_name
from poolkeeper.domain.operation.cluster import Registration
from poolkeeper.domain.parsing import parse, under
from poolkeeper.domain.plan.plan import Change, Plan, plan_id
from poolkeeper.domain.pool.facts import ControlPlane
from poolkeeper.domain.pool.requests import ClusterDefaults, RegisterRequest
from poolkeeper.domain.resolve.field_rules import check_fields, first
from poolkeeper.domain.resolve.pool import check_defaults
from poolkeeper.domain.resolve.resolution import ResolveContext
from poolkeeper.domain.syntax import check_name
from poolkeeper.services.clusters.obstacles import (
    Obstacle,
    address_of,
    in_address,
    in_authentication,
    in_cluster,
    in_network,
    refused_role,
)
from poolkeeper.services.context import Context
from poolkeeper.services.planning.drafts import ClusterDraft, Intake


def draft_registration(intake: Intake) -> ClusterDraft:
    context, request, now, name = intake.context, intake.request, intake.now, intake.request.cluster
    if complaint := check_name(name):
        raise Invalid.of("cluster", f"the name {complaint}")
    asked = parse(RegisterRequest, request.body)
    earlier = context.store.cluster(name)
    at = address_of(context.settings, name, asked.region, request.body, earlier)
    defaults = asked.defaults or (earlier.defaults if earlier else ClusterDefaults())
    if wrong := in_address(context, at):
        raise Invalid(_violations(wrong))
    aws = context.aws_in(at.region, at.role_arn)
    try:
        plane = aws.eks.describe(at.eks_name)
    except RoleRefused as error:
        raise Invalid(_violations([refused_role(context.settings, at, error)]), "ClusterUnusable") from error
    obstacles, blockers = _obstacles(context, at, plane, earlier)
    violations = under("defaults", check_fields(defaults)) + _violations(obstacles)
    has_keys = bool(earlier and earlier.encrypted_files)
    if has_keys and asked.encrypted_files is False:
        message = "cannot be turned off: pools' files may depend on the keys. Leave it out"
        violations.append(Violation(field="encryptedFiles", message=message))
    if plane and asked.defaults and not violations:
        around = ResolveContext(asked.region, plane, defaults, aws.catalog())
        violations = under("defaults", check_defaults(around))
    if violations or not plane:
        raise Invalid(violations, "ClusterUnusable")

    successor_first = asked.successor_first
    if successor_first is None:
        successor_first = earlier.successor_first if earlier else True
    stack = StackRef(name=cluster_stack_name(context.settings.deployment, name, at.eks_name))
    cluster = Cluster(
        name=name,
        eks_name=at.eks_name,
        account=plane.arn.split(":")[4],
        region=at.region,
        role_arn=at.role_arn,
        relay_function_arn=at.relay_arn,
        encrypted_files=has_keys or bool(asked.encrypted_files),
        successor_first=successor_first,
        deletion_protection=first(asked.deletion_protection, earlier and earlier.deletion_protection, default=False),
        labels=first(asked.labels, earlier and earlier.labels, default={}),
        maintenance_windows=first(asked.maintenance_windows, earlier and earlier.maintenance_windows, default=[]),
        kubernetes_version=plane.version,
        defaults=defaults,
        stack=stack,
        status="CREATING",
        created_at=now,
        updated_at=now,
    )
    if earlier:
        if not request.dry_run:
            _refuse_if_busy(earlier, request.parent)
        if (earlier.eks_name, earlier.region, earlier.account) != (at.eks_name, at.region, cluster.account):
            where = f"{earlier.eks_name} in {earlier.region} of account {earlier.account}"
            raise Conflict("ClusterExists", f"The name {name} stands for {where}. Forget it, or use another name.")
        cluster.version, cluster.created_at = earlier.version, earlier.created_at
        cluster.identity, cluster.stack, cluster.owes_admin = earlier.identity, earlier.stack, earlier.owes_admin
        cluster.apply_id, cluster.extra_stacks, cluster.applied = (
            earlier.apply_id,
            earlier.extra_stacks,
            earlier.applied,
        )
        cluster.status = "UPDATING" if earlier.identity else "CREATING"
    steps = [
        "Deploy the cluster's stack: the node role, the access role and their access entries",
        "If the poolkeeper ClusterRole is missing, borrow cluster admin, install it and give admin back",
        "Likewise install the policy that confines patches of pods and, once it is enforced, the right to patch them"
        if successor_first
        else "Likewise remove the right to patch pods and then its policy, if they are there",
    ]
    if cluster.encrypted_files and not has_keys:
        steps.append("Make the two KMS keys that encrypted files need")
    of_fleet = cluster.labels, [window.wire() for window in cluster.maintenance_windows]
    switches = not successor_first and "evict first", cluster.deletion_protection and "protected"
    given = filter(None, [at.role_arn, at.relay_arn, cluster.encrypted_files, *switches, *of_fleet])
    plan = Plan(id=plan_id("register", plane.arn, defaults.wire(), *given), steps=steps, blockers=blockers)
    plan.changes = _changes(earlier, cluster) if earlier else []
    return ClusterDraft(intake.id, "register", plan, cluster, Registration)


def _changes(earlier: Cluster, cluster: Cluster) -> list[Change]:
    before, after = earlier.wire(), cluster.wire()
    return [
        Change(field=name, before=before.get(name), after=after.get(name), effect="in-place")
        for name in REGISTRATION_FIELDS
        if before.get(name) != after.get(name)
    ]


def forget_cluster(context: Context, name: str) -> None:
    if check_name(name) or not (cluster := context.store.cluster(name)):
        return
    refuse_to_delete_cluster(cluster)
    _refuse_if_busy(cluster)
    _refuse_if_it_has_pools(context, name)
    # Admission checks this status in its transaction, so no pool can appear after the second look.
    status, cluster.status = cluster.status, "DELETING"
    context.store.commit(cluster)
    try:
        _refuse_if_it_has_pools(context, name)
    except Conflict:
        cluster.status = status
        context.store.commit(cluster)
        raise
    context.store.commit(delete=[cluster], also=[context.store.disown_stack(cluster, cluster.stack.name)])


def _refuse_if_busy(cluster: Cluster, parent: str | None = None) -> None:
    if holder := cluster.operation_id or (cluster.apply_id != parent and cluster.apply_id):
        raise Conflict("OperationInProgress", f"Cluster {cluster.name} is held by operation {holder}.")


def _refuse_if_it_has_pools(context: Context, name: str) -> None:
    if pools := context.store.pools(name, None, 10).found:
        names = ", ".join(pool.name for pool in pools)
        raise Conflict("ClusterHasNodePools", f"Cluster {name} still has pools ({names}). Delete them first.")


def _obstacles(
    context: Context, at: ClusterAddress, plane: ControlPlane | None, earlier: Cluster | None
) -> tuple[list[Obstacle], list[Finding]]:
    """What refuses the request, and what may pass while it runs."""
    unusable = in_cluster(at, plane)
    found = list(filter(None, [in_authentication(at, plane) if plane else None, unusable]))
    if unusable or not plane or not (network := in_network(context, at, plane)):
        return found, []
    # A new way must be seen to work, because pools would take it at once.
    same_way = at.relay_arn == (earlier.relay_function_arn if earlier else None)
    if same_way and (at.relay_arn or plane.public_endpoint):
        return found, [Finding(code="ClusterUnreachable", message=str(network))]
    return [*found, network], []


def _violations(obstacles: list[Obstacle]) -> list[Violation]:
    return [Violation(field=obstacle.field, message=str(obstacle)) for obstacle in obstacles]
