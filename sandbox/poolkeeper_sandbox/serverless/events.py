"""EventBridge: moto keeps the buses and rules and matches the patterns; delivery and schedules are here."""

import json
import logging
import re
import uuid
from datetime import datetime
from functools import partial
from typing import Any

from moto.core.exceptions import ServiceException
from moto.events.models import EventsBackend, events_backends
from moto.events.responses import EventsHandler

from poolkeeper_sandbox.clusters.eks.principals import find_signer
from poolkeeper_sandbox.serverless import queues
from poolkeeper_sandbox.serverless.account import ACCOUNT, REGION
from poolkeeper_sandbox.serverless.background import Background, timestamp
from poolkeeper_sandbox.serverless.faults import Faults
from poolkeeper_sandbox.serverless.forwarding import bus_admits, find_bus, forwarding_refusal
from poolkeeper_sandbox.serverless.functions.definition import InvocationRefused
from poolkeeper_sandbox.serverless.functions.service import Functions
from poolkeeper_sandbox.serverless.patching import Correction, replaces, surrounds

log = logging.getLogger(__name__)

Event = dict[str, Any]

SCHEDULE_SPEEDUP = 12
TARGET_SERVICES = ("events", "lambda", "sqs")
_PRINCIPAL = "events.amazonaws.com"
_REQUEST_BYTES = 1024 * 1024
_RATE = re.compile(r"rate\(([1-9]\d*) (minute|hour|day)(s?)\)")


class _Undeliverable(Exception):
    """Its arguments are EventBridge's error code and a message."""


def rate_seconds(expression: str) -> int:
    rate = _RATE.fullmatch(expression)
    if not rate or (rate[1] == "1") == bool(rate[3]):
        raise ValueError(f"the sandbox runs schedules such as rate(1 minute) and rate(5 minutes), not {expression}")
    return int(rate[1]) * {"minute": 60, "hour": 3600, "day": 86400}[rate[2]]


def _event(account: str, region: str, source: str, detail_type: str, detail: Any, resources: list[str]) -> Event:
    return {
        "version": "0",
        "id": str(uuid.uuid4()),
        "detail-type": detail_type,
        "source": source,
        "account": account,
        "time": timestamp(precision="seconds"),
        "region": region,
        "resources": resources,
        "detail": detail,
    }


def _refusal(entry: dict[str, Any]) -> tuple[str, str] | None:
    for name in ("Source", "DetailType", "Detail"):
        if not entry.get(name):
            return "InvalidArgument", f"Parameter {name} is not valid. Reason: {name} is a required argument."
    if entry["Source"].startswith("aws."):
        return "NotAuthorizedForSourceException", "Not authorized for the source."
    try:
        is_object = isinstance(json.loads(entry["Detail"]), dict)
    except (ValueError, RecursionError):
        is_object = False
    return None if is_object else ("MalformedDetail", "Detail is malformed.")


def _bus_of(backend: Any, entry: dict[str, Any]) -> Any:
    name = entry.get("EventBusName") or "default"
    return find_bus(name) if re.fullmatch(r"arn:[^:]+:events:[^:]+:\d+:.+", name) else backend.event_buses.get(name)


def _admit_sender(put_events: Correction, request: Any) -> Any:
    signer = find_signer(request.get_access_key())
    sender = signer.principal_arn if signer else f"arn:aws:iam::{request.current_account}:root"
    for entry in request._get_param("Entries") or []:
        bus = _bus_of(request.events_backend, entry)
        if bus and bus.region != request.region:
            raise ServiceException("ValidationException", "PutEvents cannot reach an event bus in another region.")
        if bus and not bus_admits(bus, sender, entry.get("Source", ""), entry.get("DetailType", "")):
            message = f"User: {sender} is not authorized to perform: events:PutEvents on resource: {bus.arn}"
            raise ServiceException("AccessDeniedException", message)
    return put_events(request)


