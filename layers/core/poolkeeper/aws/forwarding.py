"""The two ends of forwarding: rules on an account's default bus, and the policy of ours."""

import json
import re
from dataclasses import dataclass

from poolkeeper.aws.clients import Adapter


@dataclass(frozen=True)
class EventBusPolicy:
    arn: str
    accounts: frozenset[str]
    admits_organization: bool


class Forwarding(Adapter):
    def bus_policy(self, bus_name: str) -> EventBusPolicy:
        bus = self._clients.get("events").describe_event_bus(Name=bus_name)
        statements = json.loads(bus.get("Policy") or "{}").get("Statement", [])
        grants = json.dumps(
            [[each.get("Principal"), each.get("Condition")] for each in statements if each["Effect"] == "Allow"]
        )
        return EventBusPolicy(
            bus["Arn"], frozenset(re.findall(r"\b[0-9]{12}\b", grants)), "aws:principalorg" in grants.lower()
        )

    def rules_sending_to(self, bus_arn: str) -> dict[str, bool]:
        """Returns each rule's name, and whether it is enabled."""
        api = self._clients.get("events")
        names = api.get_paginator("list_rule_names_by_target").paginate(TargetArn=bus_arn).search("RuleNames[]")
        return {name: api.describe_rule(Name=name)["State"].startswith("ENABLED") for name in names}
