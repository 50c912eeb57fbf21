"""A pool as it is now, and what every request on a pool that exists does with it."""

from typing import Any, NamedTuple

from poolkeeper.domain.cluster.records import Pool, StackRef
from poolkeeper.domain.errors import Conflict, Finding, Unreachable
from poolkeeper.domain.inventory.nodes import PoolInventory
from poolkeeper.domain.plan.description import describe_work
from poolkeeper.domain.pool.spec import PoolSpec
from poolkeeper.domain.rollout.work import Work
from poolkeeper.services.kinds.drivers import read_inventory
from poolkeeper.services.planning.drafts import PoolDraft
from poolkeeper.services.planning.planner import Planner, refuse_if_busy


class LivePool(NamedTuple):
    pool: Pool
    inventory: PoolInventory
    before: PoolSpec  # It has the live size.
    warnings: list[Finding]  # They say if Kubernetes could not be read.

    def work(self, after: PoolSpec | None, **more: Any) -> Work:
        stack = self.pool.stack.name if self.pool.stack else None
        refs: dict[str, Any] = {"stacks": self.pool.stacks, "identity_stack": self.pool.identity_stack}
        return Work(
            before=self.before, after=after, before_stack=stack, after_stack=stack if after else None, **refs | more
        )


def read_live(planner: Planner, pool: Pool) -> LivePool:
    context, cluster, warnings = planner.context, planner.cluster, []
    try:
        inventory = read_inventory(context, cluster, pool.name, pool.stacks, planner.kube())
    except Unreachable as error:
        inventory = read_inventory(context, cluster, pool.name, pool.stacks, None)
        warnings.append(Finding(code="ClusterUnreachable", message=f"No node moves until Kubernetes answers: {error}"))
    group = inventory.groups.get(pool.stack.name) if pool.stack else None
    size = group.desired if group and pool.spec.autoscaling.enabled else pool.spec.size
    return LivePool(pool, inventory, pool.spec.model_copy(update={"size": size}), warnings)


def read_changeable(planner: Planner, pool: Pool) -> LivePool:
    refuse_if_busy(pool)
    # A NodePool that is not ready is mended by an update, such as to an image that exists.
    if require_stack(pool).traits.has_stack and pool.status == "ERROR":
        raise Conflict("NodePoolNeedsRepair", f"Pool {pool.name} is in ERROR: {pool.status_message} Repair it first.")
    return read_live(planner, pool)


def require_stack(pool: Pool) -> StackRef:
    if not pool.stack or pool.status == "DELETED":
        raise Conflict("NodePoolHasNoStack", f"Pool {pool.name} is {pool.status}, without a stack. Create it again.")
    return pool.stack


def forecast(planner: Planner, live: LivePool, draft: PoolDraft) -> PoolDraft:
    """Completes the plan with the steps, and with what is likely to get in their way."""
    plan, work, options = draft.plan, draft.work, draft.options
    plan.warnings[:0] = live.warnings
    leaving, launching = describe_work(plan, work, live.inventory, options)
    if work.after:
        surge = min(options.pace(work.reference_size).surge, plan.nodes_to_replace)
        planner.forecast.capacity(plan, work.after, max(launching - len(leaving), 0) + surge)
    planner.forecast.drains(plan, work, live.inventory, options, leaving, launching)
    live.pool.status, live.pool.status_message = "UPDATING" if work.after else "DELETING", ""
    return draft
