"""The control API: images, faults, the record of calls, and more accounts and clusters. Plain JSON over HTTP."""

import json
import re
import uuid
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Protocol

import boto3
from moto.iam.models import iam_backends

from poolkeeper_sandbox.clusters import terraform
from poolkeeper_sandbox.clusters.eks.access import ClusterId
from poolkeeper_sandbox.clusters.eks.endpoint_access import make_private
from poolkeeper_sandbox.clusters.registry import Clusters
from poolkeeper_sandbox.compute import Compute
from poolkeeper_sandbox.errors import SandboxError
from poolkeeper_sandbox.serverless.account import ACCOUNT, REGION
from poolkeeper_sandbox.serverless.calls import Calls
from poolkeeper_sandbox.serverless.loopback import Reply, Request, json_reply

Body = dict[str, Any]

_PATTERNS = {
    "name": r"[0-9A-Za-z][\w-]{0,99}",
    "account": r"\d{12}",
    "region": r"[a-z]{2}(-[a-z]+)+-\d",
    "endpoint": "public|private",
    "madeBy": "hand|terraform",
}


class Fallible(Protocol):
    def add_fault(self, fault: Body) -> bool: ...

    def clear_faults(self) -> None: ...


def _parse(request: Request) -> Body:
    try:
        body = json.loads(request.body or b"{}")
    except ValueError as error:
        raise ValueError(f"the body is not JSON: {error}") from error
    if not isinstance(body, dict):
        raise ValueError("the body must be a JSON object")
    return body


def _strings(body: Body, **defaults: str | None) -> dict[str, str]:
    if unknown := body.keys() - defaults.keys():
        raise ValueError(f"the fields are {', '.join(defaults)}; not {', '.join(sorted(unknown))}")
    values: Body = {name: body.get(name, default) for name, default in defaults.items()}
    if wrong := [name for name, value in values.items() if not isinstance(value, str)]:
        raise ValueError(f"{', '.join(wrong)} must be a string")
    return values


def _check(values: dict[str, str]) -> dict[str, str]:
    for field, value in values.items():
        if not re.fullmatch(_PATTERNS[field], value, re.ASCII):
            raise ValueError(f"{field} must match {_PATTERNS[field]}")
    return values


def _account(body: Body) -> Body:
    """Keys of a new user there."""
    account, user = _check(_strings(body, account=None))["account"], f"sandbox-{uuid.uuid4().hex[:8]}"
    iam = iam_backends[account]["aws"]
    iam.create_user(REGION, user)
    key = iam.create_access_key(user)
    return {"account": account, "accessKeyId": key.access_key_id, "secretAccessKey": key.secret_access_key}


class Control:
    def __init__(
        self,
        calls: Calls,
        parts: Sequence[Fallible],
        compute: Compute,
        clusters: Clusters,
        aws_endpoint: str,
    ) -> None:
        self._parts = parts
        self._compute = compute
        self._clusters = clusters
        self._aws_endpoint = aws_endpoint
        self._routes: dict[str, Callable[[Body], Body | None]] = {
            "POST /images": self._image,
            "POST /releases": self._release,
            "POST /faults": self._fault,
            "DELETE /faults": self._clear_faults,
            "GET /calls": lambda _: {"calls": calls.entries()},
            "DELETE /calls": lambda _: calls.reset(),
            "POST /accounts": _account,
            "POST /clusters": self._cluster,
        }

    def answer(self, request: Request) -> Reply:
        if not (route := self._routes.get(f"{request.method} {request.path}")):
            return json_reply(404, {"message": f"The control API has: {', '.join(self._routes)}"})
        try:
            result = route(_parse(request))
        except ValueError as error:
            return json_reply(400, {"message": str(error)})
        except SandboxError as error:
            return json_reply(500, {"message": str(error)})
        return Reply(204) if result is None else json_reply(200, result)

    def _image(self, body: Body) -> Body:
        image = _strings(body, behaviour=None, architecture="x86_64")
        return {"imageId": self._compute.add_image(image["behaviour"], image["architecture"])}

    def _release(self, body: Body) -> Body:
        return {"release": self._compute.add_release(_strings(body, behaviour="good")["behaviour"])}

    def _fault(self, fault: Body) -> None:
        if not isinstance(fault.get("kind"), str):
            raise ValueError("kind must be a string")
        if not any(part.add_fault(fault) for part in self._parts):
            raise ValueError(f"there is no fault of kind {fault['kind']}")

    def _clear_faults(self, _: Body) -> None:
        for part in self._parts:
            part.clear_faults()

    def _cluster(self, body: Body) -> Body:
        cluster = _check(_strings(body, name=None, account=ACCOUNT, region=REGION, endpoint="public", madeBy="hand"))
        place = cluster["name"], cluster["account"], cluster["region"]
        kubeconfig = self._clusters.add_cluster(*place)
        if cluster["madeBy"] == "terraform":
            self._run_terraform(ClusterId(cluster["account"], cluster["region"], cluster["name"]))
        if cluster["endpoint"] == "private":
            make_private(*place)
        return cluster | {"kubeconfig": str(kubeconfig)}

    def _run_terraform(self, cluster: ClusterId) -> None:
        keys = _account({"account": cluster.account})
        session: Any = boto3.Session(keys["accessKeyId"], keys["secretAccessKey"], region_name=cluster.region)
        terraform.TerraformModule(cluster, partial(session.client, endpoint_url=self._aws_endpoint)).apply()
        self._clusters.await_nodes(cluster, terraform.NODES)
