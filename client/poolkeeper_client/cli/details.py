"""One thing at length: an operation, a stack, or any record."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from poolkeeper_client.cli import rows
from poolkeeper_client.cli.plans import show_plan, show_workloads
from poolkeeper_client.cli.tables import show_fields, show_rows, spell, with_name
from poolkeeper_client.cli.terminal import Write, show, status_colour, tell
from poolkeeper_client.cli.times import duration

if TYPE_CHECKING:
    from poolkeeper_client import models
    from poolkeeper_client.cli.connection import Connection

# Deleting more pods than this despite their budgets should take more than a paste.
_PODS_OFFERED = 3


def record(found: models.Model, leave_out: set[str] | None = None) -> None:
    _fields(found.model_dump(by_alias=True, exclude_unset=True, exclude=leave_out))


def cluster(found: models.Cluster) -> None:
    spelt = {
        "maintenanceWindows": "; ".join(map(_window, found.maintenance_windows)),
        "freeze": found.freeze and freeze(found.freeze),
    }
    _fields(found.model_dump(by_alias=True, exclude_unset=True) | spelt)


def _window(found: models.Window) -> str:
    """As --window takes it."""
    length = duration(found.duration) if isinstance(found.duration, int) else found.duration
    return f"{found.cron} for {length} in {found.time_zone}"


def freeze(found: models.Freeze) -> str:
    return f"until {spell(found.until)}, by {found.by}: {found.reason}"


def _fields(fields: Mapping[str, object]) -> None:
    first = {name: fields[name] for name in ("name", "id", "cluster", "status", "statusMessage") if name in fields}
    given = {name: value for name, value in {**first, **fields}.items() if value not in (None, "", [], {})}
    show_fields({_heading(name): value for name, value in given.items()})


def _heading(name: str) -> str:
    words = re.sub("(?<=[a-z])(?=[A-Z])", " ", name).capitalize()
    return re.sub(r"(?i)\b(arn|eks|efa|iops)(?=s?\b)", lambda found: found[0].upper(), words)


def pool(found: models.Pool) -> None:
    """A file's content is left to `-o json`."""
    repeated, apart = {"instance_type", "subnet_id", "image_name"}, {"karpenter", "additional_volumes", "files"}
    fields = found.model_dump(by_alias=True, exclude_unset=True, exclude=repeated | apart)
    karpenter = dict(found.karpenter or {})
    requirements = karpenter.pop("requirements", [])
    _fields(fields | {"image": with_name(found.image, found.image_name)} | karpenter)
    for table in (
        [rows.requirement(each) for each in requirements],
        [rows.volume(each) for each in found.additional_volumes],
        [rows.file(each) for each in found.files],
    ):
        if table:
            show()
            show_rows(table)


def checks(found: models.CheckReport) -> None:
    colours = {"passed": "green", "warning": "yellow", "failed": "red"}
    for check in found.checks:
        show(f"{check.status:<8} {check.name:<15} {check.message}", colours.get(check.status, "dim"))
        if check.remedy:
            show(f"{'':<24} Remedy: {check.remedy}")


def fleet(found: models.Fleet) -> None:
    if found.paused:
        show(f"The fleet is paused, by {found.paused_by} at {spell(found.paused_at)}.", "yellow")
        if found.reason:
            show(f"Reason: {found.reason}")
    else:
        show("The fleet is not paused.")
    show_rows([rows.fleet_operation(each) for each in found.operations], "No operation is under way.")


def stack(found: models.Stack) -> None:
    _fields(found.model_dump(by_alias=True, exclude={"resources", "template"}))
    show()
    show_rows([rows.resource(resource) for resource in found.resources or []], "The stack has no resources.")


def history(found: models.PoolHistory) -> None:
    if found.failure:
        show(f"First failure: {found.failure}", "red")
        show()
    show_rows([rows.pool_event(event) for event in found.events], "There are no events.")


def operation(found: models.Operation) -> None:
    apart = {"plan", "nodes", "blocked_by", "children", "tasks", "workloads", "controls", "pending_hooks"}
    spelt = {"progress": rows.progress(found), "waitingFor": _wait(found.waiting_for)}
    _fields(found.model_dump(by_alias=True, exclude=apart) | spelt)
    show()
    show_plan(found.plan)
    if found.workloads:
        show()
        show("What happened", "bold")
        show_workloads(found.workloads)
    if found.nodes:
        show()
        show_rows([{"INSTANCE": n.instance_id, "NAME": n.name, "ZONE": n.zone, "STAGE": n.stage} for n in found.nodes])
    if found.tasks:
        show()
        show_rows([rows.task(task) for task in found.tasks])
    elif found.children:
        show()
        show_rows([{"OPERATION": c.id, "POOL": c.node_pool, "STATUS": c.status} for c in found.children])
    if found.pending_hooks:
        show()
        show_rows([rows.pending_hook(hook) for hook in found.pending_hooks])
    if found.controls:
        show()
        show_rows([rows.control(control) for control in found.controls])
    _blockers(found, show)


