"""A pool's own role and security group: made before its groups, and removed after their last node."""

from poolkeeper.domain.cluster.records import StackRef
from poolkeeper.domain.names import identity_stack_name
from poolkeeper.domain.pool.spec import PoolSpec
from poolkeeper.services.execution.converge import NEVER_LIVED, StackWork
from poolkeeper.services.execution.run import Outcome, PoolRun
from poolkeeper.services.kinds.drivers import read_inventory
from poolkeeper.services.kinds.foundation import foundation_of
from poolkeeper.stacks.identity import identity_template


def deploy_identity(run: PoolRun, spec: PoolSpec) -> Outcome | None:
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


def settle_identity(run: PoolRun) -> Outcome | None:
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
    aws = run.aws
    for resource in run.aws.stacks.resources(stack_id):
        if resource.type == "AWS::EC2::SecurityGroup" and (group := resource.physical_id or "").startswith("sg-"):
            for interface in aws.interfaces.leaked(group):
                run.note("InterfaceDeleted", f"Deleting {interface}, which a node left behind in {group}")
                run.save()
                aws.interfaces.delete(interface)
