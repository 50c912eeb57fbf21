"""The fault `idle-weeks`: two weeks pass in which only schedules invoke anything.

Lambda then takes back the network interfaces of each function in a VPC that was not invoked.
"""

from typing import Any

from moto.events.models import events_backends

from poolkeeper_sandbox.fault_fields import check_fault_fields
from poolkeeper_sandbox.serverless.events import rate_seconds
from poolkeeper_sandbox.serverless.functions.definition import Function
from poolkeeper_sandbox.serverless.functions.service import Functions

_IDLE_SECONDS = 14 * 86400


class Idleness:
    def __init__(self, functions: Functions) -> None:
        self._functions = functions

    def add_fault(self, fault: dict[str, Any]) -> bool:
        if fault["kind"] != "idle-weeks":
            return False
        check_fault_fields(fault, set())
        self._functions.inactive = {each.arn for each in self._functions.all() if each.subnet_ids and _is_idle(each)}
        return True

    def clear_faults(self) -> None:
        self._functions.inactive = set()


def _is_idle(function: Function) -> bool:
    _, _, _, region, account, _ = function.arn.split(":", 5)
    return not any(
        rule.state != "DISABLED"
        and rate_seconds(rule.scheduled_expression) < _IDLE_SECONDS
        and any(target["Arn"] == function.arn for target in rule.targets)
        and function.allows("events.amazonaws.com", rule.arn)
        for rule in list(events_backends[account][region].event_buses["default"].rules.values())
        if rule.scheduled_expression
    )
