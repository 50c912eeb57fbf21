"""A request for one instance, and everything that EC2 checks about it before looking for capacity."""

import base64
import binascii
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from moto.ec2.models.launch_templates import LaunchTemplate
from moto.iam.models import iam_backends

from poolkeeper_sandbox.compute.calls import AwsError, Document, Place, tag_map
from poolkeeper_sandbox.compute.ec2.images import Images
from poolkeeper_sandbox.compute.ec2.instance_types import InstanceType, check_network_cards, instance_type
from poolkeeper_sandbox.compute.ec2.network import backend
from poolkeeper_sandbox.compute.ec2.placement import wanted_group, wanted_reservation
from poolkeeper_sandbox.compute.ec2.public_images import FAMILIES, Image
from poolkeeper_sandbox.compute.ec2.tags import check_tag_count, check_tags
from poolkeeper_sandbox.compute.patches import Patches

USER_DATA_BYTES = 16_384
METADATA_TAG_KEY = r"[0-9a-zA-Z\-_+=,.@:]{1,255}"
VOLUME_TYPES = ("standard", "gp2", "gp3", "io1", "io2", "st1", "sc1")
# The least, the most, and the most per GiB.
IOPS = {"gp3": (3_000, 80_000, 500), "io1": (100, 64_000, 50), "io2": (100, 256_000, 1_000)}


@dataclass(frozen=True)
class Launch:
    place: Place
    data: Document  # in the shape of a launch template's data
    instance_type: str
    subnet_id: str
    spot: bool = False
    tags: dict[str, str] = field(default_factory=dict)  # for the instance only; they outrank the template's


@dataclass(frozen=True)
class Blueprint:
    image: Image
    instance_type: InstanceType
    subnet: Any
    security_groups: list[Any]
    profile: Any
    volumes: dict[str, Document]
    user_data: bytes
    instance_tags: dict[str, str]
    volume_tags: dict[str, str]
    public_address: bool
    placement_group: Document | None
    reservation: Document | None


def install_template_checks(patches: Patches) -> None:
    def create_version(moto: Callable[..., Any], template: Any, data: Document, description: str) -> Any:
        _user_data(data)
        for specification in data.get("TagSpecifications", []):
            _tags(data, specification.get("ResourceType"))
        return moto(template, data, description)

    patches.wrap(LaunchTemplate, "create_version", create_version)


def template_version(place: Place, specification: Document) -> Any:
    ec2 = backend(place)
    if template_id := specification.get("LaunchTemplateId"):
        template = ec2.get_launch_template(template_id)
    else:
        template = ec2.get_launch_template_by_name(specification.get("LaunchTemplateName"))
    return template.get_version(specification.get("Version", "$Default"))


def check_launch(launch: Launch, images: Images) -> Blueprint:
    ec2, data = backend(launch.place), launch.data
    kind = instance_type(launch.instance_type)
    subnet = ec2.get_subnet(launch.subnet_id)
    interface: Document = next(iter(data.get("NetworkInterfaces", [])), {})
    if interface and data.get("SecurityGroupIds"):
        problem = "Network interfaces and an instance-level security groups may not be specified on the same request"
        raise AwsError("InvalidParameterCombination", problem)
    group_ids = data.get("SecurityGroupIds") or interface.get("Groups", [])
    instance_tags = _tags(data, "instance") | launch.tags
    check_tag_count(instance_tags, "TagLimitExceeded")
    image = _image(images, ec2, data.get("ImageId"), kind)
    _check_interfaces(data.get("NetworkInterfaces", []), kind)
    if (key := data.get("KeyName")) and key not in ec2.key_pairs:
        raise AwsError("InvalidKeyPair.NotFound", f"The key pair '{key}' does not exist")
    return Blueprint(
        image=image,
        instance_type=kind,
        subnet=subnet,
        security_groups=[_security_group(ec2, group_id, subnet) for group_id in group_ids],
        profile=_profile(launch.place, data.get("IamInstanceProfile")),
        volumes=_volumes(data, FAMILIES[image.family].volumes),
        user_data=_user_data(data),
        instance_tags=instance_tags,
        volume_tags=_tags(data, "volume"),
        public_address=interface.get("AssociatePublicIpAddress", subnet.map_public_ip_on_launch),
        placement_group=wanted_group(ec2, data, kind),
        reservation=wanted_reservation(ec2, data),
    )


def check_tags_in_metadata(launch: Launch, blueprint: Blueprint, account_options: Document) -> None:
    """A tag's key becomes part of a URL in the instance's metadata, so it may have no slash there."""
    if (account_options | launch.data.get("MetadataOptions", {})).get("InstanceMetadataTags") != "enabled":
        return
    for key in blueprint.instance_tags:
        if not re.fullmatch(METADATA_TAG_KEY, key):
            problem = f"'{key}' is not a valid tag key. Tag keys must match pattern ({METADATA_TAG_KEY})"
            raise AwsError("InvalidParameterValue", problem)


def _check_interfaces(interfaces: list[Document], kind: InstanceType) -> None:
    if sum(each.get("InterfaceType") in ("efa", "efa-only") for each in interfaces) > kind.efa_interfaces:
        problem = f"EFA interface count exceeds the {kind.efa_interfaces} allowed for {kind.name}."
        raise AwsError("AttachmentLimitExceeded" if kind.efa_interfaces else "UnsupportedOperation", problem)
    check_network_cards(interfaces, kind)
    if len(interfaces) > 1 and any(each.get("AssociatePublicIpAddress") for each in interfaces):
        problem = "The associatePublicIPAddress parameter cannot be specified with multiple network interfaces."
        raise AwsError("InvalidParameterCombination", problem)


