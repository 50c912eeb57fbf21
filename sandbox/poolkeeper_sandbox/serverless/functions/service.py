"""Invokes functions, synchronously or as events."""

import json
import re
import uuid
from functools import partial
from pathlib import Path
from urllib.parse import unquote

from moto.iam.models import get_account_id_from

from poolkeeper_sandbox.serverless.account import ACCOUNT, REGION
from poolkeeper_sandbox.serverless.aws_errors import error_reply
from poolkeeper_sandbox.serverless.background import Background, timestamp
from poolkeeper_sandbox.serverless.calls import Calls
from poolkeeper_sandbox.serverless.functions.definition import Function, InvocationRefused, Outcome
from poolkeeper_sandbox.serverless.functions.pool import Pool
from poolkeeper_sandbox.serverless.functions.processes import Processes
from poolkeeper_sandbox.serverless.functions.worker import Worker
from poolkeeper_sandbox.serverless.loopback import Reply, Request
from poolkeeper_sandbox.serverless.queues import send_message

_SYNCHRONOUS_BYTES = 6 * 1024 * 1024
_ASYNCHRONOUS_BYTES = 1024 * 1024
# Lambda waits one minute, then two.
_RETRY_SECONDS = (1, 2)
_INVOKE_PATH = re.compile(r"/2015-03-31/functions/([^/]+)/invocations")


def _check_payload(payload: bytes, limit: int) -> None:
    if len(payload) > limit:
        message = f"Request must be smaller than {limit} bytes for the InvokeFunction operation"
        raise InvocationRefused(413, "RequestTooLargeException", message)


class Functions:
    def __init__(
        self, processes: Processes, calls: Calls, background: Background, endpoint_url: str, log_dir: Path
    ) -> None:
        self._processes = processes
        self._calls = calls
        self._background = background
        self._endpoint_url = endpoint_url
        self._log_dir = log_dir
        self._functions: dict[str, Function] = {}
        self._pools: dict[str, Pool] = {}
        self._layer_folders: list[Path] = []
        self.inactive: set[str] = set()

    def add_layer(self, folder: Path) -> None:
        self._layer_folders.append(folder)

    def add(self, function: Function) -> None:
        """Takes the place of any function with its ARN."""
        earlier = self._pools.get(function.arn)
        self._pools[function.arn] = Pool(partial(self._start_worker, function))
        self._functions[function.arn] = function
        if earlier:
            earlier.close()

    def remove(self, arn: str) -> None:
        if self._functions.pop(arn, None):
            self._pools[arn].close()

    def all(self) -> list[Function]:
        return list(self._functions.values())

    def find(self, name_or_arn: str, account: str = ACCOUNT, region: str = REGION) -> Function:
        """A bare name is looked for in the account and region."""
        name = name_or_arn.removesuffix(":$LATEST")
        arn = name if name.startswith("arn:") else f"arn:aws:lambda:{region}:{account}:function:{name}"
        if function := self._functions.get(arn):
            return function
        raise InvocationRefused(404, "ResourceNotFoundException", f"Function not found: {name_or_arn}")

    def warm_up(self) -> dict[str, Outcome]:
        """Starts one worker of each function. Returns, by logical id, the failures of those that cannot load."""
        outcomes = {each.logical_id: self._pools[arn].warm_up() for arn, each in list(self._functions.items())}
        return {logical_id: outcome for logical_id, outcome in outcomes.items() if outcome.failed}

    def invoke(self, function: Function, payload: bytes, request_id: str | None = None) -> Outcome:
        _check_payload(payload, _SYNCHRONOUS_BYTES)
        outcome = self._pools[function.arn].invoke(request_id or str(uuid.uuid4()), payload)
        if len(outcome.payload) > _SYNCHRONOUS_BYTES:
            message = f"Response payload size exceeded maximum allowed payload size ({_SYNCHRONOUS_BYTES} bytes)."
            return Outcome.failure("Function.ResponseSizeTooLarge", message)
        return outcome

    def invoke_later(self, function: Function, payload: bytes) -> None:
        _check_payload(payload, _ASYNCHRONOUS_BYTES)
        self._background.run(partial(self._invoke_with_retries, function, payload))

    def answer(self, request: Request) -> Reply:
        """Lambda's own API, of which there is only Invoke."""
        try:
            return self._answer_invoke(request)
        except InvocationRefused as refusal:
            return error_reply(request, "lambda", refusal.status, refusal.code, str(refusal))

    def _answer_invoke(self, request: Request) -> Reply:
        if not (target := _INVOKE_PATH.fullmatch(request.path)):
            raise InvocationRefused(400, "UnknownOperationException", "Of Lambda's API the sandbox serves only Invoke")
        function, payload = self._find_for(request, unquote(target[1])), request.body or b"{}"
        if function.arn in self.inactive:
            raise InvocationRefused(502, "ResourceNotReadyException", "Resources for the function are being restored.")
        try:
            json.loads(payload)
        except ValueError as error:
            message = f"Could not parse request body into json: {error}"
            raise InvocationRefused(400, "InvalidRequestContentException", message) from error
        match request.headers.get("X-Amz-Invocation-Type"):
            case "DryRun":
                return Reply(204)
            case "Event":
                self.invoke_later(function, payload)
                return Reply(202)
        outcome = self.invoke(function, payload)
        failed = [("X-Amz-Function-Error", "Unhandled")] if outcome.failed else []
        return Reply(200, outcome.payload, [("X-Amz-Executed-Version", "$LATEST"), *failed])

    def _find_for(self, request: Request, name_or_arn: str) -> Function:
        key, _, region = request.headers["Authorization"].partition("Credential=")[2].split("/")[:3]
        account = get_account_id_from(key)
        function = self.find(name_or_arn, account, region)
        if function.region != region:
            message = f"Functions from '{function.region}' are not reachable in this region ('{region}')"
            raise InvocationRefused(404, "ResourceNotFoundException", message)
        if function.account != account and not function.allows(account, ""):
            message = f"No resource-based policy allows account {account} lambda:InvokeFunction on {function.arn}"
            raise InvocationRefused(403, "AccessDeniedException", message)
        return function

    def _start_worker(self, function: Function) -> tuple[Worker, Outcome]:
        # A layer's packages are installed here as well, and must not be within reach of a function without it.
        others = (folder for folder in self._layer_folders if folder not in function.layer_folders)
        hidden = [marker.parent.name for folder in others for marker in folder.glob("*/__init__.py")]
        worker = Worker(function, self._processes, self._calls, self._log_dir)
        return worker, worker.initialize(self._endpoint_url, hidden)

    def _invoke_with_retries(self, function: Function, payload: bytes) -> None:
        request_id = str(uuid.uuid4())
        for delay in (0, *_RETRY_SECONDS[: function.async_retries]):
            if not self._background.pause(delay):
                return
            outcome = self.invoke(function, payload, request_id)
            if not outcome.failed:
                return
        if function.on_failure:
            record = {
                "version": "1.0",
                "timestamp": timestamp(),
                "requestContext": {
                    "requestId": request_id,
                    "functionArn": f"{function.arn}:$LATEST",
                    "condition": "RetriesExhausted",
                    "approximateInvokeCount": function.async_retries + 1,
                },
                "requestPayload": json.loads(payload),
                "responseContext": {"statusCode": 200, "executedVersion": "$LATEST", "functionError": "Unhandled"},
                "responsePayload": outcome.value,
            }
            send_message(function.on_failure, json.dumps(record))
