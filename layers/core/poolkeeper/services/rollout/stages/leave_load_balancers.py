"""Taking the node out of its load balancers before its pods go."""

from collections import defaultdict
from collections.abc import Callable
from functools import cache

from poolkeeper.aws.errors import AWS_FAILURES
from poolkeeper.aws.load_balancers import Member, TargetHealth
from poolkeeper.domain.rollout.journal import Target
from poolkeeper.services.rollout.marks import mark_nodes
from poolkeeper.services.rollout.step import Leaving, Step

NAME = "leave_load_balancers"
SHOWN_AS = "deregistering"

# This is the longest deregistration delay that AWS allows. Past it, something keeps registering the node again.
_LONGEST_DELAY = 3600
# New connections stop within seconds, and the pods need the rest of the two minutes.
_POLLS_IN_AN_EVACUATION = 2

_Targets = Callable[[str], list[TargetHealth]]


def advance(step: Step, nodes: list[Leaving]) -> list[Leaving]:
    try:
        return _leave(step, nodes)
    except AWS_FAILURES as error:
        if step.operation.cause != "evacuation":
            raise
        step.run.note("StillRegistered", f"The node's load balancers did not answer, and AWS will not wait: {error}")
        return nodes


def undo(step: Step, nodes: list[Leaving]) -> None:
    # The label goes first, or a controller would take the node out again.
    mark_nodes(step)
    for group, members in _by_group(nodes).items():
        step.run.aws.load_balancers.register(group, members)


def _leave(step: Step, nodes: list[Leaving]) -> list[Leaving]:
    targets = cache(step.run.aws.load_balancers.targets)
    for one in nodes:
        if one.retirement.targets is None:
            _look_up(step, one, targets)
    # Where a node is registered is stored before it is taken out anywhere.
    step.run.save()
    mark_nodes(step)
    lingering, patience = _deregister(step, nodes), _LONGEST_DELAY
    if step.operation.cause == "evacuation":
        patience = step.run.context.settings.node_poll_seconds * _POLLS_IN_AN_EVACUATION
    out = [
        Leaving(node, retirement)
        for node, retirement in nodes
        if retirement.targets is not None and (node.id not in lingering or step.run.now > retirement.since + patience)
    ]
    for node, retirement in out:
        if retirement.targets:
            step.run.note("Deregistered", f"{retirement.name} has left its load balancers", node=node.id)
    return out


def _look_up(step: Step, one: Leaving, targets: _Targets) -> None:
    node, retirement = one
    hurried = step.operation.cause == "evacuation"
    patient = not hurried and step.run.now < retirement.since + step.operation.options.drain.timeout
    found, last = [], False
    for group in _target_groups(step, targets):
        own = [t for t in targets(group) if t.instance == node.id and _takes_traffic(t)]
        others = [t for t in targets(group) if t.instance not in step.journal.retirements]
        if own and patient and any(t.state == "initial" and t.instance in step.inventory.nodes for t in others):
            return  # The node that takes over has not passed its health checks yet.
        if any(t.state == "healthy" for t in own) and not any(t.state == "healthy" for t in others):
            last = True  # A group's last healthy target serves until its pods have moved.
        else:
            found += [Target(group_arn=group, port=t.port) for t in own]
    retirement.targets, retirement.excluded, retirement.since = found, not last, step.run.now


def _deregister(step: Step, nodes: list[Leaving]) -> set[str]:
    """Returns the instances that may still have connections."""
    balancers, lingering = step.run.aws.load_balancers, set[str]()
    for group, members in _by_group(nodes).items():
        found = [target for target in balancers.health_of(group, members) if target.state != "unused"]
        balancers.deregister(group, [(target.instance, target.port) for target in found if _takes_traffic(target)])
        lingering |= {target.instance for target in found}
    return lingering


def _by_group(nodes: list[Leaving]) -> dict[str, list[Member]]:
    members = defaultdict(list)
    for node, retirement in nodes:
        for target in retirement.targets or []:
            members[target.group_arn].append((node.id, target.port))
    return members


def _target_groups(step: Step, targets: _Targets) -> list[str]:
    run, journal = step.run, step.journal
    if journal.target_groups is None:
        plane = run.aws.eks.describe(run.cluster.eks_name)
        in_vpc = run.aws.load_balancers.instance_target_groups(plane.vpc_id) if plane else []
        journal.target_groups = [g for g in in_vpc if any(t.instance in step.inventory.nodes for t in targets(g))]
    return journal.target_groups


def _takes_traffic(target: TargetHealth) -> bool:
    return target.state != "unused" and not target.state.endswith("draining")
