"""Listing and removing what a cluster has beside its pools. Of what is not ours, only what the plan lists goes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from poolkeeper.aws.cloudformation import Stack
from poolkeeper.aws.errors import refusals_failing
from poolkeeper.aws.leftovers import Leftovers
from poolkeeper.domain.cluster.records import Cluster, Pool, StackRef
from poolkeeper.domain.errors import Finding, OperationFailed, Unavailable, Unreachable, some_of
from poolkeeper.domain.names import CLUSTER_TAG, POOL_TAG
from poolkeeper.domain.operation.cluster import EksctlStacksState, LoadBalancersState
from poolkeeper.domain.parsing import Document
from poolkeeper.domain.plan.plan import Change
from poolkeeper.domain.plan.tasks import Proposal
from poolkeeper.domain.pool.facts import ControlPlane
from poolkeeper.domain.views import StackResource
from poolkeeper.kube.lifecycle import delete_source, deletes_its_volume
from poolkeeper.services.clusters.tasks.control_plane import own_stack
from poolkeeper.services.context import Context
from poolkeeper.services.execution.converge import StackWork
from poolkeeper.services.execution.run import Outcome, TaskRun, has_waited, look_again

# With the default poll interval, a look takes ten seconds.
_LOOKS_FOR_CONTROLLERS = 6
_LOOKS_OF_PATIENCE = 30
_DELETES_PER_STEP = 40
_LISTING_SECONDS = 8
# After the node groups, and in this order.
_DEPRECATED = ("ControlPlane", "ServiceRole", "VPC")
_GROUP_TAG = "aws:autoscaling:groupName"


@dataclass
class Survey:
    """Which of eksctl's stacks a decommission deletes. A stack that anything runs on is never deleted."""

    going: dict[str, list[StackResource]] = field(default_factory=dict)  # in the order of deletion
    with_nodes: dict[str, str] = field(default_factory=dict)  # and whose they are
    under_the_cluster: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class LeavingPools:
    """The pools that the decommission is still to delete. By the time of a later step there are none."""

    pools: Sequence[Pool] = ()

    @property
    def groups(self) -> set[str | None]:
        return {ref.group_name for pool in self.pools for ref in pool.stacks} - {None}

    @property
    def node_groups(self) -> set[str]:
        refs = (ref for pool in self.pools for ref in pool.stacks)
        return {ref.node_group_name for ref in refs if ref.traits.in_node_group and not ref.adopted}

    def others(self, instances: Mapping[str, Mapping[str, str]]) -> list[str]:
        """Returns the instances that belong to none of these pools. Karpenter's are told by tags, having no group."""
        groups, names = self.groups, {(pool.cluster, pool.name) for pool in self.pools}
        return sorted(
            instance
            for instance, tags in instances.items()
            if tags.get(_GROUP_TAG) not in groups and (tags.get(CLUSTER_TAG), tags.get(POOL_TAG)) not in names
        )


def work_load_balancers(run: TaskRun, payload: Document) -> Outcome | None:
    """Their Services and Ingresses go first, or a controller would make them again."""
    cluster, state = run.cluster, run.operation.state_as(LoadBalancersState)
    plane = run.aws.eks.describe(cluster.eks_name)
    if state.controllers_act is None:
        try:
            sources = payload["sources"] if plane and cluster.identity else []
            deleted = [delete_source(run.context.kube(cluster).api, source) for source in sources]
            state.controllers_act = any(deleted)
        except Unreachable as error:
            if not has_waited(run, "Kubernetes", _LOOKS_FOR_CONTROLLERS):
                return look_again(run, f"Waiting for the Kubernetes API: {error}")
            state.controllers_act = False
    leftovers = _leftovers(run.context, cluster, plane)
    present = leftovers.balancing()
    if not (listed := [item for item in present if item.id in payload["ids"]]):
        return _refuse_newcomers(present)
    if state.controllers_act and not has_waited(run, "controllers", _LOOKS_FOR_CONTROLLERS):
        return look_again(run, f"Waiting for the cluster's controllers to delete {some_of(listed)}")
    if has_waited(run, "deletes", _LOOKS_OF_PATIENCE):
        raise OperationFailed(f"Still in use, and so not deleted: {some_of(listed)}.")
    run.recheck()
    for item in listed[:_DELETES_PER_STEP]:
        with refusals_failing(f"delete {item}"):
            leftovers.delete(item)
    return look_again(run, f"Deleting {some_of(listed)}")


