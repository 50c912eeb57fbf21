"""Deleting eksctl's deprecated stacks, and those of its node groups. A stack that anything runs on is never deleted."""

from dataclasses import dataclass, field

from poolkeeper.domain.cluster.records import Cluster, StackRef
from poolkeeper.domain.errors import OperationFailed
from poolkeeper.domain.operation.cluster import EksctlStacksState
from poolkeeper.domain.parsing import Document
from poolkeeper.domain.pool.facts import ControlPlane
from poolkeeper.domain.views import StackResource
from poolkeeper.services.clusters.tasks.ownership import LeavingPools
from poolkeeper.services.clusters.tasks.waiting import some_of
from poolkeeper.services.context import Context
from poolkeeper.services.execution.converge import StackWork
from poolkeeper.services.execution.run import Outcome, TaskRun

# After the node groups, and in this order.
_DEPRECATED = ("ControlPlane", "ServiceRole", "VPC")


@dataclass
class Survey:
    going: dict[str, list[StackResource]] = field(default_factory=dict)  # in the order of deletion
    with_nodes: dict[str, str] = field(default_factory=dict)  # and whose they are
    under_the_cluster: list[str] = field(default_factory=list)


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
    """Why the stack is still needed once those pools have gone."""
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
