"""Why a node is retired, and which gates and stages do not bind that cause.

Whatever is not listed binds, so a new gate or stage protects every way off a node until someone decides otherwise.
"""

from collections.abc import Mapping
from typing import Literal

Cause = Literal["roll", "replacement", "shrink", "delete", "rollback", "repair", "evacuation"]

# These judge a new configuration, which only a roll brings.
_JUDGES_OF_A_ROLL = frozenset({"moved_pods", "canary"})
_ALARMS = frozenset({"alarms", "health_gates", "soak"})

EXEMPT: Mapping[Cause, frozenset[str]] = {
    "roll": frozenset(),
    "replacement": _JUDGES_OF_A_ROLL,
    "shrink": _JUDGES_OF_A_ROLL,
    "delete": _JUDGES_OF_A_ROLL | {"new_nodes"},
    # An alarm is often why it runs.
    "rollback": _JUDGES_OF_A_ROLL | _ALARMS | {"holds"},
    # An unhealthy node is often why an alarm fires.
    "repair": _JUDGES_OF_A_ROLL | _ALARMS | {"holds"},
    # AWS ends the node at its own deadline, whoever has paused the fleet and whatever data is on it.
    "evacuation": _JUDGES_OF_A_ROLL
    | _ALARMS
    | {"new_nodes", "fleet_pause", "holds", "keep_data", "keep_late_data", "terminate"}
    | {"before_drain_hooks", "after_drain_hooks"},
}


def binds(gate_or_stage: str, cause: Cause) -> bool:
    return gate_or_stage not in EXEMPT[cause]