class Events:
    def __init__(self, functions: Functions, faults: Faults, background: Background) -> None:
        self._functions = functions
        self._faults = faults
        self._background = background
        self._schedules: dict[tuple[str, str, str], object] = {}
        surrounds(EventsHandler, "put_events")(_admit_sender)
        replaces(EventsBackend, "put_events")(lambda backend, events: self._put_events(backend, events))

    def emit(
        self, account: str, region: str, source: str, detail_type: str, detail: dict[str, Any], resources: list[str]
    ) -> None:
        """An AWS service sends an event to the default bus of an account and region."""
        event = _event(account, region, source, detail_type, detail, resources)
        route = partial(self._route, events_backends[account][region].event_buses["default"], event)
        for delay in self._faults.delivery_delays():
            if delay:
                self._background.run(route, delay)
            else:
                route()

    def start_schedule(self, rule_name: str, expression: str, account: str = ACCOUNT, region: str = REGION) -> None:
        """It ends when its rule is deleted, or given a schedule again."""
        seconds, key, turn = rate_seconds(expression) / SCHEDULE_SPEEDUP, (account, region, rule_name), object()
        rules = events_backends[account][region].event_buses["default"].rules
        self._schedules[key] = turn

        def fire(rule: Any) -> None:
            if rule.scheduled_expression:
                self._fire(rule, _event(account, region, "aws.events", "Scheduled Event", {}, [rule.arn]))

        def tick() -> None:
            while self._background.pause(seconds) and self._schedules[key] is turn and (rule := rules.get(rule_name)):
                fire(rule)

        # A rate starts with its rule, and so before CloudFormation makes a permission that refers to the rule.
        fire(rules[rule_name])
        self._background.run(tick)

    def _put_events(self, backend: Any, entries: list[dict[str, Any]]) -> list[dict[str, str]]:
        if not 1 <= len(entries) <= 10:
            raise ServiceException("ValidationException", "Entries must have from 1 to 10 members")
        fields = ("Source", "DetailType", "Detail")
        if sum(len((entry.get(name) or "").encode()) for entry in entries for name in fields) > _REQUEST_BYTES:
            raise ServiceException("ValidationException", "Total size of the entries in the request is over the limit.")
        return [self._put_event(backend, entry) for entry in entries]

    def _put_event(self, backend: Any, entry: dict[str, Any]) -> dict[str, str]:
        if refusal := _refusal(entry):
            return {"ErrorCode": refusal[0], "ErrorMessage": refusal[1]}
        content = entry["Source"], entry["DetailType"], json.loads(entry["Detail"]), entry.get("Resources") or []
        event = _event(backend.account_id, backend.region_name, *content)
        if isinstance(entry.get("Time"), datetime):
            event["time"] = timestamp(entry["Time"], "seconds")
        # An event for a bus that does not exist is accepted and dropped.
        if bus := _bus_of(backend, entry):
            self._route(bus, event)
        return {"EventId": event["id"]}

    def _route(self, bus: Any, event: Event, forwarded: bool = False) -> None:
        for rule in list(bus.rules.values()):
            if rule.event_pattern.get_pattern() and rule.event_pattern.matches_event(event):
                self._fire(rule, event, forwarded)

    def _fire(self, rule: Any, event: Event, forwarded: bool = False) -> None:
        if rule.state == "DISABLED":
            return
        for target in list(rule.targets):
            try:
                if target["Arn"].split(":")[2] == "events":
                    self._forward(rule.arn, target, event, forwarded)
                else:
                    self._deliver(rule.arn, target["Arn"], target.get("Input") or json.dumps(event))
            except _Undeliverable as failure:
                code, message = failure.args
                log.warning("Rule %s cannot deliver to %s: %s", rule.name, target["Arn"], message)
                dead_letters = (target.get("DeadLetterConfig") or {}).get("Arn")
                if dead_letters and queues.accepts(dead_letters, _PRINCIPAL):
                    why = {"RULE_ARN": rule.arn, "TARGET_ARN": target["Arn"], "ERROR_CODE": code}
                    queues.send_message(dead_letters, json.dumps(event), why | {"ERROR_MESSAGE": message})

    def _forward(self, rule_arn: str, target: dict[str, Any], event: Event, forwarded: bool) -> None:
        """The event keeps the account and region that it began in."""
        if forwarded:
            raise _Undeliverable("THIRD_ACCOUNT_HOP_DETECTED", "An event that came from a bus goes to no further bus")
        if refusal := forwarding_refusal(rule_arn, target, event):
            raise _Undeliverable("NO_PERMISSIONS", refusal)
        self._route(find_bus(target["Arn"]), event, forwarded=True)

    def _deliver(self, rule_arn: str, target_arn: str, body: str) -> None:
        service = target_arn.split(":")[2]
        if service not in TARGET_SERVICES:
            raise _Undeliverable("ERROR_FROM_TARGET", "The sandbox delivers only to event buses, Lambda and SQS")
        if service == "sqs":
            if not queues.accepts(target_arn, _PRINCIPAL):
                raise _Undeliverable("NO_PERMISSIONS", f"The queue's policy does not admit {_PRINCIPAL}")
            queues.send_message(target_arn, body)
            return
        try:
            function = self._functions.find(target_arn)
            if not function.allows(_PRINCIPAL, rule_arn):
                raise _Undeliverable("NO_PERMISSIONS", "The function's policy does not admit this rule")
            self._functions.invoke_later(function, body.encode())
        except InvocationRefused as refusal:
            raise _Undeliverable(
                "NO_RESOURCE" if refusal.status == 404 else "ERROR_FROM_TARGET", str(refusal)
            ) from None
