"""A campaign in words: its plan, how it stands, and what can be done next."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from poolkeeper_client.cli import rows
from poolkeeper_client.cli.plans import counted
from poolkeeper_client.cli.tables import show_fields, show_rows, spell, with_name
from poolkeeper_client.cli.terminal import Write, show, status_colour, tell
from poolkeeper_client.cli.times import duration

if TYPE_CHECKING:
    from poolkeeper_client.cli.connection import Connection
    from poolkeeper_client.models import Campaign, Stage, Target

# `next_commands` prints these again, with the flags that reach the same API.
_LAST_COMMAND = re.compile(r" To (go on|give it), run: poolkeeper campaign [^:]*$")
_OPERATIONS_OFFERED = 3


def row(found: Campaign) -> rows.Row:
    return {
        "ID": found.id,
        "GOAL": goal(found),
        "STATUS": found.status,
        "PROGRESS": f"{sum(map(ended, found.stages))}/{sum(map(total, found.stages))}",
        "CREATED": found.created_at,
        "BY": rows.caller(found.requested_by),
        "MESSAGE": message(found),
        "REASON": found.reason,
    }


def goal(found: Campaign) -> str:
    if found.version:
        return f"Kubernetes {found.version}"
    return ", ".join(f"{family} {release}" for family, release in found.releases.items()) or str(found.image)


def title(found: Campaign) -> str:
    return f"Campaign {found.id} ({goal(found)})"


def message(found: Campaign) -> str:
    return _LAST_COMMAND.sub("", found.status_message).removeprefix("Paused: ")


def total(stage: Stage) -> int:
    return sum(stage.counts.values())


def ended(stage: Stage) -> int:
    return sum(stage.counts.get(status, 0) for status in ("SUCCEEDED", "FAILED", "CANCELLED", "SKIPPED"))


def has_work(plan: Campaign) -> bool:
    return any(ended(stage) < total(stage) for stage in plan.stages)


def show_plan(plan: Campaign, write: Write = show) -> None:
    write(f"Plan {plan.plan_id}: {goal(plan)}", "bold")
    for number, stage in enumerate(plan.stages, 1):
        write(f"  {number}. Stage {stage.name}: {_settings(stage)}", "")
        for target in stage.targets or []:
            if target.status == "SKIPPED":
                write(f"     {target.name}: skipped. {target.reason}", "dim")
            else:
                change = (
                    f"{target.previous_image} -> {_image(target)}" if target.image else f"upgrade to {plan.version}"
                )
                write(f"     {target.name}: {change}", "")
    _warnings(plan, write)
    if not has_work(plan):
        write("  Nothing to do: every target is skipped.", "green")


def show_campaign(found: Campaign) -> None:
    fields = {
        "Id": found.id,
        "Status": found.status,
        "Status message": message(found),
        "Goal": goal(found),
        "Requested by": found.requested_by,
        "Reason": found.reason,
        "Created at": found.created_at,
        "Finished at": found.finished_at,
        "Options": found.options,
    }
    show_fields({name: value for name, value in fields.items() if value})
    _warnings(found, show)
    for stage in found.stages:
        show()
        show(f"Stage {stage.name}: {stage_status(stage)} ({_settings(stage)})", status_colour(stage.status) or "bold")
        show_rows(list(map(_target_row, stage.targets or [])), "It has no targets.")
    if found.controls:
        show()
        show_rows([rows.control(control) for control in found.controls])


def stage_status(stage: Stage) -> str:
    return f"SOAKING until {spell(stage.soak_ends_at)}" if stage.status == "SOAKING" else stage.status


def headline(found: Campaign) -> str:
    status = "AWAITING_APPROVAL" if found.awaited_stage else found.status
    return ": ".join(filter(None, [f"{title(found)} {status}", message(found)]))


def outcome(found: Campaign) -> None:
    show(headline(found), status_colour(found.status))


def next_commands(found: Campaign, api: Connection) -> None:
    targets = [target for stage in found.stages for target in stage.targets or []]
    troubled = [each for each in targets if each.status in ("FAILED", "PAUSED") and each.operation_id]
    for each in troubled[:_OPERATIONS_OFFERED]:
        tell(f"To look at {each.name}: {api.command('operation', 'get', each.cluster, each.operation_id)}")
    if stage := found.awaited_stage:
        tell(f"To approve it: {api.command('campaign', 'approve', found.id, '--stage', stage.name)}")
    elif found.status == "PAUSED":
        tell(f"To go on: {api.command('campaign', 'resume', found.id)}")
        if any(each.status in ("FAILED", "CANCELLED") for each in targets):
            tell(f"To go on without what has failed: {api.command('campaign', 'resume', found.id, '--skip-failed')}")
    elif not found.at_rest:
        tell(f"To follow it: {api.command('campaign', 'watch', found.id)}")
    if stage or found.status == "PAUSED":
        tell(f"To stop, and keep what has changed: {api.command('campaign', 'cancel', found.id)}")
        if not found.version:
            tell(f"To stop, and undo it: {api.command('campaign', 'cancel', found.id, '--rollback')}")


def _settings(stage: Stage) -> str:
    said = {
        f"approved by {rows.caller(stage.approved_by)}" if stage.approved_by else "needs approval": stage.approval,
        f"{counted(stage.concurrency, 'cluster')} at a time": True,
        f"soaks for {duration(stage.soak)}": stage.soak,
        f"watches {', '.join(stage.alarms or [])}": stage.alarms,
        f"tolerates {counted(stage.tolerated_failures, 'failure')}": stage.tolerated_failures,
    }
    return ", ".join(words for words, applies in said.items() if applies)


def _warnings(found: Campaign, write: Write) -> None:
    for warning in found.warnings:
        write(f"Warning: {warning.message} ({warning.code})", "yellow")


def _image(target: Target) -> str | None:
    return with_name(target.image, target.release)


def _target_row(target: Target) -> rows.Row:
    return {
        "CLUSTER": target.cluster,
        "POOL": target.node_pool,
        "STATUS": target.status,
        "OPERATION": target.operation_id,
        "IMAGE": _image(target),
        "REASON": target.reason,
    }
