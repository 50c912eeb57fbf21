"""Keeping a pool's status true to its stack, and waking whoever waits for that stack."""

from poolkeeper.domain.records import Cluster, Pool
from poolkeeper.services.context import Context
from poolkeeper.services.standing import read_standing


def on_stack_change(context: Context, stack_id: str) -> None:
    _, _, _, region, account, resource = stack_id.split(":", 5)
    owner = context.store.stack_owner(account, region, resource.split("/")[1])
    if not owner or not (cluster := context.store.cluster(owner.cluster)):
        return
    subject = context.store.pool(owner.cluster, owner.pool) if owner.pool else cluster
    if not subject:
        return
    if not subject.operation_id:
        if subject.stack and subject.stack.id == stack_id:
            sync_with_stack(context, cluster, subject)
        return
    stack = context.aws(cluster).stacks.describe(stack_id)
    # Read after the stack: a token that is stored later is followed by the waiter's own look.
    if (not stack or not stack.busy) and (operation := context.store.operation(cluster.name, subject.operation_id)):
        context.workflows.wake(None if operation.parked else operation.task_token)


def sync_with_stack(context: Context, cluster: Cluster, subject: Pool | Cluster) -> None:
    """The write is conditional on the record as it was before the stack was read, so an older read cannot win."""
    if subject.operation_id or not subject.stack or not subject.stack.id:
        return
    found = read_standing(context, cluster, subject.stack)
    if found.is_news_to(subject):
        found.give_to(subject)
        subject.updated_at = context.clock.timestamp()
        context.store.commit(subject)
