"""The event door."""

import json
from typing import Any

from poolkeeper.domain.errors import Forbidden, Invalid, Refusal, Unavailable
from poolkeeper.domain.fleet.campaign_requests import CampaignCommand
from poolkeeper.domain.parsing import parse, read_json
from poolkeeper.domain.pool.requests import Command
from poolkeeper.services.context import Context
from poolkeeper.services.fleet.campaign_admission import admit_campaign
from poolkeeper.services.operations.admit import admit
from poolkeeper.services.operations.begin import command_request


def handle_command(context: Context, event_id: str, account: str, detail: Any) -> None:
    """The event's id is the idempotency key, so a second delivery finds the first one's operation.

    EventBridge sets the id and the account. The rest of an event is its sender's word, so it names no requester.
    """
    try:
        if account != (ours := context.settings.account):
            rule = f"Commands are taken only from account {ours}, not from {account}"
            raise Forbidden("ForeignAccount", f"{rule}. Assume a role there to send one.")
        document, key = read_json(json.dumps(detail).encode()), f"event {event_id}"
        if document.get("action") == "campaign":
            admit_campaign(context, parse(CampaignCommand, document).body, f"{key} from account {account}", key)
            return
        command = parse(Command, document)
        if not command.action:
            raise Invalid.of("action", "is required: what to do, such as 'create', 'update', 'scale' or 'delete'")
        admit(context, command_request(command.action, command, f"{key} from account {account}", key))
    except Unavailable:
        raise
    except Refusal as refusal:
        context.bus.publish("Node Pool Command Rejected", {**refusal.problem().wire(), "eventId": event_id})
