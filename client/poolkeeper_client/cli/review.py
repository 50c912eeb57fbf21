"""Showing a plan in the format that was asked for, and judging it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from poolkeeper_client.cli import markdown
from poolkeeper_client.cli.failures import Failure
from poolkeeper_client.cli.plans import flags_to_accept, has_risks, risks, show_plan
from poolkeeper_client.cli.terminal import show_json

if TYPE_CHECKING:
    from poolkeeper_client.models import Plan


def review(subject: str, plan: Plan, output: str, fail_on_risk: bool) -> None:
    """For a command whose result is the plan."""
    failure = risk_in(subject, plan) if fail_on_risk else None
    if output == "markdown":
        markdown.show_plans([(subject, plan)])
    elif output == "text":
        show_plan(plan)
    elif not failure:
        show_json(plan.wire())
    if failure:
        raise failure


def risk_in(subject: str, plan: Plan) -> Failure | None:
    if not has_risks(plan):
        return None
    detail = f"The plan for {subject} has {' and '.join(risks(plan))}, which --fail-on-risk does not allow."
    return Failure("PlanHasRisks", f"{detail} It was not carried out.", plan=plan.wire())


def obstacle_in(subject: str, plan: Plan, fail_on_risk: bool) -> Failure | None:
    """Why this plan must not be carried out, if it must not."""
    if flags := flags_to_accept(plan):
        detail = f"Nothing was changed: the plan for {subject} would do harm. To go ahead anyway, add: {flags}"
        return Failure("WouldHarm", detail, plan=plan.wire())
    return risk_in(subject, plan) if fail_on_risk else None
