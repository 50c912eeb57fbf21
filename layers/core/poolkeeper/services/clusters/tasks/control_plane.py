"""Creating, changing and removing the control plane that a document asks for."""

from typing import Any

from poolkeeper.aws.cloudformation import Stack
from poolkeeper.domain.cluster.control_plane import ControlPlaneInput, check_control_plane, check_version
from poolkeeper.domain.cluster.records import Cluster, StackRef
from poolkeeper.domain.errors import Finding, Invalid, OperationFailed, Violation, some_of
from poolkeeper.domain.parsing import Document
from poolkeeper.domain.plan.plan import Change
from poolkeeper.domain.plan.tasks import Proposal
from poolkeeper.domain.pool.facts import ControlPlane
from poolkeeper.services.context import Context
from poolkeeper.services.execution.converge import NEVER_LIVED, StackWork
from poolkeeper.services.execution.run import Outcome, TaskRun
from poolkeeper.stacks import control_plane as stack_of

_DEFAULT_ZONES = 3


def own_stack(context: Context, cluster: Cluster) -> Stack | None:
    """Finds the control plane's stack by name, so that it is found even after the cluster was forgotten."""
    return context.aws(cluster).stacks.describe(stack_of.stack_name(cluster))


def is_yet_to_be_made(context: Context, cluster: Cluster) -> bool:
    """A stack whose creation failed is made again, and with it whatever cluster it got so far."""
    if not context.aws(cluster).eks.describe(cluster.eks_name):
        return True
    return not cluster.identity and bool((stack := own_stack(context, cluster)) and stack.status in NEVER_LIVED)


def propose_control_plane(
    context: Context, cluster: Cluster, plane: ControlPlane | None, asked: ControlPlaneInput, version: str | None
) -> Proposal | None:
    if not context.settings.manage_clusters:
        raise Invalid.of("controlPlane", "this deployment may not make clusters; set its parameter ManageClusters")
    stack, wanted = own_stack(context, cluster), asked.normalised()
    if plane and not stack:
        problem = f"EKS has a cluster {cluster.eks_name} that Poolkeeper did not create. Leave controlPlane out"
        raise Invalid.of("controlPlane", problem)
    deployed = context.aws(cluster).stacks.template(stack.id) if stack and stack.status not in NEVER_LIVED else None
    before = stack_of.applied_settings(deployed) if isinstance(deployed, dict) else None
    if stack and before and not plane and not stack.busy:
        raise Invalid.of("controlPlane", "its EKS cluster was deleted outside Poolkeeper. Decommission the rest first")
    violations = _settle_network(context, cluster, plane, wanted, before)
    violations += check_control_plane(wanted, before, bool(cluster.relay_function_arn))
    if not before:
        offered = context.aws(cluster).upgrades(cluster.eks_name).versions()
        version = version or max(offered, key=offered.__getitem__)
        if complaint := check_version(None, version, offered):
            violations.append(Violation(field="version", message=complaint))
    if violations:
        raise Invalid(violations)
    was, will = before.flat() if before else {}, wanted.flat()
    if before and isinstance(deployed, dict):
        # A role that an earlier release made lacks policies, and gets them although no setting has changed.
        rules = context.settings.control_plane_rules(cluster.account)
        was["role"] = stack_of.role_policies(deployed["Resources"][stack_of.ROLE])
        will["role"] = stack_of.role_policies(stack_of.cluster_role(cluster, wanted, context.settings.partition, rules))
    is_current = wanted == before and was.get("role") == will.get("role")
    if stack and is_current and not stack.busy and stack_of.PART in cluster.extra_stacks:
        return None
    changes = [
        Change(field=f"controlPlane.{name}", before=was.get(name), after=will.get(name), effect="in-place")
        for name in sorted(was | will)
        if was.get(name) != will.get(name)
    ]
    summary = "Change the control plane" if before else f"Create EKS cluster {cluster.eks_name} at {version}"
    payload = {"settings": wanted.wire(), "version": version or (plane.version if plane else "")}
    proposal = Proposal("control-plane", summary, payload, changes)
    if was.get("vpc.natGateways") not in (None, will.get("vpc.natGateways")):
        message = "Nodes in the other zones get new outbound addresses, and their open connections break."
        proposal.warnings.append(Finding(code="OutboundAddressesChange", message=message))
    return proposal


