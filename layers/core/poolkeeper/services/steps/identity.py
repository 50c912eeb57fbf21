"""A pool's own role and security group: made before its groups, and removed after their last node."""

from dataclasses import replace

from poolkeeper.domain.names import identity_stack_name
from poolkeeper.domain.records import StackRef
from poolkeeper.domain.spec import PoolSpec
from poolkeeper.services.fleets import read_fleet
from poolkeeper.services.homes import shared_home
from poolkeeper.services.steps.converge import NEVER_LIVED, StackWork
from poolkeeper.services.steps.run import Outcome, Run
from poolkeeper.stacks.home import Home
from poolkeeper.stacks.identity import identity_template


def home_of(run: Run, spec: PoolSpec) -> Home:
    ref = run.operation.work.identity_stack
    stack = run.aws.stacks.describe(ref.id or ref.name) if ref else None
    home = shared_home(run.context, run.cluster, run.control_plane, spec.kind)
    return replace(home, own=stack.outputs) if stack else home


def deploy_identity(run: Run, spec: PoolSpec) -> Outcome | None:
    operation, work = run.operation, run.operation.work
    home = home_of(run, spec)
    if spec.foreign or not identity_template(spec, home):
        return None
    if not work.identity_stack:
        work.identity_stack = StackRef(name=identity_stack_name(operation.cluster, spec.name, operation.id))
    stack = StackWork(run, work.identity_stack, "identity")
    template = identity_template(spec, home, stack.deployed)
    assert template
    return stack.converge(template)


def settle_identity(run: Run) -> Outcome | None:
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


def _is_needed(run: Run) -> bool:
    work = run.operation.work
    if not (goal := work.goal) or not work.goal_stack:
        return False
    if goal.own_role or goal.own_security_group:
        return True
    kube = None if work.goal_stack.is_stack else run.context.kube(run.cluster)
    fleet = read_fleet(run.context, run.cluster, goal.name, work.stacks, kube)
    return any(not node.instance or node.outdated(work.goal_stack.name, goal.config_hash) for node in fleet.live)


def _clear_interfaces(run: Run, stack_id: str) -> None:
    aws = run.aws
    for resource in run.aws.stacks.resources(stack_id):
        if resource.type == "AWS::EC2::SecurityGroup" and (group := resource.physical_id or "").startswith("sg-"):
            for interface in aws.interfaces.leaked(group):
                run.note("InterfaceDeleted", f"Deleting {interface}, which a node left behind in {group}")
                run.save()
                aws.interfaces.delete(interface)
