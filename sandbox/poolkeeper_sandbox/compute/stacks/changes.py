"""What a deployment would change, as a change set reports it."""

from collections.abc import Iterator, Mapping

from poolkeeper_sandbox.compute.calls import Document, invalid
from poolkeeper_sandbox.compute.providers import ResourceProvider
from poolkeeper_sandbox.compute.stacks.intrinsics import Evaluator
from poolkeeper_sandbox.compute.stacks.model import Deployment, Resource, Stack
from poolkeeper_sandbox.compute.stacks.template import references

ATTRIBUTES = ("Metadata", "DeletionPolicy", "UpdateReplacePolicy")


def predict(stack: Stack, deployment: Deployment, providers: Mapping[str, ResourceProvider]) -> list[Document]:
    evaluator, changes = Evaluator.of_stack(stack, deployment), dict[str, Document]()
    wanted = evaluator.wanted()
    for name, definition in wanted.items():
        resource, properties = stack.resources.get(name), evaluator.properties(definition)
        if resource is None or resource.status == "CREATE_FAILED":
            changes[name] = _change("Add", name, definition["Type"])
            continue
        if resource.type != definition["Type"]:
            raise invalid(f"Update of resource type is not permitted. The new template modifies the type of [{name}]")
        provider = providers[resource.type]
        details = [
            *_direct(resource, definition, properties, provider),
            *_caused(definition, changes, provider),
        ]
        if resource.stack_tags != deployment.tags and "Tags" in provider.properties:
            details.append({"Target": {"Attribute": "Tags", "RequiresRecreation": "Never"}, "Evaluation": "Static"})
        if details or resource.status == "UPDATE_FAILED":
            changes[name] = _change("Modify", name, resource.type) | {
                "PhysicalResourceId": resource.physical_id,
                "Replacement": _replacement(details),
                "Scope": sorted({detail["Target"]["Attribute"] for detail in details}),
                "Details": details,
            }
    for name, resource in stack.resources.items():
        if name not in wanted:
            changes[name] = _change("Remove", name, resource.type) | {"PhysicalResourceId": resource.physical_id}
    return [{"Type": "Resource", "ResourceChange": changes[name]} for name in sorted(changes)]


def alters_stack(stack: Stack, deployment: Deployment) -> bool:
    """Whether there is an update to make although no resource changes. A new description is none."""
    before, after = (
        (one.template.section("Outputs"), one.parameters, one.tags) for one in (stack.deployment, deployment)
    )
    return before != after


def _change(action: str, name: str, type_name: str) -> Document:
    return {"Action": action, "LogicalResourceId": name, "ResourceType": type_name, "Scope": [], "Details": []}


def _target(name: str, provider: ResourceProvider) -> Document:
    if name == "Tags":
        return {"Attribute": "Tags", "RequiresRecreation": "Never"}
    recreation = "Conditionally" if name in provider.conditionally_create_only else "Never"
    recreation = "Always" if name in provider.create_only else recreation
    return {"Attribute": "Properties", "Name": name, "RequiresRecreation": recreation}


def _direct(
    resource: Resource, definition: Document, properties: Document, provider: ResourceProvider
) -> list[Document]:
    names = sorted(properties.keys() | resource.properties.keys())
    targets = [_target(name, provider) for name in names if properties.get(name) != resource.properties.get(name)]
    targets += [
        {"Attribute": name, "RequiresRecreation": "Never"}
        for name in ATTRIBUTES
        if definition.get(name) != resource.definition.get(name)
    ]
    return [{"Target": target, "Evaluation": "Static", "ChangeSource": "DirectModification"} for target in targets]


def _caused(definition: Document, changes: dict[str, Document], provider: ResourceProvider) -> Iterator[Document]:
    """Any attribute of a modified resource may change, and CloudFormation cannot know before it tries."""
    for name, value in definition.get("Properties", {}).items():
        for source, attribute in dict.fromkeys(references(value)):
            replacement = changes.get(source, {}).get("Replacement")
            if replacement and (attribute or replacement != "False"):
                yield {
                    "Target": _target(name, provider),
                    "Evaluation": "Static" if replacement == "True" else "Dynamic",
                    "ChangeSource": "ResourceAttribute" if attribute else "ResourceReference",
                    "CausingEntity": f"{source}.{attribute}" if attribute else source,
                }


def _replacement(details: list[Document]) -> str:
    found = {(detail["Target"]["RequiresRecreation"], detail["Evaluation"]) for detail in details}
    if ("Always", "Static") in found:
        return "True"
    return "Conditional" if any(recreation != "Never" for recreation, _ in found) else "False"
