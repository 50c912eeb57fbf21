"""Other projects' CRDs as judges of what we write, when they are at hand."""

import os
from pathlib import Path

import jsonschema
import pytest
import yaml


def crd_validator(path):
    """Of an object's spec. Unknown fields are errors, where an API server would drop them."""
    if "POOLKEEPER_TEST_DATA" not in os.environ:
        pytest.skip(f"needs {path}; see docs/internals/development.md")
    crd = yaml.safe_load(Path(os.environ["POOLKEEPER_TEST_DATA"], path).read_text())
    return jsonschema.Draft7Validator(
        _closed(crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"])
    )


def _closed(schema):
    # Go's map[string]RawExtension is published as a map of objects, but takes any JSON value.
    if schema.get("additionalProperties", {}).get("x-kubernetes-preserve-unknown-fields"):
        return {"type": "object"}
    if "items" in schema:
        return schema | {"items": _closed(schema["items"])}
    inner = {name: _closed(value) for name, value in schema.get("properties", {}).items()}
    return schema | {"properties": inner, "additionalProperties": False} if inner else schema