def work_identity(run: TaskRun, _: dict[str, Any]) -> Outcome | None:
    cluster, aws = run.cluster, run.aws
    work = StackWork(run, StackRef(name=cluster.stack.name), "identity")
    if not run.operation.began:
        # A controller can make one for as long as it has a node. This is the last moment with a way into Kubernetes.
        _refuse_newcomers(_leftovers(run.context, cluster, run.aws.eks.describe(cluster.eks_name)).balancing())
    if work.stack and not work.stack.busy:
        if users := users_of_identity(run.context, cluster, work.stack, LeavingPools()):
            raise OperationFailed(f"The cluster's node roles are still used by {some_of(users)}. Remove those first.")
        if cluster.identity:
            run.recheck()
            aws.files(cluster.identity.files).clear("", ())
    if outcome := work.remove():
        return outcome
    cluster.identity = None
    run.save(cluster)
    return None


def work_volumes(run: TaskRun, payload: Document) -> Outcome | None:
    leftovers = _leftovers(run.context, run.cluster, None)
    present = leftovers.volumes()
    if not (listed := {volume: state for volume, state in present.items() if volume in payload["ids"]}):
        return _refuse_newcomers(sorted(present.keys() - set(payload.get("kept", []))))
    free = [volume for volume, state in listed.items() if state in ("available", "error")]
    run.recheck()
    for volume in free[:_DELETES_PER_STEP]:
        with refusals_failing(f"delete volume {volume}"):
            leftovers.delete_volume(volume)
    if not free and has_waited(run, "volumes", _LOOKS_OF_PATIENCE):
        raise OperationFailed(f"Still attached, and so not deleted: {some_of(sorted(listed))}.")
    return look_again(run, f"Deleting {some_of(sorted(listed))}")


def _leftovers(context: Context, cluster: Cluster, plane: ControlPlane | None) -> Leftovers:
    return context.aws(cluster).leftovers(cluster.eks_name, plane.vpc_id if plane else None)


def _refuse_newcomers(present: list[Any]) -> Outcome | None:
    if present:
        raise OperationFailed(f"Not in the plan, and so not deleted: {some_of(present)}.")
    return None


