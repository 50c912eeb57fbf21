"""What a deployment uses between two moments: calls, invocations, state transitions and log lines."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

REPORT = re.compile(r"REPORT .*Duration: (\d+) ms\tMemory Size: (\d+) MB(?:\tMax Memory Used: (\d+) MB)?")
KUBE_REQUESTS = re.compile(r"^Kubernetes requests: (\d+)", re.MULTILINE)


@dataclass(frozen=True)
class Invocation:
    function: str
    seconds: float
    size_mb: int
    used_mb: int


@dataclass(frozen=True)
class Usage:
    calls: list[dict]
    kube_requests: int
    invocations: list[Invocation]
    executions: int
    transitions: int
    log_bytes: int

    @property
    def aws_calls(self):
        return [call for call in self.calls if call["service"] != "kubernetes"]

    @property
    def seconds(self):
        return sum(invocation.seconds for invocation in self.invocations)

    @property
    def most_memory(self):
        return max(invocation.used_mb for invocation in self.invocations)


class Meter:
    def __init__(self, box):
        self._box = box
        self._logs = Path(box.info["logDir"])
        self._offsets = {log: log.stat().st_size for log in self._logs.glob("*Function.log")}
        self._began = datetime.now(UTC)
        box.control("DELETE", "/calls")

    def read(self, counts=lambda function: True):
        calls = [call for call in self._box.control("GET", "/calls")["calls"] if counts(call["function"])]
        logs = {
            log.stem: log.read_bytes()[self._offsets.get(log, 0) :].decode()
            for log in self._logs.glob("*Function.log")
            if counts(log.stem)
        }
        invocations = [
            Invocation(function, int(ms) / 1000, int(size), int(used or 0))
            for function, text in logs.items()
            for ms, size, used in REPORT.findall(text)
        ]
        transitions = list(self._transitions())
        kube_requests = sum(int(count) for text in logs.values() for count in KUBE_REQUESTS.findall(text))
        return Usage(calls, kube_requests, invocations, len(transitions), sum(transitions), len("".join(logs.values())))

    def _transitions(self):
        """For each execution: its start and end, each state, and each retry."""
        workflows = self._box.aws("stepfunctions")
        for machine in workflows.list_state_machines()["stateMachines"]:
            pages = workflows.get_paginator("list_executions").paginate(stateMachineArn=machine["stateMachineArn"])
            for execution in pages.search("executions[]"):
                if execution["startDate"] >= self._began:
                    history = workflows.get_paginator("get_execution_history")
                    kinds = list(history.paginate(executionArn=execution["executionArn"]).search("events[].type"))
                    retries = kinds.count("TaskScheduled") - kinds.count("TaskStateEntered")
                    yield 2 + sum(kind.endswith("StateEntered") for kind in kinds) + retries
