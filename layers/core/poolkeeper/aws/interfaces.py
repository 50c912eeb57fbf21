"""Network interfaces that the VPC CNI left behind, which keep a security group from being deleted."""

from typing import TYPE_CHECKING

from poolkeeper.aws.clients import Adapter, client_of
from poolkeeper.aws.errors import tolerating

if TYPE_CHECKING:
    from types_boto3_ec2 import EC2Client

_MADE_FOR_INSTANCE = "node.k8s.amazonaws.com/instance_id"


class Interfaces(Adapter):
    """Network interfaces that the VPC CNI left behind, which keep a security group from being deleted."""

    _api: "EC2Client" = client_of("ec2")

    def leaked(self, security_group: str) -> list[str]:
        """Returns the group's detached interfaces that the CNI made for a node. No others are provably a pool's."""
        pages = self._api.get_paginator("describe_network_interfaces").paginate(
            Filters=[{"Name": "group-id", "Values": [security_group]}, {"Name": "status", "Values": ["available"]}],
            PaginationConfig={"PageSize": 1000},
        )
        return [
            found["NetworkInterfaceId"]
            for found in pages.search("NetworkInterfaces[]")
            if not found.get("RequesterManaged")
            and any(tag["Key"] == _MADE_FOR_INSTANCE for tag in found.get("TagSet", []))
        ]

    def delete(self, interface: str) -> None:
        with tolerating("InvalidNetworkInterfaceID.NotFound"):
            self._api.delete_network_interface(NetworkInterfaceId=interface)
