"""Hooks: an event goes out for a node, and the node waits until someone answers through the API."""

from datetime import UTC, datetime

from poolkeeper.domain.ids import digest
from poolkeeper.domain.inventory.nodes import Node
from poolkeeper.domain.operation.operation import HookNotice
from poolkeeper.domain.pool.options import HookPoint
from poolkeeper.domain.rollout.journal import HookCall
from poolkeeper.services.rollout.step import Step
from poolkeeper.store.hooks import notice_write

# A hook's event is sure to be stored with the journal only within one transaction. Further nodes wait for a later step.
_PUBLISHED_PER_STEP = 20


def passes_hooks(step: Step, node: Node, at: HookPoint, since: float) -> bool:
    """`since` tells this time from an earlier one at which the same node came to this point and then stayed."""
    operation, calls, passes = step.operation, step.journal.hooks, True
    for hook in [hook for hook in operation.options.hooks or [] if hook.at == at and node.kube]:
        known = (
            key for key, call in calls.items() if (call.instance_id, call.at, call.name) == (node.id, at, hook.name)
        )
        its_id = next(known, digest(f"{operation.id} {node.id} {at} {hook.name} {since}", 20))
        call = calls.setdefault(its_id, HookCall(name=hook.name, at=at, node=node.name, instance_id=node.id))
        if not (call.result or call.deadline) and step.hooks_published < _PUBLISHED_PER_STEP:
            call.deadline = datetime.fromtimestamp(int(step.run.now) + 1 + hook.timeout, UTC)
            step.hooks_published += 1
            step.run.note("HookCalled", f"{node.name} waits for hook {hook.name} ({at})", node=node.id)
            _publish(step, its_id, call)
        passes &= call.result == "continue"
    return passes


def forget_hooks(step: Step) -> None:
    """Drops the calls that nothing waits for any more. Whoever has prepared for a drain hears if the node stays."""
    journal, asked = step.journal, {(hook.name, hook.at) for hook in step.operation.options.hooks or []}
    for its_id, call in list(journal.hooks.items()):
        retirement = journal.retirements.get(call.instance_id)
        waits = call.instance_id in journal.joining if call.at == "node-ready" else retirement and retirement.under_way
        if not waits or (call.name, call.at) not in asked:
            del journal.hooks[its_id]
            if call.result != "continue" or (call.at != "node-ready" and retirement and retirement.returning):
                _publish(step, its_id, call, withdrawn=True)


def _publish(step: Step, its_id: str, call: HookCall, withdrawn: bool | None = None) -> None:
    operation = step.operation
    about = {"cluster": operation.cluster, "node_pool": operation.node_pool, "cause": operation.cause}
    notice = HookNotice.model_validate(
        call.shown | about | {"id": its_id, "operation_id": operation.id, "withdrawn": withdrawn}
    )
    step.run.write_with_events(notice_write(step.run.context.store.table, notice))
