"""The real HTTP handlers on the fakes, and the real command line in front of them, all in this process."""

import io
import json
import os
import shlex
import sys
import time
from contextlib import ExitStack, redirect_stderr, redirect_stdout
from types import SimpleNamespace
from unittest.mock import patch
from urllib.parse import parse_qsl, urlsplit

import pytest

from functions.api_read import handler as api_read
from functions.api_write import handler as api_write
from poolkeeper_client import client, fleet_calls, transport
from poolkeeper_client.cli import following, locks, main, operations
from tests.fakes.triggers import TriggeredWorld

URL = "https://api.example.invalid"
_CALLER = {"userArn": "arn:aws:iam::111122223333:user/ada"}
_WAITING_MODULES = client, fleet_calls, following, locks, operations
_ENVIRONMENT = {
    "POOLKEEPER_API_URL": URL,
    "AWS_ACCESS_KEY_ID": "key",
    "AWS_SECRET_ACCESS_KEY": "secret",
    "AWS_DEFAULT_REGION": "eu-west-1",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "AWS_EC2_METADATA_DISABLED": "true",
}


class ServedWorld(TriggeredWorld):
    _seconds_waited = 0

    def send(self, method, url, headers=None, data=None):
        """What API Gateway does with a signed request. Returns the status, the headers and the body."""
        parts, query = urlsplit(url), {}
        for name, value in parse_qsl(parts.query, keep_blank_values=True):
            query.setdefault(name, []).append(value)
        event = {
            "httpMethod": method,
            "path": parts.path,
            "headers": dict(headers or {}),
            "queryStringParameters": {name: values[-1] for name, values in query.items()} or None,
            "multiValueQueryStringParameters": query or None,
            "requestContext": {"path": parts.path, "identity": _CALLER},
            "body": (data or b"").decode(errors="replace") or None,
            "isBase64Encoded": False,
        }
        function = api_read if method == "GET" else api_write
        with patch.object(function, "wiring", lambda: self.context):
            reply = function.api.resolve(event, None)
        headers = {name: values[-1] for name, values in reply["multiValueHeaders"].items()}
        return reply["statusCode"], headers, (reply["body"] or "").encode()

    def api(self, method, path, body=None, key=None):
        data = None if body is None else json.dumps(body).encode()
        status, _, reply = self.send(method, path, {"Idempotency-Key": key} if key else {}, data)
        return status, json.loads(reply) if reply else None

    def get(self, path):
        status, reply = self.api("GET", path)
        assert status == 200, reply
        return reply

    def cli(self, line, code=0, stdin=""):
        """Runs the `poolkeeper` command without a terminal. While it waits, time passes in the world."""
        out, err = io.StringIO(), io.StringIO()
        clock = SimpleNamespace(**vars(time) | {"sleep": self._pass_time, "monotonic": self.clock.now})
        connection = SimpleNamespace(send=self._answer_client, close=lambda: None)
        with ExitStack() as patched:
            for change in (
                patch.dict(os.environ, _ENVIRONMENT, clear=True),
                patch.object(transport, "http_session", lambda url, read_timeout: connection),
                *(patch.object(module, "time", clock) for module in _WAITING_MODULES),
                patch.object(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin.encode()))),
                redirect_stdout(out),
                redirect_stderr(err),
            ):
                patched.enter_context(change)
            with pytest.raises(SystemExit) as ended:
                main(shlex.split(line))
        assert ended.value.code == code, out.getvalue() + err.getvalue()
        return json.loads(out.getvalue()) if "-o json" in line else out.getvalue() + err.getvalue()

    def _pass_time(self, seconds):
        self._seconds_waited += 10 * seconds
        assert self._seconds_waited < 86400, f"the command waits for ever: {self._under_way()}"
        self.wait(10 * seconds)  # A command that looks every second would ask hundreds of times in one roll.

    def _answer_client(self, request):
        status, headers, body = self.send(request.method, request.url, request.headers, request.body)
        assert status < 500, body
        return SimpleNamespace(status_code=status, headers=headers, content=body)
