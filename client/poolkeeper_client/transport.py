"""One signed request, repeated until it gets an answer that repeating cannot change."""

import json
import os
import random
import re
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote, urlencode, urlsplit

import boto3
from botocore import exceptions as aws_errors
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest, AWSResponse
from botocore.credentials import ReadOnlyCredentials
from botocore.httpsession import URLLib3Session
from botocore.utils import get_environ_proxies

from poolkeeper_client.errors import PoolkeeperError, Unreachable, UnreadableReply, UsageError, error_for
from poolkeeper_client.models import Problem

Query = Mapping[str, object]

_GATEWAY_HOST = re.compile(r"\.execute-api(?:-fips)?\.([a-z0-9-]+)\.")
_LOOPBACK = ("127.0.0.1", "localhost", "::1")
_CONNECT_SECONDS = 5


@dataclass(frozen=True)
class Retries:
    attempts: int = 8
    first_delay: float = 0.25
    longest_delay: float = 8
    # API Gateway gives up at 29 s, and says so.
    read_timeout: float = 35
    sleep: Callable[[float], None] = time.sleep

    def pause(self, attempt: int, retry_after: str) -> None:
        asked = min(int(retry_after), 60) if retry_after.isdecimal() else 0
        self.sleep(asked + random.uniform(0, min(self.longest_delay, self.first_delay * 2 ** (attempt - 1))))


class Transport:
    def __init__(self, url: str, session: boto3.Session, retries: Retries) -> None:
        self.url = url.strip().rstrip("/")
        self.region = signing_region(_host_of(self.url), session)
        self._session = session
        self._retries = retries
        self._http = http_session(self.url, retries.read_timeout)

    def close(self) -> None:
        self._http.close()

    def send(
        self, method: str, path: Sequence[str], query: Query, body: object = None, idempotency_key: str | None = None
    ) -> dict[str, Any] | None:
        """None stands for 204."""
        url = f"{self.url}/v1/{'/'.join(map(_segment, path))}{_query_string(query)}"
        headers = {"Accept": "application/json", "Content-Type": "application/json", "User-Agent": "poolkeeper-client"}
        if idempotency_key is not None:
            if not re.fullmatch(r"[!-~]([ -~]{0,254}[!-~])?", idempotency_key):
                raise UsageError("An idempotency key is 1 to 256 printable ASCII characters, without outer spaces.")
            headers["Idempotency-Key"] = idempotency_key
        data = None if body is None else json.dumps(body).encode()

        attempt = 0
        while True:
            attempt += 1
            last = attempt >= self._retries.attempts
            # Signed afresh: a signature lasts five minutes, and credentials may have been renewed.
            request = AWSRequest(method, url, dict(headers), data)
            SigV4Auth(self._credentials(), "execute-api", self.region).add_auth(request)
            try:
                reply = self._http.send(request.prepare())
            except (aws_errors.ConnectionError, aws_errors.HTTPClientError) as error:
                if last or "CERTIFICATE_VERIFY_FAILED" in str(error):
                    raise Unreachable(f"No answer from {self.url}: {error}") from error
                self._retries.pause(attempt, "")
                continue
            if last or not (reply.status_code == 429 or reply.status_code >= 500):
                return self._read(reply)
            self._retries.pause(attempt, reply.headers.get("Retry-After", ""))

    def _credentials(self) -> ReadOnlyCredentials:
        try:
            credentials = self._session.get_credentials()
            if credentials:
                return credentials.get_frozen_credentials()
        except (aws_errors.BotoCoreError, aws_errors.ClientError, RuntimeError) as error:
            raise UsageError(f"The AWS credentials cannot be used: {error}") from error
        raise UsageError("There are no AWS credentials. Set AWS_PROFILE, or AWS_ACCESS_KEY_ID and its secret key.")

    def _read(self, reply: AWSResponse) -> dict[str, Any] | None:
        if reply.status_code == 204:
            return None
        try:
            document = json.loads(reply.content)
        except ValueError:
            document = None
        if reply.status_code >= 300:
            raise _refusal(reply, document if isinstance(document, dict) else {})
        if not isinstance(document, dict):
            raise UnreadableReply(f"{self.url} did not answer with a JSON object. Is it the stack's ApiUrl?")
        return document


def http_session(url: str, read_timeout: float) -> URLLib3Session:
    """Connections to that URL's host, with the CA bundle and the proxies that AWS's own tools would use."""
    return URLLib3Session(
        verify=os.environ.get("AWS_CA_BUNDLE") or True,  # type: ignore[arg-type]
        proxies={} if urlsplit(url).hostname in _LOOPBACK else get_environ_proxies(url),
        timeout=(min(_CONNECT_SECONDS, read_timeout), read_timeout),  # type: ignore[arg-type]
    )


def signing_region(host: str, session: boto3.Session) -> str:
    if named := _GATEWAY_HOST.search(host):
        return named[1]
    # boto3 alone among AWS's tools overlooks AWS_REGION.
    if region := session.region_name or os.environ.get("AWS_REGION"):
        return region
    raise UsageError(f"The host {host} names no region to sign requests for. Set AWS_DEFAULT_REGION to the API's.")


def _host_of(url: str) -> str:
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and not re.search(r"[?#@\s]", url):
            return parts.hostname
    except ValueError:
        pass
    raise UsageError(f"{url!r} is not an API URL such as https://abc123.execute-api.us-east-1.amazonaws.com/prod.")


def _segment(name: str) -> str:
    # An unset shell variable or ".." must not turn the deletion of a pool into that of its cluster.
    if name in ("", ".", "..") or "/" in name:
        raise UsageError(f"{name!r} cannot be the name of a cluster or a pool, or the id of an operation.")
    return quote(name, safe="", errors="replace")


def _query_string(query: Query) -> str:
    given = {name: value for name, value in query.items() if value is not None}
    texts = {name: json.dumps(value) if isinstance(value, bool) else str(value) for name, value in given.items()}
    # SigV4 knows a space only as %20.
    return f"?{urlencode(texts, quote_via=quote, errors='replace')}" if texts else ""


def _refusal(reply: AWSResponse, document: dict[str, Any]) -> PoolkeeperError:
    status = reply.status_code
    try:
        return error_for(Problem.model_validate({**document, "status": status}))
    except ValueError:
        # API Gateway or a proxy answered by itself.
        said = document.get("message") or document.get("Message") or reply.content[:200].decode(errors="replace")
        detail = f"The server answered {status}" + (f": {said}" if said else ".")
        if status in (403, 404):
            detail = f"{detail.rstrip('.')}. Is the URL the stack's ApiUrl, with its stage?"
        return error_for(Problem(status=status, detail=detail, code=f"Http{status}"))
