"""The lookups that planning needs. Answers are kept for one request, in which a batch asks the same things often."""

from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Any, TypeVar

from poolkeeper.aws.clients import Adapter, Clients, filters_of, paged
from poolkeeper.aws.errors import tolerating
from poolkeeper.domain.pool.facts import (
    ControlPlane,
    Image,
    InstanceType,
    NetworkCard,
    NodeNetwork,
    Reservation,
    Subnet,
    TargetGroup,
)
from poolkeeper.domain.pool.releases import release_of, series_of
from poolkeeper.domain.pool.requests import Accelerator, Architecture

T = TypeVar("T")
_NODES_SAMPLED = 200
_ARCHITECTURES: tuple[Architecture, ...] = ("x86_64", "arm64")


class AwsCatalog(Adapter):
    def __init__(self, clients: Clients) -> None:
        super().__init__(clients)
        self._known: dict[tuple[str, str], Any] = {}

    def instance_types(self, names: Sequence[str]) -> dict[str, InstanceType]:
        return self._cached("type", names, self._instance_types)

    def image(self, image_id: str) -> Image | None:
        return self._cached("image", [image_id], self._images).get(image_id)

    def recommended_image(self, parameter: str) -> str | None:
        return self._cached("parameter", [parameter], self._parameters).get(parameter)

    def releases_like(self, image: Image) -> dict[str, Image]:
        def find(keys: list[str]) -> dict[str, dict[str, Image]]:
            # Anyone can publish an image under such a name, so only its owner makes it a release.
            asked = {
                "Owners": [image.owner],
                "Filters": filters_of({"name": [f"{keys[0]}*"]}),
                "IncludeDeprecated": True,
            }
            found = sorted(
                map(_image, paged(self._ec2, "describe_images", "Images", **asked)), key=lambda one: one.name
            )
            return {keys[0]: {release_of(one.name) or "": one for one in found if series_of(one.name) == keys[0]}}

        return self._cached("releases", [series], find)[series] if (series := series_of(image.name)) else {}

    def subnets(self, ids: Sequence[str]) -> dict[str, Subnet]:
        return self._cached("subnet", ids, self._subnets)

    def security_group_vpcs(self, ids: Sequence[str]) -> dict[str, str]:
        return self._cached("group", ids, self._security_groups)

    def subnets_for_nodes(self, vpc_id: str) -> list[Subnet]:
        """Those that are tagged for internal load balancers, as the private subnets of EKS's guides and modules are."""

        def find(_: list[str]) -> dict[str, list[str]]:
            tagged = filters_of({"vpc-id": [vpc_id], "tag-key": ["kubernetes.io/role/internal-elb"]})
            return {
                vpc_id: [one["SubnetId"] for one in paged(self._ec2, "describe_subnets", "Subnets", Filters=tagged)]
            }

        return list(self.subnets(self._cached("node subnets", [vpc_id], find)[vpc_id]).values())

    def has_registry_endpoint(self, vpc_id: str) -> bool:
        def find(_: list[str]) -> dict[str, bool]:
            found = paged(self._ec2, "describe_vpc_endpoints", "VpcEndpoints", Filters=filters_of({"vpc-id": [vpc_id]}))
            return {vpc_id: any(endpoint["ServiceName"].endswith(".ecr.dkr") for endpoint in found)}

        return self._cached("endpoint", [vpc_id], find)[vpc_id]

    def cluster_tagged_groups(self, plane: ControlPlane) -> set[str]:
        def find(_: list[str]) -> dict[str, set[str]]:
            tagged = filters_of({"vpc-id": [plane.vpc_id], "tag-key": [f"kubernetes.io/cluster/{plane.name}"]})
            groups = paged(self._ec2, "describe_security_groups", "SecurityGroups", Filters=tagged)
            return {plane.name: {plane.security_group_id, *(group["GroupId"] for group in groups)}}

        return self._cached("tagged", [plane.name], find)[plane.name]

    def node_networks(self, groups: Sequence[str]) -> list[NodeNetwork]:
        """Of the running instances that have one of these groups."""

        def find(keys: list[str]) -> dict[str, list[NodeNetwork]]:
            asked = filters_of({"instance.group-id": list(groups), "instance-state-name": ["running"]})
            first: Any = {
                "Filters": asked,
                "PaginationConfig": {"MaxItems": _NODES_SAMPLED, "PageSize": _NODES_SAMPLED},
            }
            instances = paged(self._ec2, "describe_instances", "Reservations[].Instances[]", **first)
            sets = {frozenset(group["GroupId"] for group in one["SecurityGroups"]) for one in instances}
            sources = self._cached("dns", sorted(frozenset().union(*sets)), self._dns_sources)
            admitted = {own: frozenset().union(*(sources.get(group, ()) for group in own)) for own in sets}
            return {keys[0]: [NodeNetwork(own, others) for own, others in admitted.items()]}

        key = ",".join(groups)
        return self._cached("networks", [key], find)[key]

    def has_key_pair(self, name: str) -> bool:
        found = self._ec2.describe_key_pairs(Filters=filters_of({"key-name": [name]}))["KeyPairs"]
        return any(pair["KeyName"] == name for pair in found)

    def placement_strategy(self, name: str) -> str | None:
        with tolerating("InvalidPlacementGroup.Unknown"):
            groups = self._ec2.describe_placement_groups(GroupNames=[name])["PlacementGroups"]
            return next((group["Strategy"] for group in groups), None)
        return None

    def reservation(self, reservation_id: str) -> Reservation | None:
        with tolerating("InvalidCapacityReservationId.NotFound", "InvalidCapacityReservationId.Malformed"):
            reply = self._ec2.describe_capacity_reservations(CapacityReservationIds=[reservation_id])
            for found in reply["CapacityReservations"]:
                block = found.get("ReservationType") == "capacity-block"
                return Reservation(found["State"], found["InstanceType"], found["AvailabilityZone"], block)
        return None

    def target_group(self, arn: str) -> TargetGroup | None:
        # An ARN of another account or region is a ValidationError.
        with tolerating("TargetGroupNotFound", "ValidationError"):
            for found in self._elbv2.describe_target_groups(TargetGroupArns=[arn])["TargetGroups"]:
                return TargetGroup(found.get("VpcId"), found["TargetType"])
        return None

    def instance_profiles(self, role_arn: str) -> list[str] | None:
        name = role_arn.rpartition("/")[2]
        with tolerating("NoSuchEntity"):
            profiles = list(paged(self._iam, "list_instance_profiles_for_role", "InstanceProfiles", RoleName=name))
            if all(role["Arn"] == role_arn for profile in profiles for role in profile["Roles"]):
                return [profile["Arn"] for profile in profiles]
        return None

    def access_entry_type(self, eks_name: str, role_arn: str) -> str | None:
        with tolerating("ResourceNotFoundException"):
            return self._eks.describe_access_entry(clusterName=eks_name, principalArn=role_arn)["accessEntry"]["type"]
        return None

    def _cached(self, kind: str, keys: Sequence[str], fetch: Callable[[list[str]], dict[str, T]]) -> dict[str, T]:
        if unknown := [key for key in dict.fromkeys(keys) if (kind, key) not in self._known]:
            found = fetch(unknown)
            self._known.update({(kind, key): found.get(key) for key in unknown})
        return {key: self._known[kind, key] for key in keys if self._known[kind, key] is not None}

    def _instance_types(self, names: list[str]) -> dict[str, InstanceType]:
        # Offerings come first: they pass over an unknown name, where DescribeInstanceTypes fails the whole call.
        zones: dict[str, set[str]] = {}
        asked = {"LocationType": "availability-zone", "Filters": filters_of({"instance-type": names})}
        for offering in paged(self._ec2, "describe_instance_type_offerings", "InstanceTypeOfferings", **asked):
            zones.setdefault(offering["InstanceType"], set()).add(offering["Location"])
        if not zones:
            return {}
        types = paged(self._ec2, "describe_instance_types", "InstanceTypes", InstanceTypes=list(zones))
        return {info["InstanceType"]: _instance_type(info, zones[info["InstanceType"]]) for info in types}

    def _images(self, ids: list[str]) -> dict[str, Image]:
        with tolerating("InvalidAMIID.NotFound", "InvalidAMIID.Malformed", "InvalidAMIID.Unavailable"):
            return {image["ImageId"]: _image(image) for image in self._ec2.describe_images(ImageIds=ids)["Images"]}
        return {}

    def _parameters(self, names: list[str]) -> dict[str, str]:
        with tolerating("ParameterNotFound"):
            return {name: self._ssm.get_parameter(Name=name)["Parameter"]["Value"] for name in names}
        return {}

    def _subnets(self, ids: list[str]) -> dict[str, Subnet]:
        subnets = list(paged(self._ec2, "describe_subnets", "Subnets", Filters=filters_of({"subnet-id": ids})))
        tables = self._cached("routes", [subnet["VpcId"] for subnet in subnets], self._routes)
        found = {}
        for subnet in subnets:
            routes = tables[subnet["VpcId"]].get(subnet["SubnetId"], tables[subnet["VpcId"]].get("main", []))
            found[subnet["SubnetId"]] = Subnet(
                id=subnet["SubnetId"],
                vpc_id=subnet["VpcId"],
                zone=subnet["AvailabilityZone"],
                private=not any(route.get("GatewayId", "").startswith("igw-") for route in routes),
                free_addresses=subnet["AvailableIpAddressCount"],
                assigns_public_addresses=subnet.get("MapPublicIpOnLaunch", False),
                isolated=not any(map(_leads_out, routes)),
            )
        return found

    def _routes(self, vpcs: list[str]) -> dict[str, dict[str, list[Any]]]:
        """Per VPC: the routes of each subnet that has a table of its own, and those of the main one."""
        routes: dict[str, dict[str, list[Any]]] = {vpc: {} for vpc in vpcs}
        for table in paged(self._ec2, "describe_route_tables", "RouteTables", Filters=filters_of({"vpc-id": vpcs})):
            for association in table.get("Associations", []):
                subnet = "main" if association.get("Main") else association.get("SubnetId", "")
                routes[table["VpcId"]][subnet] = table.get("Routes", [])
        return routes

    def _dns_sources(self, ids: list[str]) -> dict[str, set[str]]:
        def covers_dns(rule: Any) -> bool:
            return bool(rule["IpProtocol"] == "-1" or rule.get("FromPort", 0) <= 53 <= rule.get("ToPort", 0))

        groups = paged(self._ec2, "describe_security_groups", "SecurityGroups", Filters=filters_of({"group-id": ids}))
        return {
            group["GroupId"]: {
                pair["GroupId"]
                for rule in filter(covers_dns, group["IpPermissions"])
                for pair in rule["UserIdGroupPairs"]
            }
            for group in groups
        }

    def _security_groups(self, ids: list[str]) -> dict[str, str]:
        groups = paged(self._ec2, "describe_security_groups", "SecurityGroups", Filters=filters_of({"group-id": ids}))
        return {group["GroupId"]: group.get("VpcId", "no VPC") for group in groups}


