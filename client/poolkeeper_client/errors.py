"""Everything that the client raises."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from poolkeeper_client.models import Campaign, Operation, Problem


class PoolkeeperError(Exception):
    """The base of all the others."""


class UsageError(PoolkeeperError):
    """Nothing was sent, because a setting or an argument is missing or wrong."""


class Unreachable(PoolkeeperError):
    """No answer came. A request that changes something may have been accepted all the same."""


class UnreadableReply(PoolkeeperError):
    """Something answered, but not as Poolkeeper does."""


class ApiError(PoolkeeperError):
    """The API answered with a problem. `problem.code` is the part to match on."""

    def __init__(self, problem: "Problem") -> None:
        super().__init__(problem)
        self.problem = problem

    def __str__(self) -> str:
        return f"{self.problem.detail} ({self.problem.code})"


class Invalid(ApiError):
    """400, 413 or 422; see `problem.violations`."""


class Forbidden(ApiError):
    """401 or 403."""


class NotFound(ApiError):
    """404."""


class Conflict(ApiError):
    """409: it exists, it is protected, it is busy, or the approved plan is stale."""


class Busy(Conflict):
    """409 `OperationInProgress`: another operation holds the lock, and the same request may pass once it has ended."""


class Unavailable(ApiError):
    """429 or 5xx, after every retry."""


class WaitTimeout(PoolkeeperError):
    """The caller's time ran out; the operation goes on."""

    def __init__(self, operation: "Operation") -> None:
        super().__init__(operation)
        self.operation = operation

    def __str__(self) -> str:
        return f"Operation {self.operation.id} is still {self.operation.status}."


class CampaignTimeout(PoolkeeperError):
    """The caller's time ran out; the campaign goes on."""

    def __init__(self, campaign: "Campaign") -> None:
        super().__init__(campaign)
        self.campaign = campaign

    def __str__(self) -> str:
        return f"Campaign {self.campaign.id} is still {self.campaign.status}."


_BY_STATUS: dict[int, type[ApiError]] = {
    400: Invalid,
    401: Forbidden,
    403: Forbidden,
    404: NotFound,
    409: Conflict,
    413: Invalid,
    422: Invalid,
    429: Unavailable,
}


def error_for(problem: "Problem") -> ApiError:
    if (problem.status, problem.code) == (409, "OperationInProgress"):
        return Busy(problem)
    return _BY_STATUS.get(problem.status, Unavailable if problem.status >= 500 else ApiError)(problem)
