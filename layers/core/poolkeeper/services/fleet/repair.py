"""Node repair: look at a pool's health, and choose nodes for an ordinary operation to replace, or say why not."""

from dataclasses import dataclass

from poolkeeper.domain import limits
from poolkeeper.domain.cluster.records import Cluster, Pool
from poolkeeper.domain.errors import Refusal, Unreachable, some_of
from poolkeeper.domain.fleet.health import Ailment, brake
from poolkeeper.domain.fleet.observation import BRAKED, Observation
from poolkeeper.domain.inventory.nodes import Node, PoolInventory
from poolkeeper.domain.operation.operation import Operation
from poolkeeper.domain.operation.pool import PoolOperation
from poolkeeper.domain.pool.repair_fields import NodeRepair
from poolkeeper.domain.rollout.drain import will_block
from poolkeeper.domain.rollout.journal import Blocker
from poolkeeper.domain.rollout.keepers import LocalVolumes
from poolkeeper.kube.reading import LazyReading
from poolkeeper.services.context import Context
from poolkeeper.services.fleet.health import judge_health, unreachable_words
from poolkeeper.services.kinds.drivers import driver_for, read_inventory
from poolkeeper.services.operations.admit import admit
from poolkeeper.services.planning.request import Request
from poolkeeper.services.pools.scale import repair_options
from poolkeeper.services.rollout.dead_nodes import let_forgotten_nodes_go
from poolkeeper.store import observations
from poolkeeper.store.fleet_pause import read_pause
from poolkeeper.store.repairs import RepairMemory, recall_repairs, remember_repairs

REQUESTER = "node repair"
_FAILURES_IN_A_ROW = 2
_SECONDS_AFTER_FAILURES = 3600
# A replacement that is due for repair within this time has probably met what made the node before it ill.
_RELAPSE_HOURS = 6


def repair_nodes(context: Context, pool: Pool) -> None:
    """It writes only what has changed, because it looks every minute."""
    if not (settings := pool.spec.node_repair) or not pool.exists:
        return
    table, cluster, holder = context.store.table, context.require_cluster(pool.cluster), context.store.holder(pool)
    earlier = observations.read_observation(table, pool.cluster, pool.name)
    first = Observation(cluster=pool.cluster, node_pool=pool.name, reason="Only its health has been observed yet.")
    seen = earlier.model_copy() if earlier else first
    try:
        inventory = read_inventory(
            context, cluster, pool.name, holder.work.stacks if holder else pool.stacks, context.kube(cluster)
        )
        ailments = judge_health(context, cluster, pool, inventory, seen)
        seen.repair = _Repair(context, cluster, pool, holder, settings, inventory).consider(ailments)
    except Unreachable as error:
        seen.health, seen.health_reason = "UNKNOWN", unreachable_words(error)
        seen.repair = f"{BRAKED}the Kubernetes API cannot be reached, so nodes may only seem to be unhealthy"
    if seen != earlier:
        observations.write_observation(table, seen, earlier)


def _recent_replacements(memory: RepairMemory, now: float) -> set[str]:
    return set(memory.replacements) if now < memory.replaced_at + _RELAPSE_HOURS * 3600 else set()


