"""A Karpenter pool: a NodePool and its EC2NodeClass, whose nodes we add and retire as NodeClaims."""

from collections.abc import Collection
from dataclasses import replace
from functools import cached_property
from typing import Any

from poolkeeper.domain import limits
from poolkeeper.domain.cluster.records import ObservedStatus
from poolkeeper.domain.errors import OperationFailed
from poolkeeper.domain.ids import digest
from poolkeeper.domain.inventory.drift import Drift, differences, unmet
from poolkeeper.domain.inventory.nodes import Claim, Group, GroupMember, Instance, PoolInventory
from poolkeeper.domain.pool.spec import PoolSpec
from poolkeeper.domain.resolve.karpenter_rules import required_labels
from poolkeeper.domain.rollout.journal import Launched, PendingLaunch
from poolkeeper.kube.karpenter import POOL_OBJECTS, KarpenterApi, KarpenterObject, ObjectKind
from poolkeeper.services.context import ClusterGone
from poolkeeper.services.execution.run import Outcome, PoolRun
from poolkeeper.services.kinds.driver import Driver, foundation_of
from poolkeeper.stacks.karpenter import (
    DisruptionMode,
    block_device_mappings,
    node_claim,
    node_class,
    node_pool,
    requests_of,
)

# A NodeClaim has its instance within seconds, so a step waits a little before the state machine does.
_LAUNCH_SECONDS = 10
_LOOK_SECONDS = 0.5
_NODES_SAMPLED = 20
_IS_IT_RUNNING = "Is Karpenter's controller running, and has it the rights that it needs?"


