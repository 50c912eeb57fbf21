"""Harm that is a side effect of a request refuses it, until the request accepts that harm by name."""

from collections.abc import Iterable

from poolkeeper.domain.errors import Finding, WouldHarm
from poolkeeper.domain.plan.plan import Plan
from poolkeeper.domain.pool.options import Harm, Options

_LISTED = 50


def add_harm(plan: Plan, options: Options, code: Harm, found: Iterable[tuple[str, str]], refuses: bool = True) -> None:
    """`found` has a message for each subject. Without `refuses`, the harm is the very thing that was asked for."""
    accepted, messages = code in options.accept, dict(found)
    findings = [Finding(code=code, subject=subject, message=message) for subject, message in messages.items()]
    if len(findings) > _LISTED:
        findings[_LISTED:] = [Finding(code=code, message=f"And {len(findings) - _LISTED} more like these.")]
    for finding in findings:
        finding.refuses = (refuses and not accepted) or None
    (plan.warnings if accepted else plan.blockers).extend(findings)


def refuse_harm(plan: Plan) -> None:
    if harms := [blocker for blocker in plan.blockers if blocker.refuses]:
        raise WouldHarm(harms)
