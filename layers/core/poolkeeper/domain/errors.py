"""Why a request is refused, and why a step of an operation stops."""

from collections.abc import Iterable, Iterator, Sequence

from pydantic import Field

from poolkeeper.domain import limits
from poolkeeper.domain.model import Model
from poolkeeper.domain.sizes import as_many_as_fit, clipped

_NAMED = 5  # A message names this many things, and counts the rest.


class Violation(Model):
    field: str
    message: str


# What a rule objects to: the path of a field, and what is wrong with it.
Complaints = Iterator[tuple[str, str]]


def violations_of(complaints: Iterable[tuple[str, str]]) -> list[Violation]:
    return [Violation(field=field[:400], message=message) for field, message in complaints]


class Finding(Model):
    code: str
    message: str
    subject: str | None = Field(None, description="The workload, node or setting that it is about")
    refuses: bool | None = Field(None, description="The request is refused unless `options.accept` has this code")


class Problem(Model):
    type: str
    title: str
    status: int
    detail: str
    code: str
    violations: list[Violation] | None = None


class Refusal(Exception):
    status = 400
    title = "The request cannot be read"

    def __init__(self, code: str, detail: str, violations: Sequence[Violation] = ()) -> None:
        super().__init__(detail)
        self.code = code
        self.violations = list(violations)

    def problem(self, most_bytes: int = limits.PROBLEM_BYTES) -> Problem:
        """The detail and each violation may quote the request, and so be as long as that is."""
        detail = clipped(str(self), most_bytes // 4)
        shown = (
            one.model_copy(update={name: clipped(text, most_bytes // 8) for name, text in one})
            for one in self.violations
        )
        return Problem(
            type=f"urn:poolkeeper:problem:{self.code}",
            title=self.title,
            status=self.status,
            detail=detail,
            code=self.code,
            violations=list(as_many_as_fit(shown, most_bytes * 2 // 3)) or None,
        )


class Forbidden(Refusal):
    status = 403
    title = "Not allowed"


class NotFound(Refusal):
    status = 404
    title = "Not found"


class Conflict(Refusal):
    status = 409
    title = "The request conflicts with the current state"


class WouldHarm(Conflict):
    title = "The request would do harm that it has not accepted"

    def __init__(self, harms: Sequence[Finding]) -> None:
        codes = ", ".join(dict.fromkeys(harm.code for harm in harms))
        more = f" ({len(harms) - 1} more: see violations.)" if len(harms) > 1 else ""
        way_out = f"Nothing was changed. To go ahead all the same, name {codes} in options.accept (--accept)."
        violations = [Violation(field=harm.subject or harm.code, message=harm.message) for harm in harms]
        super().__init__("WouldHarm", f"{harms[0].message}{more} {way_out}", violations[: limits.VIOLATIONS])


class TooLarge(Refusal):
    status = 413
    title = "The request is too large"


class Invalid(Refusal):
    status = 422
    title = "The request is not valid"

    def __init__(self, violations: Sequence[Violation], code: str = "ValidationFailed", unlisted: int = 0) -> None:
        """`unlisted` counts the further violations that no one has put into words."""
        detail = "; ".join(f"{v.field}: {v.message}" for v in violations[:3])
        if len(violations) > 3:
            detail += f"; and {len(violations) + unlisted - 3} more"
        self.unlisted = unlisted + max(0, len(violations) - limits.VIOLATIONS)
        super().__init__(code, detail, violations[: limits.VIOLATIONS])

    @classmethod
    def of(cls, field: str, message: str, code: str = "ValidationFailed") -> "Invalid":
        return cls([Violation(field=field, message=message)], code)

    @classmethod
    def raise_for(cls, complaints: Iterable[tuple[str, str]]) -> None:
        """Refuses the request if there is any complaint."""
        if violations := violations_of(complaints):
            raise cls(violations)


class Unavailable(Refusal):
    status = 503
    title = "Try again"


class Transient(Exception):
    """The error may clear by itself, so the step is retried."""


class WriteConflict(Transient):
    """Someone else wrote the item after we read it."""


class Unreachable(Transient):
    """The Kubernetes API gave no usable answer, which says nothing about what runs there."""


class MissingRight(Unreachable):
    """Our role lacks a right. That passes by itself while a new role spreads, but not if the role is out of date."""


class OutOfTime(Unreachable):
    """The deadline came before the answer, so what was being judged is unknown."""


class ReplyTooLarge(Unreachable):
    """A relay cannot carry the answer. A smaller page may fit."""


class OperationFailed(Exception):
    """Retrying cannot help. The state machines match this name."""


class Superseded(Exception):
    """This execution does not own the operation. The state machines match this name."""


def some_of(names: Sequence[object]) -> str:
    more = f" and {len(names) - _NAMED} more" if len(names) > _NAMED else ""
    return ", ".join(map(str, names[:_NAMED])) + more
