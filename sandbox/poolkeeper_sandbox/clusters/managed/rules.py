"""What EKS refuses at once in a node group's settings."""

import re
from typing import Any

from moto.core.exceptions import ServiceException

from poolkeeper_sandbox.clusters.managed.nodegroup import EFFECTS, SIZES
from poolkeeper_sandbox.compute.calls import AwsError, Document, Place
from poolkeeper_sandbox.compute.ec2.instance_types import instance_type
from poolkeeper_sandbox.compute.ec2.launches import template_version
from poolkeeper_sandbox.compute.ec2.network import backend
from poolkeeper_sandbox.compute.ec2.public_images import Image, public_images
from poolkeeper_sandbox.compute.ec2.tags import check_tag_count, check_tags
from poolkeeper_sandbox.compute.roles import find_role

INVALID = "InvalidParameterException"
MAX_NODES = 450
MAX_TYPES = 20
MAX_TAINTS = 50
MAX_TEXT = 63
RESERVED_LABELS = ("kubernetes.io/", "k8s.io/", "eks.amazonaws.com/")
STORED = (
    "instanceTypes",
    "subnets",
    "nodeRole",
    "remoteAccess",
    "diskSize",
    "nodeRepairConfig",
    "capacityType",
    "scalingConfig",
    "updateConfig",
    "labels",
    "taints",
    "tags",
    "amiType",
)
FORBIDDEN_IN_TEMPLATES = {
    "IamInstanceProfile": "an instance profile",
    "HibernationOptions": "hibernation options",
    "InstanceInitiatedShutdownBehavior": "a shutdown behavior",
}


def refusal(message: str) -> AwsError:
    return AwsError(INVALID, message)


def new_settings(place: Place, cluster: Any, params: Document) -> Document:
    if not re.fullmatch(r"[0-9A-Za-z][\w-]{0,62}", params.get("nodegroupName", ""), re.ASCII):
        raise refusal("The nodegroup name must have up to 63 letters, digits, hyphens and underscores.")
    if "warmPoolConfig" in params:
        raise refusal("The sandbox does not simulate warm pools.")
    settings: Document = {
        "scalingConfig": {"minSize": 1, "maxSize": 2, "desiredSize": 2},
        "updateConfig": {"maxUnavailable": 1},
        "capacityType": "ON_DEMAND",
        "labels": {},
        "taints": [],
        "tags": {},
    } | {name: params[name] for name in STORED if params.get(name)}
    if missing := [name for name in SIZES if name not in settings["scalingConfig"]]:
        raise refusal(f"{missing[0]} is required: specify all of minSize, maxSize and desiredSize, or none.")
    if settings["capacityType"] not in ("ON_DEMAND", "SPOT", "CAPACITY_BLOCK"):
        raise refusal("capacityType must be ON_DEMAND, SPOT or CAPACITY_BLOCK.")
    check_config(settings)
    check_group_tags(settings["tags"])
    _check_role(place, settings.get("nodeRole", ""))
    _check_subnets(place, settings.get("subnets", []), cluster.resources_vpc_config.get("vpcId"))
    if "launchTemplate" in params:
        settings["launchTemplate"] = resolved_template(place, params["launchTemplate"])
    data = template_data(place, settings)
    if not data.get("InstanceType"):
        settings.setdefault("instanceTypes", ["t3.medium"])
    if "launchTemplate" not in settings:
        settings.setdefault("diskSize", 50 if settings.get("amiType", "").startswith("WINDOWS") else 20)
    settings.setdefault("amiType", "CUSTOM" if data.get("ImageId") else "AL2023_x86_64_STANDARD")
    return with_version(place, settings, cluster.version, params)


def check_config(settings: Document) -> None:
    low, high, desired = (settings["scalingConfig"][name] for name in SIZES)
    if low < 0 or high < 1:
        raise refusal("minSize must be 0 or more, and maxSize 1 or more.")
    if low > desired:
        raise refusal(f"Minimum capacity {low} can't be greater than desired size {desired}")
    if desired > high:
        raise refusal(f"desired capacity {desired} can't be greater than max size {high}")
    if high > MAX_NODES:
        raise AwsError("ResourceLimitExceededException", f"maxSize can't be greater than {MAX_NODES}.")
    for key, value in settings["labels"].items():
        if key.startswith(RESERVED_LABELS):
            raise refusal(f"Label cannot start with reserved prefixes [{', '.join(RESERVED_LABELS)}]: {key}")
        if not (1 <= len(key) <= MAX_TEXT and 1 <= len(value) <= MAX_TEXT):
            raise refusal(f"A label's key and value must each have from 1 to {MAX_TEXT} characters: {key}")
    if len(settings["taints"]) > MAX_TAINTS:
        raise refusal(f"A node group can have at most {MAX_TAINTS} taints.")
    for taint in settings["taints"]:
        if taint.get("effect") not in EFFECTS or not 1 <= len(taint.get("key", "")) <= MAX_TEXT:
            raise refusal(f"A taint needs a key of up to {MAX_TEXT} characters and an effect of {', '.join(EFFECTS)}.")
    limits = [value for name, value in settings["updateConfig"].items() if name.startswith("maxUnavailable")]
    if len(limits) > 1 or not all(1 <= limit <= 100 for limit in limits):
        raise refusal("Specify one of maxUnavailable and maxUnavailablePercentage, from 1 to 100.")