class Karpenter(Driver):
    @cached_property
    def _api(self) -> KarpenterApi:
        return self.context.karpenter(self.cluster)

    def group(self) -> None:
        return None

    def observe(self, pool: str, with_kubernetes: bool) -> tuple[Group | None, dict[str, Instance]]:
        """A NodePool is read as a group without bounds."""
        if not with_kubernetes:
            return None, {}
        claims = {claim.instance_id: claim for claim in self._api.claims(self.ref.name) if claim.instance_id}
        if not claims and not self._api.get("NodePool", self.ref.name):
            return None, {}
        members = tuple(
            GroupMember(instance, claim.zone, "Terminating" if claim.deleting else "InService")
            for instance, claim in claims.items()
        )
        group = Group(self.ref.name, 0, 2 * limits.NODES_PER_POOL, sum(not m.ending for m in members), members)
        running = self.aws.instances.of_pool(self.cluster.name, pool) if claims else {}
        # A claim's mark comes from the NodePool, which changes after the class, so it vouches for both.
        return group, {i: replace(running[i], config_hash=claims[i].config_hash) for i in claims if i in running}

    def status(self) -> ObservedStatus:
        if not (found := self._api.get("NodePool", self.ref.name)) or found.deleting:
            return ObservedStatus("DELETED", "Its NodePool was deleted outside Poolkeeper.", "Gone")
        if found.failing:
            cause = self._api.get("EC2NodeClass", self.ref.name)
            trouble = cause.trouble if cause and cause.failing else found.trouble
            return ObservedStatus("ERROR", f"Its NodePool is not ready: {trouble}", "NotReady")
        return ObservedStatus("READY", source="Ready")

    def drift(self, spec: PoolSpec, group: Group) -> list[Drift]:
        """The API server fills in defaults, so only what we have said is compared."""
        name = self.ref.name
        found: list[Drift] = []
        of_class: dict[str, Any] = {
            "amiSelectorTerms": [{"id": spec.image}],
            "subnetSelectorTerms": [{"id": one} for one in spec.subnet_ids],
        }
        of_class["blockDeviceMappings"] = block_device_mappings(spec)
        of_pool = {"limits": None, "weight": None} | node_pool(name, spec, self.cluster.name, "free")["spec"]
        wanted: dict[ObjectKind, Any] = {"NodePool": of_pool, "EC2NodeClass": of_class}
        for kind, expected in wanted.items():
            live = self._api.get(kind, name)
            for path, said, has in unmet(expected, live.spec if live else {}):
                remedy = None if said is not None else "Remove it by hand, or put it into the pool's karpenter field"
                found += differences(spec, f"{kind} {name}", {path: said}, {path: has}, remedy=remedy)
        return found

    def own_repair(self) -> str | None:
        return "Karpenter's own NodeRepair gate is on; turn one of the two off" if self._api.repairs_nodes() else None

    def widen(self, run: PoolRun, spec: PoolSpec) -> Outcome | None:
        work, journal, name = run.operation.work, run.operation.journal, self.ref.name
        run.begin_changes()
        if work.roll and not journal.held_groups and work.before:
            # This comes before the class changes, or consolidation would replace drifted nodes past our gates.
            self._hold(run, work.before, "held")
        # Claims launch from the class's status, so the NodePool may vouch for a class only once that has caught up.
        found = self._api.apply(node_class(name, spec, foundation_of(run, spec)))
        if not found.ready or spec.image not in found.images:
            return self._await_ready(run, "EC2NodeClass", found)
        found = self._api.apply(node_pool(name, spec, self.cluster.name, "held" if work.roll else "free"))
        self.ref.id = found.uid
        if not found.ready:
            return self._await_ready(run, "NodePool", found)
        journal.stalled_since = None
        return None

    def narrow(self, run: PoolRun, spec: PoolSpec) -> None:
        if run.operation.began:
            self._set_mode(spec, "free")

    def remove(self, run: PoolRun) -> Outcome | None:
        name, owner = self.ref.name, (self.cluster.name, run.operation.node_pool or "")
        try:
            claims = self._api.claims(name)
        except ClusterGone:
            if left := ", ".join(sorted(self.aws.instances.of_pool(*owner))[:10]):
                message = f"The cluster is gone, and Karpenter with it. Terminate {left} yourself."
                raise OperationFailed(message) from None
            return None
        if live := sum(bool(claim.instance_id) and not claim.deleting for claim in claims):
            raise OperationFailed(f"NodePool {name} has {live} nodes that were not drained, so it stays.")
        for kind in POOL_OBJECTS:
            if (found := self._api.get(kind, name)) and found.owner == owner:
                run.recheck()
                self._api.delete(kind, name)
                if self._api.get(kind, name):
                    return self._wait_for(run, f"{kind} {name} to go")
        run.operation.journal.stalled_since = None
        return None

    def close(self, run: PoolRun, group: Group) -> None:
        spec = run.operation.work.before or run.operation.work.after
        assert spec
        if group.name not in run.operation.journal.held_groups:
            self._hold(run, spec, "closed")
        for claim in self._api.claims(group.name):
            if not claim.instance_id and not claim.deleting:
                self._api.delete("NodeClaim", claim.name)

    def reopen(self, run: PoolRun, group: Group, goal: PoolSpec) -> None:
        """`widen` and `narrow` write the whole NodePool, which opens it again."""

    def guard(self, run: PoolRun, inventory: PoolInventory, goal: PoolSpec) -> None:
        if self.ref.name not in inventory.groups:
            raise OperationFailed(f"NodePool {self.ref.name} was deleted outside Poolkeeper.")

    def unguard(self, run: PoolRun, group: Group | None, goal: PoolSpec) -> bool:
        if run.operation.gave_up:  # Then the step that narrows was left out.
            self.narrow(run, goal)
        return True

    def prepare_launch(self, run: PoolRun, inventory: PoolInventory, launch: PendingLaunch) -> None:
        """A claim asks for as much as the fullest old node holds, or at least its DaemonSets, which Karpenter omits."""
        work, smaller = run.operation.work, run.operation.journal.smaller_claims
        old = [n.kube for n in inventory.live if n.kube and n.member.zone == launch.zone and work.must_go(n)]
        pods = self.context.kube(self.cluster).pods_on(node.name for node in old[:_NODES_SAMPLED]).values()
        assert work.goal
        launch.labels = required_labels(work.goal, [node.labels for node in old])
        launch.requests = requests_of([pod for pod in on_node if not (smaller and pod.is_workload)] for on_node in pods)

    def complete_launch(self, run: PoolRun, launch: PendingLaunch) -> Launched | None:
        """Claims are named for the token, so none is made twice."""
        operation, goal = run.operation, run.operation.work.goal
        names = [f"{launch.group[:50]}-{digest(f'{launch.token}-{n}', 10)}" for n in range(launch.count)]
        current = launch.epoch == operation.epoch
        if current and launch.asked_at is None:
            assert self.ref.id and goal
            for name in names:
                self._api.create(node_claim(name, self.ref, goal, launch.zone, launch.requests, launch.labels))
            launch.asked_at = run.now
            run.save()
        claims = self._await_instances(names, _LAUNCH_SECONDS if current else 0)
        waiting = [claim for claim in claims if not claim.instance_id]
        if waiting and current and run.now < (launch.asked_at or 0) + operation.options.join_timeout:
            operation.status_message = f"Waiting for Karpenter to launch {waiting[0].name} {waiting[0].trouble}"
            return None
        for claim in waiting:
            self._api.delete("NodeClaim", claim.name)
        launched = {claim.instance_id: launch.zone for claim in claims if claim.instance_id}
        if not current or len(launched) == launch.count:
            return Launched(launched)
        if waiting:
            return Launched(
                launched, waiting[0].trouble or f"Karpenter did not take up the NodeClaim. {_IS_IT_RUNNING}"
            )
        if not operation.journal.smaller_claims:
            operation.journal.smaller_claims = True
            return Launched(launched)
        return Launched(
            launched, "Karpenter gave the NodeClaim up, as it does when no instance type that fits is to be had"
        )

    def terminate(self, run: PoolRun, group: Group, instances: Collection[str]) -> None:
        if due := {member.id for member in group.members if member.id in instances and not member.ending}:
            run.recheck()
            for claim in self._api.claims(group.name):
                if claim.instance_id in due:
                    self._api.delete("NodeClaim", claim.name)
        patience, ending = run.operation.options.join_timeout, map(run.operation.journal.retirements.get, instances)
        overdue = next((node.name for node in ending if node and run.now > node.since + patience), None)
        if overdue and not run.operation.gave_up:
            run.pause(f"Karpenter has not ended {overdue} within {patience} s. {_IS_IT_RUNNING}")

    def _hold(self, run: PoolRun, spec: PoolSpec, mode: DisruptionMode) -> None:
        run.begin_changes()
        run.recheck()
        self._set_mode(spec, mode)
        run.operation.journal.held_groups.append(self.ref.name)

    def _set_mode(self, spec: PoolSpec, mode: DisruptionMode) -> None:
        if (found := self._api.get("NodePool", self.ref.name)) and not found.deleting:
            self._api.apply(node_pool(self.ref.name, spec, self.cluster.name, mode))

    def _await_instances(self, names: list[str], seconds: float) -> list[Claim]:
        clock = self.context.clock
        deadline = clock.now() + seconds
        while True:
            claims = [c for c in self._api.claims(self.ref.name) if c.name in names and not c.deleting]
            if all(claim.instance_id for claim in claims) or clock.now() >= deadline:
                return claims
            clock.sleep(_LOOK_SECONDS)

    def _await_ready(self, run: PoolRun, kind: ObjectKind, found: KarpenterObject) -> Outcome:
        trouble = f" ({found.trouble})" if found.trouble else ""
        return self._wait_for(run, f"{kind} {self.ref.name} to be ready{trouble}")

    def _wait_for(self, run: PoolRun, what: str) -> Outcome:
        if run.operation.journal.has_stalled(run.now, patience := run.operation.options.join_timeout):
            raise OperationFailed(f"Waited {patience} s for {what}. {_IS_IT_RUNNING}")
        run.operation.status_message = f"Waiting for {what}"
        return run.poll(self.context.settings.change_set_poll_seconds)
