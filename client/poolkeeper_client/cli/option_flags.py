"""The flags for a request's `options`."""

import re
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from poolkeeper_client.cli.documents import Document
from poolkeeper_client.cli.help import flags_under
from poolkeeper_client.cli.overlay import listed, overlay
from poolkeeper_client.cli.times import seconds
from poolkeeper_client.errors import UsageError

_flag = flags_under("Rollout")


def _duration(help_text: str) -> Any:
    return _flag(help_text, "DURATION", parser=seconds)


def amount(text: str | None) -> int | str | None:
    return int(text) if text and re.fullmatch("[0-9]{1,9}", text) else text


@dataclass
class JoinFlags:
    join_timeout: Annotated[int | None, _duration("How long new nodes may take to be Ready (15m).")] = None
    hook: Annotated[
        list[str] | None,
        _flag(
            "Each node waits for an answer at node-ready, before-drain or after-drain; '' for none. Repeatable.",
            "NAME:AT[:TIMEOUT]",
        ),
    ] = None

    def over(self, body: Document) -> Document:
        return overlay(body, {"options": self.options()})

    def options(self) -> Document:
        hooks = [_hook(text) for text in listed(self.hook) or []] if self.hook else None
        return {"joinTimeout": self.join_timeout, "hooks": hooks}


def _hook(text: str) -> Document:
    if not (parts := re.fullmatch("([^:]+):(node-ready|before-drain|after-drain)(?::(.+))?", text)):
        points = "AT is node-ready, before-drain or after-drain"
        raise UsageError(f"--hook takes NAME:AT or NAME:AT:TIMEOUT, where {points}, not {text!r}.")
    return {"name": parts[1], "at": parts[2]} | ({"timeout": seconds(parts[3])} if parts[3] else {})


@dataclass
class DrainFlags(JoinFlags):
    max_surge: Annotated[str | None, _flag("Extra nodes at once (10%).", "N|N%")] = None
    max_unavailable: Annotated[str | None, _flag("How far capacity may fall (0).", "N|N%")] = None
    max_batch_size: Annotated[int | None, _flag("Nodes draining at once.", "N")] = None
    drain_timeout: Annotated[int | None, _duration("Per node; then the operation pauses (15m).")] = None
    fail_on_error: Annotated[bool | None, _flag("Fail at the drain timeout instead of pausing.")] = None
    force: Annotated[bool | None, _flag("Delete blocked pods at the drain timeout.")] = None
    pod_selector: Annotated[str | None, _flag("Evict only these pods; others die with the node.", "SELECTOR")] = None
    wait_for_jobs: Annotated[bool | None, _flag("Let the pods of Jobs finish.")] = None
    job_timeout: Annotated[int | None, _duration("How long a node waits for its Jobs (24h).")] = None
    successor_first: Annotated[
        Literal["last", "always", "never"] | None,
        _flag("Which pods of a Deployment stay until their successor is Ready (last)."),
    ] = None
    in_window: Annotated[bool | None, _flag("Work only within the cluster's maintenance windows.")] = None
    accept: Annotated[list[str] | None, _flag("Go ahead despite this harm, such as DataLoss. Repeatable.", "CODE")] = (
        None
    )

    def options(self) -> Document:
        return super().options() | {
            "maxSurge": amount(self.max_surge),
            "maxUnavailable": amount(self.max_unavailable),
            "maxBatchSize": self.max_batch_size,
            "drain": {
                "timeout": self.drain_timeout,
                "failOnError": self.fail_on_error,
                "force": self.force,
                "podSelector": self.pod_selector,
                "waitForJobs": self.wait_for_jobs,
                "jobTimeout": self.job_timeout,
                "successorFirst": self.successor_first,
            },
            "inWindow": self.in_window,
            "accept": listed(self.accept),
        }


@dataclass
class HealthFlags(DrainFlags):
    health_soak: Annotated[int | None, _duration("How long the first node's pods must stay healthy (1m).")] = None
    health_timeout: Annotated[int | None, _duration("How long moved pods may take to be Ready (10m).")] = None
    health_alarm: Annotated[list[str] | None, _flag("A CloudWatch alarm that must stay quiet. Repeatable.", "NAME")] = (
        None
    )
    health_gate: Annotated[
        list[str] | None, _flag("An alarm that must be OK before each node. Repeatable.", "NAME")
    ] = None
    on_failure: Annotated[Literal["rollback", "pause"] | None, _flag("What a bad change leads to (rollback).")] = None

    def options(self) -> Document:
        return super().options() | {
            "health": {
                "soak": self.health_soak,
                "timeout": self.health_timeout,
                "alarms": _alarms(self.health_alarm),
                "gates": _alarms(self.health_gate),
            },
            "onFailure": self.on_failure,
        }


def _alarms(names: list[str] | None) -> list[str] | None:
    # Not split at commas, which an alarm's name may have.
    return [name for name in names if name] if names else None


@dataclass
class RolloutFlags(HealthFlags):
    roll: Annotated[bool | None, _flag("With --no-roll only new nodes get the change; old ones stay.")] = None

    def options(self) -> Document:
        return super().options() | {"roll": self.roll}
