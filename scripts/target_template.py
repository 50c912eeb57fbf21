"""Writes templates/target-account.yaml, from template.yaml and from target_template.yaml beside this script."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

ROOT = Path(__file__).resolve().parents[1]
HOME = ROOT / "template.yaml"
TARGET_ONLY = Path(__file__).with_suffix(".yaml")
OUTPUT = ROOT / "templates/target-account.yaml"

Document = dict[str, Any]

# Each managed policy of the target role, with the functions and shared policies of template.yaml whose statements it
# takes. IAM limits a policy's size, so there are several. The split is fixed, and not by size, because a statement that
# moves to another policy can be missing from both while the stack is updated.
_SOURCES_OF_POLICY = {
    "ReadPolicy": ("ApiReadFunction", "ObserveFunction", "ReadTablePolicy", "KubernetesPolicy"),
    "PlanPolicy": ("PlanPolicy",),
    "WriteStacksPolicy": ("StackFunction", "ChangeStacksPolicy", "StepPolicy"),
    "WriteNodesPolicy": ("NodesFunction", "SteerGroupsPolicy", "AccessFunction"),
    "WriteClustersPolicy": ("ClusterFunction", "OperationFunction"),
    "ChecksAndLaunchesPolicy": ("ApiWriteFunction", "LaunchPolicy"),
}
_HEADER = """\
# Written by `make target-template`. Do not edit it: change template.yaml or scripts/target_template.yaml.
# template.yaml gives the statements' reasons, and describes the parameters that have no description here.
# Give those parameters the values that the deployment has.
"""


class TemplateError(Exception):
    """template.yaml says something that a target account's template cannot repeat."""


@dataclass(frozen=True)
class Intrinsic:
    """A function in its short form, such as `!Sub`. It is written back in that form, which takes fewer bytes."""

    name: str
    argument: Any


def load(path: Path) -> Document:
    template: Document = yaml.load(path.read_text(encoding="utf-8"), _Loader)
    return template


def generate(home: Document) -> str:
    target = load(TARGET_ONLY)
    resources = target["Resources"]
    for name in resources.keys() & home["Resources"].keys():
        resources[name]["Properties"] = home["Resources"][name]["Properties"] | resources[name].get("Properties", {})
    policies = _session_policies(home)
    resources["TargetRole"]["Properties"]["ManagedPolicyArns"] = [Intrinsic("Ref", name) for name in policies]
    for name, statements in policies.items():
        resources[name] = {
            "Type": "AWS::IAM::ManagedPolicy",
            "Condition": "MakesRoles",
            "Properties": {"PolicyDocument": {"Version": "2012-10-17", "Statement": statements}},
        }
    target["Rules"] = home["Rules"]
    _declare_what_is_used(target, home)
    sections = ("AWSTemplateFormatVersion", "Description", "Parameters", "Rules", "Conditions", "Resources", "Outputs")
    ordered = {section: target[section] for section in sections}
    return _HEADER + yaml.dump(ordered, Dumper=_Dumper, sort_keys=False, default_flow_style=None, width=1_000_000)


def _session_policies(home: Document) -> dict[str, list[Document]]:
    """The target role's managed policies. Every session has the readers' statements; the rest need their tag."""
    statements: dict[str, Document] = {}
    granted: set[tuple[str, str]] = set()
    tags: dict[str, dict[str, list[str]]] = {policy: {} for policy in _SOURCES_OF_POLICY}
    for function, tag in sorted(_functions(home).items(), key=lambda function: function[1] != "read"):
        policies = home["Resources"][function]["Properties"].get("Policies", [])
        for source, statement in _named_statements(policies, function, home):
            sid = statement["Sid"]
            if statements.setdefault(sid, statement) != statement:
                raise TemplateError(f"Two different statements have the Sid {sid}. Rename the one in {source}.")
            if granted.isdisjoint({("read", sid), (tag, sid)}):
                granted.add((tag, sid))
                tags[_policy_of(source)].setdefault(sid, []).append(tag)
    return {policy: [_for_sessions(statements[sid], tags[policy][sid]) for sid in tags[policy]] for policy in tags}


def _functions(home: Document) -> dict[str, str]:
    """Each function, with the session tag that it passes."""

    def variables(properties: Document) -> Document:
        return dict(properties.get("Environment", {}).get("Variables", {}))

    return {
        name: (variables(home["Globals"]["Function"]) | variables(resource["Properties"]))["ACCOUNT_ACCESS"]
        for name, resource in home["Resources"].items()
        if resource["Type"] == "AWS::Serverless::Function"
    }


