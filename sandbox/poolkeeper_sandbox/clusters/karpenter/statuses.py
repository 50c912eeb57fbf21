"""Resolves each EC2NodeClass against EC2 and IAM, and says of it and of each NodePool whether it is ready."""

from fnmatch import fnmatchcase
from typing import Any

from moto.iam.models import iam_backends
from moto.ssm.models import ssm_backends

from poolkeeper_sandbox.clusters.karpenter.objects import (
    CLASS_HASH,
    POOL_HASH,
    Verdict,
    condition,
    digest,
    is_deleting,
    name_of,
    status_of,
    true,
    with_ready,
)
from poolkeeper_sandbox.clusters.karpenter.offerings import DOMAIN
from poolkeeper_sandbox.clusters.karpenter.requirements import Resources, amounts, one_of, quantities, total
from poolkeeper_sandbox.clusters.karpenter.view import View
from poolkeeper_sandbox.clusters.plane.api import Object
from poolkeeper_sandbox.compute.ec2.network import backend
from poolkeeper_sandbox.compute.ec2.public_images import Image
from poolkeeper_sandbox.compute.services import Services
from poolkeeper_sandbox.versions import KUBERNETES_VERSION

CLASS_FINALIZER = f"{DOMAIN}/termination"
ALIASES = {"al2023": "AL2023_", "al2": "AL2_", "bottlerocket": "BOTTLEROCKET_"}
DRIVER_LABELS = {"nvidia": f"{DOMAIN}/instance-gpu-count", "neuron": f"{DOMAIN}/instance-accelerator-count"}


def pool_hash(pool: Object) -> dict[str, str]:
    """Requirements are compared with a node's labels instead."""
    template = pool["spec"]["template"]
    spec = {name: value for name, value in template["spec"].items() if name != "requirements" and value}
    return {POOL_HASH: digest([template.get("metadata") or {}, spec]), f"{POOL_HASH}-version": "v3"}


def class_hash(node_class: Object) -> dict[str, str]:
    """What the selectors find is compared with the instance instead."""
    spec = {name: value for name, value in node_class["spec"].items() if not name.endswith("SelectorTerms") and value}
    return {CLASS_HASH: digest(spec), f"{CLASS_HASH}-version": "v4"}


def usage(claims: list[Object]) -> Resources:
    return total({"nodes": 1} | amounts(status_of(claim).get("capacity")) for claim in claims)


def tend_pool(view: View, pool: Object) -> None:
    view.pool_writer.annotate(pool, pool_hash(pool))
    node_class = view.class_of(pool["spec"]["template"]["spec"])
    if node_class is None:
        verdict = "False", "NodeClassNotFound", "NodeClass not found on cluster"
    elif is_deleting(node_class):
        verdict = "False", "NodeClassTerminating", "NodeClass is Terminating"
    elif (ready := condition(node_class, "Ready")).get("status") == "True":
        verdict = true("NodeClassReady")
    else:
        verdict = "False", ready.get("reason", "NodeClassReadinessUnknown"), ready.get("message", "")
    claims = [claim for claim in view.claims_of(pool) if not is_deleting(claim)]
    counted = ("cpu", "memory", "pods", "nodes", *status_of(pool).get("resources", {}))
    resources = quantities(dict.fromkeys(counted, 0.0) | usage(claims))
    verdicts = with_ready({"ValidationSucceeded": true("ValidationSucceeded"), "NodeClassReady": verdict})
    view.pool_writer.report(pool, verdicts, resources=resources, nodes=len(claims))


