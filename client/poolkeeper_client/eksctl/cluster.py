"""An eksctl ClusterConfig as a cluster document."""

import re
from typing import TypedDict

from poolkeeper_client.eksctl.addons import convert_addons
from poolkeeper_client.eksctl.pools import ClusterFacts, convert_group, own_tags
from poolkeeper_client.eksctl.rights import service_accounts
from poolkeeper_client.eksctl.section import Document, Malformed, Note, Section, present
from poolkeeper_client.eksctl.unasked import add_unasked

_DEFAULT_CIDR = "192.168.0.0/16"
_LOGS = ["api", "audit", "authenticator", "controllerManager", "scheduler"]
_OF_THE_CONTROL_PLANE = ("availabilityZones", "cloudWatch", "kubernetesNetworkConfig", "secretsEncryption")


class _Texts(TypedDict, total=False):
    name: str
    version: str
    labels: dict[str, str]
    tags: dict[str, str]


class ClusterConfig(TypedDict, total=False):
    """The places where a value is text whatever it looks like."""

    metadata: _Texts
    nodeGroups: list[_Texts]
    managedNodeGroups: list[_Texts]


def convert_cluster(config: Document, existing: bool) -> tuple[Document, list[Note]]:
    """The notes name everything that the document does not carry. With `existing` it leaves the control plane alone."""
    root = Section(config)
    root.raw("apiVersion")
    root.raw("kind")
    metadata, vpc = root.section("metadata"), root.section("vpc")
    if not (name := metadata.text("name")):
        raise Malformed("metadata.name", "is required")
    if not (region := metadata.text("region")):
        metadata.note("region", "is missing, so the cluster must be registered already; or add region")
    version = metadata.text("version")
    subnets = _subnets(vpc.section("subnets"))
    own_vpc = bool(vpc.text("id") or subnets)
    facts = ClusterFacts(
        name=name,
        partition={"cn-": "aws-cn", "us-gov-": "aws-us-gov"}.get(
            re.sub(r"^(cn-|us-gov-)?.*", r"\1", region or ""), "aws"
        ),
        tags=own_tags(metadata, name),
        subnets=subnets,
        cidr=vpc.text("cidr") or (None if own_vpc else _DEFAULT_CIDR),
    )
    zones = root.peek("availabilityZones")
    zones = list(map(str, zones)) if isinstance(zones, list) else []
    if existing:
        for section, keys in ((root, _OF_THE_CONTROL_PLANE), (vpc, vpc.names())):
            for key in keys:
                section.drop(key, "the control plane exists, and stays as it is")
    else:
        root.note(
            "metadata", "controlPlane creates the cluster. If eksctl has made it already, convert with --existing"
        )
        root.note("metadata", "eksctl makes its caller the cluster's admin; here, give yourself an access entry")
    document = {
        "name": name,
        "region": region,
        "version": None if version in ("auto", "default", "latest") else version,
        "controlPlane": None if existing else _control_plane(root, vpc, own_vpc, facts),
        "addons": convert_addons(root, facts.partition, existing),
        "nodePools": _pools(root, facts, zones),
        "serviceAccounts": service_accounts(root.section("iam"), facts.partition, existing),
    }
    if document["nodePools"]:
        root.note(
            "metadata",
            "eksctl's nodes allow SSM sessions; for those, add AmazonSSMManagedInstanceCore to nodePolicyArns",
        )
    if version == "latest":
        metadata.note("version", "left out: name a version, or EKS's default is used")
    return present(document), [*root.notes, *root.unread()]


def _pools(root: Section, facts: ClusterFacts, zones: list[str]) -> Document:
    pools: Document = {}
    for key in ("nodeGroups", "managedNodeGroups"):
        for group in root.sections(key):
            if not (name := group.text("name")):
                name = f"ng-{len(pools) + 1}"
                group.note("name", f"is missing, so the pool is called {name}")
            if name in pools:
                raise Malformed(group.at("name"), f"another node group is called {name} too")
            pools[name] = convert_group(group, name, key == "managedNodeGroups", facts)
            add_unasked(group, pools[name], zones)
    return pools


def _subnets(subnets: Section) -> dict[str, str]:
    found = {}
    for topology in ("private", "public"):
        named = subnets.section(topology)
        for name in named.names():
            subnet = named.section(name)
            if subnet_id := subnet.one_matching("id", "subnet-[0-9a-f]{8,17}", "a subnet's id"):
                # Names are zones as often as not, and then both topologies have the same.
                found[name] = found[f"{topology} {name}"] = subnet_id
                subnet.raw("az")
                subnet.raw("cidr")
    return found


def _control_plane(root: Section, vpc: Section, own_vpc: bool, facts: ClusterFacts) -> Document:
    network: Document = {"subnetIds": sorted(set(facts.subnets.values()))}
    if len(network["subnetIds"]) < 2:
        if own_vpc:
            vpc.note("", "names fewer than two subnet ids, so the document makes a new VPC; set controlPlane.subnetIds")
        nat = vpc.section("nat")
        if (gateway := nat.text("gateway") or "Single") not in ("Single", "HighlyAvailable"):
            nat.note("gateway", f"left out: {gateway}; a new VPC has one NAT gateway, or one for each zone")
        new = {
            "cidr": facts.cidr or _DEFAULT_CIDR,
            "availabilityZones": root.texts("availabilityZones"),
            "natGateways": "per-zone" if gateway == "HighlyAvailable" else "single",
        }
        network = {"vpc": present(new)}
    endpoints, logs = (
        vpc.section("clusterEndpoints"),
        root.section("cloudWatch").section("clusterLogging").texts("enableTypes"),
    )
    if endpoints.flag("privateAccess") is False:
        endpoints.note("privateAccess", "left out: the private endpoint is always on")
    public, sources = endpoints.flag("publicAccess"), vpc.texts("publicAccessCIDRs")
    if public is False or sources not in ([], ["0.0.0.0/0"]):
        vpc.note(
            "", "the endpoint is restricted, which needs the relay. Apply once without that, then register the relay"
        )
    services = root.section("kubernetesNetworkConfig")
    if (services.text("ipFamily") or "IPv4").lower() != "ipv4":
        services.note("ipFamily", "left out: controlPlane makes IPv4 clusters; an IPv6 one can be registered")
    groups = [*vpc.texts("controlPlaneSecurityGroupIDs"), vpc.text("securityGroup")]
    settings = {
        "securityGroupIds": vpc.matching("securityGroup", groups, "sg-[0-9a-f]{8,17}", "a security group's id"),
        "publicAccess": public,
        "publicAccessCidrs": sources,
        "logging": _LOGS if {"*", "all"} & set(logs) else logs,
        "serviceCidr": services.text("serviceIPv4CIDR"),
        "secretsKeyArn": root.section("secretsEncryption").one_matching(
            "keyARN", r"arn:aws[a-z-]*:kms:[a-z0-9-]+:[0-9]{12}:key/[\w-]+", "a key's ARN"
        ),
        "tags": facts.tags,
    }
    return network | present(settings)
