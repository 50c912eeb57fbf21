"""Routes, and the one place where errors become HTTP."""

import base64
import difflib
import json
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from aws_lambda_powertools.event_handler import APIGatewayRestResolver, Response
from aws_lambda_powertools.utilities.data_classes.common import BaseProxyEvent
from aws_lambda_powertools.utilities.typing import LambdaContext

from poolkeeper.aws.errors import is_retryable
from poolkeeper.aws.sessions import RoleRefused
from poolkeeper.domain import limits
from poolkeeper.domain.errors import Conflict, Forbidden, Invalid, NotFound, Problem, Refusal, Transient, Unavailable
from poolkeeper.domain.model import Model
from poolkeeper.domain.paging import Paging
from poolkeeper.domain.parsing import Document, read_json, read_time
from poolkeeper.domain.views import Accepted
from poolkeeper.runtime.logs import logger

CLUSTER = "/v1/clusters/<cluster>"
POOL = f"{CLUSTER}/nodepools/<pool>"
OPERATION = f"{CLUSTER}/operations/<id>"
CAMPAIGN = "/v1/campaigns/<id>"
_BENT = re.compile(r"/$|//|%2f|\s", re.IGNORECASE)
_NO_ROUTE = "/no-route"

Query = Mapping[str, Mapping[str, Any]]  # a parameter's name, and its JSON schema
BOOLEAN = {"type": "boolean"}
TEXT = {"type": "string"}
PAGED: Query = {"limit": {"type": "integer", "minimum": 1, "maximum": limits.PAGE}, "nextToken": TEXT}


@dataclass(frozen=True)
class Call:
    event: BaseProxyEvent
    path: Mapping[str, str]

    @property
    def query(self) -> Mapping[str, str]:
        return self.event.query_string_parameters

    @property
    def caller(self) -> str:
        """Whose signature API Gateway verified. Nothing in the request itself can change it."""
        if not (arn := self.event["requestContext"]["identity"].get("userArn")):
            raise Forbidden("Forbidden", "The request has no IAM caller. Sign it with SigV4.")
        return str(arn)

    @property
    def body(self) -> Document:
        text = self.event.body or ""
        raw = base64.b64decode(text) if self.event.is_base64_encoded else text.encode(errors="surrogatepass")
        return read_json(raw)

    @property
    def paging(self) -> Paging:
        return Paging.read(self.query.get("limit"), self.query.get("nextToken"))

    def time(self, name: str) -> datetime | None:
        return read_time(name, text) if (text := self.query.get(name)) else None

    def flag(self, name: str) -> bool:
        if (value := self.query.get(name, "false").lower()) not in ("true", "false"):
            raise Invalid.of(name, "must be true or false")
        return value == "true"


Handler = Callable[[Call], Model | None]
Replies = Mapping[int, type[Model] | None]  # by status


@dataclass(frozen=True)
class Route:
    method: str
    path: str
    handler: Handler
    replies: Replies
    body: type[Model] | None = None
    query: Query = field(default_factory=dict)


class Api:
    """Bodies are validated in admission and not by the resolver, because two other doors lead there too."""

    def __init__(self) -> None:
        self.routes: list[Route] = []
        self._resolver = APIGatewayRestResolver()
        self._resolver.not_found(lambda _: _problem(NotFound("RouteNotFound", "There is no such route.").problem()))

    def route(
        self, method: str, path: str, replies: Replies, body: type[Model] | None = None, query: Query | None = None
    ) -> Callable[[Handler], Handler]:
        def register(handler: Handler) -> Handler:
            route = Route(method, path, handler, replies, body, query or {})
            self.routes.append(route)

            def serve(**parameters: str) -> Response[str]:
                return _serve(route, Call(self._resolver.current_event, parameters))

            self._resolver.route(path, method)(serve)
            return handler

        return register

    def resolve(self, event: dict[str, Any], context: LambdaContext) -> dict[str, Any]:
        # The resolver would overlook what IAM does not, so `.../decommission/` would get past a policy's Deny.
        if any(_BENT.search(path or "") for path in (event.get("path"), event["requestContext"].get("path"))):
            event = event | {"path": _NO_ROUTE}
        return self._resolver.resolve(event, context)


def _serve(route: Route, call: Call) -> Response[str]:
    try:
        Invalid.raise_for(_query_complaints(route, call))
        reply = route.handler(call)
    except Refusal as refusal:
        return _problem(refusal.problem())
    except RoleRefused as error:
        detail = f"Poolkeeper {error}. `poolkeeper cluster check` names the remedy."
        return _problem(Conflict("RoleRefused", detail).problem())
    except Exception as error:
        if isinstance(error, Transient) or is_retryable(error):
            return _problem(Unavailable("TryAgain", f"A passing error got in the way: {error}").problem())
        logger.exception("The request failed")
        detail = f"{type(error).__name__}: {error}"[:1000]
        problem = Problem(type="about:blank", title="Internal error", status=500, detail=detail, code="InternalError")
        return _problem(problem)
    if reply is None:
        return Response(204)
    body = json.dumps(reply.wire())
    if (size := len(json.dumps(body))) > limits.REPLY_BYTES:
        # Lambda would drop it, and the caller would be told only to try again.
        detail = f"The answer has {size:,} bytes, and Lambda carries {limits.REPLY_BYTES:,}. Ask for less at once."
        logger.error(detail)
        return _problem(
            Problem(type="about:blank", title="Internal error", status=500, detail=detail, code="ReplyTooLarge")
        )
    if isinstance(reply, Accepted):
        request = call.event["requestContext"]
        # This ties an operation's `requestedBy` to a key and an address, also where the API keeps no access log.
        about = {"operation_id": reply.operation.id, "caller": call.caller, "api_request_id": request.get("requestId")}
        about |= {"access_key": request["identity"].get("accessKey"), "source_ip": request["identity"].get("sourceIp")}
        logger.info("Accepted %s %s", route.method, call.event.path, extra=about)
        location = f"/v1/clusters/{reply.operation.cluster}/operations/{reply.operation.id}"
        # Under the stage or base path that the caller used.
        prefix = str(request.get("path", "")).rpartition(call.event.path)[0]
        return Response(202, "application/json", body, {"Location": prefix + location})
    return Response(
        next((status for status, model in route.replies.items() if model is type(reply)), 200),
        "application/json",
        body,
    )


def _query_complaints(route: Route, call: Call) -> Iterator[tuple[str, str]]:
    """A misspelt dryRun must not be carried out for real."""
    for name, values in (call.event.get("multiValueQueryStringParameters") or {}).items():
        if name not in route.query:
            nearest = difflib.get_close_matches(name[:100], list(route.query), n=1, cutoff=0)
            hint = f"; the nearest is {nearest[0]}" if nearest else ""
            yield name[:100], f"is not a query parameter of this route{hint}"
        elif len(set(values)) > 1:
            yield name, "is given more than once"


def _problem(problem: Problem) -> Response[str]:
    headers = {"Retry-After": "1"} if problem.status == 503 else {}
    return Response(problem.status, "application/problem+json", json.dumps(problem.wire()), headers)
