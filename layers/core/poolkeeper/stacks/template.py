"""A CloudFormation template as data, and as the text that is sent."""

import json
from typing import Any

Template = dict[str, Any]
Resource = dict[str, Any]


def template_of(description: str, resources: dict[str, Resource], **outputs: Any) -> Template:
    return {
        "AWSTemplateFormatVersion": "2010-09-09",
        "Description": description,
        "Resources": resources,
        "Outputs": {name: {"Value": value} for name, value in outputs.items()},
    }


def resource(kind: str, /, **properties: Any) -> Resource:
    return {"Type": f"AWS::{kind}", "Properties": properties}


def body_of(template: Template) -> str:
    return json.dumps(template, separators=(",", ":"), sort_keys=True)


def tag_list(tags: dict[str, str], **extra: bool) -> list[dict[str, Any]]:
    return [{"Key": key, "Value": value, **extra} for key, value in sorted(tags.items())]
