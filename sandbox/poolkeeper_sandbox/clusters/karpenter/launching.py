"""Turns a NodeClaim into an instance. It takes nothing from the claim's NodePool, not even its limits."""

import base64
import math
import time
from collections import Counter
from dataclasses import dataclass

from moto.core.exceptions import ServiceException

from poolkeeper_sandbox.clusters.karpenter.objects import (
    POOL_LABEL,
    UNREGISTERED,
    labels_of,
    name_of,
    quantity,
    status_of,
)
from poolkeeper_sandbox.clusters.karpenter.offerings import DOMAIN, Key, Offering, family_of, offerings
from poolkeeper_sandbox.clusters.karpenter.requirements import ZONE, amounts, fits
from poolkeeper_sandbox.clusters.karpenter.view import View
from poolkeeper_sandbox.clusters.plane.api import Object
from poolkeeper_sandbox.clusters.user_data.merging import merged_user_data
from poolkeeper_sandbox.clusters.workers.kubelet_settings import KubeletSettings, Taint, kubelet_may_set
from poolkeeper_sandbox.compute.calls import AwsError, Document, tag_list
from poolkeeper_sandbox.compute.ec2.instances import Instance
from poolkeeper_sandbox.compute.ec2.launches import Launch
from poolkeeper_sandbox.compute.services import Services

# Karpenter leaves an offering alone for three minutes after it has failed.
SHUNNED_SECONDS = 3.0
MAX_TYPES = 60
NO_CAPACITY = {
    "InsufficientInstanceCapacity",
    "InsufficientFreeAddressesInSubnet",
    "MaxSpotInstanceCountExceeded",
    "ReservationCapacityExceeded",
    "Unsupported",
    "VcpuLimitExceeded",
}
EBS_FIELDS = {
    "deleteOnTermination": "DeleteOnTermination",
    "encrypted": "Encrypted",
    "iops": "Iops",
    "kmsKeyID": "KmsKeyId",
    "throughput": "Throughput",
    "volumeType": "VolumeType",
}


class NoCapacity(Exception):
    """Karpenter gives such a claim up."""


@dataclass(frozen=True)
class Launched:
    instance: Instance
    offering: Offering
    labels: dict[str, str]


class Launcher:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._shunned_until: dict[Key, float] = {}

    @property
    def unavailable(self) -> set[Key]:
        return {key for key, until in self._shunned_until.items() if until > time.monotonic()}

    def launch(self, view: View, claim: Object, node_class: Object) -> Launched:
        requirements = claim["spec"].get("requirements", [])
        wanted = amounts(claim["spec"].get("resources", {}).get("requests"))
        possible = offerings(view.place.region, node_class, requirements, self.unavailable)
        possible = [offering for offering in possible if fits(wanted, offering.allocatable)]
        types = list(dict.fromkeys(offering.key[0] for offering in possible))[:MAX_TYPES]
        crowding = Counter(labels_of(each).get(ZONE) for each in view.claims.values())
        tried = [offering for offering in possible if offering.key[0] in types]
        tried.sort(key=lambda each: (each.key[2] != "spot", types.index(each.key[0]), crowding[each.key[1]]))
        own = labels_of(claim)  # Since Karpenter 1.9, only its scheduler makes labels of custom requirements.
        problem = "all requested instance types were unavailable during launch"
        for offering in tried:
            labels = offering.labels | own
            try:
                with self._services.timeline.lock:
                    instance = self._services.fleet.launch(_launch(view, claim, node_class, offering, labels))
                return Launched(instance, offering, labels)
            except ServiceException as error:
                if error.code not in NO_CAPACITY:
                    raise
                self._shunned_until[offering.key], problem = time.monotonic() + SHUNNED_SECONDS, error.message
        raise NoCapacity(problem)


def _launch(view: View, claim: Object, node_class: Object, offering: Offering, labels: dict[str, str]) -> Launch:
    spec, status, cluster = node_class["spec"], status_of(node_class), view.cluster.id.name
    instance_type, zone, market = offering.key
    tags = spec.get("tags", {}) | {
        f"kubernetes.io/cluster/{cluster}": "owned",
        "eks:eks-cluster-name": cluster,
        POOL_LABEL: labels.get(POOL_LABEL, ""),
        f"{DOMAIN}/ec2nodeclass": name_of(node_class),
    }
    interface: Document = {"DeviceIndex": 0, "Groups": [group["id"] for group in status["securityGroups"]]}
    if "associatePublicIPAddress" in spec:
        interface["AssociatePublicIpAddress"] = spec["associatePublicIPAddress"]
    metadata, placement = spec.get("metadataOptions", {}), spec.get("placementGroupSelector", {})
    data = {
        "ImageId": offering.image_id,
        "IamInstanceProfile": {"Name": status["instanceProfile"]},
        "NetworkInterfaces": [interface],
        "UserData": base64.b64encode(_user_data(view, claim, node_class, offering, labels)).decode(),
        "BlockDeviceMappings": [_device(mapping) for mapping in spec.get("blockDeviceMappings", [])],
        "MetadataOptions": {
            "HttpTokens": metadata.get("httpTokens", "required"),
            "HttpPutResponseHopLimit": metadata.get("httpPutResponseHopLimit", 1),
            "InstanceMetadataTags": "disabled",
        },
        "Placement": {"GroupName": placement.get("name") or placement.get("id")},
        "TagSpecifications": [{"ResourceType": kind, "Tags": tag_list(tags)} for kind in ("instance", "volume")],
    }
    subnet_id = next(subnet["id"] for subnet in status["subnets"] if subnet["zone"] == zone)
    return Launch(view.place, data, instance_type, subnet_id, market == "spot")


def _device(mapping: Object) -> Document:
    given = mapping.get("ebs", {})
    ebs = {name: given[field] for field, name in EBS_FIELDS.items() if field in given}
    if "volumeSize" in given:
        ebs["VolumeSize"] = math.ceil(quantity(given["volumeSize"]) / 2**30)
    return {"DeviceName": mapping.get("deviceName"), "Ebs": ebs}


def _user_data(view: View, claim: Object, node_class: Object, offering: Offering, labels: dict[str, str]) -> bytes:
    own, family = str(node_class["spec"].get("userData", "")), family_of(node_class)
    if family == "custom":
        return own.encode()
    taints = [*claim["spec"].get("taints", []), *claim["spec"].get("startupTaints", []), UNREGISTERED]
    kubelet = KubeletSettings(
        {key: value for key, value in labels.items() if kubelet_may_set(key)},
        tuple(Taint(taint["key"], taint.get("value", ""), taint["effect"]) for taint in taints),
        int(offering.capacity["pods"]),
    )
    try:
        return merged_user_data(family, own, view.cluster.address, kubelet)
    except ValueError as error:
        raise AwsError("InvalidUserData", f"invalid UserData: {error}") from None
