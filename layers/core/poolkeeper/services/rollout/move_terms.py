"""What an operation allows the pods that it moves, by its cause and its options."""

from dataclasses import replace
from functools import partial

from poolkeeper.domain.inventory.needs import ZONE_LABEL
from poolkeeper.domain.inventory.workloads import KubeNode
from poolkeeper.domain.operation.pool import Evacuation
from poolkeeper.domain.placement.new_nodes import may_be_provided, new_node
from poolkeeper.domain.rollout.causes import binds
from poolkeeper.domain.rollout.drain import DrainState
from poolkeeper.domain.rollout.moves import Terms
from poolkeeper.services.rollout.step import Leaving, Step

# How long autoscalers get to answer a pending pod, where the request accepts that it may find no node.
_POLLS_FOR_A_NODE = 24
SPOT_NOTICE_SECONDS = 120
# Pods need this long to stop in good order before AWS ends their node.
_LAST_SECONDS = 60


def drain_state(step: Step, one: Leaving) -> DrainState:
    operation, work = step.operation, step.operation.work
    failed = operation.abort is not None and operation.abort.status == "FAILED"
    replaced = work.roll or work.moves_group or not work.before
    return DrainState(
        options=operation.options.drain,
        now=step.run.now,
        cordoned_at=one.retirement.cordoned_at,
        node_ready=one.node.ready,
        overdue=step.is_overdue(one.retirement),
        forced=operation.force_pods,
        node_is_dead=operation.cause == "repair" and not one.node.ready,
        undoing=(failed or work.direction == "rollback") and replaced and operation.is_new(one.node),
    )


def terms_of(step: Step) -> Terms:
    operation, journal, work = step.operation, step.journal, step.operation.work
    judged = binds("moved_pods", operation.cause)
    on_trial = {node.name for node in step.inventory.live if judged and operation.is_new(node)}
    terms = Terms(
        operation.options,
        step.run.now,
        operation.id,
        journal.moved_workloads,
        journal.unplaced or {},
        operation.created_at.timestamp(),
        on_trial,
        operation.node_pool,
    )
    if operation.may_strand_pods:
        patience = step.run.context.settings.node_poll_seconds * _POLLS_FOR_A_NODE
        closed_pool = None if operation.cause == "evacuation" else operation.node_pool
        return replace(terms, patience=patience, closed_pool=closed_pool)
    if work.pruned:
        return replace(terms, provides=lambda pod, reading: True)  # Its plan may have counted on an autoscaler.
    staying = sum(node.id not in journal.retirements for node in step.inventory.live)
    if (goal := work.goal) and operation.pace.unavailable and not journal.joining and staying < (journal.size or 0):

        def replacement(old: KubeNode) -> KubeNode:
            return new_node(
                "its replacement", old.labels.get(ZONE_LABEL, ""), goal, work.as_nodes_were_launched, old, None
            )

        return replace(terms, replacement=replacement)
    if goal and work.traits.provisions_for_pods:
        return replace(terms, provides=partial(may_be_provided, spec=goal, before=work.as_nodes_were_launched))
    return terms


def time_has_run_out(step: Step) -> bool:
    """From here on, only budgets hold back the pods of a node that AWS is ending."""
    operation = step.operation
    if not isinstance(operation.unlocked, Evacuation):
        return False
    seconds = operation.options.drain.timeout
    if operation.unlocked.notice == "interruption":
        seconds = min(seconds, SPOT_NOTICE_SECONDS)
    return step.run.now >= operation.created_at.timestamp() + max(seconds - _LAST_SECONDS, seconds / 2)
