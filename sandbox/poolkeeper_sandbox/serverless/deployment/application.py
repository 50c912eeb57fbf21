"""Finds the application, and turns its SAM template into CloudFormation with the real translator."""

import importlib.util
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from poolkeeper_sandbox.compute.calls import AwsError
from poolkeeper_sandbox.compute.stacks.parameters import parameter_values
from poolkeeper_sandbox.compute.stacks.sources import transformed
from poolkeeper_sandbox.compute.stacks.template import Template, read
from poolkeeper_sandbox.errors import SandboxError
from poolkeeper_sandbox.serverless.account import REGION

_ARTIFACTS = {
    "AWS::Serverless::Function": "CodeUri",
    "AWS::Serverless::LayerVersion": "ContentUri",
    "AWS::Serverless::StateMachine": "DefinitionUri",
}


@dataclass(frozen=True)
class Application:
    """The template is the transformed one, and its artifacts' keys are paths in the folder."""

    folder: Path
    template: Template
    parameters: dict[str, str]


def find_application() -> Path:
    checkout = Path(__file__).resolve().parents[4]
    if (checkout / "template.yaml").is_file() and (checkout / "sandbox" / "poolkeeper_sandbox").is_dir():
        return checkout
    packaged = importlib.util.find_spec("poolkeeper_application")
    if packaged is None or not packaged.submodule_search_locations:
        raise SandboxError("This installation has no template.yaml; install poolkeeper[sandbox] again.")
    return Path(packaged.submodule_search_locations[0])


def _package(source: dict[str, Any]) -> None:
    """As `sam package` does, except that each key is the path of the artifact, which stays where it is."""
    for resource in source["Resources"].values():
        field, properties = _ARTIFACTS.get(resource.get("Type"), ""), resource.get("Properties", {})
        if isinstance(properties.get(field), str):
            properties[field] = {"Bucket": "sandbox", "Key": properties[field]}


def load_application(folder: Path, tuning: dict[str, str], parameters: dict[str, str]) -> Application:
    """`tuning` holds values for those parameters that the template happens to have; `parameters` must all exist."""
    path = folder / "template.yaml"
    try:
        source = read(path.read_text(encoding="utf-8"))
        declared = source.section("Parameters")
        given = {name: value for name, value in tuning.items() if name in declared} | parameters
        listed = [{"ParameterKey": name, "ParameterValue": value} for name, value in given.items()]
        values = parameter_values(declared, listed, previous={})
        _package(source.document)
        return Application(folder, Template(source.body, transformed(source.document, values, REGION)), values)
    except OSError as error:
        raise SandboxError(f"Cannot read {path}: {error}") from error
    except AwsError as error:
        raise SandboxError(f"Cannot deploy {path}: {error.message}") from error
