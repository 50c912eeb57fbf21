"""Draining a node that AWS is about to end, whatever operation holds its pool."""

import logging
from dataclasses import replace

from poolkeeper.aws.errors import AWS_FAILURES
from poolkeeper.domain.errors import Unreachable
from poolkeeper.domain.inventory.nodes import Group, GroupMember, Node, PoolInventory
from poolkeeper.domain.operation.operation import Progress
from poolkeeper.domain.operation.pool import Evacuation
from poolkeeper.domain.rollout.answers import Pass
from poolkeeper.services.execution.run import DONE, Outcome, PoolRun
from poolkeeper.services.kinds.drivers import read_groups
from poolkeeper.services.rollout import pipeline
from poolkeeper.services.rollout.move_terms import SPOT_NOTICE_SECONDS
from poolkeeper.services.rollout.report import report_wait
from poolkeeper.services.rollout.step import Step

_HEARTBEAT_SECONDS = 60

log = logging.getLogger(__name__)


def evacuate(run: PoolRun, state: Evacuation) -> Outcome:
    """Notices come in bursts, so it reads one node and not the whole pool."""
    operation, held = run.operation, state.notice == "termination"
    groups = read_groups(run.context, run.cluster, operation.work.stacks)
    nodes = (Node(stack, member) for stack, group in groups.items() for member in group.members)
    node = next((node for node in nodes if node.id == state.instance), None)
    group = groups[node.group] if node else None
    if not node and state.detached_in:
        node = Node("", GroupMember(state.instance, state.detached_in))
    if not node or node.member.released or not run.aws.instances.is_running(node.id):
        retirement = operation.journal.retirements.get(state.instance)
        if retirement and not retirement.seen_empty and not operation.abort:
            cause = retirement.blockers[0] if retirement.blockers else "its pods were still stopping"
            run.fail(f"AWS ended {retirement.name} before it was drained: {cause}.")
    elif not operation.abort:
        if held and run.now > state.heartbeat_at + _HEARTBEAT_SECONDS:
            run.aws.groups.keep_holding(groups[node.group].name, node.id)
            state.heartbeat_at = run.now
        if not _drain_or_give_up(run, node, group, state):
            return run.poll()
    # The hook also holds an instance that is dead already.
    if held and node:
        run.aws.groups.let_end(groups[node.group].name, node.id)
    return DONE


def _start_replacement(run: PoolRun, state: Evacuation, node: Node, group: Group | None) -> None:
    """A group would replace the instance only once it has died. One that is detached runs on until EC2 takes it."""
    if not group or state.notice != "interruption":
        return
    if node.member.ending or group.replaces_spot or "Launch" in group.suspended:
        return
    pool = run.context.store.pool(run.cluster.name, run.operation.node_pool or "")
    holder = run.context.store.holder(pool) if pool else None
    if holder and (node.id in holder.journal.retirements or holder.journal.size == 0):
        return  # It has its successor already, or needs none.
    if not state.detached_in:
        state.detached_in = node.member.zone
        run.note("Replacing", f"Group {group.name} gives up {node.id}, and launches its replacement", node=node.id)
        run.save()
    try:
        run.aws.groups.detach(group.name, node.id)
    except AWS_FAILURES as error:
        log.warning("%s is not replaced yet, which must not hold up its drain: %s", node.id, error)


def _drain_or_give_up(run: PoolRun, node: Node, group: Group | None, state: Evacuation) -> bool:
    """Returns True when there is no more to wait for."""
    operation = run.operation
    try:
        return _drain(run, node, group, state)
    except Unreachable as error:
        _start_replacement(run, state, node, group)
        # A pause would outlast the instance, with nothing for anyone to resume.
        operation.status_message = f"Waiting for the Kubernetes API: {error}"
        if late := run.now > operation.created_at.timestamp() + operation.options.drain.timeout:
            run.fail(f"{node.id} is left to end undrained: the Kubernetes API cannot be used: {error}.")
        return late


def _drain(run: PoolRun, node: Node, group: Group | None, state: Evacuation) -> bool:
    operation, journal, kube = run.operation, run.operation.journal, run.context.kube(run.cluster)
    if node.id in journal.retirements:
        registered = kube.node(journal.retirements[node.id].name)
    else:
        registered = next((found for found in kube.nodes() if found.instance_id == node.id), None)
    if not registered:
        # An instance that is still booting may yet register, and would take pods to its end.
        operation.status_message = f"Waiting for {node.id} to register or to end"
        may_come = state.notice == "interruption" and node.id not in journal.retirements
        return not may_come or run.now > operation.created_at.timestamp() + SPOT_NOTICE_SECONDS
    # Whoever launched a booting instance may not have seen it yet, and would count it beside its replacement.
    _start_replacement(run, state, node, group)
    name, step = registered.name, Step(run, PoolInventory({}, {node.id: replace(node, kube=registered)}), kube)
    if not isinstance(answer := pipeline.ask_gates(step), Pass):
        # A pause would outlast the instance, so any answer only holds it.
        operation.status_message = answer.why
        return False
    if node.id not in journal.retirements:
        journal.record_choice(node.id, name, node.member.zone, None, run.now)
        run.note("Retiring", f"Draining {name} ahead of its {state.notice}", node=node.id)
    if drained := bool(pipeline.advance(step)):
        run.note("Drained", f"{name} is drained", node=node.id)
    blockers = journal.retirements[node.id].blockers
    operation.status_message = f"Draining {name}"
    report_wait(step)
    operation.progress = Progress(done=int(drained), total=1)
    if overdue := bool(pipeline.timed_out(step)):
        run.fail(f"{name} is left to end undrained, after {operation.options.drain.timeout} s: {blockers[0]}.")
    return drained or overdue
