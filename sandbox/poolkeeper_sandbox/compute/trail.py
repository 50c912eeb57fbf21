"""CloudTrail's event history of who changed a stack."""

import json
import uuid
from collections import defaultdict, deque
from collections.abc import Callable
from datetime import UTC

from moto.sts.models import sts_backends

from poolkeeper_sandbox.compute.calls import AwsError, Call, Document, Place, in_lower_camel_case
from poolkeeper_sandbox.compute.timeline import now

SOURCE = "cloudformation.amazonaws.com"
# CloudTrail leaves templates and parameter values out of its record.
UNRECORDED = {"TemplateBody", "Parameters"}
KEPT = 10_000


class Trail:
    def __init__(self, find_stack_id: Callable[[Call], str | None]) -> None:
        self._find_stack_id = find_stack_id
        self.events: dict[Place, deque[Document]] = defaultdict(lambda: deque(maxlen=KEPT))

    def record(self, service: str, call: Call, reply: Document) -> None:
        if service != "cloudformation" or call.action.startswith(("Describe", "Get", "List", "Validate")):
            return
        place, event_id, time = call.place, str(uuid.uuid4()), now().replace(microsecond=0)
        sts = sts_backends[place.account][place.partition]
        principal, arn, _ = sts.get_caller_identity(call.access_key, place.region)
        stack_id = reply.get("StackId") or self._find_stack_id(call)
        names = [stack_id, stack_id.split("/")[1]] if stack_id else []
        record = {
            "eventVersion": "1.09",
            "userIdentity": {
                "type": "AssumedRole" if ":assumed-role/" in arn else "IAMUser",
                "principalId": principal,
                "arn": arn,
                "accountId": place.account,
                "accessKeyId": call.access_key,
            },
            "eventTime": time.strftime("%Y-%m-%dT%H:%M:%SZ"),
            "eventSource": SOURCE,
            "eventName": call.action,
            "awsRegion": place.region,
            "requestParameters": in_lower_camel_case({k: v for k, v in call.params.items() if k not in UNRECORDED}),
            "responseElements": in_lower_camel_case(reply) or None,
            "eventID": event_id,
            "readOnly": False,
        }
        self.events[place].appendleft(
            {
                "EventId": event_id,
                "EventName": call.action,
                "ReadOnly": "false",
                "AccessKeyId": call.access_key,
                "EventTime": time,
                "EventSource": SOURCE,
                "Username": arn.rsplit("/", 1)[-1],
                "Resources": [{"ResourceType": "AWS::CloudFormation::Stack", "ResourceName": n} for n in names],
                "CloudTrailEvent": json.dumps(record),
            }
        )


class TrailApi:
    def __init__(self, trail: Trail) -> None:
        self._trail = trail

    def lookup_events(self, call: Call) -> Document:
        attributes, size = call.params.get("LookupAttributes", []), call.params.get("MaxResults", 50)
        if len(attributes) > 1:
            raise AwsError("InvalidLookupAttributesException", "You cannot specify more than one lookup attribute.")
        if not 1 <= size <= 50:
            raise AwsError("InvalidMaxResultsException", "MaxResults must be between 1 and 50.")
        events = [e for e in self._trail.events[call.place] if all(_matches(e, wanted) for wanted in attributes)]
        if start := call.params.get("StartTime"):
            events = [event for event in events if event["EventTime"] >= start.replace(tzinfo=UTC)]
        if end := call.params.get("EndTime"):
            events = [event for event in events if event["EventTime"] <= end.replace(tzinfo=UTC)]
        page, token = call.page(events, size, "InvalidNextTokenException")
        return {"Events": page, "NextToken": token}


def _matches(event: Document, attribute: Document) -> bool:
    key = attribute["AttributeKey"]
    return any(holder.get(key) == attribute["AttributeValue"] for holder in (event, *event["Resources"]))
