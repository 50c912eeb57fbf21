"""Launching nodes. The token is journalled before the call, so a step that dies launches nothing twice."""

from poolkeeper.domain.rollout.engine import Launch
from poolkeeper.domain.rollout.journal import PendingLaunch
from poolkeeper.services.execution.run import PoolRun
from poolkeeper.services.kinds.drivers import driver_for
from poolkeeper.services.rollout.step import Step


def launch(step: Step, action: Launch) -> bool:
    """Returns whether as many came as were asked for."""
    operation, journal, ref = step.operation, step.journal, step.operation.work.goal_stack
    assert ref
    journal.launches += 1
    pending = PendingLaunch(
        token=f"{operation.id}-{journal.launches}",
        group=step.inventory.groups[ref.name].name,
        zone=action.zone,
        count=action.count,
        epoch=operation.epoch,
    )
    step.driver(ref).prepare_launch(step.run, step.inventory, pending)
    journal.pending_launch = pending
    step.run.begin_changes()
    return complete_launch(step.run)


def complete_launch(run: PoolRun) -> bool:
    """Carries on with the journal's pending launch, which stays there for as long as its result is open."""
    journal = run.operation.journal
    if not (pending := journal.pending_launch):
        return True
    # The operation may have turned back since, so the group need not be the goal's any more.
    ref = next(ref for ref in run.operation.work.stacks if pending.group in (ref.name, ref.group_name))
    if not (result := driver_for(run.context, run.cluster, ref).complete_launch(run, pending)):
        return False
    (launched, shortfall), journal.pending_launch = result, None
    for zone in sorted(set(launched.values())):
        instances = [instance for instance, its_zone in launched.items() if its_zone == zone]
        journal.record_launch(zone, instances, run.now, pending.epoch)
        run.note("Launched", f"Launched {', '.join(instances)} in {zone}")
    if shortfall:
        # A group that was only given a higher size has tried every zone.
        tried = goal.availability_zones if pending.raised and (goal := run.operation.work.goal) else [pending.zone]
        journal.exhausted |= dict.fromkeys(tried, shortfall[:500])
        run.note("LaunchFailed", f"Got {len(launched)} of {pending.count} nodes in {pending.zone}: {shortfall}")
    run.save()
    return len(launched) == pending.count