def check_group_tags(tags: dict[str, str]) -> None:
    check_tags(tags, INVALID)
    check_tag_count(tags, INVALID)


def resolved_template(place: Place, wanted: Document) -> Document:
    if ("id" in wanted) == ("name" in wanted):
        raise refusal("Either provide launch template ID or launch template name in the request.")
    names = {"id": "LaunchTemplateId", "name": "LaunchTemplateName", "version": "Version"}
    try:
        version = template_version(place, {names[name]: value for name, value in wanted.items()})
    except ServiceException as error:
        raise refusal(f"Launch template could not be found : {error.message}") from None
    return {"id": version.template.id, "name": version.template.name, "version": str(version.number)}


def template_data(place: Place, settings: Document) -> Document:
    if not (source := settings.get("launchTemplate")):
        return {}
    return dict(template_version(place, {"LaunchTemplateId": source["id"], "Version": source["version"]}).data)


def with_version(place: Place, settings: Document, cluster_version: str, params: Document) -> Document:
    """The settings with their Kubernetes and image versions, once these, the template and the types agree."""
    data = template_data(place, settings)
    if "launchTemplate" in settings:
        _check_template(settings, data)
    types = settings.get("instanceTypes") or [data.get("InstanceType", "")]
    if len(types) > MAX_TYPES:
        raise refusal(f"You can specify at most {MAX_TYPES} instance types.")
    try:
        kinds = [instance_type(name) for name in types]
    except AwsError:
        raise refusal(f"The following supplied instance types do not exist: [{', '.join(types)}]") from None
    if data.get("ImageId"):
        if settings["amiType"] != "CUSTOM":
            raise refusal(
                "You cannot specify an AMI Type other than CUSTOM, when specifying an image id in your launch template."
            )
        if given := [name for name in ("version", "releaseVersion") if name in params]:
            raise refusal(f"You cannot specify the field {given[0]} when using custom AMIs.")
        return settings | {"version": cluster_version, "releaseVersion": data["ImageId"]}
    if params.get("version", cluster_version) != cluster_version:
        raise refusal(f"Nodegroup Kubernetes version should be equal to Cluster kubernetes version {cluster_version}")
    image = eks_image(place, settings["amiType"], cluster_version)
    if params.get("releaseVersion", image.release) != image.release:
        raise refusal(
            f"Requested release version {params['releaseVersion']} is not valid for version {cluster_version}."
        )
    if wrong := [kind.name for kind in kinds if image.architecture not in kind.architectures]:
        raise refusal(f"[{', '.join(wrong)}] is not a valid instance type for requested amiType {settings['amiType']}")
    return settings | {"version": cluster_version, "releaseVersion": image.release}


def eks_image(place: Place, ami_type: str, version: str) -> Image:
    if ami_type == "CUSTOM":
        raise refusal("The launch template must specify an image id when the AMI Type is CUSTOM.")
    for image in public_images(place.region).values():
        if (image.ami_type, image.kubernetes_version) == (ami_type, version):
            return image
    raise refusal(f"AMI Type {ami_type} is not supported for Kubernetes version {version}.")


def _check_template(settings: Document, data: Document) -> None:
    for name, title in FORBIDDEN_IN_TEMPLATES.items():
        if data.get(name):
            raise refusal(f"Launch template {settings['launchTemplate']['name']} should not specify {title}.")
    if any("SubnetId" in interface for interface in data.get("NetworkInterfaces", [])):
        raise refusal("The launch template should not specify a subnet. The node group's subnets are used.")
    if data.get("InstanceMarketOptions", {}).get("MarketType") == "spot":
        raise refusal("The launch template should not request Spot Instances. Use capacityType.")
    if given := [name for name in ("diskSize", "remoteAccess") if name in settings]:
        raise refusal(f"{given[0]} must be specified within the launch template.")
    if data.get("InstanceType") and "instanceTypes" in settings:
        raise refusal("Cannot specify instance types in both the launch template and the API request.")


def _check_role(place: Place, arn: str) -> None:
    if (role := find_role(arn, place.account)) is None:
        raise refusal(f"The role with name {arn.rpartition('/')[2]} cannot be found.")
    if "ec2.amazonaws.com" not in role.assume_role_policy_document:
        raise refusal(
            "Following required service principals [ec2.amazonaws.com] were not found in the trust relationships "
            f"of nodeRole {arn}"
        )


def _check_subnets(place: Place, subnet_ids: list[str], vpc_id: str | None) -> None:
    try:
        vpcs = {backend(place).get_subnet(subnet_id).vpc_id for subnet_id in subnet_ids}
    except ServiceException as error:
        raise refusal(error.message) from None
    if vpcs != {vpc_id}:
        raise refusal("Subnets are required, and must belong to the cluster's VPC.")
