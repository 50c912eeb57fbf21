"""Step Functions executions."""

import json

from poolkeeper.aws.clients import Adapter
from poolkeeper.aws.errors import tolerating


def execution_arn(machine_arn: str, name: str) -> str:
    return f"{machine_arn.replace(':stateMachine:', ':execution:')}:{name}"


class Workflows(Adapter):
    def start(self, arn: str, cluster: str, operation_id: str) -> None:
        """Starts the execution that will have this ARN, unless it was started before."""
        self._start(arn, {"cluster": cluster, "operationId": operation_id})

    def start_campaign(self, arn: str, campaign_id: str) -> None:
        self._start(arn, {"campaignId": campaign_id})

    def _start(self, arn: str, payload: dict[str, str]) -> None:
        machine, _, name = arn.replace(":execution:", ":stateMachine:").rpartition(":")
        with tolerating("ExecutionAlreadyExists"):
            self._stepfunctions.start_execution(stateMachineArn=machine, name=name, input=json.dumps(payload))

    def status(self, arn: str) -> str | None:
        with tolerating("ExecutionDoesNotExist"):
            return self._stepfunctions.describe_execution(executionArn=arn)["status"]
        return None

    def wake(self, token: str | None) -> None:
        """A token that is spent or closed is no error: its waiter is awake already."""
        if token:
            with tolerating("TaskTimedOut", "TaskDoesNotExist", "InvalidToken"):
                self._stepfunctions.send_task_success(taskToken=token, output="{}")