def _named_statements(policies: Any, source: str, home: Document) -> Iterator[tuple[str, Document]]:
    """The statements that have a Sid, and so concern a cluster's account, each with the resource that it is in."""
    match policies:
        case {"Sid": _}:
            yield source, policies
        case {"Statement": statements}:
            yield from _named_statements(statements, source, home)
        case list():
            for member in policies:
                yield from _named_statements(member, source, home)
        case Intrinsic("Ref", name) if name in home["Resources"]:
            yield from _named_statements(home["Resources"][name]["Properties"]["PolicyDocument"], name, home)
        case Intrinsic("If", [condition, *branches]) if any(_named_statements(branches, source, home)):
            raise TemplateError(
                f"{source} has a statement with a Sid inside an !If. Write `Effect: !If [{condition}, Allow, Deny]`."
            )


def _policy_of(source: str) -> str:
    for policy, sources in _SOURCES_OF_POLICY.items():
        if source in sources:
            return policy
    raise TemplateError(f"No policy takes the statements of {source}. Add it to _SOURCES_OF_POLICY in {__file__}.")


def _for_sessions(statement: Document, tags: list[str]) -> Document:
    if tags == ["read"]:
        return statement
    conditions = statement.get("Condition", {})
    tagged = {"aws:PrincipalTag/poolkeeper-access": tags if len(tags) > 1 else tags[0]}
    compared = conditions.get("StringEqualsIgnoreCase", {}) | tagged
    return statement | {"Condition": conditions | {"StringEqualsIgnoreCase": compared}}


def _declare_what_is_used(target: Document, home: Document) -> None:
    """Copies the conditions and parameters that the target refers to, and those that they refer to in turn."""
    used = set(_names_in(target))
    while more := {name for one in used for name in _names_in(home["Conditions"].get(one))} - used:
        used |= more
    if missing := sorted(used & home["Resources"].keys() - target["Resources"].keys()):
        raise TemplateError(f"A statement with a Sid refers to {missing[0]}, which a target account does not have.")
    target["Conditions"] |= {name: condition for name, condition in home["Conditions"].items() if name in used}
    for name, parameter in home["Parameters"].items():
        if name in used:
            target["Parameters"].setdefault(name, {key: one for key, one in parameter.items() if key != "Description"})


def _names_in(value: Any) -> Iterator[str]:
    """The parameters, conditions and resources that a part of a template refers to."""
    match value:
        case Intrinsic("Ref" | "Condition" | "GetAtt", str(name)):
            yield name.partition(".")[0]
        case Intrinsic("Sub", str(text)):
            yield from re.findall(r"\$\{([\w:]+)", text)
        case Intrinsic("Sub", [text, variables]):
            yield from _names_in([Intrinsic("Sub", text), variables])
        case Intrinsic("If", [condition, *branches]):
            yield condition
            yield from _names_in(branches)
        case Intrinsic(_, argument):
            yield from _names_in(argument)
        case dict():
            yield from _names_in(list(value.values()))
        case list():
            for member in value:
                yield from _names_in(member)


class _Loader(yaml.SafeLoader):
    def construct_intrinsic(self, name: str, node: yaml.Node) -> Intrinsic:
        if isinstance(node, yaml.SequenceNode):
            return Intrinsic(name, self.construct_sequence(node, deep=True))
        return Intrinsic(name, node.value)


class _Dumper(yaml.SafeDumper):
    """Writes each statement on one line. Without a bucket a template has 51,200 bytes, and indentation counts."""

    def ignore_aliases(self, data: Any) -> bool:
        # CloudFormation does not take YAML's aliases.
        return True

    def represent_intrinsic(self, intrinsic: Intrinsic) -> yaml.Node:
        if isinstance(intrinsic.argument, list):
            return self.represent_sequence(f"!{intrinsic.name}", intrinsic.argument, flow_style=True)
        return self.represent_scalar(f"!{intrinsic.name}", intrinsic.argument)

    def represent_document(self, document: Document) -> yaml.Node:
        return self.represent_mapping("tag:yaml.org,2002:map", document, flow_style="Effect" in document or None)


_Loader.add_multi_constructor("!", _Loader.construct_intrinsic)
_Dumper.add_representer(Intrinsic, _Dumper.represent_intrinsic)
_Dumper.add_representer(dict, _Dumper.represent_document)

if __name__ == "__main__":
    try:
        OUTPUT.write_text(generate(load(HOME)), encoding="utf-8")
    except TemplateError as error:
        raise SystemExit(f"template.yaml: {error}") from None