@dataclass
class _Repair:
    context: Context
    cluster: Cluster
    pool: Pool
    holder: PoolOperation | None
    settings: NodeRepair
    inventory: PoolInventory

    def consider(self, ailments: list[Ailment]) -> str | None:
        """Returns what to say of it."""
        memory, now = recall_repairs(self.context.store.table, self.pool), self.context.clock.now()
        if running := self._follow(memory):
            return f"Operation {running.id} replaces nodes"
        if not ailments:
            if memory.failures:
                remember_repairs(self.context.store.table, self.pool, memory.model_copy(update={"failures": 0}))
            return None
        if why := brake(ailments, self.inventory.live, self.settings) or self._other_brake(memory):
            return f"{BRAKED}{why}"[:500]
        # Whoever holds the pool answers for the nodes that it waits for to join.
        theirs = self.holder.journal.joining if self.holder else {}
        if not (due := [one for one in ailments if one.due_at <= now and one.node.id not in theirs]):
            return "Waiting until they have been unhealthy for long enough"
        relapsing = _recent_replacements(memory, now) if memory.relapsed else set()
        if not (due := [one for one in due if one.node.id not in relapsing]):
            return (
                f"{BRAKED}two replacements in a row became unhealthy too, so the last stays for {_RELAPSE_HOURS} hours"
            )
        keeping = self._blockers([one.node for one in due])
        if not (due := [one for one in due if one.node.id not in keeping][: limits.NAMED_ITEMS]):
            return f"{BRAKED}{next(iter(keeping.values()))}"[:500]
        if self.holder and not self.holder.lets_repair_in:
            return f"Waiting for operation {self.holder.id}, which is moving nodes"
        # Its replacement would get the holder's change. Only a node that is NotReady has nothing to lose by that.
        if (holder := self.holder) and holder.work.is_rollout and holder.is_unproven and not holder.work.withheld:
            due = [one for one in due if not one.node.ready]
            if not due:
                return f"Waiting for operation {holder.id}, whose change no node has proved yet"
        return self._start(due, memory)

    def _blockers(self, nodes: list[Node]) -> dict[str, Blocker]:
        """A drain that is sure to block would move the node's other pods for nothing, at every try."""
        reading = LazyReading(self.context.kube(self.cluster), self.context.clock.now())
        local, drain = LocalVolumes(reading), repair_options(self.pool.spec).drain

        def blocker(node: Node) -> Blocker | None:
            pods = reading.pods_on(node.name) if node.ready else []
            of_pods = filter(None, (will_block(pod, reading, drain) for pod in pods))
            return (local.blocker(node.kube) if node.kube else None) or next(of_pods, None)

        return {node.id: found for node in nodes if (found := blocker(node))}

    def _note_replacements(self, memory: RepairMemory, repair: PoolOperation) -> None:
        memory.relapsed = bool(_recent_replacements(memory, repair.created_at.timestamp()) & set(repair.work.retire))
        memory.replacements = [node.id for node in self.inventory.live if repair.is_new(node)][: limits.NAMED_ITEMS]
        memory.replaced_at = self.context.clock.now()

    def _follow(self, memory: RepairMemory) -> Operation | None:
        """Returns the repair that is running, and counts one that has ended."""
        store, before = self.context.store, memory.model_copy()
        if not memory.operation_id and (replay := store.replay(self.pool.cluster, self._key(memory))):
            memory.attempts, memory.operation_id = memory.attempts + 1, replay.operation_id
        last = store.operation(self.pool.cluster, memory.operation_id) if memory.operation_id else None
        if last and last.finished:
            memory.failures = 0 if last.status == "SUCCEEDED" else memory.failures + 1
            memory.failed_at, memory.last_failure = self.context.clock.now(), last.status_message[:300]
            if last.status != "SUCCEEDED":
                let_forgotten_nodes_go(self.context.kube(self.cluster), self.pool.name, self.holder)
            elif isinstance(last, PoolOperation):
                self._note_replacements(memory, last)
        if not last or last.finished:
            memory.operation_id, last = None, None
        if memory != before:
            remember_repairs(store.table, self.pool, memory)
        return last

    def _other_brake(self, memory: RepairMemory) -> str | None:
        if pause := read_pause(self.context.store.table):
            return f"the fleet is paused by {pause.by}"
        if (
            memory.failures >= _FAILURES_IN_A_ROW
            and self.context.clock.now() < memory.failed_at + _SECONDS_AFTER_FAILURES
        ):
            return f"the last {memory.failures} replacements failed, so it tries once an hour: {memory.last_failure}"
        assert self.pool.stack
        return driver_for(self.context, self.cluster, self.pool.stack).own_repair()

    def _start(self, due: list[Ailment], memory: RepairMemory) -> str:
        body, reason = {"nodes": sorted(one.node.id for one in due)}, some_of(list(map(str, due)))[:500]
        pool = self.pool
        request = Request(
            "repair-nodes",
            pool.cluster,
            REQUESTER,
            pool.name,
            body,
            self._key(memory),
            initiator="automation",
            reason=reason,
        )
        try:
            operation = admit(self.context, request)
        except Refusal as refusal:
            return f"{BRAKED}its operation was refused: {refusal}"[:500]
        assert isinstance(operation, Operation)
        return f"Operation {operation.id} replaces nodes"

    def _key(self, memory: RepairMemory) -> str:
        return f"repair {self.pool.name} {self.pool.created_at.timestamp()} {memory.attempts}"