def propose_decommission(
    context: Context, cluster: Cluster, plane: ControlPlane | None, pools: Sequence[Pool], remove_volumes: bool
) -> dict[str, Proposal]:
    leftovers = _leftovers(context, cluster, plane)
    stacks, leaving, found = context.aws(cluster).stacks, LeavingPools(pools), []
    if balancing := leftovers.balancing():
        sources, ids = sorted({item.source for item in balancing if item.source}), [item.id for item in balancing]
        listed = [*sources, *map(str, balancing)]
        found.append(_removal("load-balancers", "Delete the load balancers", listed, ids=ids, sources=sources))
    survey = survey_stacks(context, cluster, plane, leaving)
    if survey.going:
        listed = [thing for name, held in survey.going.items() for thing in (f"stack {name}", *_named(held))]
        found.append(_removal("eksctl-stacks", "Delete eksctl's stacks", listed, stacks=list(survey.going)))

    # Also without a stack, so that the warnings have a place.
    stack = stacks.describe(cluster.stack.name)
    listed = _named(stacks.resources(stack.id)) if stack else []
    found.append(identity := _removal("identity", "Delete the node roles, the access role and the bucket", listed))
    identity.warnings = _what_stays(pools, survey)
    if stack and (users := users_of_identity(context, cluster, stack, leaving)):
        message = f"The cluster's node roles are used by {some_of(users)}, which no pool has. Adopt or remove those."
        identity.blockers.append(Finding(code="RolesInUse", message=message))

    in_use = survey.with_nodes.items()
    foreign = [Finding(code="ForeignNodes", message=f"Stack {name} stays, because {use}.") for name, use in in_use]
    if stack := own_stack(context, cluster):
        listed = _named(stacks.resources(stack.id))
        found.append(last := _removal("remove-control-plane", f"Delete EKS cluster {cluster.eks_name}", listed))
        last.blockers = foreign + _foreign_node_groups(context, cluster, leaving, survey)
        if cluster.applied.control_plane and cluster.applied.control_plane.logging:
            message = f"The log group /aws/eks/{cluster.eks_name}/cluster stays, as a record of the cluster."
            last.warnings.append(Finding(code="LogsKept", message=message))
    else:
        identity.warnings += foreign
        if plane:
            rest = "with our ClusterRoles and policy, which then apply to nobody"
            message = f"EKS cluster {cluster.eks_name} stays, {rest}."
            identity.warnings.append(Finding(code="ControlPlaneKept", message=message))

    volumes = sorted(leftovers.volumes())
    if remove_volumes:
        going = sorted(_disposable_volumes(context, cluster, plane).intersection(volumes))
        listed, kept = [f"volume {each}" for each in going], [each for each in volumes if each not in going]
        found.append(_removal("volumes", f"Delete {len(going)} of the cluster's volumes", listed, ids=going, kept=kept))
        if kept:
            cause = "their reclaim policy is Retain, or no PersistentVolume tells what it was"
            message = f"These volumes stay, and go on costing, because {cause}: {some_of(kept)}."
            identity.warnings.append(Finding(code="VolumesKept", message=message))
    elif volumes:
        message = f"Without removeVolumes these stay, and go on costing: {some_of(volumes)}."
        identity.warnings.append(Finding(code="VolumesKept", message=message))
    return {proposal.type: proposal for proposal in found}


def _disposable_volumes(context: Context, cluster: Cluster, plane: ControlPlane | None) -> set[str]:
    if plane and cluster.identity:
        try:
            policies = deletes_its_volume(context.kube(cluster).api, context.clock.now() + _LISTING_SECONDS)
        except Unreachable as error:
            cause = f"removeVolumes needs the volumes' reclaim policies, and the Kubernetes API cannot be used: {error}"
            raise Unavailable("ClusterUnreachable", cause) from error
        cluster.applied.disposable_volumes = sorted(volume for volume, deletes in policies.items() if deletes)
    return set(cluster.applied.disposable_volumes or [])


def _what_stays(pools: Sequence[Pool], survey: Survey) -> list[Finding]:
    found, refs = [], (ref for pool in pools for ref in pool.stacks)
    if emptied := [ref.name for ref in refs if ref.adopted and ref.adopted.stack_name not in survey.going]:
        message = f"These adopted groups are emptied, and then yours to delete: {some_of(emptied)}."
        found.append(Finding(code="AdoptedGroupsKept", message=message))
    if staying := survey.under_the_cluster:
        message = f"These stacks stay, because the cluster or its nodes stand on them: {some_of(staying)}."
        found.append(Finding(code="StacksKept", message=message))
    return found


def _foreign_node_groups(context: Context, cluster: Cluster, leaving: LeavingPools, survey: Survey) -> list[Finding]:
    resources = (each for held in survey.going.values() for each in held if each.type == "AWS::EKS::Nodegroup")
    going = leaving.node_groups | {str(each.physical_id).rpartition("/")[2] for each in resources}
    if not (staying := sorted(context.aws(cluster).upgrades(cluster.eks_name).node_groups().keys() - going)):
        return []
    message = f"EKS deletes no cluster that has node groups, and these are yours to delete: {some_of(staying)}."
    return [Finding(code="ForeignNodeGroups", message=message)]


def _removal(kind: str, summary: str, things: Iterable[str], **payload: Any) -> Proposal:
    changes = [Change(field=kind, before=thing, after=None, effect="delete") for thing in things]
    return Proposal(kind, summary, payload, changes)


