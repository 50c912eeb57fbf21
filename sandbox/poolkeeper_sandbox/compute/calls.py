"""An AWS call as the sandbox's own actions see it, and the refusal that they raise."""

from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeVar

from moto.core.exceptions import ServiceException

Document = dict[str, Any]
T = TypeVar("T")


class AwsError(ServiceException):  # type: ignore[misc]
    code: str
    message: str

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)


def invalid(message: str) -> AwsError:
    return AwsError("ValidationError", message)


@dataclass(frozen=True)
class Place:
    account: str
    region: str

    @property
    def partition(self) -> str:
        if self.region.startswith("cn-"):
            return "aws-cn"
        return "aws-us-gov" if self.region.startswith("us-gov-") else "aws"

    def arn(self, service: str, resource: str) -> str:
        return f"arn:{self.partition}:{service}:{self.region}:{self.account}:{resource}"


@dataclass(frozen=True)
class Call:
    place: Place
    action: str
    params: Document
    access_key: str

    def required(self, name: str) -> Any:
        if name not in self.params:
            raise invalid(f"Value null at '{name}' failed to satisfy constraint: Member must not be null")
        return self.params[name]

    def page(self, items: Sequence[T], size: int, code: str = "InvalidNextToken") -> tuple[Sequence[T], str | None]:
        token = self.params.get("NextToken") or "0"
        if not token.isdecimal():
            raise AwsError(code, f"The token '{token}' is invalid.")
        end = int(token) + size
        return items[int(token) : end], str(end) if end < len(items) else None


# The call that this thread is answering. It is None while a service acts by itself.
answering: ContextVar[Call | None] = ContextVar("answering", default=None)


def as_text(value: object) -> str:
    """A template's scalar as CloudFormation passes it on."""
    if not isinstance(value, str | int | float):
        raise invalid(f"Template format error: expected a string, found {value}")
    return str(value).lower() if isinstance(value, bool) else str(value)


def in_lower_camel_case(document: Document) -> Document:
    return {key[0].lower() + key[1:]: value for key, value in document.items()}


def tag_list(tags: dict[str, str]) -> list[Document]:
    return [{"Key": key, "Value": value} for key, value in tags.items()]


def tag_map(tags: list[Document] | None) -> dict[str, str]:
    return {tag.get("Key", ""): tag.get("Value", "") for tag in tags or []}
