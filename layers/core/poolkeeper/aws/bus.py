"""Poolkeeper's event bus: publishing on it, its policy, and the rules that forward events to it."""

import json
import re
from dataclasses import dataclass
from typing import Any

from poolkeeper.aws.clients import Adapter, Clients
from poolkeeper.domain.errors import Transient


class Bus:
    def __init__(self, clients: Clients, name: str) -> None:
        self._clients = clients
        self._name = name

    def publish(self, detail_type: str, detail: dict[str, Any]) -> None:
        entry = {
            "Source": "poolkeeper",
            "DetailType": detail_type,
            "Detail": json.dumps(detail),
            "EventBusName": self._name,
        }
        reply = self._clients.get("events").put_events(Entries=[entry])
        if reply.get("FailedEntryCount"):
            raise Transient(f"EventBridge did not take the event: {reply['Entries'][0].get('ErrorMessage')}")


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
