"""Who may put events on a bus of another account or region: directly, or by a rule."""

from typing import Any

from moto.events.models import events_backends

from poolkeeper_sandbox.compute.roles import find_role
from poolkeeper_sandbox.serverless.policies import Ask, allows, effects, granted_to, statements_of, trusts


def find_bus(arn: str) -> Any:
    _, _, _, region, account, resource = arn.split(":", 5)
    if account not in events_backends or region not in events_backends[account]:
        return None
    return events_backends[account][region].event_buses.get(resource.removeprefix("event-bus/"))


def bus_admits(bus: Any, sender: str, source: str, detail_type: str, rule_arn: str | None = None) -> bool:
    """A bus's own account needs no grant from its policy, though a denial there holds."""
    ask = _putting(bus.arn, sender, source, detail_type, rule_arn)
    found = effects(statements_of(bus.policy), ask)
    return "Deny" not in found and (bool(found) or ask.account == bus.account_id)


def forwarding_refusal(rule_arn: str, target: dict[str, Any], event: dict[str, Any]) -> str | None:
    """A rule forwards as its target's role, which both that role's policies and the bus's must allow."""
    account, role_arn, kind = rule_arn.split(":")[4], target.get("RoleArn", ""), (event["source"], event["detail-type"])
    role, origin = find_role(role_arn), {"aws:SourceArn": rule_arn, "aws:SourceAccount": account}
    if not trusts(role, Ask("events.amazonaws.com", "sts:AssumeRole", role_arn, origin)) or role.account_id != account:
        return "The target has no role of the rule's account that EventBridge can assume"
    if not allows(granted_to(role), _putting(target["Arn"], role_arn, *kind, rule_arn)):
        return f"{role_arn} is not authorized to perform events:PutEvents on {target['Arn']}"
    if (bus := find_bus(target["Arn"])) is None or not bus_admits(bus, role_arn, *kind, rule_arn):
        return f"No resource-based policy allows {role_arn} to perform events:PutEvents on {target['Arn']}"
    return None


def _putting(bus_arn: str, sender: str, source: str, detail_type: str, rule_arn: str | None) -> Ask:
    values = {"events:source": source, "events:detail-type": detail_type, "events:eventBusInvocation": "false"}
    if rule_arn:
        origin = {"aws:SourceArn": rule_arn, "aws:SourceAccount": rule_arn.split(":")[4]}
        values |= origin | {"events:eventBusInvocation": "true"}
    return Ask(sender, "events:PutEvents", bus_arn, values)
