"""Evaluates a template's intrinsic functions, conditions and rules, for stacks and for the application's deployment."""

import base64
from collections.abc import Callable, Mapping
from typing import Any, Self

from poolkeeper_sandbox.compute.calls import Document, Place, as_text, invalid
from poolkeeper_sandbox.compute.stacks.dynamic_references import expand
from poolkeeper_sandbox.compute.stacks.model import Deployment, Stack
from poolkeeper_sandbox.compute.stacks.template import PLACEHOLDER, Template, split_attribute, split_substitution

NO_VALUE = object()
UNKNOWN = "{{changeSet:KNOWN_AFTER_APPLY}}"


# Answers `Ref` for a logical id, or `Fn::GetAtt` if it is given an attribute too.
ResourceLookup = Callable[[str, str | None], Any]


class Evaluator:
    def __init__(
        self, template: Template, parameters: Mapping[str, str], place: Place, stack_id: str, lookup: ResourceLookup
    ) -> None:
        self._template = template
        self._place = place
        self._lookup = lookup
        declared = template.section("Parameters")
        self._values: dict[str, Any] = {
            name: [member.strip() for member in value.split(",")] if "List" in declared[name].get("Type", "") else value
            for name, value in parameters.items()
        } | {
            "AWS::AccountId": place.account,
            "AWS::NoValue": NO_VALUE,
            "AWS::Partition": place.partition,
            "AWS::Region": place.region,
            "AWS::StackId": stack_id,
            "AWS::StackName": stack_id.split("/")[1],
            "AWS::URLSuffix": "amazonaws.com.cn" if place.partition == "aws-cn" else "amazonaws.com",
        }

    @classmethod
    def of_stack(cls, stack: Stack, deployment: Deployment) -> Self:
        def lookup(logical_id: str, attribute: str | None) -> Any:
            resource = stack.resources.get(logical_id)
            if resource is None or resource.provisioned is None:
                return UNKNOWN
            return resource.provisioned.attributes.get(attribute, "") if attribute else resource.provisioned.physical_id

        return cls(deployment.template, deployment.parameters, stack.place, stack.id, lookup)

    def wanted(self) -> dict[str, Document]:
        """The resources whose conditions hold, in the order of their creation."""
        resources = self._template.resources
        return {name: resources[name] for name in self._template.order() if self._applies(resources[name])}

    def check_rules(self) -> None:
        for name, rule in self._template.section("Rules").items():
            if "RuleCondition" in rule and not self._holds(rule["RuleCondition"]):
                continue
            for assertion in rule["Assertions"]:
                if not self._holds(assertion["Assert"]):
                    reason = assertion.get("AssertDescription", "")
                    raise invalid(f"Parameter validation failed: assertion error in rule {name}: {reason}")

    def properties(self, definition: Document) -> Document:
        resolved: Document = self._expanded(self.evaluate(definition.get("Properties", {})))
        return resolved

    def outputs(self) -> list[Document]:
        return [
            {
                "OutputKey": name,
                "OutputValue": as_text(self.evaluate(output["Value"])),
                "Description": output.get("Description"),
            }
            for name, output in self._template.section("Outputs").items()
            if self._applies(output)
        ]

    def _applies(self, entry: Document) -> bool:
        return "Condition" not in entry or self._holds({"Condition": entry["Condition"]})

    def _holds(self, condition: Any) -> bool:
        match condition:
            case {"Condition": str(name)} if name in self._template.section("Conditions"):
                return self._holds(self._template.section("Conditions")[name])
            case {"Fn::Equals": [left, right]}:
                return as_text(self.evaluate(left)) == as_text(self.evaluate(right))
            case {"Fn::Not": [inner]}:
                return not self._holds(inner)
            case {"Fn::And": list(parts)}:
                return all(map(self._holds, parts))
            case {"Fn::Or": list(parts)}:
                return any(map(self._holds, parts))
            case {"Fn::Contains": [options, value]}:
                return self.evaluate(value) in self.evaluate(options)
            case {"Fn::EachMemberEquals": [members, value]}:
                return set(self.evaluate(members)) <= {self.evaluate(value)}
            case {"Fn::EachMemberIn": [members, options]}:
                return set(self.evaluate(members)) <= set(self.evaluate(options))
        raise invalid(f"Template format error: Unresolved or malformed condition {condition}")

    def evaluate(self, value: Any) -> Any:
        if isinstance(value, list):
            return [item for item in map(self.evaluate, value) if item is not NO_VALUE]
        if not isinstance(value, dict):
            return value
        if len(value) == 1 and ((name := str(next(iter(value)))) == "Ref" or name.startswith("Fn::")):
            return self._call(name, value[name])
        return {key: item for key, raw in value.items() if (item := self.evaluate(raw)) is not NO_VALUE}

    def _call(self, name: str, argument: Any) -> Any:
        match name, argument:
            case "Ref", str(target):
                return self._reference(target)
            case "Fn::GetAtt", _:
                return self._lookup(*split_attribute(argument))
            case "Fn::Sub", _:
                return self._substitute(*split_substitution(argument))
            case "Fn::If", [condition, then, otherwise]:
                return self.evaluate(then if self._holds({"Condition": condition}) else otherwise)
        return self._apply(name, self.evaluate(argument))

    def _apply(self, name: str, argument: Any) -> Any:
        match name, argument:
            case "Fn::Base64", str(text):
                return base64.b64encode(expand(text, self._place).encode()).decode()
            case "Fn::Join", [str(separator), list(parts)]:
                return separator.join(map(as_text, parts))
            case "Fn::Split", [str(separator), str(text)] if separator:
                return text.split(separator)
            case "Fn::Select", [index, list(items)] if str(index).isdecimal() and int(index) < len(items):
                return items[int(index)]
            case "Fn::FindInMap", [str(mapping), str(row), str(column)]:
                found = self._template.section("Mappings").get(mapping, {}).get(row)
                if isinstance(found, Mapping) and column in found:
                    return found[column]
        raise invalid(f"Template error: {name} is not supported, or cannot be evaluated with {argument}")

    def _reference(self, name: str) -> Any:
        return self._values[name] if name in self._values else self._lookup(name, None)

    def _substitute(self, text: str, variables: Document) -> str:
        def replacement(name: str) -> str:
            if name.startswith("!"):
                return f"${{{name[1:]}}}"
            if name in variables:
                return as_text(self.evaluate(variables[name]))
            return as_text(self._lookup(*split_attribute(name)) if "." in name else self._reference(name))

        return PLACEHOLDER.sub(lambda match: replacement(match[1]), text)

    def _expanded(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._expanded(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._expanded(item) for item in value]
        return expand(value, self._place) if isinstance(value, str) else value
