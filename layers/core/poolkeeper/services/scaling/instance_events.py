"""AWS's word that an instance is about to end, or may."""

from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Literal

from poolkeeper.domain.errors import Conflict
from poolkeeper.services.context import Context
from poolkeeper.services.kinds.drivers import read_groups
from poolkeeper.services.operations.admit import admit
from poolkeeper.services.planning.request import Request
from poolkeeper.services.queries.nodes import owner_of
from poolkeeper.services.scaling.advice import note_advice
from poolkeeper.services.scaling.backlog import clear_backlog


@dataclass(frozen=True)
class Notice:
    cause: Literal["interruption", "rebalance", "termination"]
    account: str
    region: str
    instance: str
    owner: str = ""  # cluster/pool, from a hook of ours


def on_notice(context: Context, notice: Notice) -> None:
    cluster_name, pool_name = notice.owner.partition("/")[::2] if notice.owner else _owner(context, notice)
    cluster = context.store.cluster(cluster_name) if cluster_name and pool_name else None
    if not cluster or (cluster.account, cluster.region) != (notice.account, notice.region):
        return
    pool = context.store.pool(cluster.name, pool_name)
    if not pool or pool.spec.traits.provisions_for_pods:
        return  # Karpenter takes these events itself
    holder = context.store.holder(pool)
    if holder and holder.journal.is_ending(notice.instance):
        return  # it was drained by the holder, which also lets the hook go
    groups = read_groups(context, cluster, holder.work.stacks if holder else pool.stacks).values()
    # The group may not show yet what the notice says, so only a state that lies beyond it counts against it.
    group = next((g for g in groups for m in g.members if m.id == notice.instance and not m.released), None)
    if group and notice.cause != "rebalance":
        body, by = {"job": notice.cause, "instance": notice.instance}, f"AWS's {notice.cause} notice"
        with suppress(Conflict):  # the cluster is being decommissioned, which drains every node
            admit(context, Request("evacuate", cluster.name, by, pool.name, body, f"{notice.cause} {notice.instance}"))
    elif group and not group.replaces_spot:  # as EKS's groups do; a second successor would stay for good
        clear_backlog(context, pool, partial(note_advice, context, pool, notice.instance))


def _owner(context: Context, notice: Notice) -> tuple[str, str]:
    role_arn = None
    if notice.account != context.settings.account and not (role_arn := _role_in(context, notice)):
        return "", ""
    return owner_of(context, notice.account, context.aws_in(notice.region, role_arn), notice.instance)


def _role_in(context: Context, notice: Notice) -> str | None:
    after = None
    while True:
        clusters, after = context.store.clusters(after, 100)
        there = (found for found in clusters if (found.account, found.region) == (notice.account, notice.region))
        if (cluster := next(there, None)) or not after:
            return cluster.role_arn if cluster else None
