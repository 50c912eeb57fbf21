"""The faults that the control API can inject into stacks, launches and commands."""

from collections import defaultdict
from datetime import UTC, datetime
from typing import Any

from poolkeeper_sandbox.fault_fields import check_fault_fields, fault_number

STACK_SECONDS = 0.3
VCPU_QUOTA = 20_000
STACK_ACTIONS = ("create", "update", "delete", "rollback")
FIELDS: dict[str, set[str]] = {
    "stack-failure": {"action", "times", "reason"},
    "early-validation": {"reason"},
    "stale-cluster-version": set(),
    "slow-stacks": {"seconds"},
    "quota": {"vcpus"},
    "command-failure": {"instanceId"},
    "impaired": {"instanceId"},
    "scheduled-retirement": {"instanceId"},
    "no-stock": {"zone", "instanceType"},
}


class Faults:
    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self.stack_seconds = STACK_SECONDS
        self.vcpu_quota = VCPU_QUOTA
        self.failing_commands: set[str] = set()
        self.impaired_since: dict[str, datetime] = {}
        self.retiring: set[str] = set()
        # What early validation finds wrong with every pool's group.
        self.validation_error: str | None = None
        # AWS does not say whether an update of a cluster compares Version with the last template or with the cluster.
        self.refuses_stale_cluster_version = False
        # By action, the reasons of the failures to come. An empty one stands for an internal error.
        self._stack_failures: dict[str, list[str]] = defaultdict(list)
        self._shortages: list[tuple[str | None, str | None]] = []

    def add(self, fault: dict[str, Any]) -> bool:
        kind = fault.get("kind")
        if not isinstance(kind, str) or kind not in FIELDS:
            return False
        check_fault_fields(fault, FIELDS[kind])
        if kind == "stack-failure":
            if fault.get("action") not in STACK_ACTIONS:
                raise ValueError(f"action must be one of {', '.join(STACK_ACTIONS)}")
            self._stack_failures[fault["action"]] += [_reason(fault, "")] * _count(fault.get("times", 1), "times")
        elif kind == "early-validation":
            self.validation_error = _reason(fault, "A resource with this identifier already exists.")
        elif kind == "stale-cluster-version":
            self.refuses_stale_cluster_version = True
        elif kind == "slow-stacks":
            self.stack_seconds = fault_number(fault, "seconds", most=86_400)
        elif kind == "command-failure":
            self.failing_commands.add(_instance(fault))
        elif kind == "impaired":
            self.impaired_since[_instance(fault)] = datetime.now(UTC)
        elif kind == "scheduled-retirement":
            self.retiring.add(_instance(fault))
        elif kind == "quota":
            self.vcpu_quota = _count(fault.get("vcpus"), "vcpus")
        else:
            self._shortages.append((_name(fault, "zone"), _name(fault, "instanceType")))
        return True

    def take_stack_failure(self, action: str) -> str | None:
        return self._stack_failures[action].pop(0) if self._stack_failures[action] else None

    def out_of_stock(self, zone: str, instance_type: str) -> bool:
        return any(where in (None, zone) and what in (None, instance_type) for where, what in self._shortages)


def _instance(fault: dict[str, Any]) -> str:
    if not isinstance(instance := fault.get("instanceId"), str):
        raise ValueError(f"{fault['kind']} needs an instanceId")
    return instance


def _count(value: object, field: str) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or value < 0:
        raise ValueError(f"{field} must be a whole number, 0 or more")
    return value


def _reason(fault: dict[str, Any], default: str) -> str:
    if not isinstance(reason := fault.get("reason", default), str):
        raise ValueError("reason must be text")
    return reason or default


def _name(fault: dict[str, Any], field: str) -> str | None:
    value = fault.get(field)
    if value is not None and not (isinstance(value, str) and value):
        raise ValueError(f"{field} must be a name, or left out to mean all")
    return value
