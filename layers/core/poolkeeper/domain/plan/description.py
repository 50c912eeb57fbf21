"""Putting into a plan what some work will do to a pool's nodes."""

from poolkeeper.domain.errors import Finding
from poolkeeper.domain.inventory.nodes import Node, PoolInventory
from poolkeeper.domain.plan.plan import Plan
from poolkeeper.domain.pool.options import Options
from poolkeeper.domain.rollout.work import Work


def describe_work(plan: Plan, work: Work, inventory: PoolInventory, options: Options) -> tuple[list[Node], int]:
    """Returns the nodes that go whatever their load, and how many nodes are launched."""
    after, pace = work.after, options.pace(work.reference_size)
    old = [n for n in inventory.live if work.must_go(n)]
    size, kept = after.size if after else 0, len(inventory.live) - len(old)
    launching = max(0, size - kept)
    plan.nodes_to_replace = min(len(old), launching)
    plan.nodes_to_retire = sorted(node.name for node in old)[:100]

    if after and not after.traits.has_stack:
        plan.steps.append("Apply the EC2NodeClass and the NodePool")
    elif after and after.adopted:
        plan.steps.append("Set the adopted group's bounds")
    elif after:
        plan.steps.append("Create a sibling stack" if work.moves_group else "Bring the stack in line, by a change set")
    if work.before and after and (work.relabels or work.before.tags != after.tags):
        plan.steps.append("Relabel and retag the live nodes")
    if plan.nodes_to_replace and work.retire:
        plan.steps.append(f"Replace {plan.nodes_to_replace} of the nodes")
    elif plan.nodes_to_replace:
        limit = f"at most {pace.surge} extra, {pace.unavailable} unavailable and {pace.batch} draining at once"
        plan.steps.append(f"Replace one node as a canary, and watch its pods for {options.health.soak} s")
        if plan.nodes_to_replace > 1:
            plan.steps.append(f"Replace the other {plan.nodes_to_replace - 1}: {limit}")
    if work.trial:
        plan.steps.append("Launch one trial node, wait until it is Ready, and end it")
    if (growth := size - len(inventory.live)) > 0:
        plan.steps.append(f"Launch {growth} more, and wait until they are Ready")
    elif growth:
        plan.steps.append(f"Drain and terminate {-growth} of {len(inventory.live)} nodes")
    going = [ref for ref in work.stacks if ref.name != work.after_stack]
    going += [work.identity_stack] if work.identity_stack and not after else []
    for ref in going:
        if ref.adopted:
            plan.steps.append(f"Leave group {ref.name} empty, with its stack, role and security groups")
        else:
            plan.steps.append(f"Delete {ref}")

    if (
        after
        and not work.is_rollout
        and (stale := sum(n.outdated(work.after_stack, after.config_hash) for n in inventory.live))
    ):
        message = f"Nodes keep an earlier configuration ({stale}). To roll them, send an update that names the image."
        plan.warnings.append(Finding(code="NodesStayOutdated", message=message))
    return old, launching
