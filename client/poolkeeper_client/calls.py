"""What every method of the client does: send a request, and read its reply."""

import os
import uuid
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self, TypedDict, TypeVar

import boto3
from botocore.exceptions import BotoCoreError
from pydantic import ValidationError

from poolkeeper_client import models
from poolkeeper_client.errors import UnreadableReply, UsageError
from poolkeeper_client.models import Operation, Plan
from poolkeeper_client.transport import Query, Retries, Transport

M = TypeVar("M", bound=models.Model)
Path = Sequence[str]
Body = Mapping[str, object] | None

URL_VARIABLE = "POOLKEEPER_API_URL"


class Terms(TypedDict, total=False):
    """`plan`: carry out the plan with this id, or raise Conflict. `idempotency_key`: by default a new one per call.

    `reason`: why, for whoever reads the operation later. It takes the place of a `reason` in the body.
    """

    plan: str | None
    idempotency_key: str | None
    reason: str | None


class Calls:
    def __init__(
        self, url: str | None = None, *, session: boto3.Session | None = None, retries: Retries | None = None
    ) -> None:
        if not (url := url or os.environ.get(URL_VARIABLE)):
            raise UsageError(f"Set {URL_VARIABLE} to the ApiUrl output of the stack, or try `poolkeeper sandbox`.")
        self._transport = Transport(url, session or aws_session(), retries or Retries())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._transport.close()

    def _start(self, method: str, path: Path, body: Body, query: Query, terms: Terms) -> dict[str, Any] | None:
        key = terms.get("idempotency_key")
        query = {**query, "plan": terms.get("plan")}
        if method == "DELETE":
            query["reason"] = terms.get("reason")
        else:
            body = with_reason(body, terms.get("reason"))
        return self._transport.send(method, path, query, body, str(uuid.uuid4()) if key is None else key)

    def _dry_run(self, method: str, path: Path, body: object = None) -> Plan:
        return plan_in(self._transport.send(method, path, {"dryRun": True}, body))

    def _get(self, model: type[M], path: Path) -> M:
        return parse(model, self._transport.send("GET", path, {}))

    def _list(self, model: type[M], key: str, path: Path, query: Query | None = None) -> Iterator[M]:
        for page in self._pages(path, query or {}):
            if not isinstance(items := page.get(key), list):
                raise UnreadableReply(f"The reply has no list of {key}. Is {self._transport.url} the stack's ApiUrl?")
            yield from (parse(model, item) for item in items)

    def _pages(self, path: Path, query: Query) -> Iterator[dict[str, Any]]:
        token = None
        while True:
            page = self._transport.send("GET", path, {**query, "nextToken": token}) or {}
            yield page
            # A filtered list may answer with an empty page and a token.
            if not (token := page.get("nextToken")):
                return


def aws_session(profile: str | None = None) -> boto3.Session:
    try:
        return boto3.Session(profile_name=profile)
    except BotoCoreError as error:
        raise UsageError(f"The AWS configuration cannot be used: {error}") from error


def with_reason(body: Body, reason: str | None) -> Body:
    return body if reason is None else {**(body or {}), "reason": reason}


def operation_in(reply: dict[str, Any] | None) -> Operation:
    return parse(Operation, (reply or {}).get("operation"))


def plan_in(reply: dict[str, Any] | None) -> Plan:
    return parse(Plan, (reply or {}).get("plan"))


def parse(model: type[M], document: object) -> M:
    try:
        return model.model_validate(document)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join([model.__name__, *map(str, first["loc"])])
        raise UnreadableReply(f"The reply is not what this client expects: {where}: {first['msg']}") from error
