"""The cluster document of a live cluster."""

from collections.abc import Iterable
from typing import Any, get_type_hints

from poolkeeper_client import models
from poolkeeper_client.bodies import PoolFields
from poolkeeper_client.cluster_bodies import ServiceAccount

_REGISTRATION = (
    "region",
    "eksName",
    "roleArn",
    "relayFunctionArn",
    "encryptedFiles",
    "deletionProtection",
    "labels",
    "maintenanceWindows",
    "defaults",
)
_CONTROL_PLANE = ("version", "controlPlane", "addons")
# A pool is read with these said twice: by its types, and by its subnets.
_IMPLIED = ("instanceType", "subnetId", "availabilityZones", "privateNetworking")
_USUAL = {"kind": "self-managed", "imageFamily": "al2023", "capacityType": "on-demand"}


def document_of(
    cluster: models.Cluster,
    pools: Iterable[models.Pool],
    accounts: Iterable[models.ServiceAccount],
    images: bool = True,
) -> dict[str, Any]:
    """Applying it changes nothing. Without `images`, pools keep theirs until `version` changes."""
    found = cluster.wire()
    document = {"name": cluster.name} | {
        name: found[name] for name in (*_REGISTRATION, *_CONTROL_PLANE) if found.get(name)
    }
    if not cluster.successor_first:
        document["successorFirst"] = False
    if cluster.eks_name == cluster.name:
        del document["eksName"]
    document["nodePools"] = {pool.name: _pool(pool, cluster.defaults, images) for pool in pools}
    asked = get_type_hints(ServiceAccount)
    if listed := [{name: value for name, value in each.wire().items() if name in asked} for each in accounts]:
        document["serviceAccounts"] = listed
    return document


def _pool(pool: models.Pool, defaults: dict[str, Any], images: bool) -> dict[str, Any]:
    found, known = pool.wire(), list(get_type_hints(PoolFields))
    autoscaled = bool(pool.autoscaling and pool.autoscaling.enabled)
    left_out = {*_IMPLIED, *([] if images else ["image"]), *(["size"] if autoscaled else [])}
    if pool.autoscaling and not autoscaled:
        found["autoscaling"] = {"enabled": False} if "autoscaling" in defaults else None
    if pool.image_family == "al2":
        left_out.add("imageFamily")  # only an adopted pool has it, and no request may name it
    found["files"] = [_file(file) for file in pool.files]

    def is_needed(name: str) -> bool:
        """What a document leaves out would come from the cluster's defaults."""
        return name in defaults or (bool(found[name]) and (bool(defaults) or found[name] != _USUAL.get(name)))

    # A setting that the pool lacks and the defaults have is said to be empty.
    for name, value in defaults.items():
        if name in known and name not in found and name not in ("karpenter", "size", "autoscaling"):
            found[name] = {"enabled": False} if name == "nodeRepair" else type(value)()
    names = [name for name in found if name in known and name not in left_out and found[name] is not None]
    return {name: found[name] for name in names if is_needed(name)}


def _file(file: models.File) -> dict[str, Any]:
    """Content that can be read back is written out; any other is named by its digest."""
    unneeded = "digest" if file.content is not None and not file.content_from else "content"
    return {name: value for name, value in file.wire().items() if name != unneeded and value is not False}
