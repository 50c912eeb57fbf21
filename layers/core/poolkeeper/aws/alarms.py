"""CloudWatch alarms."""

from collections.abc import Sequence

from poolkeeper.aws.clients import Clients, chunks
from poolkeeper.aws.errors import tolerating


class CloudWatchAlarms:
    def __init__(self, clients: Clients) -> None:
        self._clients = clients

    def states(self, names: Sequence[str]) -> dict[str, str]:
        """OK, ALARM or INSUFFICIENT_DATA for those that exist."""
        states = self._states(sorted(set(names)), ["MetricAlarm", "CompositeAlarm"])
        # Apart, because a region that does not have this kind yet would refuse the whole call.
        with tolerating("ValidationError", "InvalidParameterValue"):
            states |= self._states(sorted(set(names) - states.keys()), ["LogAlarm"])
        return states

    def _states(self, names: list[str], kinds: list[str]) -> dict[str, str]:
        states: dict[str, str] = {}
        for some in chunks(names, 100):
            pages = (
                self._clients.get("cloudwatch")
                .get_paginator("describe_alarms")
                .paginate(AlarmNames=some, AlarmTypes=kinds)
            )
            alarms = (alarm for page in pages for kind in kinds for alarm in page.get(f"{kind}s", []))
            states |= {alarm["AlarmName"]: alarm["StateValue"] for alarm in alarms}
        return states
