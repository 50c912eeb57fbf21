"""An error in the wire protocol of the service that a request was for."""

import json
from xml.sax.saxutils import escape

from poolkeeper_sandbox.serverless.loopback import Reply, Request, json_reply


def _is_query(request: Request) -> bool:
    return request.headers.get_content_type() == "application/x-www-form-urlencoded"


def _cbor_text(text: str) -> bytes:
    encoded = text.encode()
    return b"\x7a" + len(encoded).to_bytes(4, "big") + encoded


def error_reply(request: Request, service: str, status: int, code: str, message: str) -> Reply:
    if "smithy-protocol" in request.headers:
        body = b"\xa2" + b"".join(map(_cbor_text, ("__type", code, "message", message)))
        return Reply(status, body, [("Content-Type", "application/cbor"), ("smithy-protocol", "rpc-v2-cbor")])
    if _is_query(request):
        error = f"<Error><Code>{code}</Code><Message>{escape(message)}</Message></Error>"
        envelope = (
            "<Response><Errors>{}</Errors></Response>" if service == "ec2" else "<ErrorResponse>{}</ErrorResponse>"
        )
        return Reply(status, envelope.format(error).encode(), [("Content-Type", "text/xml")])
    if "X-Amz-Target" in request.headers:
        body = json.dumps({"__type": code, "message": message}).encode()
        return Reply(status, body, [("Content-Type", request.headers.get_content_type())])
    return json_reply(status, {"message": message}, ("x-amzn-ErrorType", code))


def throttled_reply(request: Request, service: str) -> Reply:
    if request.headers.get("X-Amz-Target", "").endswith(".TransactWriteItems"):
        return _cancelled_transaction(request)
    if service == "ec2":
        return error_reply(request, service, 503, "RequestLimitExceeded", "Request limit exceeded.")
    if _is_query(request) or service == "monitoring":
        return error_reply(request, service, 400, "Throttling", "Rate exceeded")
    if "X-Amz-Target" in request.headers:
        return error_reply(request, service, 400, "ThrottlingException", "Rate exceeded")
    return error_reply(request, service, 429, "TooManyRequestsException", "Rate exceeded")


def _cancelled_transaction(request: Request) -> Reply:
    """DynamoDB tells of a throttled item only among the reasons, and no SDK retries that."""
    codes = ["ThrottlingError", *["None"] * (len(json.loads(request.body)["TransactItems"]) - 1)]
    error = {
        "__type": "com.amazonaws.dynamodb.v20120810#TransactionCanceledException",
        "Message": f"Transaction cancelled, for these reasons: [{', '.join(codes)}]",
        "CancellationReasons": [{"Code": code} for code in codes],
    }
    return Reply(400, json.dumps(error).encode(), [("Content-Type", request.headers.get_content_type())])
