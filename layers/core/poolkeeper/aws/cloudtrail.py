"""Who changed a stack."""

from itertools import islice

from poolkeeper.aws.clients import Adapter
from poolkeeper.domain.views import PoolEvent

# Reads can fill a page. CloudTrail allows two lookups a second, so the search cannot go far back.
_PAGES = 4


class CloudTrail(Adapter):
    def changes_to(self, stack_id: str) -> list[PoolEvent]:
        by_stack = [{"AttributeKey": "ResourceName", "AttributeValue": stack_id}]
        pages = self._clients.get("cloudtrail").get_paginator("lookup_events").paginate(LookupAttributes=by_stack)
        return [
            PoolEvent(
                at=event["EventTime"],
                source="cloudtrail",
                resource=stack_id,
                status=event["EventName"],
                message=f"by {event.get('Username', 'an unnamed caller')}",
            )
            for page in islice(pages, _PAGES)
            for event in page.get("Events", [])
            if event.get("ReadOnly") != "true"
        ]
