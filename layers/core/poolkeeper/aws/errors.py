"""Telling AWS's passing errors from its lasting ones."""

from collections.abc import Iterator
from contextlib import contextmanager

from botocore.exceptions import BotoCoreError, ClientError, ConnectionError, HTTPClientError

from poolkeeper.domain.errors import OperationFailed, Unreachable

# What use cases catch: AWS has answered with an error, or a call has failed in any way.
AwsError = ClientError
AWS_FAILURES = (ClientError, BotoCoreError)

_THROTTLED = {
    *("Throttling", "ThrottlingException", "EC2ThrottledException", "KMSThrottling", "KmsThrottlingException"),
    *("RequestThrottled", "RequestThrottledException", "RequestLimitExceeded", "TooManyRequestsException"),
    *("LimitExceededException", "ProvisionedThroughputExceededException"),
}
_BUSY = {
    *("IdempotentCallInProgress", "IdempotentCallInProgressFault", "TransactionInProgressException"),
    *("RequestTimeout", "ResourceContention", "ScalingActivityInProgress"),
}


def code_of(error: ClientError) -> str:
    return error.response.get("Error", {}).get("Code", "")


def message_of(error: ClientError) -> str:
    return error.response.get("Error", {}).get("Message", "")


def is_denial(error: ClientError) -> bool:
    return code_of(error) in ("AccessDenied", "AccessDeniedException", "UnauthorizedOperation")


def passes_by_itself(code: str) -> bool:
    """For the errors that a reply lists within a success, which have no status of their own."""
    return code in _THROTTLED | _BUSY | {"InternalError", "InternalFailure", "ServiceUnavailable", "Unavailable"}


def is_retryable(error: BaseException) -> bool:
    if not isinstance(error, ClientError):
        return isinstance(error, ConnectionError | HTTPClientError)
    status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
    return code_of(error) in _THROTTLED | _BUSY or status == 429 or status >= 500


@contextmanager
def tolerating(*codes: str, saying: str = "") -> Iterator[None]:
    """Leaves the block quietly on these errors. `saying` narrows catch-all codes such as ValidationError."""
    try:
        yield
    except ClientError as error:
        if code_of(error) not in codes or saying.lower() not in message_of(error).lower():
            raise


@contextmanager
def refusals_failing(what: str) -> Iterator[None]:
    try:
        yield
    except AwsError as error:
        if is_retryable(error) or isinstance(error, Unreachable):
            raise
        raise OperationFailed(f"AWS refused to {what}: {message_of(error).rstrip('.')}.") from error
