"""The CloudFormation type AWS::EKS::Cluster, with a real control plane behind it."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from moto.eks.models import eks_backends

from poolkeeper_sandbox.clusters.eks.access import ClusterId
from poolkeeper_sandbox.clusters.plane.control_plane import SERVICE_CIDR
from poolkeeper_sandbox.compute.calls import AwsError, Document, tag_map
from poolkeeper_sandbox.compute.ec2.network import backend
from poolkeeper_sandbox.compute.faults import Faults
from poolkeeper_sandbox.compute.providers import (
    Properties,
    Provisioned,
    ResourceError,
    ResourceProvider,
    ResourceRequest,
)
from poolkeeper_sandbox.compute.resources.properties import origin_tags, place_of
from poolkeeper_sandbox.compute.timeline import Timeline
from poolkeeper_sandbox.versions import KUBERNETES_VERSION, VERSIONS

ACCESS = ("EndpointPublicAccess", "EndpointPrivateAccess", "PublicAccessCidrs")
NETWORK = ("SubnetIds", "SecurityGroupIds")


class ClusterProvider(ResourceProvider):
    required = frozenset({"Name", "RoleArn", "ResourcesVpcConfig"})
    create_only = frozenset(
        {"Name", "RoleArn", "BootstrapSelfManagedAddons", "EncryptionConfig", "KubernetesNetworkConfig"}
    )
    properties = required | create_only | {"AccessConfig", "Logging", "Tags", "Version"}
    name_property = "Name"
    attributes = frozenset({"Arn", "ClusterSecurityGroupId", "Endpoint"})

    def __init__(
        self,
        timeline: Timeline,
        faults: Faults,
        start: Callable[[ClusterId, Document], object],
        stop: Callable[[ClusterId], None],
    ) -> None:
        self._faults = faults
        self._lock = timeline.lock
        self._start = start
        self._stop = stop

    def create(self, request: ResourceRequest) -> Provisioned:
        given, ec2, name = request.properties, backend(place_of(request)), request.properties["Name"]
        if name in _records(request):
            raise ResourceError(f"Cluster already exists with name: {name}")
        if (version := given.get("Version", KUBERNETES_VERSION)) not in VERSIONS:
            raise ResourceError(f"unsupported Kubernetes version {version}")
        if given.get("KubernetesNetworkConfig", {}).get("ServiceIpv4Cidr", SERVICE_CIDR) != SERVICE_CIDR:
            raise ResourceError(f"The sandbox's clusters all have the service CIDR {SERVICE_CIDR}.")
        with self._lock:
            vpc_id = _vpc_of(ec2, given)
            tags = {"aws:eks:cluster-name": name, f"kubernetes.io/cluster/{name}": "owned"}
            group = ec2.create_security_group(
                f"eks-cluster-sg-{name}", "EKS created security group", vpc_id, tags, True
            )
        self._start(
            ClusterId(request.account, request.region, name), {"vpcId": vpc_id, "clusterSecurityGroupId": group.id}
        )
        record = _records(request)[name]
        record.version, record.role_arn = version, given["RoleArn"]
        record.access_config = {
            "authenticationMode": given.get("AccessConfig", {}).get("AuthenticationMode", "CONFIG_MAP")
        }
        _configure(record, request)
        return Provisioned(name, {"Arn": record.arn, "ClusterSecurityGroupId": group.id, "Endpoint": record.endpoint})

    def update(self, request: ResourceRequest, current: Provisioned, previous: Properties) -> Provisioned:
        given, record = request.properties, _records(request)[current.physical_id]
        # What last took effect: a rollback has nothing to undo of an update that was refused.
        previous = record.applied_properties
        was, will = previous["ResourcesVpcConfig"], given["ResourcesVpcConfig"]
        version = given.get("Version")
        if version != (record.version if self._faults.refuses_stale_cluster_version else previous.get("Version")):
            raise ResourceError(f"Unsupported Kubernetes minor version update from {record.version} to {version}")
        if previous.get("AccessConfig") != given.get("AccessConfig"):
            raise ResourceError("The sandbox changes a cluster's access mode only through the EKS API.")
        changes = [any(was.get(name) != will.get(name) for name in kind) for kind in (ACCESS, NETWORK)]
        if sum([*changes, previous.get("Logging") != given.get("Logging")]) > 1:
            raise ResourceError("Only one type of update can be allowed.")
        with self._lock:
            if _vpc_of(backend(place_of(request)), given) != record.resources_vpc_config["vpcId"]:
                raise ResourceError("The subnets must belong to the cluster's VPC.")
        _configure(record, request)
        return current

    def delete(self, request: ResourceRequest, current: Provisioned) -> None:
        if current.physical_id in _records(request):
            eks_backends[request.account][request.region].delete_cluster(current.physical_id)
        self._stop(ClusterId(request.account, request.region, current.physical_id))
        ec2, group_id = backend(place_of(request)), current.attributes["ClusterSecurityGroupId"]
        # EKS leaves its group behind if something still uses it.
        with self._lock, suppress(AwsError):
            if ec2.get_security_group_from_id(group_id):
                ec2.delete_security_group(group_id=group_id)


def _records(request: ResourceRequest) -> dict[str, Any]:
    records: dict[str, Any] = eks_backends[request.account][request.region].clusters
    return records


def _vpc_of(ec2: Any, given: Properties) -> str:
    subnets = [ec2.get_subnet(each) for each in given["ResourcesVpcConfig"].get("SubnetIds", [])]
    if len({subnet.availability_zone for subnet in subnets}) < 2 or len({subnet.vpc_id for subnet in subnets}) > 1:
        raise ResourceError("Subnets specified must be in one VPC, and in at least two different AZs")
    return str(subnets[0].vpc_id)


def _configure(record: Any, request: ResourceRequest) -> None:
    given = record.applied_properties = request.properties
    network = {"EndpointPublicAccess": True, "EndpointPrivateAccess": False} | given["ResourcesVpcConfig"]
    record.resources_vpc_config |= {name[0].lower() + name[1:]: value for name, value in network.items()}
    types = [each["Type"] for each in given.get("Logging", {}).get("ClusterLogging", {}).get("EnabledTypes", [])]
    record.logging = {"clusterLogging": [{"types": types, "enabled": bool(types)}]}
    record.tags = {**request.stack_tags, **tag_map(given.get("Tags")), **origin_tags(request)}