def _leads_out(route: Any) -> bool:
    destination = route.get("DestinationCidrBlock") or route.get("DestinationIpv6CidrBlock")
    return destination in ("0.0.0.0/0", "::/0") and route.get("State") != "blackhole"


def _instance_type(info: Any, zones: set[str]) -> InstanceType:
    gpus = info.get("GpuInfo", {}).get("Gpus", [])
    nvidia = [gpu for gpu in gpus if gpu.get("Manufacturer") == "NVIDIA"]
    inference = info.get("InferenceAcceleratorInfo", {}).get("Accelerators", [])
    chips = info.get("NeuronInfo", {}).get("NeuronDevices") or [d for d in inference if d.get("Manufacturer") == "AWS"]
    neuron = "NeuronInfo" in info or bool(chips)
    accelerator: Accelerator = "nvidia" if nvidia else "neuron" if neuron else "standard"
    supported = info["ProcessorInfo"]["SupportedArchitectures"]
    network = info.get("NetworkInfo", {})
    cards = network.get("NetworkCards", [])
    first_card = next(iter(cards), network)
    return InstanceType(
        name=info["InstanceType"],
        architecture=next((name for name in _ARCHITECTURES if name in supported), None),
        accelerator=accelerator,
        vcpus=info["VCpuInfo"]["DefaultVCpus"],
        memory_mib=info["MemoryInfo"]["SizeInMiB"],
        gpus=sum(max(gpu.get("Count", 1), 1) for gpu in nvidia),
        has_instance_store=info.get("InstanceStorageSupported", False),
        sold_as_spot="spot" in info.get("SupportedUsageClasses", []),
        zones=frozenset(zones),
        interfaces=first_card.get("MaximumNetworkInterfaces", 0),
        addresses_per_interface=network.get("Ipv4AddressesPerInterface", 0),
        nitro=info.get("Hypervisor") != "xen",
        efa_interfaces=network.get("EfaInfo", {}).get("MaximumEfaInterfaces", 1) if network.get("EfaSupported") else 0,
        neuron_devices=sum(chip.get("Count", 1) for chip in chips),
        neuron_cores=sum(chip.get("Count", 1) * chip.get("CoreInfo", {}).get("Count", 0) for chip in chips),
        network_cards=tuple(map(_network_card, sorted(cards, key=lambda card: card.get("NetworkCardIndex", 0)))),
    )


def _network_card(info: Any) -> NetworkCard:
    usual = NetworkCard()
    types = frozenset(info.get("InterfaceTypes") or usual.interface_types)
    return NetworkCard(info.get("MaximumNetworkInterfaces", usual.interfaces), types)


def _image(info: Any) -> Image:
    root = info.get("RootDeviceName", "/dev/xvda")
    sizes = {d["DeviceName"]: d["Ebs"].get("VolumeSize", 0) for d in info.get("BlockDeviceMappings", []) if "Ebs" in d}
    return Image(
        id=info["ImageId"],
        name=info.get("Name", ""),
        state=info["State"],
        architecture=info["Architecture"],
        windows=info.get("Platform", "").lower() == "windows",
        root_device=root,
        size_gib=sizes.pop(root, 0),
        other_volumes=sizes,
        created_at=datetime.fromisoformat(info["CreationDate"]) if info.get("CreationDate") else None,
        public=info.get("Public", False),
        owner=info.get("OwnerId", ""),
        deprecated_at=datetime.fromisoformat(info["DeprecationTime"]) if info.get("DeprecationTime") else None,
    )
