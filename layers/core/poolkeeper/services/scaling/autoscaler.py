"""The shell of the built-in autoscaler: look, decide, record, act."""

from poolkeeper.domain.cluster.records import Cluster, Pool
from poolkeeper.domain.errors import Conflict, Invalid, Unreachable
from poolkeeper.domain.ids import digest
from poolkeeper.domain.operation.operation import Operation
from poolkeeper.domain.operation.pool import PoolOperation
from poolkeeper.domain.parsing import Document
from poolkeeper.domain.pool.scaling_fields import BuiltIn
from poolkeeper.domain.pool.spec import PoolSpec
from poolkeeper.domain.scaling.load import Decision, PoolLoad, decide
from poolkeeper.kube.cluster import Kube, in_parallel
from poolkeeper.kube.marks import IDLE
from poolkeeper.services.context import Context
from poolkeeper.services.execution.holds import cluster_hold
from poolkeeper.services.kinds.drivers import read_inventory
from poolkeeper.services.operations.admit import admit
from poolkeeper.services.planning.request import Action, Request
from poolkeeper.services.rollout.idle_taints import lift_taints
from poolkeeper.services.scaling.load import look
from poolkeeper.services.scaling.unattended import unattended
from poolkeeper.store.fleet_pause import read_pause
from poolkeeper.store.scaling import ScalingMemory, recall, record_decision, remember

_REQUESTER = "autoscaler"
_GIST = {"reason", "delta", "nodes", "untaint", "taint", "launch", "remove"}


def autoscale(context: Context, pool: Pool) -> None:
    settings, table = pool.spec.autoscaling.built_in, context.store.table
    holder = context.store.holder(pool)
    if not settings or not (_allows_growth(holder) if holder else pool.status == "READY"):
        return
    memory = recall(table, pool)
    if memory.due and not holder:
        return  # the schedule goes first
    before = memory.model_copy()
    try:
        decision = _look_and_act(context, pool, holder, settings, memory)
    except Unreachable as error:
        decision = decide(settings, PoolLoad([], [], (0, 0), context.clock.now()))
        decision.reason = f"Nothing was seen, because the Kubernetes API cannot be used: {error}"[:500]
    if not decision:
        return
    # A decision like the last is not worth a row a minute.
    gist = digest(decision.model_dump_json(include=_GIST))
    if gist != memory.last_decision or decision.operation_id:
        memory.last_decision = gist
        record_decision(table, pool, decision, context.settings.retention_days)
    if memory != before:
        remember(table, pool, memory)


def _allows_growth(holder: PoolOperation) -> bool:
    """Pods must not wait for a long rollout. But it fights no one who is shrinking the pool, or turning it off."""
    goal, before = holder.work.goal, holder.work.before
    if not holder.work.allows_growth or not goal or not before:
        return False
    if holder.work.resize and holder.journal.size is None:
        return False  # how many it will launch is not known yet
    return bool(goal.autoscaling.built_in) and (goal.size >= before.size or holder.requested_by == _REQUESTER)


def _look_and_act(
    context: Context, pool: Pool, holder: PoolOperation | None, settings: BuiltIn, memory: ScalingMemory
) -> Decision | None:
    cluster = context.require_cluster(pool.cluster)
    kube = context.kube(cluster)
    inventory = read_inventory(context, cluster, pool.name, holder.work.stacks if holder else pool.stacks, kube)
    if settings.dry_mode and any(node.kube and node.kube.taint_value(IDLE) is not None for node in inventory.live):
        lift_taints(context, cluster, pool)
    spec = (holder and holder.work.goal) or pool.spec
    seen = look(spec, inventory, kube, memory, context.clock.now(), holder)
    if pool.spec.schedules and memory.scheduled_size == 0 and not (seen.hosts or seen.coming):
        return None  # a schedule has put the pool to sleep, and its waiting pods must not wake it
    held = _why_no_node_goes(context, cluster)
    if settings.max_node_age and (held or cluster_hold(context, cluster, in_window=True)):
        settings = settings.model_copy(update={"max_node_age": 0})
    decision = decide(settings, seen)
    if held and (decision.taint or decision.remove):
        decision.taint, decision.remove = [], []
        decision.reason += f". No node is removed. {held}"
    if holder and decision.delta <= 0:
        return None  # nodes leave a pool by one operation at a time
    if (decision.taint or decision.remove) and (closed := _closed_alarms(context, cluster, spec)):
        decision.taint, decision.remove = [], []
        decision.reason += f". No node is removed until alarm {', '.join(closed)} is OK"
    if decision.acts and not settings.dry_mode:
        memory.cools_until = seen.now + settings.cool_down if decision.launch else memory.cools_until
        remember(context.store.table, pool, memory)  # of two looks at once, one acts
        _act(context, pool, kube, decision, seen)
    return decision


def _act(context: Context, pool: Pool, kube: Kube, decision: Decision, seen: PoolLoad) -> None:
    in_parallel(lambda name: kube.taint(name, IDLE, None), decision.untaint)
    in_parallel(lambda name: kube.taint(name, IDLE, str(int(seen.now))), decision.taint)
    if not (decision.launch or decision.remove):
        return
    action: Action = "scale" if decision.launch else "delete-nodes"
    body: Document = {"delta": decision.launch} if decision.launch else {"nodes": decision.remove}
    try:
        admitted = admit(
            context, Request(action, pool.cluster, _REQUESTER, pool.name, body | unattended(), initiator="automation")
        )
        decision.operation_id = admitted.id if isinstance(admitted, Operation) else None
    except (Conflict, Invalid) as refusal:
        # The pool has changed since the look, and a later one decides afresh.
        decision.reason += f". Not carried out: {refusal}"


def _why_no_node_goes(context: Context, cluster: Cluster) -> str | None:
    if pause := read_pause(context.store.table):
        return f"The fleet is paused by {pause.by}"
    return hold.why if (hold := cluster_hold(context, cluster, in_window=False)) else None


def _closed_alarms(context: Context, cluster: Cluster, spec: PoolSpec) -> list[str]:
    """An operation that was started now would only fail on them, once a minute."""
    health = spec.options().health
    states = context.aws(cluster).alarms.states(health.alarms + health.gates)
    firing = [name for name in health.alarms if states.get(name) == "ALARM"]
    return firing + [name for name in health.gates if states.get(name) != "OK"]