def _wait(found: models.WaitingFor | None) -> str:
    if not found:
        return ""
    return f"{found.reason} (until {spell(found.until)})" if found.until else found.reason


def outcome(found: models.Operation) -> None:
    # What blocks it is told in full by `advice`.
    message = "" if found.status == "PAUSED" and found.blocked_by else rows.message(found)
    show(": ".join(filter(None, [f"{title(found)} {found.status}", message])), status_colour(found.status))
    if found.at_rest:
        show_workloads(found.workloads)


def advice(found: models.Operation, api: Connection) -> None:
    """What can be done next about an operation that did not succeed."""
    _blockers(found, tell)
    if found.tasks and found.at_rest and found.status != "SUCCEEDED":
        for task in found.tasks:
            # What blocks a paused task has just been told in full.
            message = "" if task.status == "PAUSED" and found.blocked_by else rows.task_message(task)
            tell(": ".join(filter(None, [f"  {task.status:<9}  {task.summary}", message])), status_colour(task.status))
    next_commands(found, api)


def hook_commands(found: models.Operation, api: Connection) -> list[str]:
    return [
        f"To answer hook {hook.name} ({hook.at}) of {hook.node}: "
        + api.command("operation", "hook", found.cluster, hook.operation_id or found.id, hook.id, "--continue")
        for hook in found.pending_hooks or []
    ]


def next_commands(found: models.Operation, api: Connection) -> None:
    for line in hook_commands(found, api):
        tell(line)
    if found.status == "PAUSED":
        tell(f"To go on: {command_for(api, 'resume', found)}")
        pods = sorted({blocker.pod for blocker in found.blocked_by or [] if blocker.pod})
        if 0 < len(pods) <= _PODS_OFFERED:
            forced = command_for(api, "resume", found, *(word for pod in pods for word in ("--force-pod", pod)))
            tell(f"To delete {'those pods' if pods[1:] else 'that pod'} anyway, and go on: {forced}")
        tell(f"To stop, and keep what has changed: {command_for(api, 'cancel', found)}")
        tell(f"To stop, and undo it: {command_for(api, 'cancel', found, '--rollback')}")
    elif found.status == "FAILED":
        tell(f"To see what happened: {command_for(api, 'events', found)}")
    elif not found.at_rest:
        tell(f"To follow it: {command_for(api, 'watch', found)}")


def title(found: models.Operation) -> str:
    subject = f"{found.cluster}/{found.node_pool}" if found.node_pool else found.cluster
    return f"Operation {found.id} ({found.type} {subject})"


def command_for(api: Connection, verb: str, found: models.Operation, *flags: str) -> str:
    """It names the cluster, because the reader may have rights in that one only."""
    return api.command("operation", verb, found.cluster, found.id, *flags)


def _blockers(found: models.Operation, write: Write) -> None:
    """One budget often holds many pods, so those with the same cause are told together."""
    by_cause: dict[tuple[str, str, str], list[str]] = {}
    for blocker in found.blocked_by or []:
        owner = f" ({blocker.owner})" if blocker.owner else ""
        subject = f"pod {blocker.pod}{owner} on {blocker.node}" if blocker.pod else f"node {blocker.node}"
        budgets = ", ".join(budget for budget in blocker.budgets if budget not in blocker.reason)
        by_cause.setdefault((blocker.reason, budgets, blocker.remedy), []).append(subject)
    for (reason, budgets, remedy), subjects in by_cause.items():
        write(f"Blocked: {reason}", "yellow")
        for line in (*subjects, *([f"Budgets: {budgets}"] if budgets else []), f"Remedy: {remedy}"):
            write(f"  {line}", "")


def operation_events(events: Iterable[models.OperationEvent], own_id: str | None = None) -> None:
    for event in events:
        node = f" [{event.node}]" if event.node and event.node not in event.message else ""
        by = f" (by {event.by})" if event.by else ""
        child = f"{event.node_pool or event.operation_id}: " if event.operation_id not in (None, own_id) else ""
        show(f"{spell(event.at)}  {event.type:<18}  {child}{event.message}{node}{by}")
        if event.reason:
            show(f"    Reason: {event.reason}")
        for line in (event.detail or "").splitlines():
            show(f"    | {line}", "dim")
