"""From the bytes of a request to a model, with every violation named."""

import difflib
import json
import re
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from poolkeeper.domain import limits
from poolkeeper.domain.errors import Invalid, Refusal, TooLarge, Violation
from poolkeeper.domain.model import Input

T = TypeVar("T", bound=Input)
Document = dict[str, Any]
# A document has up to a hundred pools, and each is parsed by itself.
_HINTED = 10


def read_json(raw: bytes) -> Document:
    if len(raw) > limits.BODY_BYTES:
        raise TooLarge("BodyTooLarge", f"The body has {len(raw)} bytes; the limit is {limits.BODY_BYTES}.")
    if not raw.strip():
        return {}
    try:
        document = json.loads(raw, object_pairs_hook=_unique, parse_constant=_no_constant)
    except RecursionError:
        raise _too_deep() from None
    except ValueError as error:
        raise Refusal("UnreadableBody", f"The body is not JSON: {error}") from None
    return checked_document(document)


def checked_document(document: object) -> Document:
    if not isinstance(document, dict):
        raise Refusal("UnreadableBody", "The body must be a JSON object.")
    level: list[Any] = [document]
    values = 0
    for _ in range(limits.BODY_DEPTH):
        if (values := values + sum(map(len, level))) > limits.BODY_VALUES:
            raise TooLarge("BodyTooLarge", f"The body has more than {limits.BODY_VALUES:,} values, which is the limit.")
        inner = (item.values() if isinstance(item, dict) else item for item in level)
        level = [child for children in inner for child in children if isinstance(child, dict | list)]
    if level:
        raise _too_deep()
    try:
        json.dumps(document, ensure_ascii=False).encode()
    except UnicodeEncodeError:
        raise Refusal("UnreadableBody", "The body holds half of a Unicode surrogate pair.") from None
    return document


def parse(model: type[T], document: Document) -> T:
    try:
        return model.model_validate(document)
    except ValidationError as error:
        violations = _violations(model, _details(error))
        raise Invalid(violations, unlisted=error.error_count() - len(violations)) from None


def parse_what_is_valid(model: type[T], document: Document) -> tuple[T, list[Violation], set[str]]:
    """Leaves the faulty fields out, so that the rest can still be checked against AWS. Also returns their names."""
    try:
        return model.model_validate(document), [], set()
    except ValidationError as error:
        details = _details(error)
        faulty = {str(detail["loc"][0]) for detail in details}
        rest = model.model_validate({key: value for key, value in document.items() if key not in faulty})
        return rest, _violations(model, details), faulty


def read_time(field: str, text: str) -> datetime:
    with suppress(ValueError, OverflowError):
        # In a query, a plus that was not escaped arrives as a space.
        if (found := datetime.fromisoformat(re.sub(r"(?<=:[0-9]{2}) (?=[0-9]{2}:?[0-9]{2}$)", "+", text))).tzinfo:
            return found.astimezone(UTC)
    raise Invalid.of(field, "must be a time with its zone, such as 2026-03-01T08:00:00Z")


def under(prefix: str, violations: list[Violation]) -> list[Violation]:
    return [Violation(field=f"{prefix}.{v.field}", message=v.message) for v in violations]


def _details(error: ValidationError) -> list[ErrorDetails]:
    return error.errors(include_url=False, include_context=False, include_input=False)


def _violations(model: type[BaseModel], details: list[ErrorDetails]) -> list[Violation]:
    """Only those that a refusal can list, because finding a field's nearest name is slow."""
    return [
        _violation(model, detail, hints=number < _HINTED) for number, detail in enumerate(details[: limits.VIOLATIONS])
    ]


def _violation(model: type[BaseModel], detail: ErrorDetails, hints: bool) -> Violation:
    path = detail["loc"]
    field = "".join(f"[{part}]" if isinstance(part, int) else f".{part[:400]}" for part in path).removeprefix(".")
    message = detail["msg"].removeprefix("Value error, ").replace("Input should", "must", 1)
    if detail["type"] == "extra_forbidden" and not hints:
        message = "is not a known field"
    elif detail["type"] == "extra_forbidden":
        known = {name.lower(): name for name in _fields_at(model, path[:-1])}
        nearest = difflib.get_close_matches(str(path[-1])[:100].lower(), known, n=1, cutoff=0)
        message = f"is not a known field; the nearest is {known[nearest[0]]}"
    elif detail["type"] == "missing":
        message = "is required"
    elif detail["type"] in ("model_type", "dict_type"):
        message = "must be an object"
    return Violation(field=field[:400], message=message)


def _fields_at(model: type[BaseModel], path: tuple[int | str, ...]) -> list[str]:
    for part in path:
        fields = {field.alias: field for field in model.model_fields.values()}
        if isinstance(part, str) and part in fields:
            model = _model_in(fields[part].annotation) or model
    return [field.alias or name for name, field in model.model_fields.items()]


def _model_in(annotation: Any) -> type[BaseModel] | None:
    if not get_args(annotation):
        return annotation if isinstance(annotation, type) and issubclass(annotation, BaseModel) else None
    return next(filter(None, map(_model_in, get_args(annotation))), None)


def _unique(pairs: list[tuple[str, Any]]) -> Document:
    document: Document = {}
    for key, value in pairs:
        if key in document:
            raise ValueError(f"the key {key[:100]!r} appears twice")
        document[key] = value
    return document


def _no_constant(name: str) -> None:
    raise ValueError(f"{name} is not a number")


def _too_deep() -> Refusal:
    return Refusal("BodyTooDeep", f"The body is nested more than {limits.BODY_DEPTH} levels deep.")
