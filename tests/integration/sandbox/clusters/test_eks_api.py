"""Each test names a fact about the EKS API that moto lacks."""

from contextlib import contextmanager

import pytest
from botocore.exceptions import ClientError

from poolkeeper_sandbox.compute.providers import ResourceError, ResourceRequest
from tests.integration.sandbox.clusters.rig import ACCOUNT, ADMIN_POLICY, REGION


@contextmanager
def refused(code, text=""):
    with pytest.raises(ClientError, match=f"{code}.*{text}"):
        yield


@pytest.fixture
def entry(aws):
    return {"clusterName": aws.plain_cluster(accessConfig={"authenticationMode": "API"}), "principalArn": aws.role()}


def test_describe_cluster_reports_version_network_and_authentication_mode(rig):
    cluster = rig.described

    assert (cluster["status"], cluster["version"]) == ("ACTIVE", "1.34")
    assert cluster["accessConfig"] == {"authenticationMode": "API"}
    assert cluster["kubernetesNetworkConfig"] == {"ipFamily": "ipv4", "serviceIpv4Cidr": "172.20.0.0/16"}
    network = cluster["resourcesVpcConfig"]
    assert (network["vpcId"], network["clusterSecurityGroupId"]) == ("vpc-1", "sg-1")
    assert network["subnetIds"] == ["subnet-1", "subnet-2"]


def test_a_cluster_made_through_the_api_is_in_config_map_mode_and_has_no_access_entries(aws):
    name = aws.plain_cluster()

    cluster = aws.eks.describe_cluster(name=name)["cluster"]
    assert cluster["accessConfig"] == {"authenticationMode": "CONFIG_MAP"}
    assert cluster["endpoint"].startswith("https://127.0.0.1:")
    with refused("InvalidRequestException", "authentication mode"):
        aws.eks.create_access_entry(clusterName=name, principalArn=aws.role())


def test_enabling_the_access_entry_api_is_irreversible(aws):
    name = aws.plain_cluster(accessConfig={"authenticationMode": "CONFIG_MAP"})

    aws.eks.update_cluster_config(name=name, accessConfig={"authenticationMode": "API_AND_CONFIG_MAP"})

    assert aws.eks.list_access_entries(clusterName=name)["accessEntries"] == []
    with refused("InvalidParameterException", "Unsupported"):
        aws.eks.update_cluster_config(name=name, accessConfig={"authenticationMode": "CONFIG_MAP"})


def test_an_access_entry_is_created_described_updated_listed_and_deleted(aws, entry):
    created = aws.eks.create_access_entry(**entry, kubernetesGroups=["ops"], tags={"team": "shop"})["accessEntry"]

    assert aws.eks.describe_access_entry(**entry)["accessEntry"] == created
    assert (created["type"], created["kubernetesGroups"], created["tags"]) == ("STANDARD", ["ops"], {"team": "shop"})
    assert aws.eks.update_access_entry(**entry, kubernetesGroups=["dev"])["accessEntry"]["kubernetesGroups"] == ["dev"]
    assert aws.eks.list_access_entries(clusterName=entry["clusterName"])["accessEntries"] == [entry["principalArn"]]
    aws.eks.delete_access_entry(**entry)
    with refused("ResourceNotFoundException"):
        aws.eks.describe_access_entry(**entry)


def test_access_entries_are_listed_in_pages(aws, entry):
    roles = sorted(aws.role() for _ in range(3))
    for role in roles:
        aws.eks.create_access_entry(clusterName=entry["clusterName"], principalArn=role)

    pages = aws.eks.get_paginator("list_access_entries").paginate(clusterName=entry["clusterName"], maxResults=2)

    assert [page["accessEntries"] for page in pages] == [roles[:2], roles[2:]]


def test_a_page_token_that_eks_did_not_give_is_refused(aws, entry):
    with refused("InvalidParameterException"):
        aws.eks.list_access_entries(clusterName=entry["clusterName"], nextToken="mine")


def test_a_principal_has_one_access_entry_but_a_retry_succeeds(aws, entry):
    first = aws.eks.create_access_entry(**entry, clientRequestToken="once")["accessEntry"]

    assert aws.eks.create_access_entry(**entry, clientRequestToken="once")["accessEntry"] == first
    with refused("ResourceInUseException"):
        aws.eks.create_access_entry(**entry, type="EC2_LINUX")


@pytest.mark.parametrize(
    "fields",
    [
        {"principalArn": f"arn:aws:iam::{ACCOUNT}:role/missing"},
        {"principalArn": f"arn:aws:sts::{ACCOUNT}:assumed-role/any/session"},
        {"type": "LINUX"},
        {"type": "EC2_LINUX", "kubernetesGroups": ["ops"]},
        {"kubernetesGroups": ["system:masters"]},
    ],
)
def test_an_entry_needs_an_existing_principal_a_known_type_and_groups_of_its_own(aws, entry, fields):
    with refused("InvalidParameterException"):
        aws.eks.create_access_entry(**entry | fields)


def test_a_policy_is_associated_listed_and_disassociated(aws, entry):
    aws.eks.create_access_entry(**entry)

    for _ in range(2):
        aws.eks.associate_access_policy(**entry, policyArn=ADMIN_POLICY, accessScope={"type": "cluster"})

    [policy] = aws.eks.list_associated_access_policies(**entry)["associatedAccessPolicies"]
    assert (policy["policyArn"], policy["accessScope"]["type"]) == (ADMIN_POLICY, "cluster")
    aws.eks.disassociate_access_policy(**entry, policyArn=ADMIN_POLICY)
    assert aws.eks.list_associated_access_policies(**entry)["associatedAccessPolicies"] == []
    with refused("ResourceNotFoundException"):
        aws.eks.disassociate_access_policy(**entry, policyArn=ADMIN_POLICY)


def test_a_policy_needs_an_entry_that_is_not_a_node_s(aws, entry):
    association = {**entry, "policyArn": ADMIN_POLICY, "accessScope": {"type": "cluster"}}
    with refused("ResourceNotFoundException"):
        aws.eks.associate_access_policy(**association)

    aws.eks.create_access_entry(**entry, type="EC2_LINUX")

    with refused("InvalidParameterException", "STANDARD"):
        aws.eks.associate_access_policy(**association)


def test_cloudformation_creates_updates_and_deletes_an_access_entry(aws, compute, entry):
    def request(**more):
        properties = {"ClusterName": entry["clusterName"], "PrincipalArn": entry["principalArn"], **more}
        return ResourceRequest(ACCOUNT, REGION, "stack-id", "stack", "Entry", properties)

    provider = compute.providers["AWS::EKS::AccessEntry"]
    first = request(AccessPolicies=[{"PolicyArn": ADMIN_POLICY, "AccessScope": {"Type": "cluster"}}])
    made = provider.create(first)
    assert aws.eks.list_associated_access_policies(**entry)["associatedAccessPolicies"]
    with pytest.raises(ResourceError, match="already in use"):
        provider.create(request())

    provider.update(request(KubernetesGroups=["ops"]), made, first.properties)
    described = aws.eks.describe_access_entry(**entry)["accessEntry"]
    assert (described["kubernetesGroups"], described["accessEntryArn"]) == (["ops"], made.attributes["AccessEntryArn"])
    assert not aws.eks.list_associated_access_policies(**entry)["associatedAccessPolicies"]

    for _ in range(2):
        provider.delete(request(), made)
    assert not aws.eks.list_access_entries(clusterName=entry["clusterName"])["accessEntries"]
