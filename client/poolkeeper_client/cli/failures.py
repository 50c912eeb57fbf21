"""Every way in which a command can fail, in words for people and as a problem for programs."""

import re
from typing import Any

from poolkeeper_client.cli import exits
from poolkeeper_client.errors import ApiError, Busy, Invalid, PoolkeeperError, Unreachable, UnreadableReply, UsageError

# The problems that the command finds by itself, with the nearest HTTP status and the exit code.
_OWN_PROBLEMS = {
    "UsageError": (400, exits.BAD_INPUT),
    "Unreachable": (503, exits.FAILED),
    "UnreadableReply": (502, exits.FAILED),
    "NotConfirmed": (409, exits.FAILED),
    "WouldHarm": (409, exits.FAILED),
    "PlanHasRisks": (409, exits.FAILED),
    "OperationPaused": (409, exits.PAUSED),
    "OperationCancelled": (409, exits.FAILED),
    "OperationFailed": (500, exits.FAILED),
    "AwaitingApproval": (409, exits.PAUSED),
    "CampaignPaused": (409, exits.PAUSED),
    "CampaignCancelled": (409, exits.FAILED),
    "CampaignFailed": (500, exits.FAILED),
    "DriftUnknown": (424, exits.FAILED),
    "FleetResumed": (409, exits.FAILED),
    "CheckFailed": (424, exits.FAILED),
    "LogsIncomplete": (424, exits.FAILED),
    "Interrupted": (499, exits.INTERRUPTED),
    "InternalError": (500, exits.FAILED),
}
_CODES = {UsageError: "UsageError", Unreachable: "Unreachable", UnreadableReply: "UnreadableReply"}


class Failure(PoolkeeperError):
    """The command did not get what it was asked for.

    `members` are added to the JSON problem. With `shown`, the text output has said it all already.
    """

    def __init__(self, code: str, detail: str, *, shown: bool = False, **members: object) -> None:
        super().__init__(detail)
        self.code, self.shown, self.members = code, shown, members


class ClusterFailure(PoolkeeperError):
    """One of several clusters failed. `members` say what became of the others."""

    def __init__(self, cause: PoolkeeperError, **members: object) -> None:
        super().__init__(cause)
        self.cause, self.members = cause, members


def exit_code(error: PoolkeeperError) -> int:
    match error:
        case ClusterFailure():
            return exit_code(error.cause)
        case ApiError():
            return {Busy: exits.BUSY, Invalid: exits.BAD_INPUT}.get(type(error), exits.FAILED)
    return _OWN_PROBLEMS[_own_code(error)][1]


def as_problem(error: PoolkeeperError) -> dict[str, Any]:
    """In the shape of the API's own problems, so that a program reads both alike."""
    if isinstance(error, ClusterFailure):
        return as_problem(error.cause) | error.members
    if isinstance(error, ApiError):
        problem = {"type": error.problem.type, "title": error.problem.title} | error.problem.wire()
    else:
        code = _own_code(error)
        title = re.sub("(?<=[a-z])(?=[A-Z])", " ", code).capitalize()
        problem = {"type": "about:blank", "title": title, "status": _OWN_PROBLEMS[code][0], "code": code}
        problem |= {"detail": str(error)} | (error.members if isinstance(error, Failure) else {})
    notes = getattr(error, "__notes__", [])
    return problem | {"exitCode": exit_code(error)} | ({"hints": notes} if notes else {})


def in_words(error: PoolkeeperError) -> list[str]:
    """What is left to say. The result of each of several clusters is shown as it comes."""
    if isinstance(error, ClusterFailure):
        return []
    if isinstance(error, Failure):
        lines = [] if error.shown else [str(error)]
    elif isinstance(error, ApiError) and error.problem.code == "WouldHarm":
        lines = [f"Error: {error}", *(f"  {violation.message}" for violation in (error.problem.violations or [])[1:])]
    elif isinstance(error, ApiError) and (violations := error.problem.violations):
        lines = [f"Error: {error.problem.title or 'The request is not valid'} ({error.problem.code})"]
        lines += [f"  {violation.field}: {violation.message}" for violation in violations]
    else:
        lines = [f"Error: {error}"]
    return [*lines, *getattr(error, "__notes__", [])]


def _own_code(error: PoolkeeperError) -> str:
    return error.code if isinstance(error, Failure) else _CODES.get(type(error), "InternalError")
