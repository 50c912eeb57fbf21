"""A Karpenter pool: a NodePool and its class, whose nodes we add and retire as NodeClaims."""

from functools import cached_property

from poolkeeper.domain.cluster.records import StackRef
from poolkeeper.domain.errors import OperationFailed
from poolkeeper.domain.ids import digest
from poolkeeper.domain.inventory.nodes import Claim, PoolInventory
from poolkeeper.domain.pool.spec import PoolSpec
from poolkeeper.domain.rollout.journal import PendingLaunch
from poolkeeper.kube.karpenter import KarpenterApi, KarpenterObject, ObjectKind
from poolkeeper.services.context import ClusterGone
from poolkeeper.services.execution.run import Outcome
from poolkeeper.services.kinds.driver import Driver
from poolkeeper.services.kinds.identity import foundation_of
from poolkeeper.stacks.karpenter import DisruptionMode, node_claim, node_class, node_pool, requests_of

# A NodeClaim has its instance within seconds, so a step waits a little before the state machine does.
_LAUNCH_SECONDS = 10
_LOOK_SECONDS = 0.5
_NODES_SAMPLED = 20
_IS_IT_RUNNING = "Is Karpenter's controller running, and has it the rights that it needs?"


class Karpenter(Driver):
    @cached_property
    def _api(self) -> KarpenterApi:
        return self._run.context.karpenter(self._run.cluster)

    def widen(self, ref: StackRef, spec: PoolSpec) -> Outcome | None:
        run, work = self._run, self._work
        work.began = True
        run.save()
        if work.roll and not self._journal.held_groups and work.before:
            # Before the class changes: consolidation would replace drifted nodes past our gates.
            self._hold(ref, work.before, "held")
        # Claims launch from the class's status, so the NodePool may vouch for a class only once that has caught up.
        found = self._api.apply(node_class(ref.name, spec, foundation_of(run, spec)))
        if not found.ready or spec.image not in found.images:
            return self._await("EC2NodeClass", ref, found)
        found = self._api.apply(node_pool(ref.name, spec, run.cluster.name, "held" if work.roll else "free"))
        ref.id = found.uid
        if not found.ready:
            return self._await("NodePool", ref, found)
        self._journal.stalled_since = None
        return None

    def narrow(self, ref: StackRef, spec: PoolSpec) -> Outcome | None:
        if self._work.began and (found := self._api.get("NodePool", ref.name)) and not found.deleting:
            self._api.apply(node_pool(ref.name, spec, self._run.cluster.name, "free"))
        return None

    def remove(self, ref: StackRef) -> Outcome | None:
        run = self._run
        try:
            claims = self._api.claims(ref.name)
        except ClusterGone:
            if left := ", ".join(sorted(self._instances.of_pool(run.cluster.name, run.operation.node_pool or ""))[:10]):
                raise OperationFailed(
                    f"The cluster is gone, and Karpenter with it. Terminate {left} yourself."
                ) from None
            return None
        if live := sum(bool(claim.instance_id) and not claim.deleting for claim in claims):
            raise OperationFailed(f"NodePool {ref.name} has {live} nodes that were not drained, so it stays.")
        kinds: tuple[ObjectKind, ...] = ("NodePool", "EC2NodeClass")
        for kind in kinds:
            if (found := self._api.get(kind, ref.name)) and found.owner == (run.cluster.name, run.operation.node_pool):
                run.recheck()
                self._api.delete(kind, ref.name)
                if self._api.get(kind, ref.name):
                    return self._wait_for(f"{kind} {ref.name} to go")
        self._journal.stalled_since = None
        return None

    def guard(self, inventory: PoolInventory) -> None:
        work = self._work
        if work.goal_stack:
            if work.goal_stack.name not in inventory.groups:
                raise OperationFailed(f"NodePool {work.goal_stack.name} was deleted outside Poolkeeper.")
            return
        spec = work.before or work.after
        assert spec
        for ref in (ref for ref in work.stacks if ref.name in inventory.groups):
            if ref.name not in self._journal.held_groups:
                self._hold(ref, spec, "closed")
            for claim in self._api.claims(ref.name):
                if not claim.instance_id and not claim.deleting:
                    self._api.delete("NodeClaim", claim.name)

    def complete_launch(self) -> bool:
        """Claims are named for the token, so none is made twice."""
        run, ref = self._run, self._work.goal_stack
        if not (pending := self._journal.pending_launch):
            return True
        names = [f"{pending.group[:50]}-{digest(f'{pending.token}-{n}', 10)}" for n in range(pending.count)]
        current = pending.turn == self._work.turn
        if current and pending.asked_at is None:
            assert ref and ref.id and self._work.goal
            for name in names:
                self._api.create(node_claim(name, ref, self._work.goal, pending.zone, pending.requests))
            pending.asked_at = run.now
            run.save()
        claims = self._look_at(pending, names, _LAUNCH_SECONDS if current else 0)
        waiting = [claim for claim in claims if not claim.instance_id]
        if waiting and current and run.now < (pending.asked_at or 0) + run.operation.options.join_timeout:
            run.operation.status_message = f"Waiting for Karpenter to launch {waiting[0].name} {waiting[0].trouble}"
            return False
        for claim in waiting:
            self._api.delete("NodeClaim", claim.name)
        launched, shortfall = [claim.instance_id for claim in claims if claim.instance_id], None
        if current and waiting:
            shortfall = waiting[0].trouble or f"Karpenter did not take up the NodeClaim. {_IS_IT_RUNNING}"
        elif current and len(launched) < pending.count and not self._journal.modest:
            self._journal.modest = True
        elif current and len(launched) < pending.count:
            shortfall = "Karpenter gave the NodeClaim up, as it does when no instance type that fits is to be had"
        return self._record_launch(pending, launched, shortfall)

    def terminate(self, inventory: PoolInventory) -> None:
        run, due = self._run, self._due_to_end(inventory)
        for name in {node.group for node in due}:
            run.recheck()
            for claim in self._api.claims(name):
                if claim.instance_id in {node.id for node in due}:
                    self._api.delete("NodeClaim", claim.name)
        patience = run.operation.options.join_timeout
        for move in self._journal.moves.values():
            if move.stage == "terminating" and run.now > move.since + patience and not run.operation.given_up:
                run.pause(f"Karpenter has not ended {move.name} within {patience} s. {_IS_IT_RUNNING} Then")
                return

    def tidy(self) -> bool:
        if self._run.operation.given_up and self._work.goal and self._work.goal_stack:
            self.narrow(self._work.goal_stack, self._work.goal)
        return True

    def _room_needed(self, inventory: PoolInventory, zone: str, count: int) -> dict[str, str]:
        """As much as the fullest old node holds; failing that, its DaemonSets, which Karpenter does not add."""
        old = [n.name for n in inventory.live if n.kube and n.member.zone == zone and self._work.must_go(n)]
        pods = self._run.context.kube(self._run.cluster).pods_on(old[:_NODES_SAMPLED]).values()
        return requests_of(
            [pod for pod in on_node if not (self._journal.modest and pod.is_workload)] for on_node in pods
        )

    def _hold(self, ref: StackRef, spec: PoolSpec, mode: DisruptionMode) -> None:
        self._work.began = True
        self._run.save()
        self._run.recheck()
        if (found := self._api.get("NodePool", ref.name)) and not found.deleting:
            self._api.apply(node_pool(ref.name, spec, self._run.cluster.name, mode))
        self._journal.held_groups.append(ref.name)

    def _look_at(self, pending: PendingLaunch, names: list[str], seconds: float) -> list[Claim]:
        deadline = self._run.now + seconds
        while True:
            claims = [c for c in self._api.claims(pending.group) if c.name in names and not c.deleting]
            if all(claim.instance_id for claim in claims) or self._run.now >= deadline:
                return claims
            self._run.context.clock.sleep(_LOOK_SECONDS)

    def _await(self, kind: ObjectKind, ref: StackRef, found: KarpenterObject) -> Outcome:
        return self._wait_for(f"{kind} {ref.name} to be ready{f' ({found.trouble})' if found.trouble else ''}")

    def _wait_for(self, what: str) -> Outcome:
        run, journal = self._run, self._journal
        journal.stalled_since = journal.stalled_since or run.now
        if run.now > journal.stalled_since + (patience := run.operation.options.join_timeout):
            raise OperationFailed(f"Waited {patience} s for {what}. {_IS_IT_RUNNING}")
        run.operation.status_message = f"Waiting for {what}"
        return Outcome(next="working", seconds=run.context.settings.change_set_poll_seconds)
