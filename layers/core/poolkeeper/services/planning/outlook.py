"""The state in which running work will leave a cluster's pools, so that a plan can be made at any time."""

import json
from dataclasses import dataclass, field, replace
from functools import cached_property

from poolkeeper.domain.cluster.records import Cluster, Pool, StackRef
from poolkeeper.domain.inventory.nodes import Node, PoolInventory
from poolkeeper.domain.names import group_name
from poolkeeper.domain.operation.pool import PoolOperation
from poolkeeper.domain.parsing import Document
from poolkeeper.domain.plan.tasks import Proposal, Task
from poolkeeper.domain.pool.spec import PoolSpec
from poolkeeper.services.context import Context


@dataclass
class Outlook:
    context: Context
    cluster: Cluster
    assumed: set[str] = field(default_factory=set)  # The operations on which its answers have rested.
    _holders: dict[str, PoolOperation] = field(default_factory=dict)
    _rolled: set[str] = field(default_factory=set)  # The pools whose nodes will all be current.
    _deleted: set[str] = field(default_factory=set)  # By tasks that have yet to start.

    def after_holder(self, pool: Pool) -> Pool | None:
        """None if the pool will be gone."""
        if not (holder := self.context.store.holder(pool)):
            return pool
        self.assumed.add(holder.parent or holder.id)
        work = holder.work
        if not work.goal or work.intent == "release":
            return None
        self._holders[pool.name] = holder
        if (work.roll or work.moves_group) and work.direction != "stop":
            self._rolled.add(pool.name)
        size = work.goal.clamp(work.goal.size if holder.journal.size is None else holder.journal.size)
        return self._settled(pool, work.goal.holding(size), work.goal_stack)

    def after_all(self, pools: dict[str, Pool]) -> dict[str, Pool]:
        """Counts also the tasks that an apply or an upgrade has yet to start."""
        found = {name: later for name, pool in pools.items() if (later := self.after_holder(pool))}
        for task, payload in self._unended:
            name = task.node_pool
            if not name or task.operation_id:
                continue
            if task.type == "delete":
                found.pop(name, None)
                self._deleted.add(name)
            elif "spec" in payload:
                found[name] = self._after_task(task, payload, found.get(name))
        return found

    def is_under_way(self, proposal: Proposal) -> bool:
        same = json.dumps([proposal.type, proposal.node_pool, proposal.payload], sort_keys=True)
        return same in self._unended_as_text

    def will_create(self, name: str) -> bool:
        return (
            any(task.type == "create" and task.node_pool == name for task, _ in self._unended)
            if self.assumed
            else False
        )

    def will_delete(self, name: str) -> bool:
        return name in self._deleted

    def is_changing(self, pool: Pool) -> bool:
        return not pool.operation_id and (pool.name in self._holders or pool.name in self._rolled)

    def stacks_now(self, pool: Pool) -> list[StackRef]:
        return holder.work.stacks if (holder := self._holders.get(pool.name)) else pool.stacks

    def nodes_then(self, pool: Pool, inventory: PoolInventory) -> PoolInventory:
        """Today's nodes stand in for their successors, as they have the pods. Surge nodes are left out."""
        assert pool.stack
        stack, spec, holder = pool.stack.name, pool.spec, self._holders.get(pool.name)

        def current(node: Node) -> Node:
            return replace(
                node, group=stack, instance=node.instance and replace(node.instance, config_hash=spec.config_hash)
            )

        live = sorted(inventory.live, key=lambda node: bool(holder and holder.is_new(node)))
        if holder and not spec.traits.provisions_for_pods:
            live = live[: spec.size]
        nodes = map(current, live) if pool.name in self._rolled else live
        groups = {stack: replace(group, desired=spec.size)} if (group := inventory.groups.get(stack)) else {}
        return PoolInventory(groups if holder else inventory.groups, {node.id: node for node in nodes})

    def _after_task(self, task: Task, payload: Document, pool: Pool | None) -> Pool:
        spec = PoolSpec.model_validate(payload["spec"])
        if task.rolls:
            self._rolled.add(spec.name)
        if pool and pool.exists:
            if spec.autoscaling.enabled or "keepsSize" in payload:
                spec = spec.holding(spec.clamp(pool.spec.size) if spec.autoscaling.enabled else pool.spec.size)
            return self._settled(pool, spec, pool.stack)
        cluster, now = self.cluster.name, self.context.clock.timestamp()
        name = group_name(cluster, spec.name, self.cluster.apply_id or "") if spec.traits.has_stack else spec.name
        stack = StackRef(name=name, kind=spec.kind)
        return Pool(cluster=cluster, spec=spec, stack=stack, status="READY", created_at=now, updated_at=now)

    def _settled(self, pool: Pool, spec: PoolSpec, stack: StackRef | None) -> Pool:
        last_rolled = None if pool.name in self._rolled else pool.last_rolled
        later: Document = {"spec": spec, "stack": stack, "leftovers": [], "last_rolled": last_rolled}
        return pool.model_copy(update=later | {"status": "READY", "operation_id": None})

    @cached_property
    def _unended(self) -> list[tuple[Task, Document]]:
        store, cluster = self.context.store, self.cluster
        self.assumed.update(filter(None, [cluster.apply_id or cluster.operation_id]))
        parent = store.operation(cluster.name, cluster.apply_id) if cluster.apply_id else None
        if not parent or parent.abort or not parent.tasks:
            return []
        payloads = store.payloads(cluster.name, parent.id)
        return [(task, payloads[task.key]) for task in parent.tasks if not task.ended]

    @cached_property
    def _unended_as_text(self) -> set[str]:
        return {json.dumps([task.type, task.node_pool, payload], sort_keys=True) for task, payload in self._unended}
