"""CloudWatch alarms."""

from collections.abc import Sequence

from poolkeeper.aws.clients import Adapter, chunks
from poolkeeper.aws.errors import tolerating


class CloudWatchAlarms(Adapter):
    def states(self, names: Sequence[str]) -> dict[str, str]:
        """Returns OK, ALARM or INSUFFICIENT_DATA for each of these alarms that exists."""
        states = self._states(sorted(set(names)), ["MetricAlarm", "CompositeAlarm"])
        # Log alarms get a call of their own, because a region that lacks them would refuse the whole call.
        with tolerating("ValidationError", "InvalidParameterValue"):
            states |= self._states(sorted(set(names) - states.keys()), ["LogAlarm"])
        return states

    def _states(self, names: list[str], kinds: list[str]) -> dict[str, str]:
        states: dict[str, str] = {}
        for some in chunks(names, 100):
            pages = self._cloudwatch.get_paginator("describe_alarms").paginate(AlarmNames=some, AlarmTypes=kinds)
            alarms = (alarm for page in pages for kind in kinds for alarm in page.get(f"{kind}s", []))
            states |= {alarm["AlarmName"]: alarm["StateValue"] for alarm in alarms}
        return states
