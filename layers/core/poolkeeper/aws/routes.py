"""The route tables of a VPC, as far as someone needs them to give a subnet a way out."""

from collections.abc import Sequence
from dataclasses import dataclass

from poolkeeper.aws.clients import Adapter, filters_of, paged

ANYWHERE = "0.0.0.0/0"


@dataclass(frozen=True)
class RouteTable:
    id: str
    has_default_route: bool  # Even one whose target is gone.


class Routes(Adapter):
    def tables_of(self, vpc_id: str, subnet_ids: Sequence[str]) -> list[RouteTable]:
        """A subnet without a table of its own uses the VPC's main one."""
        by_subnet = {}
        for table in paged(self._ec2, "describe_route_tables", "RouteTables", Filters=filters_of({"vpc-id": [vpc_id]})):
            routed = any(route.get("DestinationCidrBlock") == ANYWHERE for route in table.get("Routes", []))
            for association in table.get("Associations", []):
                subnet = "main" if association.get("Main") else association.get("SubnetId")
                by_subnet[subnet] = RouteTable(table["RouteTableId"], routed)
        return list(dict.fromkeys(filter(None, (by_subnet.get(each, by_subnet.get("main")) for each in subnet_ids))))

    def nat_gateway(self, vpc_id: str) -> str | None:
        """One of the VPC's that leads to the internet."""
        asked = filters_of({"vpc-id": [vpc_id], "state": ["available"]})
        gateways = paged(self._ec2, "describe_nat_gateways", "NatGateways", Filters=asked)
        return min((one["NatGatewayId"] for one in gateways if one.get("ConnectivityType") != "private"), default=None)