def _named(resources: Iterable[StackResource]) -> list[str]:
    return [f"{each.type} {each.physical_id}" for each in resources if each.physical_id]


def survey_stacks(context: Context, cluster: Cluster, plane: ControlPlane | None, leaving: LeavingPools) -> Survey:
    survey, stacks = Survey(), context.aws(cluster).stacks
    # Never by the name alone: EKS-prod-VPC is what anyone might call a stack.
    found = {each.name: each for each in context.aws(cluster).discovery.eksctl_stacks(cluster.eks_name)}
    for name in sorted(name for name, each in found.items() if each.node_group):
        resources = stacks.resources(name)
        if use := _use_of(context, cluster, resources, leaving):
            survey.with_nodes[name] = use
        else:
            survey.going[name] = resources
    names = (f"EKS-{cluster.eks_name}-{part}" for part in _DEPRECATED)
    deprecated = {name: stacks.resources(name) for name in names if name in found}
    held = {each.physical_id for resources in deprecated.values() for each in resources}
    if survey.with_nodes or (plane and held & {plane.name, plane.vpc_id}):
        survey.under_the_cluster = list(deprecated)
    else:
        survey.going |= deprecated
    return survey


def work_eksctl_stacks(run: TaskRun, payload: Document) -> Outcome | None:
    context, cluster, gone = run.context, run.cluster, run.operation.state_as(EksctlStacksState).gone
    for name in (name for name in payload["stacks"] if name not in gone):
        work = StackWork(run, StackRef(name=name), "eksctl")
        idle = work.stack and not work.stack.busy
        if idle and (use := _use_of(context, cluster, context.aws(cluster).stacks.resources(name), LeavingPools())):
            raise OperationFailed(f"Stack {name} was not deleted, because {use}.")
        if outcome := work.remove():
            return outcome
        gone.append(name)
        run.note("StackDeleted", f"Stack {name} is gone")
        run.save(also=(context.store.disown_stack(cluster, name),))
    return None


def _use_of(context: Context, cluster: Cluster, resources: list[StackResource], leaving: LeavingPools) -> str | None:
    """Returns why the stack is still needed once those pools have gone, if it is."""
    aws, groups, roles = context.aws(cluster), [], []
    for resource in (each for each in resources if each.status != "DELETE_COMPLETE"):
        if resource.physical_id and resource.type == "AWS::AutoScaling::AutoScalingGroup":
            groups.append(resource.physical_id)
        elif resource.physical_id and resource.type == "AWS::EKS::Nodegroup":
            found = aws.node_groups(cluster.eks_name).describe(resource.physical_id.rpartition("/")[2])
            groups += [found.group] if found and found.group else []
        elif resource.physical_id and resource.type == "AWS::IAM::Role":
            roles.append(resource.physical_id)
    staying = context.aws(cluster).groups.describe([name for name in groups if name not in leaving.groups])
    if any(group.live or group.desired for group in staying.values()):
        return "it has nodes, which would end undrained. Adopt its group first"
    leftovers = aws.leftovers(cluster.eks_name)
    profiles = [arn for role in roles for arn in leftovers.profiles_of(role)]
    if users := leaving.others(leftovers.instances_with(profiles)):
        return f"its role is in use by {some_of(users)}"
    return None


def users_of_identity(context: Context, cluster: Cluster, stack: Stack, leaving: LeavingPools) -> list[str]:
    """A pool that was released still runs on the cluster's node roles, and would be cut off without them."""
    aws = context.aws(cluster)
    outputs = {name: arn for name, arn in stack.outputs.items() if name.endswith("Arn")}
    profiles = [arn for name, arn in outputs.items() if "InstanceProfile" in name]
    instances = leaving.others(aws.leftovers(cluster.eks_name).instances_with(profiles))
    node_groups = aws.upgrades(cluster.eks_name).node_groups()
    groups = {name for name, (_, role) in node_groups.items() if role in outputs.values()}
    return instances + sorted(groups - leaving.node_groups)
