"""How the command ends: exit codes, and errors in words."""

from poolkeeper_client.errors import ApiError, Invalid, PoolkeeperError, UsageError

DONE = 0
FAILED = 1
BAD_INPUT = 2
PAUSED = 3
CHANGES = 4
INTERRUPTED = 130


def for_status(status: str, wanted: str = "SUCCEEDED") -> int:
    return DONE if status in (wanted, "SUCCEEDED") else PAUSED if status == "PAUSED" else FAILED


def for_error(error: PoolkeeperError) -> int:
    return BAD_INPUT if isinstance(error, UsageError | Invalid) else FAILED


def explain(error: PoolkeeperError) -> list[str]:
    if isinstance(error, ApiError) and error.problem.code == "WouldHarm":
        lines = [f"Error: {error}", *(f"  {violation.message}" for violation in (error.problem.violations or [])[1:])]
    elif isinstance(error, ApiError) and (violations := error.problem.violations):
        lines = [f"Error: {error.problem.title or 'The request is not valid'} ({error.problem.code})"]
        lines += [f"  {violation.field}: {violation.message}" for violation in violations]
    else:
        lines = [f"Error: {error}"]
    return [*lines, *getattr(error, "__notes__", [])]
