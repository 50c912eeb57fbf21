"""EventBridge Scheduler. A schedule is never changed: its name stands for all that it says."""

import json
from dataclasses import dataclass
from typing import Any

from poolkeeper.aws.clients import Clients
from poolkeeper.aws.errors import tolerating


@dataclass(frozen=True)
class Scheduler:
    clients: Clients
    group: str
    function_arn: str
    role_arn: str
    dead_letter_arn: str

    def create(self, name: str, expression: str, time_zone: str, payload: dict[str, Any]) -> None:
        with tolerating("ConflictException"):
            self.clients.get("scheduler").create_schedule(
                GroupName=self.group,
                Name=name,
                ScheduleExpression=expression,
                ScheduleExpressionTimezone=time_zone,
                FlexibleTimeWindow={"Mode": "OFF"},
                Target={
                    "Arn": self.function_arn,
                    "RoleArn": self.role_arn,
                    "Input": json.dumps(payload | {"timer": name, "at": "<aws.scheduler.scheduled-time>"}),
                    "DeadLetterConfig": {"Arn": self.dead_letter_arn},
                },
            )

    def delete(self, name: str) -> None:
        with tolerating("ResourceNotFoundException"):
            self.clients.get("scheduler").delete_schedule(GroupName=self.group, Name=name)

    def call_now(self, payload: dict[str, Any]) -> None:
        """Invokes the function as a schedule would, without waiting for its answer."""
        api = self.clients.get("lambda")
        api.invoke(FunctionName=self.function_arn, InvocationType="Event", Payload=json.dumps(payload))
