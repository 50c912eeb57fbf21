"""A template as CloudFormation reads it, with the checks that it makes before a stack operation starts."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from typing import Any

import yaml

from poolkeeper_sandbox.compute.calls import AwsError, Document, invalid
from poolkeeper_sandbox.compute.providers import ResourceProvider

LIMITS = {"Resources": 500, "Parameters": 200, "Outputs": 200, "Mappings": 200, "Conditions": 200}
SECTIONS = {*LIMITS, "AWSTemplateFormatVersion", "Description", "Metadata", "Rules"}
RESOURCE_KEYS = {"Type", "Properties", "DependsOn", "Condition", "Metadata", "DeletionPolicy", "UpdateReplacePolicy"}
PLACEHOLDER = re.compile(r"\$\{([^}]*)\}")
PSEUDO_PARAMETERS = {
    f"AWS::{name}" for name in ("AccountId", "NoValue", "Partition", "Region", "StackId", "StackName", "URLSuffix")
}


@dataclass(frozen=True)
class Template:
    body: str
    document: Document

    def section(self, name: str) -> dict[str, Any]:
        entries: dict[str, Any] = self.document.get(name, {})
        return entries

    @property
    def resources(self) -> dict[str, Document]:
        return self.section("Resources")

    def order(self) -> list[str]:
        """Logical ids, each after those that it depends on."""
        graph = {name: sorted(_dependencies(entry) & self.resources.keys()) for name, entry in self.resources.items()}
        try:
            return list(TopologicalSorter(graph).static_order())
        except CycleError as error:
            raise invalid(f"Circular dependency between resources: [{', '.join(error.args[1][1:])}]") from None


class _Loader(yaml.SafeLoader):
    """Reads the short forms, such as `!Ref`."""


def _short_form(loader: _Loader, name: str, node: Any) -> Document:
    value: Any = node.value
    if isinstance(node, yaml.SequenceNode):
        value = loader.construct_sequence(node, deep=True)
    elif isinstance(node, yaml.MappingNode):
        value = loader.construct_mapping(node, deep=True)
    elif name == "GetAtt":
        # A transform receives the long form, and SAM's knows no other.
        value = value.split(".", 1)
    return {name if name in ("Ref", "Condition") else f"Fn::{name}": value}


_Loader.add_multi_constructor("!", _short_form)
_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)


def format_error(problem: str) -> AwsError:
    return invalid(f"Template format error: {problem}")


def read(body: str) -> Template:
    """The template as it was written; `check` takes it once it is transformed."""
    try:
        document = json.loads(body) if body.lstrip().startswith("{") else yaml.load(body, _Loader)
    except (ValueError, yaml.YAMLError) as error:
        raise format_error(f"JSON or YAML not well-formed. ({error})") from None
    if not isinstance(document, dict):
        raise format_error("unsupported structure.")
    template = Template(body, document)
    _check_sections(template)
    return template


def check(template: Template, providers: Mapping[str, ResourceProvider]) -> None:
    _check_sections(template)
    _check_resources(template, providers)
    _check_references(template, providers)
    template.order()


def property_problems(template: Template, providers: Mapping[str, ResourceProvider]) -> list[tuple[str, str]]:
    """What early validation finds, by logical id. A provider that lists no properties takes any."""
    problems = []
    for name, entry in template.resources.items():
        provider, given = providers[entry["Type"]], entry.get("Properties", {}).keys()
        unknown = given - provider.properties if provider.properties else ()
        problems += [(name, f"Unsupported property [{key}]") for key in sorted(unknown)]
        problems += [(name, f"Required property [{key}] not found") for key in sorted(provider.required - given)]
    return problems


def check_capabilities(template: Template, providers: Mapping[str, ResourceProvider], granted: list[str]) -> None:
    iam = [entry for entry in template.resources.values() if entry["Type"].startswith("AWS::IAM::")]
    named = any(providers[entry["Type"]].name_property in entry.get("Properties", {}) for entry in iam)
    needed = "CAPABILITY_NAMED_IAM" if named else "CAPABILITY_IAM"
    if iam and needed not in granted and "CAPABILITY_NAMED_IAM" not in granted:
        raise AwsError("InsufficientCapabilitiesException", f"Requires capabilities : [{needed}]")


def references(value: Any) -> Iterator[tuple[str, str | None]]:
    """The name and attribute behind each Ref, Fn::GetAtt and Fn::Sub placeholder."""
    if isinstance(value, list):
        for item in value:
            yield from references(item)
    elif isinstance(value, dict):
        for key, argument in value.items():
            if key == "Ref" and isinstance(argument, str):
                yield argument, None
            elif key == "Fn::GetAtt":
                yield split_attribute(argument)
            elif key == "Fn::Sub":
                text, variables = split_substitution(argument)
                yield from references(variables)
                for name in PLACEHOLDER.findall(text):
                    if not name.startswith("!") and name not in variables:
                        yield split_attribute(name) if "." in name else (name, None)
            else:
                yield from references(argument)


def split_attribute(argument: Any) -> tuple[str, str]:
    match argument.split(".", 1) if isinstance(argument, str) else argument:
        case [str(name), str(attribute)]:
            return name, attribute
    raise invalid("Template error: every Fn::GetAtt object requires two non-empty parameters")


def split_substitution(argument: Any) -> tuple[str, Document]:
    match argument:
        case str(text):
            return text, {}
        case [str(text), dict(variables)]:
            return text, variables
    raise invalid("Template error: One or more Fn::Sub intrinsic functions don't specify expected arguments")


def depends_on(entry: Document) -> set[str]:
    named = entry.get("DependsOn", [])
    return set(map(str, named)) if isinstance(named, list) else {str(named)}


def _dependencies(entry: Document) -> set[str]:
    return depends_on(entry) | {name for name, _ in references(entry.get("Properties"))}


def _check_sections(template: Template) -> None:
    of_sam = {"Transform", "Globals"} if "Transform" in template.document else set()
    if unknown := sorted(map(str, template.document.keys() - SECTIONS - of_sam)):
        raise invalid(f"Invalid template property or properties [{', '.join(unknown)}]")
    if len(str(template.document.get("Description", "")).encode()) > 1_024:
        raise format_error("'Description' length is greater than 1024.")
    for name, limit in LIMITS.items():
        entries = template.document.get(name, {})
        if not isinstance(entries, dict) or not all(isinstance(entry, dict) for entry in entries.values()):
            raise format_error(f"Every {name} member must be an object.")
        if len(entries) > limit:
            raise format_error(f"Number of {name.lower()}, {len(entries)}, is greater than maximum allowed, {limit}")
        if bad := [key for key in entries if not re.fullmatch(r"[A-Za-z0-9]{1,255}", str(key))]:
            raise format_error(f"{name} name '{bad[0]}' is non alphanumeric.")
    if not template.resources:
        raise format_error("At least one Resources member must be defined.")
    if any("Value" not in output for output in template.section("Outputs").values()):
        raise format_error("Every Outputs member must contain a Value object")
    if path := _null_path(template.document, ""):
        raise invalid(f"[{path}] 'null' values are not allowed in templates")


def _null_path(value: Any, path: str) -> str | None:
    if value is None:
        return path
    children = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    return next((found for key, child in children if (found := _null_path(child, f"{path}/{key}"))), None)


def _check_resources(template: Template, providers: Mapping[str, ResourceProvider]) -> None:
    if unknown := sorted({str(entry.get("Type")) for entry in template.resources.values()} - providers.keys()):
        raise format_error(f"Unrecognized resource types: [{', '.join(unknown)}]")
    for name, entry in template.resources.items():
        if policies := sorted(entry.keys() & {"UpdatePolicy", "CreationPolicy"}):
            raise invalid(f"The sandbox does not simulate the {policies[0]} of {name}.")
        if extra := sorted(map(str, entry.keys() - RESOURCE_KEYS)):
            raise invalid(f"Invalid template resource property '{extra[0]}'")
        if "Condition" in entry and entry["Condition"] not in template.section("Conditions"):
            raise format_error(f"Unresolved condition {entry['Condition']} of {name}")
        if not isinstance(entry.get("Properties", {}), dict):
            raise format_error(f"The Properties of {name} must be an object.")


def _check_references(template: Template, providers: Mapping[str, ResourceProvider]) -> None:
    known = template.resources.keys() | template.section("Parameters").keys() | PSEUDO_PARAMETERS
    for section in ("Resources", "Outputs"):
        entries = template.section(section).values()
        used = list(references(list(entries)))
        names = {name for name, _ in used}.union(*map(_dependencies, entries))
        if unresolved := sorted(names - known):
            where = f"in the {section} block of the template"
            raise format_error(f"Unresolved resource dependencies [{', '.join(unresolved)}] {where}")
        for name, attribute in used:
            target = template.resources.get(name)
            if attribute and (target is None or attribute not in providers[target["Type"]].attributes):
                raise invalid(
                    f"Template error: resource {name} does not support attribute type {attribute} in Fn::GetAtt"
                )
