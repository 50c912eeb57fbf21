"""Network interfaces that the VPC CNI left behind, which keep a security group from being deleted."""

from typing import TYPE_CHECKING

from poolkeeper.aws.clients import Clients
from poolkeeper.aws.errors import tolerating

if TYPE_CHECKING:
    from types_boto3_ec2 import EC2Client

_MADE_FOR_INSTANCE = "node.k8s.amazonaws.com/instance_id"


class Interfaces:
    def __init__(self, clients: Clients) -> None:
        self._clients = clients

    def leaked(self, security_group: str) -> list[str]:
        """Detached, made by the CNI for a node, and in this group. Nothing else is provably a pool's."""
        api: EC2Client = self._clients.get("ec2")
        pages = api.get_paginator("describe_network_interfaces").paginate(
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
        api: EC2Client = self._clients.get("ec2")
        with tolerating("InvalidNetworkInterfaceID.NotFound"):
            api.delete_network_interface(NetworkInterfaceId=interface)
