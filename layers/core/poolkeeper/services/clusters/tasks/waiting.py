"""Waiting for what sends no event."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from poolkeeper.aws.errors import AwsError, is_retryable, message_of
from poolkeeper.domain.errors import OperationFailed, Unreachable
from poolkeeper.services.execution.run import Outcome, Run

_NAMED = 5


def look_again(run: Run, message: str) -> Outcome:
    run.operation.status_message = message
    return Outcome(next="working", seconds=run.context.settings.node_poll_seconds * 2)


def has_waited(run: Run, subject: str, looks: int) -> bool:
    """Since the first call for this subject."""
    since = run.operation.memo.setdefault(f"since {subject}", run.now)
    return bool(run.now >= since + looks * run.context.settings.node_poll_seconds * 2)


def some_of(names: Sequence[object]) -> str:
    more = f" and {len(names) - _NAMED} more" if len(names) > _NAMED else ""
    return ", ".join(map(str, names[:_NAMED])) + more


@contextmanager
def refusals_failing(what: str) -> Iterator[None]:
    try:
        yield
    except AwsError as error:
        if is_retryable(error) or isinstance(error, Unreachable):
            raise
        raise OperationFailed(f"AWS refused to {what}: {message_of(error).rstrip('.')}.") from error
