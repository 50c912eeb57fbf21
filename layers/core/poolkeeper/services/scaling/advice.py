"""Replacing the spot instances that EC2 says are at risk. Such advice comes in bursts, so it queues."""

import logging

from poolkeeper.domain import limits
from poolkeeper.domain.cluster.records import Pool
from poolkeeper.domain.errors import Conflict, Invalid
from poolkeeper.services.context import Context
from poolkeeper.services.kinds.drivers import read_groups
from poolkeeper.services.operations.admit import admit
from poolkeeper.services.planning.request import Request
from poolkeeper.services.scaling.unattended import unattended
from poolkeeper.store.scaling import recall, remember

# It is only advice, so a drain that is blocked gives the node back after this long.
_CORDON_SECONDS = 600
_STALE_SECONDS = 3600

log = logging.getLogger(__name__)


def note_advice(context: Context, pool: Pool, instance: str) -> None:
    memory, now = recall(context.store.table, pool), context.clock.now()
    if instance not in memory.advised:
        memory.advised = {i: at for i, at in memory.advised.items() if now < at + _STALE_SECONDS} | {instance: now}
        remember(context.store.table, pool, memory)


def follow_advice(context: Context, pool: Pool) -> None:
    memory, now = recall(context.store.table, pool), context.clock.now()
    if not memory.advised or pool.operation_id:
        return
    groups = read_groups(context, context.require_cluster(pool.cluster), pool.stacks).values()
    live = {member.id for group in groups for member in group.members if not member.ending}
    fresh = sorted(i for i, at in memory.advised.items() if i in live and now < at + _STALE_SECONDS)
    if going := fresh[: limits.NAMED_ITEMS]:
        usual = pool.spec.options()
        drain = {"timeout": min(usual.drain.timeout, _CORDON_SECONDS), "force": False}
        options = unattended(drain, maxSurge=len(going), maxUnavailable=0, maxBatchSize=usual.pace(len(live)).batch)
        body = {"nodes": going, "replace": True, **options}
        try:
            admit(
                context,
                Request(
                    "delete-nodes", pool.cluster, "AWS's rebalance notice", pool.name, body, initiator="automation"
                ),
            )
        except (Conflict, Invalid) as obstacle:
            log.info("The advice to replace %s waits: %s", ", ".join(going), obstacle)
            return
    memory.advised = {instance: memory.advised[instance] for instance in fresh[len(going) :]}
    remember(context.store.table, pool, memory)
