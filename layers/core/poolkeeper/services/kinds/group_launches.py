"""The two ways to get nodes from an Auto Scaling group. Each returns None while its result is open.

LaunchInstances names the zone and answers at once. AWS does not say that it raises the desired capacity, nor that it
works on a group which EKS owns, so the first is checked, and a group that refuses the call is given a higher size.
"""

import math

from poolkeeper.domain.cluster.records import StackRef
from poolkeeper.domain.inventory.nodes import Group
from poolkeeper.domain.rollout.journal import Launched, PendingLaunch, RaisedCapacity
from poolkeeper.services.execution.run import PoolRun

# Auto Scaling honours a token for eight hours.
_TOKEN_SECONDS = 7 * 3600
# A group mostly acts on a new size within ten seconds, so a step waits that long before the state machine does.
_LOOKS = 10
# A group that finds no stock in one zone records a failure, and tries another a little later.
_POLLS_FOR_OTHER_ZONES = 24


def by_call(run: PoolRun, ref: StackRef, launch: PendingLaunch) -> Launched | None:
    """Under the same token, a launch that did happen answers with the same instances."""
    if launch.asked_at and run.now > launch.asked_at + _TOKEN_SECONDS:
        return _found_since(run, launch, launch.asked_at)
    reply = run.aws.groups.launch(launch.group, launch.zone, launch.count, launch.token)
    if reply.instances and not ref.counts_launches:
        _see_them_counted(run, ref, launch, set(reply.instances))
    zones = dict.fromkeys(reply.instances, launch.zone)
    if reply.state == "refused" and (group := _read(run, launch)) and _would_grow(group, launch):
        run.note("LaunchRefused", f"{launch.group} is given a higher size, because it refused a launch: {reply.why}")
        prepare_raise(group, launch)
        run.save()
        return by_size(run, launch)
    if reply.state in ("done", "refused"):
        return Launched(zones, reply.why)
    if zones or (reply.state == "throttled" and launch.epoch != run.operation.epoch):
        return Launched(zones)
    if _is_overdue(run, launch):
        return Launched({}, reply.why or f"Auto Scaling did not answer within {run.operation.options.join_timeout} s")
    if reply.state == "throttled":
        run.operation.journal.launches += 1
        launch.token = f"{run.operation.id}-{run.operation.journal.launches}"
    run.operation.status_message = f"Waiting for Auto Scaling to launch nodes in {launch.zone}"
    return None


def prepare_raise(group: Group, launch: PendingLaunch) -> None:
    desired = max(group.desired, group.live) + launch.count
    launch.raised = RaisedCapacity(desired=desired, earlier_members=[member.id for member in group.members])
    launch.open_since = None


def by_size(run: PoolRun, launch: PendingLaunch) -> Launched | None:
    groups, raised, current = run.aws.groups, launch.raised, launch.epoch == run.operation.epoch
    for look in range(1 if launch.open_since or not current else _LOOKS):
        run.context.clock.sleep(min(look, 1))
        if not raised or not (group := _read(run, launch)):
            return Launched({}, "the group was deleted")
        new = [m for m in group.members if m.id not in raised.earlier_members and not m.ending][: launch.count]
        if len(new) == launch.count:
            return Launched({member.id: member.zone for member in new})
        # A node that an autoscaler has removed since the raise stays removed.
        wanted = min(raised.desired, group.live - len(new) + launch.count) if launch.open_since else raised.desired
        if current and not look and group.desired < wanted:
            groups.set_desired(group.name, min(wanted, group.max_size))
    assert group and raised
    why = groups.last_failure(group.name, int(launch.asked_at or 0))
    patience = run.context.settings.node_poll_seconds * _POLLS_FOR_OTHER_ZONES if why else math.inf
    if current and not _is_overdue(run, launch, patience):
        run.operation.status_message = f"Waiting for Auto Scaling to act on the new size of {group.name}"
        return None
    # This is the same figure however often it is worked out, so a step that runs twice takes nothing more away.
    if (without_the_rest := max(group.live, group.min_size, raised.desired - launch.count + len(new))) < group.desired:
        groups.set_desired(group.name, without_the_rest)
    why = why or f"Auto Scaling did not act on the new size within {run.operation.options.join_timeout} s"
    return Launched({member.id: member.zone for member in new}, why if current else None)


def _see_them_counted(run: PoolRun, ref: StackRef, launch: PendingLaunch, launched: set[str]) -> None:
    """A group that has more instances than it desires ends some, undrained."""
    if launch.desired_before is None or not (group := _read(run, launch)):
        return
    expected, running = (
        launch.desired_before + len(launched),
        group.live + len(launched - {m.id for m in group.members}),
    )
    if group.desired < (needed := min(expected, running, group.max_size)):
        launch.corrected = True  # If this step dies, the next must not take our figure for the group's own doing.
        run.save()
        run.aws.groups.set_desired(group.name, needed)
    elif group.desired == expected and not (launch.corrected or launch.open_since):
        # A late or different figure proves nothing, because an autoscaler may have raised it.
        ref.counts_launches = True


def _found_since(run: PoolRun, launch: PendingLaunch, asked_at: float) -> Launched:
    """The token has expired, so asking again would launch a second time. If none came, the next step asks afresh."""
    journal, group = run.operation.journal, _read(run, launch)
    instances = run.aws.instances.of_groups([launch.group])
    here = (m.id for m in group.members if m.zone == launch.zone and not m.ending) if group else ()
    new = (i for i in here if i in instances and instances[i].launched_at >= int(asked_at) and i not in journal.joining)
    return Launched(dict.fromkeys(sorted(new, key=lambda i: instances[i].launched_at)[: launch.count], launch.zone))


def _would_grow(group: Group, launch: PendingLaunch) -> bool:
    return "Launch" not in group.suspended and max(group.desired, group.live) + launch.count <= group.max_size


def _is_overdue(run: PoolRun, launch: PendingLaunch, patience: float = math.inf) -> bool:
    launch.open_since = launch.open_since or run.now
    return run.now > launch.open_since + min(patience, run.operation.options.join_timeout)


def _read(run: PoolRun, launch: PendingLaunch) -> Group | None:
    return run.aws.groups.describe([launch.group]).get(launch.group)
