"""Listing all that a decommission removes beside the pools, what stays, and what would stop it."""

from collections.abc import Iterable, Sequence
from typing import Any

from poolkeeper.domain.facts import ControlPlane
from poolkeeper.domain.plan import Change, Finding
from poolkeeper.domain.records import Cluster, Pool
from poolkeeper.domain.tasks import Proposal
from poolkeeper.domain.views import StackResource
from poolkeeper.services.chores.control_plane import own_stack
from poolkeeper.services.chores.eksctl_stacks import Survey, survey_stacks
from poolkeeper.services.chores.ownership import Leaving, users_of_identity
from poolkeeper.services.chores.waiting import some_of
from poolkeeper.services.context import Context


def propose_decommission(
    context: Context, cluster: Cluster, plane: ControlPlane | None, pools: Sequence[Pool], remove_volumes: bool
) -> dict[str, Proposal]:
    leftovers = context.aws(cluster).leftovers(cluster.eks_name, plane.vpc_id if plane else None)
    stacks, leaving, found = context.aws(cluster).stacks, Leaving(pools), []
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

    foreign = [
        Finding(code="ForeignNodes", message=f"Stack {name} stays, because {use}.")
        for name, use in survey.with_nodes.items()
    ]
    if stack := own_stack(context, cluster):
        listed = _named(stacks.resources(stack.id))
        found.append(last := _removal("remove-control-plane", f"Delete EKS cluster {cluster.eks_name}", listed))
        last.blockers = foreign + _foreign_node_groups(context, cluster, leaving, survey)
        if cluster.ledger.get("controlPlane", {}).get("logging"):
            message = f"The log group /aws/eks/{cluster.eks_name}/cluster stays, as a record of the cluster."
            last.warnings.append(Finding(code="LogsKept", message=message))
    else:
        identity.warnings += foreign
        if plane:
            message = (
                f"EKS cluster {cluster.eks_name} stays, with our ClusterRole and its binding, which then admit nobody."
            )
            identity.warnings.append(Finding(code="ControlPlaneKept", message=message))

    volumes = sorted(leftovers.volumes())
    if remove_volumes:
        listed = [f"volume {each}" for each in volumes]
        found.append(_removal("volumes", f"Delete the cluster's {len(volumes)} volumes", listed, ids=volumes))
    elif volumes:
        message = f"Without removeVolumes these stay, and go on costing: {some_of(volumes)}."
        identity.warnings.append(Finding(code="VolumesKept", message=message))
    return {proposal.type: proposal for proposal in found}


def _what_stays(pools: Sequence[Pool], survey: Survey) -> list[Finding]:
    found, refs = [], (ref for pool in pools for ref in pool.stacks)
    if emptied := [ref.name for ref in refs if ref.adopted and ref.adopted.stack_name not in survey.going]:
        message = f"These adopted groups are emptied, and then yours to delete: {some_of(emptied)}."
        found.append(Finding(code="AdoptedGroupsKept", message=message))
    if survey.under_the_cluster:
        message = (
            f"These stacks stay, because the cluster or its nodes stand on them: {some_of(survey.under_the_cluster)}."
        )
        found.append(Finding(code="StacksKept", message=message))
    return found


def _foreign_node_groups(context: Context, cluster: Cluster, leaving: Leaving, survey: Survey) -> list[Finding]:
    resources = (each for held in survey.going.values() for each in held if each.type == "AWS::EKS::Nodegroup")
    going = leaving.node_groups | {str(each.physical_id).rpartition("/")[2] for each in resources}
    if not (staying := sorted(context.aws(cluster).upgrades(cluster.eks_name).node_groups().keys() - going)):
        return []
    message = f"EKS deletes no cluster that has node groups, and these are yours to delete: {some_of(staying)}."
    return [Finding(code="ForeignNodeGroups", message=message)]


def _removal(kind: str, summary: str, things: Iterable[str], **payload: Any) -> Proposal:
    changes = [Change(field=kind, before=thing, after=None, effect="in-place") for thing in things]
    return Proposal(kind, summary, payload, changes)


def _named(resources: Iterable[StackResource]) -> list[str]:
    return [f"{each.type} {each.physical_id}" for each in resources if each.physical_id]
