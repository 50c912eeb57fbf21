"""HTTP to one Kubernetes API server. The official client would add 100 MB and a second to every cold start."""

import base64
import json
import re
import ssl
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, Protocol
from urllib.parse import urlencode

import urllib3

from poolkeeper.domain.clock import Clock
from poolkeeper.domain.errors import MissingRight, OutOfTime, ReplyTooLarge, Unreachable

CONNECTIONS = 8
MERGE_PATCH = "application/merge-patch+json"
_PAGE = 500


@dataclass(frozen=True)
class Reply:
    status: int
    body: Any

    @property
    def message(self) -> str:
        return str(self.body.get("message", "")) if isinstance(self.body, dict) else ""


class Transport(Protocol):
    """Answers with a status and a body, or raises Unreachable. An empty token asks anonymously."""

    def __call__(
        self, method: str, path: str, body: str | None, content_type: str, token: str
    ) -> tuple[int, bytes]: ...


class Direct:
    def __init__(self, endpoint: str, certificate_authority: str) -> None:
        # Not create_default_context: from Python 3.13 its strict flags refuse the certificates of older clusters.
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        tls.load_verify_locations(cadata=base64.b64decode(certificate_authority).decode())
        self._endpoint = endpoint
        self._http = urllib3.PoolManager(
            ssl_context=tls,
            maxsize=CONNECTIONS,
            timeout=urllib3.Timeout(connect=3, read=10),
            # One more try covers a connection that went stale while the function was frozen.
            retries=urllib3.Retry(total=1, allowed_methods=None, redirect=False, respect_retry_after_header=False),
        )

    def __call__(self, method: str, path: str, body: str | None, content_type: str, token: str) -> tuple[int, bytes]:
        headers = {"Content-Type": content_type, "Accept-Encoding": "gzip"}
        if token:
            headers["Authorization"] = f"Bearer {token}"
        try:
            response = self._http.request(method, self._endpoint + path, body=body, headers=headers, redirect=False)
        except urllib3.exceptions.HTTPError as error:
            raise Unreachable(f"{self._endpoint} does not answer: {getattr(error, 'reason', error)}") from error
        return response.status, response.data


class KubeApi:
    def __init__(
        self,
        transport: Transport,
        token: Callable[[], str],
        clock: Clock | None = None,
        answer_by: Callable[[], float | None] = lambda: None,
    ) -> None:
        """`answer_by` tells when whoever has called the function stops waiting, if anyone waits."""
        self._answer_by = answer_by
        self.clock = clock or Clock()
        self._transport = transport
        self._token = token

    def call(
        self,
        method: str,
        path: str,
        body: Any = None,
        *,
        content_type: str = "application/json",
        expect: Collection[int] = (),
    ) -> Reply:
        """Any status that is neither success nor expected is no answer at all."""
        payload = None if body is None else _as_json(body)
        status, data = self._in_time(lambda: self._transport(method, path, payload, content_type, self._token()))
        try:
            reply = Reply(status, json.loads(data))
        except ValueError:
            reply = Reply(max(status, 300), {"message": data[:200].decode(errors="replace")})
        if reply.status >= 300 and reply.status not in expect:
            failure = MissingRight if reply.status == 403 else Unreachable
            raise failure(f"{method} {path.partition('?')[0]} got {reply.status}: {reply.message}")
        return reply

    def _in_time(self, send: Callable[[], tuple[int, bytes]]) -> tuple[int, bytes]:
        """A socket's timeout bounds each read and not the whole answer, and a relay has timeouts of its own."""
        if (deadline := self._answer_by()) is None:
            return send()
        self.check_time(deadline, "reading the cluster")
        thread = ThreadPoolExecutor(1)
        try:
            return thread.submit(send).result(deadline - self.clock.now())
        except TimeoutError:
            raise OutOfTime("the Kubernetes API has not answered in time") from None
        finally:
            thread.shutdown(wait=False)

    def check_time(self, deadline: float | None, work: str) -> None:
        if deadline and self.clock.now() > deadline:
            raise OutOfTime(f"{work} takes too long")

    def items(
        self, path: str, deadline: float | None = None, page_size: int = _PAGE, **selectors: str
    ) -> Iterator[Any]:
        query, limit = {name: value for name, value in selectors.items() if value}, page_size
        while True:
            self.check_time(deadline, f"listing {path}")
            try:
                page = self.call("GET", f"{path}?{urlencode({**query, 'limit': limit})}").body
            except ReplyTooLarge:
                if limit == 1:
                    raise
                limit = max(1, limit // 4)
                continue
            yield from page.get("items") or []
            if not (more := page["metadata"].get("continue")):
                return
            query["continue"] = more


def _as_json(body: Any) -> str:
    """An apply is read as YAML, which takes neither JSON's surrogate pairs nor every other character unescaped."""
    return re.sub("[\x7f-\uffff]", lambda found: f"\\u{ord(found[0]):04x}", json.dumps(body, ensure_ascii=False))
