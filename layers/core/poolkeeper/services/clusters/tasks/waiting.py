"""Waiting for what sends no event."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from poolkeeper.aws.errors import AwsError, is_retryable, message_of
from poolkeeper.domain.errors import OperationFailed, Unreachable
from poolkeeper.services.execution.run import Outcome, TaskRun

_NAMED = 5


def look_again(run: TaskRun, message: str) -> Outcome:
    run.operation.status_message = message
    return run.poll(run.context.settings.node_poll_seconds * 2)


def has_waited(run: TaskRun, subject: str, looks: int) -> bool:
    """The wait counts from the first call for this subject."""
    since = run.operation.waiting_since.setdefault(subject, run.now)
    return run.now >= since + looks * run.context.settings.node_poll_seconds * 2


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