def _image(images: Images, ec2: Any, image_id: str | None, kind: InstanceType) -> Image:
    if not image_id:
        raise AwsError("MissingParameter", "The request must contain the parameter ImageId")
    image = images.find(ec2, image_id)
    if image is None:
        raise AwsError("InvalidAMIID.NotFound", f"The image id '[{image_id}]' does not exist")
    if image.architecture not in kind.architectures:
        raise AwsError(
            "InvalidParameterValue",
            f"The architecture '{','.join(kind.architectures)}' of the specified instance type does not match the "
            f"architecture '{image.architecture}' of the specified AMI. Specify an instance type and an AMI that "
            "have matching architectures, and try again.",
        )
    return image


def _security_group(ec2: Any, group_id: str, subnet: Any) -> Any:
    group = ec2.get_security_group_from_id(group_id)
    if group is None:
        raise AwsError("InvalidGroup.NotFound", f"The security group '{group_id}' does not exist")
    if group.vpc_id != subnet.vpc_id:
        problem = f"Security group {group_id} and subnet {subnet.id} belong to different networks."
        raise AwsError("InvalidParameter", problem)
    return group


def _profile(place: Place, wanted: Document | None) -> Any:
    if not wanted:
        return None
    for profile in list(iam_backends[place.account][place.partition].instance_profiles.values()):
        if profile.arn == wanted.get("Arn") or profile.name == wanted.get("Name"):
            return profile
    value = wanted.get("Arn") or wanted.get("Name")
    raise AwsError("InvalidParameterValue", f"Value ({value}) for parameter iamInstanceProfile is invalid.")


def _volumes(data: Document, snapshots: dict[str, int]) -> dict[str, Document]:
    volumes: dict[str, Document] = {name: {"VolumeSize": gib, "VolumeType": "gp3"} for name, gib in snapshots.items()}
    for mapping in data.get("BlockDeviceMappings", []):
        if "Ebs" in mapping:
            device = mapping.get("DeviceName", "")
            volumes[device] = {"VolumeType": "gp2"} | volumes.get(device, {}) | mapping["Ebs"]
    for volume in volumes.values():
        _check_volume(volume)
    for device, least in snapshots.items():
        if (size := volumes[device]["VolumeSize"]) < least:
            problem = f"Volume of size {size}GB is smaller than the image's snapshot, expect size >= {least}GB"
            raise AwsError("InvalidBlockDeviceMapping", problem)
    return volumes


def _check_volume(volume: Document) -> None:
    kind = volume["VolumeType"]
    if "VolumeSize" not in volume:
        raise AwsError("MissingParameter", "The request must contain the parameter size or snapshotId")
    if kind not in VOLUME_TYPES:
        raise AwsError("InvalidParameterValue", f"Value ({kind}) for parameter volumeType is invalid.")
    if kind in ("io1", "io2") and "Iops" not in volume:
        raise AwsError("InvalidParameterCombination", f"The parameter iops must be specified for {kind} volumes.")
    for name, kinds in (("Iops", ("gp3", "io1", "io2")), ("Throughput", ("gp3",))):
        if name in volume and kind not in kinds:
            problem = f"The parameter {name.lower()} is not supported for {kind} volumes."
            raise AwsError("InvalidParameterCombination", problem)
    if "Iops" in volume:
        least, most, per_gib = IOPS[kind]
        if not least <= volume["Iops"] <= min(most, max(least, per_gib * volume["VolumeSize"])):
            problem = f"Iops for {kind} must be from {least} to {most}, and at most {per_gib} per GiB."
            raise AwsError("InvalidParameterValue", problem)
    if not 125 <= volume.get("Throughput", 125) <= min(2_000, max(125, volume.get("Iops", 3_000) / 4)):
        raise AwsError("InvalidParameterValue", "Throughput must be from 125 to 2000, and at most 0.25 MiB/s per IOPS.")
    if volume.get("KmsKeyId") and not volume.get("Encrypted"):
        raise AwsError("InvalidParameterDependency", "The parameter KmsKeyId requires the parameter Encrypted.")


def _user_data(data: Document) -> bytes:
    try:
        decoded = base64.b64decode(str(data.get("UserData") or ""), validate=True)
    except (binascii.Error, ValueError):
        raise AwsError("InvalidUserData.Malformed", "Invalid BASE64 encoding of user data.") from None
    if len(decoded) > USER_DATA_BYTES:
        raise AwsError("InvalidUserData.Malformed", f"User data is limited to {USER_DATA_BYTES} bytes.")
    return decoded


def _tags(data: Document, resource_type: str) -> dict[str, str]:
    tags: dict[str, str] = {}
    for specification in data.get("TagSpecifications", []):
        if specification.get("ResourceType") == resource_type:
            if not specification.get("Tags"):
                raise AwsError("InvalidParameterValue", "Tag specification must have at least one tag")
            tags |= tag_map(specification["Tags"])
    check_tags(tags, "InvalidParameterValue")
    check_tag_count(tags, "TagLimitExceeded")
    return tags
