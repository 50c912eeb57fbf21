"""What a timer's call leads to."""

from contextlib import suppress
from functools import partial

from poolkeeper.domain.errors import Unreachable, WriteConflict
from poolkeeper.domain.model import Model
from poolkeeper.services.context import Context
from poolkeeper.services.fleet.repair import repair_nodes
from poolkeeper.services.rollout.dead_nodes import let_forgotten_nodes_go
from poolkeeper.services.rollout.detached_pods import restore_forgotten_pods
from poolkeeper.services.rollout.idle_taints import lift_taints
from poolkeeper.services.scaling.autoscaler import autoscale
from poolkeeper.services.scaling.backlog import clear_backlog
from poolkeeper.services.scaling.schedules import note_firing
from poolkeeper.services.scaling.timers import timers_of
from poolkeeper.store.scaling import forget


class Tick(Model):
    cluster: str
    node_pool: str
    timer: str | None = None  # None from the sweeper, for what has had to wait
    schedule: str | None = None
    repairs: bool = False
    at: str = ""
    restores_pods: bool = (
        False  # From the sweeper, which has seen pods that were left detached, or stuck on a dead node.
    )


def on_tick(context: Context, tick: Tick) -> None:
    pool = context.store.pool(tick.cluster, tick.node_pool)
    if tick.restores_pods:
        restore_forgotten_pods(context, cluster := context.require_cluster(tick.cluster))
        with suppress(Unreachable):  # The next sweep asks again.
            let_forgotten_nodes_go(context.kube(cluster), tick.node_pool, context.store.holder(pool) if pool else None)
    elif tick.timer and tick.timer not in timers_of(pool):
        if pool and not (tick.schedule or tick.repairs):
            lift_taints(context, context.require_cluster(pool.cluster), pool)
        context.scheduler.delete(tick.timer)
    elif not pool:
        forget(context.store.table, tick.cluster, tick.node_pool)
    elif tick.repairs:
        repair_nodes(context, pool)
    elif tick.timer and not tick.schedule:
        with suppress(WriteConflict):  # another look is under way
            autoscale(context, pool)
    else:
        clear_backlog(
            context, pool, partial(note_firing, context, pool, tick.schedule, tick.at) if tick.schedule else None
        )
