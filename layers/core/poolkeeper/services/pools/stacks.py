"""Bringing a pool's stacks to the goal before its nodes move, and settling or handing them back afterwards."""

from poolkeeper.domain.cluster.records import StackRef
from poolkeeper.domain.errors import Unreachable
from poolkeeper.domain.names import CLUSTER_TAG, POOL_LABEL, POOL_TAG, identity_stack_name
from poolkeeper.domain.operation.operation import Operation
from poolkeeper.domain.pool.spec import PoolSpec
from poolkeeper.kube.cluster import in_parallel
from poolkeeper.services.execution.converge import NEVER_LIVED, StackWork
from poolkeeper.services.execution.fleet_pause import check_fleet_pause
from poolkeeper.services.execution.holds import hold_on, withhold
from poolkeeper.services.execution.run import Outcome, PoolRun, Run
from poolkeeper.services.kinds.driver import Driver, foundation_of
from poolkeeper.services.kinds.drivers import driver_for, read_inventory
from poolkeeper.stacks.identity import identity_template


def deploy_pool(run: PoolRun) -> Outcome | None:
    """Widen first: the goal's configuration, in bounds that let nodes come and go."""
    work = run.operation.work
    if work.committed or run.operation.paused:
        return None
    if not run.operation.began and work.direction == "forward":
        check_fleet_pause(run)
        withhold(run, run.operation.held_by_fleet or bool(hold_on(run.context, run.operation, run.cluster)))
    goal, ref = work.launching
    # A sibling group is kept from launching by being closed, and the group that it is to replace needs no change.
    untouched = work.withheld and (work.moves_group or not run.operation.began)
    deploying = (run.operation.began or work.direction == "forward") and not untouched
    if goal and ref and deploying and (outcome := _deploy_identity(run, goal) or _driver(run, ref).widen(run, goal)):
        return outcome
    work.deployed_epoch = run.operation.epoch
    return None


def settle_pool(run: PoolRun) -> Outcome | None:
    """Narrow last, and remove the stacks whose nodes have gone."""
    work = run.operation.work
    if work.intent == "release":
        _hand_back(run)
        return None
    goal, goal_ref = work.goal, work.goal_stack
    deploying = run.operation.began or work.direction == "forward"
    if goal and goal_ref and deploying and (outcome := _driver(run, goal_ref).narrow(run, goal)):
        return outcome
    for ref in [ref for ref in work.stacks if ref is not goal_ref]:
        if outcome := _driver(run, ref).remove(run):
            return outcome
        work.stacks.remove(ref)
        work.removed = ref
        if ref.adopted:
            run.note("GroupEmptied", f"Group {ref.name} is empty and can launch nothing. It is yours to delete")
        else:
            run.note("StackDeleted", f"{'Stack' if ref.traits.has_stack else 'NodePool'} {ref.name} is gone")
        run.save(also=(run.context.store.disown_stack(run.cluster, ref.name),))
    return _settle_identity(run) if deploying or not goal else None


def _driver(run: PoolRun, ref: StackRef) -> Driver:
    return driver_for(run.context, run.cluster, ref)


def _deploy_identity(run: PoolRun, spec: PoolSpec) -> Outcome | None:
    """A pool's own role and security group are made before its groups, and removed after their last node."""
    operation, work = run.operation, run.operation.work
    foundation = foundation_of(run, spec)
    if spec.adopted or not identity_template(spec, foundation):
        return None
    if not work.identity_stack:
        work.identity_stack = StackRef(name=identity_stack_name(operation.cluster, spec.name, operation.id))
    stack = StackWork(run, work.identity_stack, "identity")
    template = identity_template(spec, foundation, stack.deployed)
    assert template
    return stack.converge(template, repair=work.intent == "repair")


def _settle_identity(run: PoolRun) -> Outcome | None:
    work = run.operation.work
    if not (ref := work.identity_stack):
        return None
    removal = StackWork(run, ref, "remove")
    lived = removal.stack and removal.stack.status not in NEVER_LIVED
    if lived and _is_needed(run):
        return None
    if removal.stack and not removal.stack.busy and removal.stack.status != "DELETE_COMPLETE":
        _clear_interfaces(run, removal.stack.id)
    if outcome := removal.remove():
        return outcome
    work.identity_stack = None
    run.note("StackDeleted", f"Stack {ref.name} is gone")
    run.save(also=(run.context.store.disown_stack(run.cluster, ref.name),))
    return None


def _is_needed(run: PoolRun) -> bool:
    work = run.operation.work
    if not (goal := work.goal) or not work.goal_stack:
        return False
    if goal.own_role or goal.own_security_group:
        return True
    kube = None if work.traits.has_stack else run.context.kube(run.cluster)
    inventory = read_inventory(run.context, run.cluster, goal.name, work.stacks, kube)
    return any(not node.instance or node.outdated(work.goal_stack.name, goal.config_hash) for node in inventory.live)


def _clear_interfaces(run: PoolRun, stack_id: str) -> None:
    for resource in run.aws.stacks.resources(stack_id):
        if resource.type == "AWS::EC2::SecurityGroup" and (group := resource.physical_id or "").startswith("sg-"):
            for interface in run.aws.interfaces.leaked(group):
                run.note("InterfaceDeleted", f"Deleting {interface}, which a node left behind in {group}")
                run.save()
                run.aws.interfaces.delete(interface)


def _hand_back(run: Run[Operation]) -> None:
    store = run.context.store
    if not (pool := store.pool(run.cluster.name, run.operation.node_pool or "")):
        return
    refs = [*pool.stacks, *filter(None, [pool.identity_stack])]
    run.save(also=tuple(store.disown_stack(run.cluster, ref.name) for ref in refs))
    for ref in refs:
        if ref.adopted:
            _restore(run, ref, pool.name, ref.adopted.rebalanced)


def _restore(run: Run[Operation], ref: StackRef, pool: str, rebalanced: bool) -> None:
    groups = run.aws.groups
    if not (group := groups.describe([ref.name]).get(ref.name)) or CLUSTER_TAG not in group.tags:
        return
    try:
        kube, members = run.context.kube(run.cluster), {member.id for member in group.members}
        labelled = [node.name for node in kube.nodes(f"{POOL_LABEL}={pool}") if node.instance_id in members]
        in_parallel(lambda name: kube.label(name, {POOL_LABEL: None}), labelled)
    except Unreachable as error:
        run.note("LabelsLeft", f"The nodes keep the label {POOL_LABEL}: {error}")
    if rebalanced and "AZRebalance" in group.suspended:
        groups.resume(group.name, "AZRebalance")
    # The cluster's tag is what gives us rights over the group, so it goes last.
    for key in (POOL_TAG, CLUSTER_TAG):
        if key in group.tags:
            groups.untag(group.name, key)
