"""What a state machine does with an error that it caught."""

import json

from poolkeeper.domain.operation.operation import Operation
from poolkeeper.services.execution.run import Outcome, Run


def record_failure(run: Run[Operation], error: str, cause: str, caught_at: str) -> Outcome:
    """`caught_at` tells a retry of this step from a further failure."""
    operation = run.operation
    if operation.last_failure != caught_at:
        operation.last_failure = caught_at
        run.fail(explain(error, cause))
        run.save()
    given_up = operation.cleanup == "left-to-sweeper"
    return Outcome(next="finished" if given_up else "turned", message=operation.status_message)


def explain(error: str, cause: str) -> str:
    """Digs the message out of a child execution's description, a function's error or a problem, however nested."""
    try:
        inner = json.loads(cause)
    except ValueError:
        inner = None
    if not isinstance(inner, dict):
        message = cause if error == "OperationFailed" else f"{error}: {cause}" if cause else error
        return message[:2000].rstrip(".") + "."
    if "detail" in inner:
        return str(inner["detail"])[:2000]
    if "errorMessage" in inner:
        return explain(inner.get("errorType", error), str(inner["errorMessage"]))
    return explain(inner.get("Error") or f"A child execution ended as {inner.get('Status')}", inner.get("Cause") or "")
