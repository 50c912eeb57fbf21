"""Stack events, from our own account or forwarded from another: they update a pool's status or wake its operation."""

import logging
import re

from poolkeeper.domain.cluster.records import Cluster, Pool
from poolkeeper.services.context import Context
from poolkeeper.services.kinds.drivers import read_status
from poolkeeper.store.deliveries import note_delivery

_STACK_ID = re.compile(
    r"arn:[a-z-]+:cloudformation:(?P<region>[a-z0-9-]+):(?P<account>[0-9]{12}):stack/(?P<name>[A-Za-z0-9-]{1,128})/[^/]+"
)

log = logging.getLogger(__name__)


def receive(context: Context, sender: str, stack_id: object) -> None:
    """EventBridge sets `sender`. An account speaks only for its own stacks, and only for a registered cluster's."""
    stack = _STACK_ID.fullmatch(str(stack_id))
    if not stack or stack["account"] != sender:
        log.warning("Dropped an event from account %s, which is about no stack of that account", sender)
        return
    owner = context.store.stack_owner(sender, stack["region"], stack["name"])
    cluster = context.store.cluster(owner.cluster) if owner else None
    if not cluster or (cluster.account, cluster.region) != (sender, stack["region"]):
        log.info("Dropped an event from account %s: stack %s is of no registered cluster", sender, stack["name"])
        return
    on_stack_change(context, stack[0])
    note_delivery(context.store.table, sender, cluster.region)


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
    found = read_status(context, cluster, subject.stack)
    if found.differs_from(subject):
        found.apply_to(subject)
        subject.updated_at = context.clock.timestamp()
        context.store.commit(subject)