def tend_class(view: View, services: Services, node_class: Object) -> None:
    iam, spec = iam_backends[view.place.account][view.place.partition], node_class["spec"]
    own_profile = f"{view.cluster.id.name}_{digest(name_of(node_class))}"
    if is_deleting(node_class):
        if not any(view.class_of(claim["spec"]) is node_class for claim in view.claims.values()):
            iam.instance_profiles.pop(own_profile, None)
            view.class_writer.release(node_class, CLASS_FINALIZER)
        return
    view.class_writer.hold(node_class, CLASS_FINALIZER)
    view.class_writer.annotate(node_class, class_hash(node_class))
    with services.timeline.lock:
        ec2 = backend(view.place)
        subnets = _selected([each for zone in ec2.subnets.values() for each in zone.values()], spec, "subnet")
        groups = _selected([each for vpc in ec2.groups.values() for each in vpc.values()], spec, "securityGroup")
        images = [found for term in spec.get("amiSelectorTerms", []) for found in _images(view, services, term)]
    profile = spec.get("instanceProfile") or own_profile
    if "role" in spec and (roles := [role for role in list(iam.roles.values()) if role.name == spec["role"]]):
        if profile not in iam.instance_profiles:
            iam.create_instance_profile(profile, "/", [])
        iam.instance_profiles[profile].roles = roles
    has_profile = profile in iam.instance_profiles
    verdicts = {
        "AMIsReady": _found("AMIsReady", images, "AMINotFound", "AMISelector did not match any AMIs"),
        "SubnetsReady": _found("SubnetsReady", subnets, "SubnetsNotFound", "SubnetSelector did not match any Subnets"),
        "SecurityGroupsReady": _found(
            "SecurityGroupsReady", groups, "SecurityGroupsNotFound", "SecurityGroupSelector did not match any"
        ),
        "InstanceProfileReady": _found(
            "InstanceProfileReady", has_profile or "role" not in spec, "NodeRoleNotFound", "Failed to find the role"
        ),
        "ValidationSucceeded": _found(
            "ValidationSucceeded", has_profile, "RunInstancesAuthCheckFailed", f"Invalid instance profile {profile}"
        ),
    }
    view.class_writer.report(
        node_class,
        with_ready(verdicts),
        amis=images,
        subnets=[{"id": s.id, "zone": s.availability_zone, "zoneID": s.availability_zone_id} for s in subnets],
        securityGroups=[{"id": group.id, "name": group.name} for group in groups],
        instanceProfile=profile,
    )


def _found(kind: str, found: object, reason: str, message: str) -> Verdict:
    return true(kind) if found else ("False", reason, message)


def _selected(candidates: list[Any], spec: Object, kind: str) -> list[Any]:
    def matches(term: Object, candidate: Any) -> bool:
        tags = candidate.ec2_backend.tags.get(candidate.id, {})
        named = all(getattr(candidate, name) == term[name] for name in ("id", "name") if name in term)
        return named and all(key in tags and fnmatchcase(tags[key], want) for key, want in term.get("tags", {}).items())

    return [each for each in candidates if any(matches(term, each) for term in spec.get(f"{kind}SelectorTerms", []))]


def _images(view: View, services: Services, term: Object) -> list[Object]:
    images = services.images.all(backend(view.place))
    if "alias" in term:
        family = term["alias"].partition("@")[0]
        prefix = ALIASES.get(family, f"WINDOWS_CORE_{family.removeprefix('windows')}")
        current = [image for image in images if image.kubernetes_version == KUBERNETES_VERSION]
        found = [image for image in current if (image.ami_type or "").startswith(prefix) and "fips" not in image.name]
        return [_described(image, by_drivers=True) for image in sorted(found, key=lambda image: not _needs(image))]
    wanted = term.get("id")
    if "ssmParameter" in term:
        parameter = ssm_backends[view.place.account][view.place.region].get_parameter(term["ssmParameter"])
        wanted = parameter and parameter.value
    found = [image for image in images if image.id == wanted or fnmatchcase(image.name, term.get("name", ""))]
    return [_described(image, by_drivers=False) for image in found]


def _needs(image: Image) -> list[Object]:
    return [{"key": key, "operator": "Exists"} for driver, key in DRIVER_LABELS.items() if driver in image.name]


def _described(image: Image, by_drivers: bool) -> Object:
    architecture = one_of("kubernetes.io/arch", "arm64" if image.architecture == "arm64" else "amd64")
    return {"id": image.id, "name": image.name, "requirements": [architecture, *(_needs(image) if by_drivers else [])]}
