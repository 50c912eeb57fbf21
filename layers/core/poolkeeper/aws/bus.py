"""Where Poolkeeper announces things: its event bus, with the rules that forward to it, and its SNS topic."""

import json
import re
from dataclasses import dataclass
from typing import Any

from poolkeeper.aws.clients import Adapter, Clients, paged
from poolkeeper.domain import limits
from poolkeeper.domain.errors import Transient
from poolkeeper.domain.sizes import abridged, clipped

_SUBJECT_CHARACTERS = 99


@dataclass(frozen=True)
class Bus:
    clients: Clients
    name: str

    def publish(self, detail_type: str, detail: dict[str, Any]) -> None:
        detail = abridged(detail, limits.EVENT_BYTES)
        event = {"Source": "poolkeeper", "DetailType": detail_type, "Detail": json.dumps(detail)}
        reply = self.clients.get("events").put_events(Entries=[event | {"EventBusName": self.name}])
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
        allowing = (each for each in statements if each["Effect"] == "Allow")
        grants = json.dumps([[each.get("Principal"), each.get("Condition")] for each in allowing])
        accounts = frozenset(re.findall(r"\b[0-9]{12}\b", grants))
        return EventBusPolicy(bus["Arn"], accounts, "aws:principalorg" in grants.lower())

    def rules_sending_to(self, bus_arn: str) -> dict[str, bool]:
        """Returns each rule's name, and whether it is enabled."""
        api = self._clients.get("events")
        names = paged(api, "list_rule_names_by_target", "RuleNames", TargetArn=bus_arn)
        return {name: api.describe_rule(Name=name)["State"].startswith("ENABLED") for name in names}


@dataclass(frozen=True)
class NotificationTopic:
    clients: Clients
    arn: str

    def notify(self, subject: str, message: str, attributes: dict[str, str]) -> None:
        """Subscriptions can filter on the attributes."""
        self.clients.get("sns").publish(
            TopicArn=self.arn,
            Subject=subject[:_SUBJECT_CHARACTERS],
            Message=clipped(message, limits.EVENT_BYTES),
            MessageAttributes={name: {"DataType": "String", "StringValue": text} for name, text in attributes.items()},
        )
