"""Writes each distinct call as a line of JSON, after a line for each role that bears on it."""

import json
import os
import re
import threading
import uuid
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from moto.iam.models import get_account_id_from
from moto.sts.models import sts_backends

from poolkeeper_sandbox.compute.calls import Document
from poolkeeper_sandbox.serverless.audit.facts import Facts, Perform
from poolkeeper_sandbox.serverless.audit.parameters import parameters_of, without_payloads
from poolkeeper_sandbox.serverless.audit.roles import describe_role
from poolkeeper_sandbox.serverless.loopback import Reply, Request

_ISSUED_KEY = re.compile(rb"<AccessKeyId>(\w+)</AccessKeyId>")


@dataclass(frozen=True)
class Signed:
    """A function's request, and what its signature says."""

    function: str
    access_key_id: str
    region: str
    service: str
    action: str
    request: Request


@dataclass(frozen=True)
class _Session:
    role: str
    tags: dict[str, str] = field(default_factory=dict)


class Audit:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._path = folder / f"{uuid.uuid4()}.jsonl"
        self._lock = threading.Lock()
        self._written: set[str] = set()
        self._roles: dict[str, Document | None] = {}
        self._sessions: dict[str, _Session] = {}

    def around(self, call: Signed, perform: Perform) -> Reply:
        session = self._session(call.access_key_id)
        entry: Document = {"by": call.function, "role": session.role, "session_tags": session.tags}
        entry |= {"region": call.region, "service": call.service, "action": call.action}
        facts = Facts(perform, call.access_key_id, session.role, call.region)
        try:
            entry["parameters"] = given = parameters_of(call.service, call.action, call.request)
            entry["facts"] = facts.about(call.service, call.action, given)
        except Exception as error:  # the check must fail on it, but the function must get its answer
            entry["unreadable"], given = repr(error), {}
        reply = perform(call.service, call.action, call.request)
        others = [given["RoleARN"]] if "RoleARN" in given else []
        if call.action == "AssumeRole" and (issued := _ISSUED_KEY.search(reply.body)):
            tags = {tag["Key"]: tag["Value"] for tag in given.get("Tags", [])}
            self._sessions[issued[1].decode()] = _Session(given["RoleArn"], tags)
            entry["assumed"] = True
            others.append(given["RoleArn"])
        self._write(entry, others)
        return reply

    def task(self, machine: str, role: str, resource: str, arguments: Any) -> None:
        """A state machine's Task state, which AWS carries out with the machine's role."""
        _, _, _, region, *_, name = machine.split(":")
        entry = {"by": name, "role": role, "region": region, "service": "task", "action": resource.split(":", 5)[5]}
        self._write(entry | {"parameters": without_payloads(arguments)}, [])

    def _session(self, key: str) -> _Session:
        if key not in self._sessions:
            issued = sts_backends[get_account_id_from(key)]["aws"].get_assumed_role_from_access_key(key)
            self._sessions[key] = _Session(issued.role_arn)
        return self._sessions[key]

    def _write(self, call: Document, other_roles: list[str]) -> None:
        line = json.dumps({"call": call}, default=str)
        with self._lock:
            if line in self._written:
                return
            self._written.add(line)
            with self._path.open("a", encoding="utf-8") as file:
                for arn in (call["role"], *other_roles):
                    if (role := describe_role(arn)) and role != self._roles.get(arn):
                        self._roles[arn] = role
                        print(json.dumps({"role": role}), file=file)
                print(line, file=file)


@cache
def audit() -> Audit | None:
    """The process's one record, if one is asked for."""
    folder = os.environ.get("POOLKEEPER_SANDBOX_AUDIT")
    return Audit(Path(folder)) if folder else None
