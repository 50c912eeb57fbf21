"""A plan in words."""

from __future__ import annotations

from typing import TYPE_CHECKING

from poolkeeper_client.cli.tables import spell, with_name
from poolkeeper_client.cli.terminal import Write, show

if TYPE_CHECKING:
    from poolkeeper_client import models

_NODES_NAMED = 10
_EFFECTS = {
    "in-place": "in place",
    "new-nodes": "on new nodes",
    "roll": "replaces nodes",
    "replace": "replaces the group and its nodes",
}


def show_plan(found: models.Plan, write: Write = show) -> None:
    write(f"Plan {found.id}", "bold")
    show_work(found, write)
    show_risks(found, write)


def has_work(found: models.Plan) -> bool:
    return bool(found.changes or found.tasks or (found.tasks is None and found.steps))


def has_risks(found: models.Plan) -> bool:
    return bool(found.blockers or _at_risk(found.workloads))


def risks(found: models.Plan) -> list[str]:
    blockers, at_risk = len(found.blockers), _at_risk(found.workloads)
    told = {counted(blockers, "blocker"): blockers, f"{counted(at_risk, 'workload')} at risk": at_risk}
    return [words for words, count in told.items() if count]


def summary(found: models.Plan) -> str:
    """In our own words and in numbers only, so that it is safe in any markup."""
    new, retired = _new_pools(found), len(found.nodes_to_retire)
    deletions = sum(change.effect == "delete" for change in found.changes)
    changes = sum(change.effect != "delete" and change.node_pool not in new for change in found.changes)
    work = {
        counted(len(new), "new pool"): len(new),
        counted(changes, "change"): changes,
        counted(deletions, "deletion"): deletions,
        counted(len(found.tasks or found.steps), "step"): has_work(found) and not found.changes,
        f"{counted(found.nodes_to_replace, 'node')} to replace": found.nodes_to_replace,
        f"{counted(retired, 'node')} to retire": retired and not found.nodes_to_replace,
    }
    parts = [words for words, applies in work.items() if applies] or ["nothing to do"]
    if found.assumes:
        parts[-1] += " once the work under way has ended"
    if found.drift:
        parts.append(counted(len(found.drift), "drifted setting"))
    parts += risks(found)
    if found.warnings:
        parts.append(counted(len(found.warnings), "warning"))
    return ", ".join(parts)


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def _new_pools(found: models.Plan) -> set[str | None]:
    """Every pool has an image, so only a new one has none before."""
    return {change.node_pool for change in found.changes if (change.field, change.before) == ("image", None)}


def _at_risk(found: models.Workloads | None) -> int:
    return len(found.at_risk) + (found.unlisted or 0) if found else 0


def show_work(found: models.Plan, write: Write) -> None:
    if found.assumes:
        write(f"  It starts from the state that the work under way will leave: {', '.join(found.assumes)}", "yellow")
    if found.tasks == [] and not found.drift:
        said = "Nothing more to do after that." if found.assumes else "Nothing to do: the cluster is as asked."
        write(f"  {said}", "green")
    several = found.tasks is not None or len({change.node_pool for change in found.changes}) > 1
    steps = _tree(found.tasks) if found.tasks else [f"{number}. {step}" for number, step in enumerate(found.steps, 1)]
    retired = found.nodes_to_retire
    named = ", ".join(retired[:_NODES_NAMED]) + (", and more" if len(retired) > _NODES_NAMED else "")
    new = _new_pools(found)
    sections = [
        ("Drift", drift_lines(found.drift or [])),
        ("Changes", [line for each in found.changes for line in change_lines(each, several, each.node_pool in new)]),
        ("Steps", steps),
        ("Nodes to retire", [named] if retired else []),
    ]
    for heading, lines in sections:
        _section(heading, lines, write, "")


def show_risks(found: models.Plan, write: Write) -> None:
    show_workloads(found.workloads, write)
    for heading, style, findings in (("Blockers", "red", found.blockers), ("Warnings", "yellow", found.warnings)):
        _section(heading, [f"{finding.message} ({finding.code})" for finding in findings], write, style)
    if flags := flags_to_accept(found):
        write(f"  This request is refused as it is. Mend the blockers, or add: {flags}", "red")


def flags_to_accept(found: models.Plan) -> str:
    return " ".join(dict.fromkeys(f"--accept {blocker.code}" for blocker in found.blockers if blocker.refuses))


def show_workloads(found: models.Workloads | None, write: Write = show) -> None:
    if found is None:
        return
    at_risk = _at_risk(found)
    write(f"  Workloads: {found.safe} safe, {at_risk or 'none'} at risk", "yellow" if at_risk else "")
    for each in found.at_risk:
        colour = "red" if each.outcome in ("data-loss", "blocked") else "yellow"
        write(f"    {each.workload} ({each.outcome}): {each.reason}", colour)
        write(f"      Remedy: {each.remedy}", "")
    if found.unlisted:
        write(f"    and {found.unlisted} more", "yellow")


def _section(heading: str, lines: list[str], write: Write, style: str) -> None:
    if lines:
        write(f"  {heading}", style)
    for line in lines:
        write(f"    {line}", style)


def _tree(tasks: list[models.PlannedTask]) -> list[str]:
    """Numbered stages run in sequence. A task names only earlier ones."""
    stage_of: dict[str, int] = {}
    stages: dict[int, list[models.PlannedTask]] = {}
    for task in tasks:
        stage_of[task.key] = 1 + max((stage_of.get(key, 0) for key in task.after), default=0)
        stages.setdefault(stage_of[task.key], []).append(task)
    lines = []
    for number, stage in sorted(stages.items()):
        summaries = [task.summary for task in stage]
        if len(stage) == 1:
            lines.append(f"{number}. {summaries[0]}")
        else:
            lines += [f"{number}. In parallel", *(f"   |- {each}" for each in summaries[:-1]), f"   `- {summaries[-1]}"]
    return lines


def change_lines(change: models.Change, name_the_pool: bool = False, pool_is_new: bool = False) -> list[str]:
    field = f"{change.node_pool}: {change.field}" if name_the_pool and change.node_pool else change.field
    before, after = with_name(change.before, change.from_name), with_name(change.after, change.to_name)
    effect = _EFFECTS.get(change.effect, change.effect)
    if change.effect == "delete":
        return [f"{field}: {_value(before)} -> deleted"]
    if isinstance(before, dict) and isinstance(after, dict):
        differing = [key for key in before | after if before.get(key) != after.get(key)]
        return [f"{field}.{key}: {_value(before.get(key))} -> {_value(after.get(key))} ({effect})" for key in differing]
    if before is None:
        return [f"{field}: {_value(after)}" + ("" if pool_is_new else f" ({effect})")]
    return [f"{field}: {_value(before)} -> {_value(after)} ({effect})"]


def drift_lines(drift: list[models.Drift]) -> list[str]:
    lines = []
    for each in drift:
        found = f"{each.node_pool}: {each.resource}: {each.field} is {_value(each.actual)}"
        lines.append(
            f"{found}, and should be {_value(each.expected)}"
            + (f" (replaces {each.replaces})" if each.replaces else "")
        )
        lines += [f"  Remedy: {each.remedy}"] if each.remedy else []
    return lines


def _value(value: object) -> str:
    return "(none)" if value in (None, [], {}) else '""' if value == "" else spell(value)