def work_control_plane(run: TaskRun, payload: Document) -> Outcome | None:
    cluster, settings = run.cluster, run.context.settings
    work = StackWork(run, ref := StackRef(name=stack_of.stack_name(cluster)), stack_of.PART)
    if work.stack and cluster.extra_stacks.get(stack_of.PART) != ref:
        cluster.extra_stacks[stack_of.PART] = ref
        run.save(cluster)
    is_dead = bool(work.stack and work.stack.status in (*NEVER_LIVED, "DELETE_FAILED"))
    version = (None if is_dead else stack_of.deployed_version(work.deployed)) or payload["version"]
    if not is_dead and _refused_for_its_version(run, work.stack, version):
        version = run.control_plane.version
        # The way back to the old template was refused for the same reason, and has nothing to undo on the cluster.
        if outcome := work.finish_rollback_without(stack_of.CLUSTER):
            return outcome
    asked, rules = ControlPlaneInput.model_validate(payload["settings"]), settings.control_plane_rules(cluster.account)
    goal = stack_of.control_plane_template(cluster, asked, version, settings.partition, rules)
    if is_dead and not work.was_made_with(goal):
        if cluster.identity:
            raise OperationFailed(f"Stack {ref.name} is half deleted. Run the decommission again.")
        return work.remove()
    step = goal if is_dead else stack_of.next_step(work.deployed, goal)
    if outcome := work.converge(step):
        return outcome
    cluster.applied.control_plane, cluster.kubernetes_version = asked, run.control_plane.version
    run.save(cluster)
    return None


def _refused_for_its_version(run: TaskRun, stack: Stack | None, version: str) -> bool:
    """Whether the last update failed because the template still has the version from before an upgrade.

    CloudFormation may compare Version with the last template or with the cluster, and each takes only the value that
    the other refuses. The template's is tried first, because a changed one can ask for a downgrade in a rollback.
    """
    if not stack or stack.status not in ("UPDATE_ROLLBACK_COMPLETE", "UPDATE_ROLLBACK_FAILED"):
        return False
    return version != run.control_plane.version and any(
        (event.resource, event.status) == (stack_of.CLUSTER, "UPDATE_FAILED") and "version" in event.reason.lower()
        for event in run.aws.stacks.last_operation(stack.id)
    )


def work_remove_control_plane(run: TaskRun, _: dict[str, Any]) -> Outcome | None:
    cluster, aws = run.cluster, run.aws
    work = StackWork(run, ref := StackRef(name=stack_of.stack_name(cluster)), stack_of.PART)
    if work.stack and not work.stack.busy and (plane := run.aws.eks.describe(cluster.eks_name)):
        if groups := sorted(aws.upgrades(cluster.eks_name).node_groups()):
            names = some_of(groups)
            raise OperationFailed(f"The cluster has node groups that are not ours: {names}. Delete them first.")
        # With one of these left, EKS would leave its security group behind, and the VPC could not go.
        for interface in aws.interfaces.leaked(plane.security_group_id):
            aws.interfaces.delete(interface)
    if outcome := work.remove():
        return outcome
    if run.aws.eks.describe(cluster.eks_name):
        raise OperationFailed(f"Stack {ref.name} is gone, but EKS still has cluster {cluster.eks_name}.")
    cluster.extra_stacks.pop(stack_of.PART, None)
    run.save(cluster, also=(run.context.store.disown_stack(cluster, ref.name),))
    return None


def _settle_network(
    context: Context,
    cluster: Cluster,
    plane: ControlPlane | None,
    wanted: ControlPlaneInput,
    before: ControlPlaneInput | None,
) -> list[Violation]:
    """Fills in a new VPC's zones, and checks the given subnets and security groups against EC2."""
    aws, found = context.aws(cluster), {}
    catalog, usable = aws.catalog(), aws.upgrades(cluster.eks_name).control_plane_zones()
    vpcs = {plane.vpc_id} if plane else set()
    if wanted.vpc:
        earlier = before.vpc.availability_zones if before and before.vpc else None
        zones = sorted(set(wanted.vpc.availability_zones or earlier or usable[:_DEFAULT_ZONES]))
        wanted.vpc.availability_zones = zones
        if zones != earlier and (len(zones) < 2 or not set(zones) <= set(usable)):
            found["vpc.availabilityZones"] = f"must be two or more of {', '.join(usable)}"
    elif wanted.subnet_ids:
        subnets = catalog.subnets(wanted.subnet_ids)
        zones = sorted({each.zone for each in subnets.values()})
        vpcs |= {each.vpc_id for each in subnets.values()}
        if missing := [each for each in wanted.subnet_ids if each not in subnets]:
            found["subnetIds"] = f"{some_of(missing)} cannot be found in {cluster.region}"
        elif len(vpcs) > 1 or len(zones) < 2 or not set(zones) <= set(usable):
            choices = ", ".join(usable)
            found["subnetIds"] = f"must be in one VPC, the cluster's if it exists, and in two or more of {choices}"
        elif plane and set(zones) != {each.zone for each in catalog.subnets(plane.subnet_ids).values()}:
            found["subnetIds"] = "must cover the same zones as the cluster's present subnets"
    homes = catalog.security_group_vpcs(wanted.security_group_ids or [])
    if vpcs and (strays := [each for each in wanted.security_group_ids or [] if homes.get(each) not in vpcs]):
        found["securityGroupIds"] = f"{some_of(strays)} cannot be found in the cluster's VPC"
    return [Violation(field=f"controlPlane.{name}", message=message) for name, message in found.items()]
