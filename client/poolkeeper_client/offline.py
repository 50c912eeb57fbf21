"""A cluster document without the API. The server's own pure rules judge it, so the two cannot disagree."""

from collections.abc import Mapping
from typing import Any

from poolkeeper.domain.document.document import ClusterDocument, check_document
from poolkeeper.domain.errors import Refusal
from poolkeeper_client.errors import Invalid
from poolkeeper_client.models import Problem

Schema = dict[str, Any]

_REFERENCE = {"type": "string", "pattern": r"\$\{\s*values\."}


def normalised(document: Mapping[str, Any]) -> dict[str, Any]:
    """As the server would read it. Raises Invalid."""
    try:
        return check_document(dict(document)).wire()
    except Refusal as refusal:
        raise Invalid(Problem.model_validate(refusal.problem().wire())) from None


def file_schema() -> Schema:
    """Of a document as it is written, before the command has filled in its values."""
    schema = ClusterDocument.model_json_schema()
    for model in (schema, *schema["$defs"].values()):
        model["properties"] = {name: _as_written(field) for name, field in model.get("properties", {}).items()}
    schema["properties"] |= {
        "values": {"type": ["object", "null"], "description": "What ${values.NAME} stands for, unless --set says else"},
        "$schema": {"type": "string"},
    }
    head = {"$schema": "https://json-schema.org/draft/2020-12/schema", "patternProperties": {"^x-": {}}}
    return head | schema | {"title": "Poolkeeper cluster document"}


def _as_written(field: Schema) -> Schema:
    about = {"description": field["description"]} if "description" in field else {}
    return about | {"anyOf": [*(_loosened(choice) for choice in field.get("anyOf", [field])), _REFERENCE]}


def _loosened(choice: Schema) -> Schema:
    choice = {name: value for name, value in choice.items() if name not in ("title", "default", "description")}
    # An editor takes 1.30 and 0644 for numbers, where the command reads text.
    if choice.get("type") == "string":
        return choice | {"type": ["string", "number", "boolean"]}
    for inner in ("items", "additionalProperties"):
        if isinstance(choice.get(inner), dict):
            choice[inner] = _as_written(choice[inner])
    return choice
